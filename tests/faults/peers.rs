//! A schedule among peers: agents and machines come and go, and the network splits.

use crate::dice::Dice;
use std::collections::VecDeque;
use std::num::NonZero;
use std::time::Duration;
use trimtab_cluster::network::{CAPACITY, Network, address};
use trimtab_cluster::{Duty, Keys, Role};

const TICKS: u32 = 500;
/// An order may rest on votes that were cast this many ticks ago.
const VOTES_LAST: usize = 35;
const HEALING: Duration = Duration::from_secs(60);
const PER_NODE: usize = 2;

struct Cluster {
    network: Network,
    roles: Vec<Role>,
    /// Packets pass only between machines on the same side.
    sides: Vec<bool>,
    /// For each of the last ticks, the side of each machine whose agent ran.
    lately: VecDeque<Vec<Option<bool>>>,
}

pub fn play(mut dice: Dice) {
    let size = dice.pick(&[2, 3, 3, 4, 5]);
    let keys = Keys::parse(&Keys::encode(&[1; 32])).expect("a key");
    let mut network =
        Network::new(NonZero::new(size).expect("a size"), keys, dice.within(0..u64::MAX));
    (network.duty.terms.min, network.duty.terms.max) = (dice.pick(&[1, 2]), dice.pick(&[3, 20]));
    let (size, lately) = (size as usize, VecDeque::new());
    let (roles, sides) = (vec![Role::Enforce; size], vec![true; size]);
    let mut cluster = Cluster { network, roles, sides, lately };
    (0..size).for_each(|at| cluster.start(at));
    let pace = dice.pick(&[0.01, 0.04]);
    for _ in 0..TICKS {
        if dice.chance(pace) {
            cluster.happen(&mut dice);
        }
        cluster.step(&dice);
    }
    cluster.heal(&dice);
}

impl Cluster {
    fn start(&mut self, at: usize) {
        self.network.start(at);
        self.serve(at, self.roles[at]);
    }

    fn serve(&mut self, at: usize, role: Role) {
        let duty =
            Duty { host: address(at).ip(), publishes: at == 0, role, ..self.network.duty.clone() };
        self.network.act(at, |peer, _| peer.serve(vec![duty]));
        self.roles[at] = role;
    }

    fn split(&mut self, sides: Vec<bool>, deaf: Option<(usize, usize)>) {
        self.sides.clone_from(&sides);
        self.network.cut =
            Box::new(move |from, to| sides[from] != sides[to] || Some((from, to)) == deaf);
    }

    fn happen(&mut self, dice: &mut Dice) {
        let size = self.roles.len();
        let [at, other] = [(); 2].map(|()| dice.within(0..size as u64) as usize);
        let (event, machine) = (dice.within(0..12), &mut self.network.machines[at]);
        dice.tell(format_args!("{:?}: event {event} at {at}", self.network.now));
        match event {
            0 => machine.peer = None,
            1 => (machine.peer, machine.replicas) = Default::default(),
            2 | 3 => self.start(at),
            4 => machine.skew += Duration::from_secs(dice.pick(&[2, 20, 86_400])),
            5 | 6 => self.split((0..size).map(|_| dice.chance(0.5)).collect(), None),
            7 => self.split(vec![true; size], Some((at, other))),
            8 => self.network.loss = dice.pick(&[0.0, 0.1, 0.4]),
            9 => self.serve(at, dice.pick(&[Role::Enforce, Role::Observe, Role::Paused])),
            _ => self.network.load = dice.pick(&[0.0, 0.5, 3.0, 30.0]) * CAPACITY,
        }
    }

    fn step(&mut self, dice: &Dice) {
        let machines = self.network.machines.iter().zip(&self.sides);
        self.lately
            .push_front(machines.map(|(it, side)| it.peer.as_ref().map(|_| *side)).collect());
        self.lately.truncate(VOTES_LAST);
        self.network.step();
        for (at, note) in std::mem::take(&mut self.network.notes) {
            dice.tell(format_args!("{:?} at {at}: {note:?}", self.network.now));
            let ordered = note.enforced && note.node.is_some();
            assert!(!ordered || self.had_majority(at), "only a majority changes counts");
        }
        for (at, job) in std::mem::take(&mut self.network.jobs) {
            assert_eq!(self.roles[at], Role::Enforce, "observe and a pause run no {job:?}");
        }
        let most = self.network.machines.iter().map(|machine| machine.replicas.len()).max();
        assert!(most <= Some(PER_NODE), "no node passes per_node");
    }

    /// Whether a machine has lately been on a side with more than half of all the agents.
    fn had_majority(&self, at: usize) -> bool {
        let met = |other: &usize| {
            self.lately.iter().any(|sides| sides[*other].is_some() && sides[*other] == sides[at])
        };
        2 * (0..self.roles.len()).filter(met).count() > self.roles.len()
    }

    /// With the faults over, the members merge unaided, and the count comes within its bounds.
    fn heal(&mut self, dice: &Dice) {
        self.split(vec![true; self.roles.len()], None);
        self.network.loss = 0.0;
        for at in 0..self.roles.len() {
            if self.network.machines[at].peer.is_none() {
                self.start(at);
            }
            self.serve(at, Role::Enforce);
        }
        let (deadline, terms) = (self.network.now + HEALING, self.network.duty.terms.clone());
        let total =
            |it: &Network| it.machines.iter().map(|it| it.replicas.len() as u32).sum::<u32>();
        while !self.network.is_converged()
            || !(terms.min..=terms.max).contains(&total(&self.network))
        {
            assert!(self.network.now < deadline, "it has not healed: {}", total(&self.network));
            self.step(dice);
        }
    }
}
