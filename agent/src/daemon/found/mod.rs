//! A service's cgroup while it exists: its probes, its lock, and what the host allows it.

mod first_write;
mod managed;
mod resources;
mod search;
mod shaping;
mod survey;

use super::host::Host;
use crate::config::Service;
use first_write::FirstWrite;
use managed::Managed;
use search::Search;
use shaping::Shaping;
use std::collections::{BTreeMap, BTreeSet};
use std::thread::JoinHandle;
use std::time::Duration;
use tracing::{error, info};
use trimtab_abi::{Count, Tripwire};
use trimtab_control::{Action, Command, Conditions, Declared, Knob, Reading, Resource, Watch};
use trimtab_linux::cgroup::{Cgroup, Coming, CpuFiles, Gauges, Lineage};
use trimtab_linux::probes::Watched;
use trimtab_linux::{Claim, Error};
use trimtab_workloads::{Instance, Owner};

pub struct Found {
    pub cgroup: Cgroup,
    watched: Watched,
    files: Option<CpuFiles>,
    /// Those of the ancestor that caps it.
    capping: Option<CpuFiles>,
    gauges: Gauges,
    /// Its CPU time, from the check that it exists until the reading that follows.
    used: Option<Duration>,
    /// The scribe has it during a `first_write`.
    claim: Option<Claim>,
    first_write: Option<FirstWrite>,
    /// The latest. Its setting and knobs follow our own writes, so a change is someone else's.
    reading: Reading,
    conditions: Conditions,
    lineage: Lineage,
    /// Those at the last survey. It has restarted when none of them is left.
    processes: BTreeSet<u32>,
    /// One that has lasted, and is looked for at each sample.
    anchor: Option<u32>,
    tripwire: Option<Tripwire>,
    survey_at: Duration,
    /// The surveys in a row that have found it calm.
    calm: u32,
    glanced_at: Duration,
    search: Search,
    managed: Option<Managed>,
    /// Someone has written its quota, or tried to, since the last reading.
    pub written: bool,
    /// Whom to tell of a higher `memory.max`.
    limiting_unit: Option<Owner>,
    in_container: bool,
    shaping: Shaping,
    reclaim: Option<JoinHandle<()>>,
    /// Reclaim that shows before this may be ours.
    asked_until: Duration,
    /// Why a resource is left alone, and when it is tried again.
    refusals: BTreeMap<Resource, (String, Duration)>,
}

impl Found {
    pub fn open(service: &Service, instance: &Instance, host: &mut Host) -> Result<Self, Error> {
        let cgroup = host.tree.open(&instance.cgroup)?;
        let watched = host.probes.watch(&cgroup, &service.target.traffic)?;
        host.comings.watch(&cgroup, Coming::Life, "cgroup.events");
        Ok(Self {
            reading: Reading { cgroup_id: cgroup.id, instance: host.token(), ..Reading::default() },
            cgroup,
            watched,
            files: None,
            capping: None,
            gauges: Gauges::default(),
            used: None,
            claim: None,
            first_write: None,
            conditions: Conditions::default(),
            lineage: Lineage::default(),
            processes: BTreeSet::new(),
            anchor: None,
            tripwire: None,
            survey_at: Duration::ZERO,
            calm: 0,
            glanced_at: Duration::ZERO,
            search: Search::default(),
            managed: instance.owner.clone().map(Managed::new),
            written: false,
            limiting_unit: instance.limiting_unit(),
            in_container: instance.is_container(),
            shaping: Shaping::default(),
            reclaim: None,
            asked_until: Duration::ZERO,
            refusals: BTreeMap::new(),
        })
    }

    /// Restores the originals too.
    pub fn close(mut self, host: &mut Host) {
        self.claim = None;
        self.shaping.release(host);
        host.shelter.release(&self.cgroup);
        host.comings.unwatch(&self.cgroup);
        host.probes.unwatch(self.watched);
    }

    pub fn slot(&self) -> u32 {
        self.watched.slot
    }

    /// Whether nothing of ours is in it.
    pub fn is_untouched(&self) -> bool {
        self.claim.as_ref().is_none_or(Claim::is_untouched) && !self.shaping.is_active()
    }

    pub fn ask_soon(&mut self) {
        self.managed.iter_mut().for_each(|managed| managed.poll_at = Duration::ZERO);
    }

    pub fn awaits(&self, token: u64) -> bool {
        self.reading.instance == token || self.managed.as_ref().is_some_and(|it| it.awaits(token))
    }

    /// A changed declaration is the new original, and the service starts afresh under it.
    pub fn hear(&mut self, answer: Option<Declared>, name: &str, host: &mut Host) {
        let Some((before, now)) = self.managed.as_mut().and_then(|it| it.hear(answer)) else {
            return;
        };
        info!(service = name, "its manager declares new limits, which are now the originals");
        if let Some(Err(error)) = self.claim.as_mut().map(|claim| claim.redeclare(&before, &now)) {
            error!(service = name, "{error}");
        }
        self.start_afresh(host);
    }

    /// From now on `memory.max` is raised in its file.
    pub fn bypass_manager(&mut self) {
        self.limiting_unit = None;
    }

    pub fn read(
        &mut self,
        service: &Service,
        host: &mut Host,
        now: Duration,
    ) -> Result<Reading, Error> {
        let surveyed = self.needs_survey(now);
        if surveyed {
            self.survey(service, host, now);
        }
        if now >= self.search.due && service.spec.slo.is_some() && self.anchor.is_some() {
            self.search.run((service, &self.cgroup), &mut self.watched, host, now);
            self.used = None;
        }
        let known = |it: &Reading| {
            (it.setting, [Knob::MemoryHigh, Knob::MemoryLow, Knob::Io].map(|knob| it.knobs[knob]))
        };
        let before = known(&self.reading);
        self.read_cpu(host)?;
        let glance = self.needs_a_glance(surveyed, host, now);
        self.read_resources(service, glance, host, now);
        let written = std::mem::take(&mut self.written) || known(&self.reading) != before;
        let managed = self.managed.as_mut().filter(|_| self.claim.is_some());
        self.reading.manager = managed.map_or_default(|it| it.read(written, host, now));

        let deaf = self.search.deafness(self.reading.counters.counts[Count::Arrivals]);
        let unsteered = self.refusals.iter().map(|(resource, (why, _))| (*resource, why.clone()));
        let conditions = self.conditions.clone();
        let conditions = Conditions {
            blind: conditions.blind.or(deaf),
            unsteered: unsteered.collect(),
            ..conditions
        };
        Ok(Reading { conditions, ..self.reading.clone() })
    }

    fn read_cpu(&mut self, host: &Host) -> Result<(), Error> {
        let (reading, gauges) = (&mut self.reading, &mut self.gauges);
        (reading.counters, reading.cpu) =
            (host.probes.counters(&self.watched)?, self.cgroup.stat(gauges, self.used.take())?);
        if let Some(files) = &self.files {
            (reading.cpu.throttled_periods, reading.cpu.throttled) = files.throttling(gauges)?;
            reading.setting = files.setting_through(gauges)?;
        }
        if let Some(capping) = &self.capping {
            reading.cpu.ancestor_throttled_periods = capping.throttling(gauges)?.0;
        }
        Ok(())
    }

    /// Returns why it failed, if it did.
    pub fn apply(
        &mut self,
        command: &Command,
        service: &Service,
        host: &mut Host,
        now: Duration,
    ) -> Option<String> {
        let (Action::Set(_) | Action::Release) = command.action else {
            let failure = self.turn(command.action, service, host, now);
            if let (Action::Turn(knob, amount), None) = (command.action, &failure) {
                self.reading.knobs[knob] = Some(amount);
            }
            return failure;
        };
        self.written |= host.comings.take_write(&self.cgroup);
        let applied = self.claim.as_mut()?.apply(command, self.reading.setting);
        host.comings.take_write(&self.cgroup);
        if let (Action::Set(setting), Ok(())) = (command.action, &applied) {
            self.reading.setting = setting;
        }
        applied.err().map(|error| error.to_string())
    }

    pub fn arm(&mut self, watch: &Watch, host: &mut Host) {
        let mut armed = Ok(());
        if std::mem::replace(&mut self.tripwire, watch.tripwire) != watch.tripwire {
            armed = host.probes.arm(&self.watched, watch.tripwire);
        }
        if self.shaping.is_active() {
            let cgroups = [&[self.cgroup.id], &self.search.sockets[..]].concat();
            let routed =
                self.shaping.route(cgroups, self.slot(), watch.lane.unwrap_or_default(), host);
            armed = armed.and(routed);
        }
        if let Err(error) = armed {
            error!("{}: {error}", self.cgroup.name);
        }
    }

    /// It goes back under its original limits, and what was learned of it is dropped.
    pub fn start_afresh(&mut self, host: &mut Host) {
        self.shaping.release(host);
        host.shelter.release(&self.cgroup);
        (self.reading.instance, self.claim) = (host.token(), None);
        self.first_write.iter_mut().for_each(|first| first.output = None);
        (self.search.due, self.survey_at) = (Duration::ZERO, Duration::ZERO);
    }
}
