//! Many peers on a network in memory, which delays, loses and cuts off their real packets.
//!
//! Only the replicas are modelled: each is ready a second after its start, and takes an even share
//! of the load.

mod insider;

use crate::seal::Run;
use crate::{Duty, Job, Keys, NodeId, Note, Output, Peer, Role, Room, Settings, Sighting};
use crate::{TICK, Task, Terms};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;
use trimtab_abi::{Count, buckets};
use trimtab_control::plan::{self, Health};
use trimtab_control::{Cores, Histogram, Limit, Pulse, Sample};

pub const SERVICE: &str = "web";
const SECOND: Duration = Duration::from_secs(1);
/// Requests a second that a replica serves at its ceiling of one core.
pub const CAPACITY: f64 = 1000.0;
/// Of IPv4 and UDP.
const HEADERS: u64 = 28;
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

pub struct Machine {
    /// Absent while its agent is not running.
    pub peer: Option<Peer>,
    /// Of its agent's latest start.
    run: Run,
    /// Its clock less the network's.
    pub skew: Duration,
    /// When each replica was started, by port.
    pub replicas: BTreeMap<u16, Duration>,
    pub starts_fail: bool,
    /// How long its replicas take to answer, when they keep up.
    pub latency: Duration,
    pub routes: Vec<SocketAddr>,
    pub sent_bytes: u64,
    pub received_bytes: u64,
}

pub struct Network {
    pub now: Duration,
    pub machines: Vec<Machine>,
    /// These two are for the agents that start next.
    pub settings: Settings,
    pub duty: Duty,
    pub loss: f64,
    /// Whether a packet from one machine to another is lost.
    pub cut: Box<dyn Fn(usize, usize) -> bool>,
    /// Requests a second, and whether they all go to the oldest replica.
    pub load: f64,
    pub pinned: bool,
    /// Every start and stop, and every note, with its machine.
    pub jobs: Vec<(usize, Job)>,
    pub notes: Vec<(usize, Note)>,
    /// When each arrives, and where.
    pub in_flight: Vec<(Duration, usize, Vec<u8>)>,
    /// While this is present, it gains each packet that is delivered, with its machine.
    tapped: Option<Vec<(usize, Vec<u8>)>>,
    random: SmallRng,
}

pub fn address(machine: usize) -> SocketAddr {
    (Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + machine as u32), 7946).into()
}

impl Network {
    /// No agent runs yet. The first three machines are the seeds.
    pub fn new(size: NonZero<u32>, keys: Keys, seed: u64) -> Self {
        let machine = |_| {
            let (peer, run, skew, replicas, starts_fail, routes, sent_bytes, received_bytes) =
                Default::default();
            let latency = Duration::from_millis(2);
            Machine {
                peer,
                run,
                skew,
                replicas,
                starts_fail,
                latency,
                routes,
                sent_bytes,
                received_bytes,
            }
        };
        let seeds = (0..size.get().min(3) as usize).map(address).collect();
        let slo = Some("p99 < 50ms".into());
        let duty = Duty {
            name: SERVICE.into(),
            terms: Terms { policy: "trimtab".into(), slo, min: 1, max: 8 },
            role: Role::Enforce,
            host: FIRST_ADDRESS.into(),
            ports: vec![8001, 8002],
            start_timeout: 60 * SECOND,
            drain_timeout: 30 * SECOND,
            publishes: false,
        };
        let (now, loss, load, pinned, jobs, notes, in_flight) = Default::default();
        let settings =
            Settings { keys, seeds, size, planners: Arc::new(plan::named), host: "node".into() };
        let (machines, cut) = ((0..size.get()).map(machine).collect(), Box::new(|_, _| false));
        let random = SmallRng::seed_from_u64(seed);
        Self {
            now,
            machines,
            settings,
            duty,
            loss,
            cut,
            load,
            pinned,
            jobs,
            notes,
            in_flight,
            tapped: None,
            random,
        }
    }

    /// Starts or restarts a machine's agent. The first machine publishes the endpoints.
    pub fn start(&mut self, at: usize) {
        let (id, machine) = (NodeId((at as u64).to_be_bytes()), &mut self.machines[at]);
        let (now, run) = (self.now + machine.skew, self.random.random());
        let mut peer = Peer::new(now, id, address(at), run, self.settings.clone());
        peer.room = Room { cores: Cores(4.0), spare_cores: Cores(3.0) };
        peer.serve(vec![Duty { host: address(at).ip(), publishes: at == 0, ..self.duty.clone() }]);
        (machine.peer, machine.run) = (Some(peer), run);
    }

    pub fn peers(&self) -> impl Iterator<Item = &Peer> {
        self.machines.iter().flat_map(|machine| &machine.peer)
    }

    /// Whether each agent that runs counts as many members as there are such agents.
    pub fn is_converged(&self) -> bool {
        let running = self.peers().count();
        self.peers().all(|peer| peer.member_count() == running)
    }

    /// The time until that held, unless it did not within `limit`.
    pub fn until(&mut self, limit: Duration, holds: impl Fn(&Self) -> bool) -> Option<Duration> {
        let start = self.now;
        while !holds(self) && self.now < start + limit {
            self.step();
        }
        holds(self).then(|| self.now - start)
    }

    pub fn step(&mut self) {
        self.now += TICK;
        let ready = |since: &Duration| *since + SECOND <= self.now;
        let all = self.machines.iter().flat_map(|machine| machine.replicas.values().copied());
        let serving: Vec<_> = all.filter(ready).collect();
        for at in 0..self.machines.len() {
            let seen = self.sightings(&self.machines[at], &serving);
            self.act(at, |peer, now| {
                peer.see(now, SERVICE, seen);
                peer.tick(now);
            });
        }
        loop {
            let due = self.in_flight.extract_if(.., |(arrives, ..)| *arrives <= self.now);
            let mut due: Vec<_> = due.collect();
            due.sort_by_key(|(_, to, _)| *to);
            if due.is_empty() {
                return;
            }
            for (_, to, packet) in due {
                self.machines[to].received_bytes += HEADERS + packet.len() as u64;
                self.act(to, |peer, now| peer.receive(now, &packet));
                self.tapped.iter_mut().for_each(|tapped| tapped.push((to, packet.clone())));
            }
        }
    }

    fn sightings(&self, machine: &Machine, serving: &[Duration]) -> BTreeMap<u16, Sighting> {
        let see = |(port, since): (&u16, &Duration)| {
            let share = match self.pinned {
                true => f64::from(serving.iter().min() == Some(since)),
                false => 1.0 / serving.len() as f64,
            };
            let ready = serving.contains(since);
            (*port, Sighting { ready, pulse: ready.then(|| pulse(share * self.load, machine)) })
        };
        machine.replicas.iter().map(see).collect()
    }

    /// Calls a machine's agent with its own clock, and carries out what comes of it.
    pub fn act(&mut self, at: usize, call: impl FnOnce(&mut Peer, Duration)) {
        let Some(mut peer) = self.machines[at].peer.take() else { return };
        let now = self.now + self.machines[at].skew;
        call(&mut peer, now);
        for output in peer.take_outputs() {
            match output {
                Output::Send(to, packet) => self.send(at, to, packet),
                Output::Job(job) => peer.finished(now, &job, self.run(at, &job)),
                Output::Route(service, endpoints) => {
                    peer.routed(&service, Some(&endpoints));
                    self.machines[at].routes = endpoints;
                }
                Output::Note(_, note) => self.notes.push((at, note)),
                Output::Started(..) => {}
            }
        }
        self.machines[at].peer = Some(peer);
    }

    /// One packet in ten is a tick late, so that others overtake it.
    fn send(&mut self, from: usize, to: SocketAddr, packet: Vec<u8>) {
        self.machines[from].sent_bytes += HEADERS + packet.len() as u64;
        let SocketAddr::V4(to) = to else { return };
        let to = to.ip().to_bits().wrapping_sub(FIRST_ADDRESS.to_bits()) as usize;
        if to < self.machines.len() && !(self.cut)(from, to) && !self.random.random_bool(self.loss)
        {
            let delay = TICK * self.random.random_bool(0.1).into();
            self.in_flight.push((self.now + delay, to, packet));
        }
    }

    fn run(&mut self, at: usize, job: &Job) -> Result<(), String> {
        self.jobs.push((at, job.clone()));
        let machine = &mut self.machines[at];
        match job.task {
            Task::Start if machine.starts_fail => return Err("it ended at once".into()),
            Task::Start => machine.replicas.insert(job.port, self.now),
            Task::Stop => machine.replicas.remove(&job.port),
        };
        Ok(())
    }
}

fn pulse(rate: f64, machine: &Machine) -> Pulse {
    let (served, mut sample) = (rate.min(CAPACITY), Sample { span: SECOND, ..Sample::default() });
    sample.counts.add(Count::Arrivals, rate as u64);
    sample.counts.add(Count::Settled, served as u64);
    sample.cpu.used = SECOND.mul_f64(served / CAPACITY);
    let (health, latency) =
        if rate > CAPACITY { (Health::Short, SECOND) } else { (Health::Meeting, machine.latency) };
    let mut counts = [0; buckets::COUNT];
    counts[buckets::index(latency.as_micros() as u32)] = served as u32;
    sample.latency = Histogram::between(&[0; buckets::COUNT], &counts);
    let ceiling = Limit::At(Cores(1.0));
    Pulse { health, latest: sample.clone(), recent: sample, limit: ceiling, ceiling }
}
