//! Gossip and replicas in the daemon. A thread of its own runs the [`Peer`](trimtab_cluster::Peer),
//! its socket and all that it orders. The loop's side, here, never waits for that thread.

mod launch;
mod publish;
mod readiness;
mod room;
pub mod secrets;
mod status;
mod worker;

pub use status::Cluster;

use crate::config::{Config, Scaling, Service};
use crate::daemon::Agent;
use crate::daemon::feed::{Event, Happening};
use crate::foresight::Foresight;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::num::NonZero;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, SystemTime};
use tokio::sync::{mpsc, watch};
use tracing::{info, warn};
use trimtab_cluster::{Duty, NodeId, Note, Peer, Planners, Role, Settings, Terms};
use trimtab_control::{Cores, Mode, Pulse};
use worker::Worker;

/// How often the loop says what it has measured.
pub const PULSE: Duration = Duration::from_millis(200);
const WAITING_NEWS: usize = 4096;
/// The address of a node with no `[cluster]`, which has no socket.
const ALONE: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// A service's replicas that run here, by port, each with its pulse once it is measured.
pub type Running = BTreeMap<u16, Option<Pulse>>;

/// A config, with its key read.
#[derive(Clone)]
pub struct Setup {
    settings: Settings,
    cpu: Option<Cores>,
    services: Vec<(Duty, Scaling)>,
}

enum News {
    Note(SystemTime, String, Note),
    Started(String, Duration),
}

/// The loop's ends of the lines to the thread, which stops when they are dropped.
struct Lines {
    setup: watch::Sender<Setup>,
    running: watch::Sender<BTreeMap<String, Running>>,
    asks: mpsc::Sender<()>,
    status: watch::Receiver<Cluster>,
    news: Receiver<News>,
}

/// It has no thread until there are peers, or replicas to start. Dropping it stops no replica.
pub struct Fleet {
    lines: Option<Lines>,
    planners: Planners,
    /// Where it listens, and where peers reach it.
    addresses: Option<(SocketAddr, SocketAddr)>,
}

impl Fleet {
    /// Reads the key and takes the port, so that a mistake in either stops the start.
    pub fn start(config: &Config, planners: Planners) -> Result<(Self, Setup)> {
        let mut fleet = Self { lines: None, planners, addresses: addresses(config) };
        let setup = fleet.prepare(config)?;
        if let Some((listen, advertise)) = fleet.addresses {
            let socket = UdpSocket::bind(listen)
                .with_context(|| format!("cluster: cannot listen on {listen}"))?;
            let id = secrets::identity(&config.state_dir)?;
            info!("gossiping as {id} at {advertise}");
            fleet.lines = Some(spawn(setup.clone(), id, advertise, Some(socket))?);
        }
        Ok((fleet, setup))
    }

    /// Checks a config, and changes nothing.
    pub fn prepare(&self, config: &Config) -> Result<Setup> {
        let restart = "[cluster] comes, goes and changes its address only with a restart";
        ensure!(addresses(config) == self.addresses, restart);
        let cluster = config.cluster.as_ref();
        let settings = Settings {
            keys: cluster.map(secrets::keys).transpose()?.unwrap_or_default(),
            seeds: cluster.map_or_default(|it| it.seeds.clone()),
            size: cluster.map_or(NonZero::<u32>::MIN, |it| it.size),
            planners: self.planners.clone(),
            host: nix::sys::utsname::uname()?.nodename().to_string_lossy().into(),
        };
        let host = cluster.map_or(ALONE, |it| it.advertise).ip();
        let services = config.services.iter().filter_map(|it| duty(it, host)).collect();
        Ok(Setup { settings, cpu: cluster.and_then(|it| it.cpu), services })
    }

    pub fn apply(&mut self, mut setup: Setup, paused: impl Fn(&str) -> bool) -> Result<()> {
        for (duty, Scaling { slots, .. }) in &mut setup.services {
            let instances = slots.iter().map(|(_, slot)| format!("{}/{}", duty.name, slot.text()));
            let held = instances.chain([duty.name.clone()]).any(|name| paused(&name));
            if held && duty.role != Role::Observe {
                duty.role = Role::Paused;
            }
        }
        match &self.lines {
            Some(lines) => drop(lines.setup.send_replace(setup)),
            None if setup.services.is_empty() => {}
            None => self.lines = Some(spawn(setup, NodeId::default(), ALONE, None)?),
        }
        Ok(())
    }

    pub fn has_services(&self) -> bool {
        self.lines.as_ref().is_some_and(|lines| !lines.setup.borrow().services.is_empty())
    }

    /// Passes on what the agent has measured, and takes what has happened.
    pub fn exchange(&self, agent: &mut Agent, foresight: &mut Foresight) -> Vec<Event> {
        let Some(lines) = &self.lines else { return Vec::new() };
        lines.running.send_replace(agent.replicas());
        let reserves = lines.status.borrow().reserves();
        agent.reserve(&reserves);
        let mut events = Vec::new();
        for news in lines.news.try_iter() {
            match news {
                News::Started(service, took) => {
                    for name in agent.instances(&service) {
                        foresight.replica_started(name, took);
                    }
                }
                News::Note(at, service, note) => {
                    events.push(Event { at, service, what: Happening::Replicas(note) });
                }
            }
        }
        events
    }

    /// Has the members asked for their cards, which later statuses then list.
    pub fn ask_around(&self) {
        self.lines.iter().for_each(|lines| _ = lines.asks.try_send(()));
    }

    pub fn status(&self) -> Cluster {
        self.lines.as_ref().map_or_else(Cluster::alone, |lines| lines.status.borrow().clone())
    }
}

fn addresses(config: &Config) -> Option<(SocketAddr, SocketAddr)> {
    config.cluster.as_ref().map(|cluster| (cluster.listen, cluster.advertise))
}

fn duty(service: &Service, host: IpAddr) -> Option<(Duty, Scaling)> {
    let (spec, scaling) = (&service.spec, service.scaling.clone()?);
    let (policy, slo) = (service.target.policy_name.clone(), spec.slo.map(|slo| slo.to_string()));
    let duty = Duty {
        name: spec.name.clone(),
        terms: Terms { policy, slo, min: spec.replicas?.min, max: spec.replicas?.max },
        role: match spec.mode {
            Mode::Observe => Role::Observe,
            Mode::GrowOnly => Role::GrowOnly,
            Mode::Enforce => Role::Enforce,
        },
        host: scaling.address.unwrap_or(host),
        ports: scaling.slots.iter().map(|(port, _)| *port).collect(),
        start_timeout: scaling.start_timeout,
        drain_timeout: scaling.drain_timeout,
        publishes: scaling.outlets != Default::default(),
    };
    Some((duty, scaling))
}

fn spawn(
    setup: Setup,
    id: NodeId,
    address: SocketAddr,
    socket: Option<UdpSocket>,
) -> Result<Lines> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let adopt = |socket: UdpSocket| {
        let _within = runtime.enter();
        socket.set_nonblocking(true).and_then(|()| tokio::net::UdpSocket::from_std(socket))
    };
    let socket = socket.map(adopt).transpose()?;
    let peer = Peer::new(Duration::ZERO, id, address, secrets::random()?, setup.settings.clone());
    let ((setup, setups), (running, sightings)) =
        (watch::channel(setup), watch::channel(BTreeMap::new()));
    let ((asks, asked), (tell, news)) = (mpsc::channel(1), sync_channel(WAITING_NEWS));
    let (show, status) = watch::channel(Cluster::alone());
    let work = move || {
        let worker = Worker::new(peer, socket, tell, show);
        runtime.block_on(worker.run(setups, sightings, asked));
        runtime.shutdown_background();
    };
    std::thread::Builder::new().name("fleet".into()).spawn(work)?;
    Ok(Lines { setup, running, asks, status, news })
}

fn log(service: &str, Note { what, why, enforced, failure, node, .. }: &Note) {
    match (failure, node) {
        (Some(failure), _) => warn!(service, "cannot {what}: {failure}"),
        (None, None) => warn!(service, "chose to {what}, since {why}"),
        (None, Some(node)) if *enforced => info!(service, node, "ordered to {what}, since {why}"),
        (None, Some(node)) => info!(service, node, "would {what}, since {why}"),
    }
}
