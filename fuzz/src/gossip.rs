//! Any messages, sealed with the cluster's own key, among two real peers that scale a service.

use crate::script;
use std::collections::BTreeMap;
use std::num::NonZero;
use trimtab_cluster::network::{CAPACITY, Network};
use trimtab_cluster::{Keys, MAX_PACKET};

const SECOND_NODE: u8 = 1;
const GREETING: u8 = 2;
/// Enough for what was heard to reach a planner.
const AFTERWARDS: usize = 32;
const MOST_STEPS: usize = 150;

/// The upper flags of each message give the steps of the network before it. An input that waits
/// for none reaches only the decoder and a node that is alone, and is far quicker.
pub fn run(input: &[u8]) -> bool {
    let (mut network, mut steps) = (start(), 0);
    for (flags, message) in script::steps(input) {
        let wait = usize::from(flags >> 2).min(MOST_STEPS - steps);
        (0..wait).for_each(|_| step(&mut network));
        steps += wait;
        network.inject(usize::from(flags & SECOND_NODE), message, flags & GREETING != 0);
    }
    (0..AFTERWARDS.min(steps)).for_each(|_| step(&mut network));
    network.peers().all(|peer| peer.dropped().malformed == 0)
}

fn start() -> Network {
    let keys = Keys::parse(&Keys::encode(&[1; 32])).expect("a key");
    let mut network = Network::new(NonZero::<u32>::MIN.saturating_add(1), keys, 1);
    network.load = 2.5 * CAPACITY;
    (0..2).for_each(|at| network.start(at));
    network
}

fn step(network: &mut Network) {
    assert!(network.in_flight.iter().all(|(.., packet)| packet.len() <= MAX_PACKET));
    network.step();
    let allowed = |port: &u16| network.duty.ports.contains(port);
    assert!(network.jobs.iter().all(|(_, job)| allowed(&job.port)), "an order passed the config");
}

/// The last message of each length that the peers send, at the step at which they sent it.
pub fn seeds() -> Vec<Vec<u8>> {
    let (mut network, mut shapes) = (start(), BTreeMap::new());
    for at in 1..=u8::MAX >> 2 {
        for (to, message) in network.overhear_step() {
            shapes.insert(message.len(), ((at << 2) | to as u8, message));
        }
        if at == 60 {
            network.act(0, |peer, now| peer.ask_around(now));
        }
    }
    let either = |(flags, message): (u8, Vec<u8>)| {
        let seeds =
            [flags, flags | GREETING].map(|flags| script::write([(flags, message.clone())]));
        seeds.into_iter().find(|seed| run(seed))
    };
    shapes.into_values().filter_map(either).collect()
}
