//! Joins the kernel to the pure control loop: follows the services, and steps each that is due.

mod news;
mod pods;
mod replicas;
mod ticks;

use super::feed::{Event, Period};
use super::found::Found;
use super::host::Host;
use super::roster::{Member, Roster};
use super::scribe::Scribe;
use super::self_test;
use super::tracked::Tracked;
use crate::config::{Config, MAX_SERVICES, Service};
use anyhow::{Result, ensure};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;
use tracing::warn;
use trimtab_control::outlook::Outlook;
use trimtab_control::{Learned, Mode, Node, Report, ServiceId, Spec};
use trimtab_linux::{Error, priority};

/// Each so many services add one to the host's leisure.
const CROWD: usize = 100;
/// A reload can add this many services, or as many as there were at the start.
const SPARE_SLOTS: usize = 64;

#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct ProbeReport {
    pub name: String,
    pub active: bool,
    /// Why it failed.
    pub reason: Option<String>,
}

/// Tells from a service's name whether it is paused.
pub type Pauses = Box<dyn Fn(&str) -> bool>;

pub struct Agent {
    tracked: BTreeMap<ServiceId, Tracked>,
    host: Host,
    node: Node,
    roster: Roster,
    start: Instant,
    /// The `trimtab` executable, which holds the self-test's service.
    program: PathBuf,
    capacity: usize,
    pauses: Pauses,
    events: Vec<Event>,
    wakeups: Epoll,
}

/// Restores the originals.
impl Drop for Agent {
    fn drop(&mut self) {
        self.tracked.values_mut().for_each(|tracked| tracked.close(&mut self.host));
    }
}

impl Agent {
    pub fn start(config: &Config, program: &Path) -> Result<Self> {
        let (listed, services) = (config.services.len(), &config.services);
        let capacity = match services.iter().any(Service::is_pattern) || config.kubernetes.is_some()
        {
            true => MAX_SERVICES,
            false => (listed + listed.max(SPARE_SLOTS)).min(MAX_SERVICES),
        };
        let mut agent = Self {
            tracked: BTreeMap::new(),
            host: Host::new(&config.state_dir, capacity)?,
            node: Node::new(super::cpus()),
            roster: Roster::default(),
            start: Instant::now(),
            program: program.into(),
            capacity,
            pauses: Box::new(|_| false),
            events: Vec::new(),
            wakeups: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
        };
        let Host { probes, comings, directory, .. } = &agent.host;
        for source in [probes.alarm_descriptor(), comings.descriptor(), directory.descriptor()] {
            agent.wakeups.add(source, EpollEvent::new(EpollFlags::EPOLLIN, 0))?;
        }
        agent.reload(config)?;
        agent.roster.learn(trimtab_workloads::find(&agent.roster.selectors()));
        agent.follow(false);
        agent.claim_all()?;
        if let Some(why) = &agent.host.probes.scheduler_failure {
            warn!("the scheduler probe failed, so run-queue delay is unknown: {why}");
        }
        Ok(agent)
    }

    /// A refusal that only the operator can mend stops the start, unless a pattern led to it.
    fn claim_all(&mut self) -> Result<()> {
        for Tracked { member: Member { service, instance }, found, .. } in self.tracked.values_mut()
        {
            let Some(Ok(instance)) = instance else { continue };
            let Ok(opened) = Found::open(service, instance, &mut self.host) else { continue };
            if let Err(error @ (Error::Locked(_) | Error::Protected { .. } | Error::ReadOnly(_))) =
                found.insert(opened.into()).take_control(service, &mut self.host)
                && !service.is_pattern()
            {
                return Err(service.place.mistake(error).into());
            }
        }
        Ok(())
    }

    pub fn reload(&mut self, config: &Config) -> Result<()> {
        let (wanted, most) = (config.services.len(), self.capacity);
        ensure!(
            wanted <= most,
            "{wanted} services need a restart, since the probes were sized for {most}"
        );
        let known = self.roster.selectors();
        let is_new = |service: &&Service| !known.contains(&service.target.selector);
        let added = config.services.iter().filter(is_new).cloned().collect();
        Config { services: added, ..config.clone() }.check_cgroups(&self.host.tree)?;
        let writers =
            || config.services.iter().filter(|service| service.spec.mode != Mode::Observe);
        let pods_write = config.kubernetes.as_ref().is_some_and(|it| it.mode != Mode::Observe);
        if (pods_write || writers().next().is_some()) && self.host.self_test != Some(Ok(())) {
            let Host { tree, probes, .. } = &mut self.host;
            let result = priority::lend(|| self_test::run(tree, probes, &self.program));
            self.host.self_test = Some(result.map_err(|error| format!("{error:#}")));
        }
        self.host.can_give_way = writers().any(|service| service.spec.best_effort);
        if self.host.shaper.links != config.links {
            self.host.shaper.links.clone_from(&config.links);
            let all = self.tracked.values_mut().filter_map(|tracked| tracked.found.as_mut());
            all.for_each(|found| found.start_afresh(&mut self.host));
        }
        self.roster.services.clone_from(&config.services);
        self.host.directory.follow(self.roster.selectors());
        self.follow(true);
        Ok(())
    }

    /// Makes the tracked services those of the roster. After a reload, each takes its new spec.
    fn follow(&mut self, reloaded: bool) {
        let members = self.roster.members();
        let mut new: BTreeMap<_, _> =
            members.iter().enumerate().map(|(at, it)| (it.service.spec.name.clone(), at)).collect();
        let mut members: Vec<_> = members.into_iter().map(Some).collect();
        self.tracked.retain(|id, tracked| {
            let same = |member: &mut Member| member.service.target == tracked.member.service.target;
            let Some(member) = new.remove(tracked.name()).and_then(|at| members[at].take_if(same))
            else {
                self.node.remove(*id);
                tracked.close(&mut self.host);
                return false;
            };
            if member.instance != tracked.member.instance {
                tracked.close(&mut self.host);
            } else if !reloaded && member.service.spec == tracked.member.service.spec {
                return true;
            }
            self.node.renew(*id, member.service.spec.clone());
            tracked.member = member;
            tracked.reconsider(&mut self.host);
            true
        });
        for member in members.into_iter().flatten() {
            let (spec, policy) = (&member.service.spec, Arc::clone(&member.service.policy));
            let id = self.node.add(spec.clone(), move || policy());
            self.node.set_paused(id, (self.pauses)(&spec.name));
            self.tracked.insert(id, Tracked::new(member));
        }
        self.host.leisure = 1 + (self.tracked.len() / CROWD) as u32;
    }

    /// Puts back at once the originals of each service that is paused, and of those found later.
    pub fn set_pauses(&mut self, pauses: Pauses) {
        let mut paused = Vec::new();
        for (id, tracked) in &mut self.tracked {
            let is_paused = pauses(tracked.name());
            self.node.set_paused(*id, is_paused);
            if is_paused {
                tracked.found.iter_mut().for_each(|found| found.withdraw(&mut self.host));
                paused.push(*id);
            }
        }
        self.pauses = pauses;
        // The second step reads back what the first did.
        paused.iter().chain(&paused).for_each(|id| self.step(*id, None));
    }

    /// Steers again a service that an override, or failed writes, made it let go of.
    pub fn renew(&mut self, name: &str) {
        for (id, tracked) in &mut self.tracked {
            if tracked.name() == name || tracked.member.listed_name() == name {
                self.node.renew(*id, tracked.member.service.spec.clone());
                tracked.reconsider(&mut self.host);
            }
        }
    }

    /// Takes each service's forecast and plan, by its name. They stand until the next.
    pub fn foresee(&mut self, outlook: impl Fn(&str) -> Option<Outlook>) {
        self.tracked.iter().for_each(|(id, it)| self.node.foresee(*id, outlook(it.name())));
    }

    /// Takes what an earlier run learned of each service. Call it before the first tick.
    pub fn recall(&mut self, mut learned: BTreeMap<String, Learned>) {
        for (id, tracked) in &self.tracked {
            learned.remove(tracked.name()).into_iter().for_each(|it| self.node.recall(*id, it));
        }
    }

    pub fn scribe(&self) -> &Scribe {
        &self.host.scribe
    }

    /// The config of each service, with a pattern's instances apart.
    pub fn specs(&self) -> impl Iterator<Item = &Spec> {
        self.tracked.values().map(|tracked| &tracked.member.service.spec)
    }

    /// The names in the config, and those of patterns' instances.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let listed = self.roster.services.iter().map(|service| service.spec.name.as_str());
        listed.chain(self.tracked.values().map(Tracked::name))
    }

    /// What has happened since the last call, oldest first. They pile up until then.
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    pub fn take_periods(&mut self) -> Vec<Period> {
        let period = |(id, tracked): (&ServiceId, &Tracked)| {
            let (report, learned) = (tracked.report(*id, &self.node)?, self.node.learned(*id));
            let (cause, policy) =
                (self.node.cause(*id), tracked.member.service.target.policy_name.clone());
            Some(Period { report, learned, cause, policy, tally: self.node.take_tally(*id)? })
        };
        self.tracked.iter().filter_map(period).collect()
    }

    pub fn reports(&self) -> Vec<Report> {
        self.tracked.iter().filter_map(|(id, it)| it.report(*id, &self.node)).collect()
    }

    pub fn probes(&self) -> Vec<ProbeReport> {
        let report = |name: &str, failure: Option<String>| ProbeReport {
            name: name.into(),
            active: failure.is_none(),
            reason: failure,
        };
        let sockets = report("sockets", self.host.self_test.clone().and_then(Result::err));
        vec![sockets, report("scheduler", self.host.probes.scheduler_failure.clone())]
    }
}
