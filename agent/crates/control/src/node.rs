//! The step function, over every service on a node.

use crate::guard::{Command, Mode, Outcome};
use crate::outlook::Outlook;
use crate::policy::{Component, Policy, Shortage};
use crate::pulse::Pulse;
use crate::reason::{Cause, Reason};
use crate::report::Report;
use crate::sample::Reading;
use crate::service::{Service, Surroundings};
use crate::spec::Spec;
use crate::trail::{Decided, Learned, Resource, Tally};
use crate::units::Cores;
use std::collections::BTreeMap;
use std::time::Duration;
use trimtab_abi::{Alarm, Tripwire};

/// How long lower priorities go on giving way after the service that they gave way to recovers.
const COURTESY: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ServiceId(u64);

pub struct Input<'a> {
    /// Any clock that does not go back.
    pub now: Duration,
    /// The services that are due, or that have raised an alarm.
    pub observations: &'a [Observation],
}

pub struct Observation {
    pub service: ServiceId,
    /// Or why the service cannot be found.
    pub reading: Result<Reading, String>,
    pub alarm: Option<Alarm>,
    /// What became of its last command.
    pub outcome: Option<Outcome>,
}

#[derive(Debug, Default)]
pub struct Output {
    pub commands: Vec<Command>,
    /// One for each command, and for each that only `observe` holds back.
    pub decisions: Vec<Decided>,
    /// One for each observation.
    pub watches: Vec<Watch>,
}

/// When to look at a service again.
#[derive(Clone, Copy, Debug)]
pub struct Watch {
    pub service: ServiceId,
    pub next_sample: Duration,
    pub tripwire: Option<Tripwire>,
    /// The shaper's own.
    pub lane: Option<Tripwire>,
}

/// The most important service that contention has kept from its target.
struct Precedence {
    name: String,
    priority: i32,
    until: Duration,
}

pub struct Node {
    cpus: Cores,
    services: BTreeMap<ServiceId, Service>,
    next_id: u64,
    precedence: Option<Precedence>,
    /// When a protected service last stalled on memory, and on a disk.
    stalled_at: [Option<Duration>; 2],
}

impl Node {
    pub fn new(cpus: Cores) -> Self {
        Self {
            cpus,
            services: BTreeMap::new(),
            next_id: 0,
            precedence: None,
            stalled_at: [None; 2],
        }
    }

    /// `policy` is called for each cgroup that the service comes to live in.
    pub fn add(
        &mut self,
        spec: Spec,
        policy: impl Fn() -> Box<dyn Policy> + Send + 'static,
    ) -> ServiceId {
        self.next_id += 1;
        let (make_policy, instance) = (Box::new(policy), Err(Reason::Learning));
        let service = Service {
            spec,
            make_policy,
            paused: false,
            overridden: None,
            yields_to: None,
            instance,
            outlook: None,
            reserve: None,
            recalled: None,
            tally: Tally::default(),
        };
        self.services.insert(ServiceId(self.next_id), service);
        ServiceId(self.next_id)
    }

    /// The caller releases its cgroup.
    pub fn remove(&mut self, id: ServiceId) {
        self.services.remove(&id);
    }

    /// Takes a reloaded spec, keeps what was learned, and ends an override.
    pub fn renew(&mut self, id: ServiceId, spec: Spec) {
        let Some(service) = self.services.get_mut(&id) else { return };
        if let Ok(instance) = &mut service.instance {
            instance.guard.renew();
        }
        (service.spec, service.overridden) = (spec, None);
    }

    /// A paused service's next step releases it.
    pub fn set_paused(&mut self, id: ServiceId, paused: bool) {
        self.services.entry(id).and_modify(|service| service.paused = paused);
    }

    /// Takes the latest forecast and plan, which stand until the next.
    pub fn foresee(&mut self, id: ServiceId, outlook: Option<Outlook>) {
        self.services.entry(id).and_modify(|service| service.outlook = outlook);
    }

    /// Takes a floor from the plan for its replicas, beside the outlook's.
    pub fn reserve(&mut self, id: ServiceId, cores: Option<Cores>) {
        self.services.entry(id).and_modify(|service| service.reserve = cores);
    }

    pub fn pulse(&self, id: ServiceId) -> Option<Pulse> {
        Pulse::new(self.services.get(&id)?)
    }

    pub fn recall(&mut self, id: ServiceId, learned: Learned) {
        self.services.entry(id).and_modify(|service| service.recalled = Some(learned));
    }

    pub fn learned(&self, id: ServiceId) -> Option<Learned> {
        self.services.get(&id)?.learned()
    }

    pub fn take_tally(&mut self, id: ServiceId) -> Option<Tally> {
        self.services.get_mut(&id).map(|service| std::mem::take(&mut service.tally))
    }

    /// The service, and then all that `calls` links to it in either direction.
    fn chain(&self, id: ServiceId) -> Vec<Component> {
        let first = self.services.get(&id).filter(|service| service.wants_chain());
        let (mut linked, mut next): (Vec<&Service>, _) = (first.into_iter().collect(), 0);
        while let Some(known) = linked.get(next).copied().map(|service| &service.spec) {
            let joins = |other: &&Service| {
                (known.calls.contains(&other.spec.name) || other.spec.calls.contains(&known.name))
                    && linked.iter().all(|each| each.spec.name != other.spec.name)
            };
            let joined: Vec<_> = self.services.values().filter(joins).collect();
            linked.extend(joined);
            next += 1;
        }
        let links = if linked.len() > 1 { &linked[..] } else { &[] };
        links.iter().filter_map(|service| service.component()).collect()
    }

    pub fn step(&mut self, input: &Input) -> Output {
        let mut output = Output::default();
        self.precedence.take_if(|first| first.until < input.now);
        for observation in input.observations {
            let chain = self.chain(observation.service);
            let Some(service) = self.services.get_mut(&observation.service) else { continue };
            let priority = service.spec.priority;
            let above = self.precedence.as_ref().filter(|first| first.priority > priority);
            service.yields_to = above.map(|first| first.name.clone());
            let [memory, io] = self.stalled_at.map(|at| Some(input.now.saturating_sub(at?)));
            let (now, cpus, shortage) = (input.now, self.cpus, Shortage { memory, io });
            let around = Surroundings { now, cpus, chain: &chain, shortage };
            let watch = service.step(observation, &around, &mut output);
            if !service.spec.best_effort
                && service.spec.mode != Mode::Observe
                && let Some(resource) = service.stalls_on()
            {
                self.stalled_at[usize::from(resource == Resource::Io)] = Some(now);
            }
            output.watches.push(watch);
            if above.is_none()
                && service.spec.mode != Mode::Observe
                && service.cause() == Some(Cause::Contention)
            {
                let name = service.spec.name.clone();
                self.precedence = Some(Precedence { name, priority, until: input.now + COURTESY });
            }
        }
        output
    }

    /// The estimates, for display. They are worked out only when asked for.
    pub fn report(&self, id: ServiceId) -> Option<Report> {
        self.services.get(&id).map(Report::new)
    }

    pub fn cause(&self, id: ServiceId) -> Option<Cause> {
        self.services.get(&id)?.cause()
    }

    /// The report's state alone, which is cheap.
    pub fn state(&self, id: ServiceId) -> Option<crate::State> {
        self.services.get(&id).map(crate::report::state)
    }
}
