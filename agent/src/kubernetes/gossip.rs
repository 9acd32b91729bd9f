//! Gives a [`Peer`] this node's pods, and takes the count that the whole fleet's load calls for.
//!
//! The peer only rehearses, since Kubernetes starts and places pods. So it is told that there is
//! always room, and that whoever it hears is a majority. The Lease keeps writers apart.

use super::Shared;
use super::tenant::Admitted;
use crate::config::Gossip;
use crate::fleet::secrets;
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZero;
use std::path::Path;
use std::time::Duration;
use tokio::net::UdpSocket;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval, sleep};
use tracing::{info, warn};
use trimtab_cluster::{
    Duty, MAX_PACKET, MAX_PER_NODE, NodeId, Output, Peer, Planners, Role, Room, Settings, Sighting,
    Summary, TICK, Terms,
};
use trimtab_control::{Cores, Limit, Pulse, Replicas};
use trimtab_workloads::kubernetes::{PodId, Workload};

const POD_IP: &str = "POD_IP";
const PLENTY: Room = Room { cores: Cores(1e6), spare_cores: Cores(1e6) };
/// How often the agents' pods are listed.
const SEEDING: Duration = Duration::from_secs(30);

/// By service.
pub type Pulses = BTreeMap<String, Pulse>;

/// A workload whose replicas are steered, with some of them on this node.
#[derive(Clone)]
pub struct Hosted {
    /// One of them, for events to be about.
    pub pod: PodId,
    pub bounds: Replicas,
    /// Absent while nothing is heard of the fleet, and while nothing is measured here.
    pub fleet: Option<Summary>,
}

pub struct Line {
    socket: std::net::UdpSocket,
    id: NodeId,
    run: [u8; 8],
    settings: Settings,
}

impl Line {
    /// Reads the key and takes the port, so that a mistake in either stops the start.
    pub fn open(config: &Gossip, state_dir: &Path, node: &str, planners: Planners) -> Result<Self> {
        let address = std::env::var(POD_IP).ok().and_then(|it| it.parse::<IpAddr>().ok());
        let address =
            address.with_context(|| format!("replicas need this pod's address in {POD_IP}"))?;
        let socket = std::net::UdpSocket::bind((address, config.port))
            .with_context(|| format!("cannot listen on port {} of {address}", config.port))?;
        socket.set_nonblocking(true)?;
        let (keys, host) = (secrets::read_keys(&config.key_file)?, node.chars().take(64).collect());
        let settings =
            Settings { keys, seeds: Vec::new(), size: NonZero::<u32>::MIN, planners, host };
        Ok(Self { socket, id: secrets::identity(state_dir)?, run: secrets::random()?, settings })
    }

    pub async fn run(self, shared: &Shared, mut pulses: watch::Receiver<Pulses>) -> Result<()> {
        let (socket, mut settings) = (UdpSocket::from_std(self.socket)?, self.settings);
        let (address, now) = (socket.local_addr()?, || shared.start.elapsed());
        let mut peer = Peer::new(now(), self.id, address, self.run, settings.clone());
        peer.room = PLENTY;
        let (found, mut seeds) = watch::channel(Vec::new());
        let mut seeding = std::pin::pin!(find_seeds(shared, address, found));
        let (mut timer, mut packet) = (interval(TICK), [0; MAX_PACKET + 1]);
        timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                () = &mut seeding => return Ok(()),
                Ok(()) = seeds.changed() => {
                    settings.seeds = seeds.borrow_and_update().clone();
                    peer.configure(settings.clone());
                }
                Ok(()) = pulses.changed() => {
                    let pulses = pulses.borrow_and_update().clone();
                    exchange(&mut peer, address.ip(), pulses, shared);
                }
                _ = timer.tick() => peer.tick(now()),
                Ok(length) = socket.recv(&mut packet) => peer.receive(now(), &packet[..length]),
            }
            if let Some(size) =
                NonZero::new(peer.member_count() as u32).filter(|it| *it != settings.size)
            {
                info!(members = size, "the member list has changed");
                settings.size = size;
                peer.configure(settings.clone());
            }
            for output in peer.take_outputs() {
                if let Output::Send(to, packet) = output {
                    socket.try_send_to(&packet, to).ok();
                }
            }
        }
    }
}

async fn find_seeds(shared: &Shared, own: SocketAddr, found: watch::Sender<Vec<SocketAddr>>) {
    loop {
        match shared.server.seeds().await {
            Ok(all) => {
                let others =
                    all.into_iter().filter(|it| *it != own.ip() && it.is_ipv4() == own.is_ipv4());
                found.send_replace(others.map(|ip| SocketAddr::new(ip, own.port())).collect());
            }
            Err(error) => warn!("cannot list the other agents: {error}"),
        }
        sleep(SEEDING).await;
    }
}

fn exchange(peer: &mut Peer, host: IpAddr, mut pulses: Pulses, shared: &Shared) {
    let (mut node, now) = (shared.node.borrow_mut(), shared.start.elapsed());
    let mut all = BTreeMap::<&Workload, (Duty, Hosted, Vec<Sighting>)>::new();
    for Admitted { pod, tenants, .. } in node.pods.values().filter(|it| !it.pod.terminating) {
        let Some((tenant, bounds)) =
            tenants.iter().find_map(|it| Some((it, it.service.spec.replicas?)))
        else {
            continue;
        };
        let (service, Replicas { min, max, .. }) = (&tenant.service, bounds);
        let first = || {
            let (policy, slo) =
                (service.target.policy_name.clone(), service.spec.slo.map(|it| it.to_string()));
            (
                duty(&pod.workload, Terms { policy, slo, min, max }, host),
                Hosted { pod: pod.id.clone(), bounds, fleet: None },
                Vec::new(),
            )
        };
        let pulse = pulses.remove(&service.spec.name).map(within_this_node);
        let (.., seen) = all.entry(&pod.workload).or_insert_with(first);
        seen.push(Sighting { ready: tenant.container.ready, pulse });
    }
    peer.serve(all.values().map(|(duty, ..)| duty.clone()).collect());
    let mut fleets: BTreeMap<_, _> = peer.services(now).map(|it| (it.name, it.fleet)).collect();
    let hosted = all.into_iter().map(|(workload, (duty, hosted, seen))| {
        let fleet = fleets
            .remove(&duty.name)
            .flatten()
            .filter(|_| seen.iter().any(|it| it.pulse.is_some()));
        peer.see(now, &duty.name, duty.ports.into_iter().zip(seen).collect());
        (workload.clone(), Hosted { fleet, ..hosted })
    });
    node.hosted = hosted.collect();
}

/// A peer knows replicas by port, so pods are numbered.
fn duty(workload: &Workload, terms: Terms, host: IpAddr) -> Duty {
    Duty {
        name: super::replicas::name(workload),
        terms,
        role: Role::Observe,
        host,
        ports: (1..=MAX_PER_NODE as u16).collect(),
        start_timeout: Duration::MAX,
        drain_timeout: Duration::ZERO,
        publishes: false,
    }
}

/// However much room the peer is told of, one pod can use no more than its node has.
fn within_this_node(pulse: Pulse) -> Pulse {
    let most = Limit::At(crate::daemon::cpus());
    Pulse { limit: pulse.limit.min(most), ceiling: pulse.ceiling.min(most), ..pulse }
}
