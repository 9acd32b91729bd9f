//! A service's cgroup while it exists: its probes, its lock, and what the host allows it.

use crate::config::Service;
use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;
use tracing::{error, info, warn};
use trimtab_abi::{Count, Tripwire};
use trimtab_control::{Command, Conditions, CpuSetting, Mode, Outcome, Reading};
use trimtab_linux::cgroup::{Cgroup, Comings, CpuFiles, Lineage, Tree};
use trimtab_linux::probes::{Probes, Watched};
use trimtab_linux::{Claim, Error, Journal, listeners};

/// How often a cgroup's members, ancestors and probes are checked.
const SURVEY: Duration = Duration::from_secs(3);
/// The longest between searches for its listeners. They are sooner while it shows no requests.
const SEARCH: Duration = Duration::from_secs(60);

/// What all services share.
pub struct Host {
    pub tree: Tree,
    pub journal: Journal,
    pub probes: Probes,
    pub comings: Comings,
    /// Absent until a service may be written.
    pub self_test: Option<Result<(), String>>,
    pub instances: u64,
}

pub struct Found {
    pub cgroup: Cgroup,
    watched: Watched,
    instance: u64,
    files: Option<CpuFiles>,
    /// Those of the ancestor that caps it.
    capping: Option<CpuFiles>,
    claim: Option<Claim>,
    conditions: Conditions,
    lineage: Lineage,
    /// Those at the last survey. It has restarted when none of them is left.
    processes: BTreeSet<u32>,
    /// One that has lasted, and is looked for at each sample.
    anchor: Option<u32>,
    seen: CpuSetting,
    tripwire: Option<Tripwire>,
    survey_at: Duration,
    search_at: Duration,
    search_wait: Duration,
    /// Why no requests are to be expected, and how many there had been by then.
    deaf: Option<(String, u64)>,
    arrivals: u64,
}

impl Found {
    pub fn open(service: &Service, host: &mut Host) -> Result<Self, Error> {
        let cgroup = host.tree.open(&service.target.cgroup)?;
        let watched = host.probes.watch(&cgroup, &service.target.traffic)?;
        // Without this, a restart is still seen at the next sample.
        host.comings.watch(&cgroup).ok();
        host.instances += 1;
        Ok(Self {
            cgroup,
            watched,
            instance: host.instances,
            files: None,
            capping: None,
            claim: None,
            conditions: Conditions::default(),
            lineage: Lineage::default(),
            processes: BTreeSet::new(),
            anchor: None,
            seen: CpuSetting::default(),
            tripwire: None,
            survey_at: Duration::ZERO,
            search_at: Duration::ZERO,
            search_wait: Duration::from_millis(500),
            deaf: None,
            arrivals: 0,
        })
    }

    /// Restores the originals too.
    pub fn close(self, host: &mut Host) {
        host.comings.unwatch(&self.cgroup);
        host.probes.unwatch(self.watched);
    }

    pub fn slot(&self) -> u32 {
        self.watched.slot
    }

    /// Whether nothing of ours is in it.
    pub fn is_untouched(&self) -> bool {
        self.claim.as_ref().is_none_or(Claim::is_untouched)
    }

    pub fn survey_soon(&mut self) {
        self.survey_at = Duration::ZERO;
    }

    pub fn read(
        &mut self,
        service: &Service,
        host: &mut Host,
        now: Duration,
    ) -> Result<Reading, Error> {
        let anchored = self.anchor.is_some_and(|pid| Path::new(&format!("/proc/{pid}")).exists());
        if now >= self.survey_at || !anchored {
            self.survey(service, host, now);
        }
        if now >= self.search_at && service.spec.slo.is_some() && self.anchor.is_some() {
            self.search(service, host, now);
        }
        let (counters, mut cpu) = (host.probes.counters(&self.watched)?, self.cgroup.stat()?);
        if let Some(files) = &self.files {
            (cpu.throttled_periods, cpu.throttled) = files.throttling()?;
            self.seen = files.setting()?;
        }
        if let Some(capping) = &self.capping {
            cpu.ancestor_throttled_periods = capping.throttling()?.0;
        }
        self.arrivals = counters.counts[Count::Arrivals];
        self.deaf.take_if(|(_, arrivals)| *arrivals != self.arrivals);
        let mut conditions = self.conditions.clone();
        conditions.blind = conditions.blind.or_else(|| self.deaf.clone().map(|(why, _)| why));
        Ok(Reading {
            cgroup_id: self.cgroup.id,
            instance: self.instance,
            counters,
            cpu,
            setting: self.seen,
            conditions,
        })
    }

    pub fn apply(&mut self, command: &Command) -> Outcome {
        let applied = self.claim.as_mut().map(|claim| claim.apply(command, self.seen));
        match applied {
            Some(Err(error)) => Outcome::Failed(error.to_string()),
            _ => Outcome::Done,
        }
    }

    pub fn arm(&mut self, tripwire: Option<Tripwire>, host: &mut Host) {
        if std::mem::replace(&mut self.tripwire, tripwire) != tripwire
            && let Err(error) = host.probes.arm(&self.watched, tripwire)
        {
            error!("{}: {error}", self.cgroup.name);
        }
    }

    fn survey(&mut self, service: &Service, host: &mut Host, now: Duration) {
        self.survey_at = now + SURVEY;
        let before =
            std::mem::replace(&mut self.processes, self.cgroup.processes().into_iter().collect());
        let survivor = self.processes.intersection(&before).next().copied();
        self.anchor = survivor.or(self.processes.first().copied());
        if survivor.is_none() && !before.is_empty() {
            self.start_afresh(host);
        }

        let refusal = self.take_control(service, host).err().map(|error| error.to_string());
        let self_test = host
            .self_test
            .clone()
            .and_then(Result::err)
            .map(|why| format!("the probes' self-test failed: {why}"));
        let (conditions, capping) =
            self.files.as_ref().map(CpuFiles::conditions).unwrap_or_default();
        let busiest = self.lineage.busiest_level(&self.cgroup);
        self.capping = capping;
        self.conditions = Conditions {
            refusal: self_test.or(refusal),
            blind: (!host.probes.is_attached(&self.watched))
                .then(|| "its socket probe was detached; restart the agent".into()),
            meets_rivals_at: busiest
                .filter(|(level, _)| *level != service.target.weight_levels)
                .map(|(_, name)| name),
            ..conditions
        };
        if let Err(error) = host.probes.set_family(&mut self.watched, &self.cgroup.family()) {
            warn!("{}: {error}", self.cgroup.name);
        }
    }

    /// New processes start under the original limits, and what was learned of the old is dropped.
    fn start_afresh(&mut self, host: &mut Host) {
        host.instances += 1;
        (self.instance, self.claim, self.search_at) = (host.instances, None, Duration::ZERO);
    }

    /// Finds the files that limit it and, unless it is only observed, takes their lock.
    pub fn take_control(&mut self, service: &Service, host: &mut Host) -> Result<(), Error> {
        let writes = service.spec.mode != Mode::Observe;
        if writes {
            host.tree.check_steerable(&self.cgroup)?;
        } else if self.is_untouched() {
            self.claim = None;
        }
        let files = host.tree.cpu_files(&self.cgroup, service.target.weight_levels)?;
        if self.files.replace(files.clone()).is_some_and(|before| before != files) {
            self.start_afresh(host);
        }
        if writes && self.claim.is_none() {
            self.claim = Some(Claim::acquire(&self.cgroup, &files, &host.journal)?);
        }
        Ok(())
    }

    /// Looks for listeners that belong to another cgroup, and notes if there are none at all.
    fn search(&mut self, service: &Service, host: &mut Host, now: Duration) {
        self.search_wait =
            if self.arrivals == 0 { (2 * self.search_wait).min(SEARCH / 4) } else { SEARCH };
        self.search_at = now + self.search_wait;
        let found = match listeners(&self.cgroup.processes()) {
            Ok(found) => found,
            Err(error) => {
                return tracing::debug!(
                    "cannot list the listeners of {}: {error}",
                    self.cgroup.name
                );
            }
        };
        let timed: Vec<_> =
            found.iter().filter(|listener| service.target.traffic.times(listener.port)).collect();
        let mut deaf = match found.first() {
            None => Some("it has no TCP listener, and UDP and Unix sockets cannot be timed".into()),
            Some(listener) if timed.is_empty() => {
                Some(format!("it listens on port {}, which the config leaves out", listener.port))
            }
            Some(_) => None,
        };
        let family = self.cgroup.family();
        for listener in timed.into_iter().filter(|listener| !family.contains(&listener.cgroup_id)) {
            if self.watched.has_adopted(listener) {
                continue;
            }
            let (port, owner) =
                (listener.port, host.tree.all().find(|each| each.id == listener.cgroup_id));
            match owner.map(|owner| {
                host.probes.adopt(&mut self.watched, &owner, port).map(|()| owner.name)
            }) {
                Some(Ok(owner)) => info!(
                    "{:?}: also timing port {port}, whose listener belongs to {owner}",
                    service.spec.name
                ),
                Some(Err(error)) => deaf = Some(error.to_string()),
                None => {
                    deaf = Some(format!(
                        "its listener on port {port} belongs to a cgroup that is gone; restart it"
                    ))
                }
            }
        }
        self.deaf = deaf
            .filter(|_| self.arrivals == 0 || self.deaf.is_some())
            .map(|why| (why, self.arrivals));
    }
}
