//! Checks what changes rarely: a cgroup's members, its ancestors, its probes and its lock.

use super::Found;
use crate::config::Service;
use crate::daemon::host::Host;
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use std::time::Duration;
use tracing::warn;
use trimtab_control::{Conditions, Mode};
use trimtab_linux::cgroup::{Coming, CpuFiles};
use trimtab_linux::{Claim, Error};
use trimtab_workloads::Controller;

/// The time between surveys of a service that is new or in trouble, on a node with few services.
const SURVEY: Duration = Duration::from_secs(3);
/// Each survey that finds it calm adds as much again, so many times.
const MOST_CALM: u32 = 7;
/// The time between glances, on a node with few services. Each period of the history gets one.
const GLANCE: Duration = Duration::from_secs(4);

impl Found {
    pub fn survey_soon(&mut self) {
        self.survey_at = Duration::ZERO;
        self.refusals.values_mut().for_each(|(_, retry_at)| *retry_at = Duration::ZERO);
    }

    /// Its next survey comes soon, even on a crowded node.
    pub fn keep_an_eye(&mut self, now: Duration) {
        (self.survey_at, self.calm) = (self.survey_at.min(now + SURVEY), 0);
    }

    /// Whether it is time to read what is only shown and recorded, such as memory that is not steered.
    pub(super) fn needs_a_glance(&mut self, surveyed: bool, host: &Host, now: Duration) -> bool {
        let due = surveyed || now >= self.glanced_at + GLANCE * host.leisure;
        self.glanced_at = if due { now } else { self.glanced_at };
        due
    }

    /// False once its cgroup has been removed, even if another has its name.
    pub fn exists(&mut self) -> bool {
        self.used = self.cgroup.used_again(&mut self.gauges);
        self.used.is_some() || self.cgroup.exists()
    }

    pub(super) fn needs_survey(&self, now: Duration) -> bool {
        let is_gone = |pid: u32| kill(Pid::from_raw(pid.cast_signed()), None) == Err(Errno::ESRCH);
        now >= self.survey_at || self.anchor.is_some_and(is_gone)
    }

    pub(super) fn survey(&mut self, service: &Service, host: &mut Host, now: Duration) {
        let is_calm = !self.survey_at.is_zero()
            && self.conditions.refusal.is_none()
            && self.refusals.is_empty();
        self.calm = if is_calm { MOST_CALM.min(self.calm + 1) } else { 0 };
        // Services that were found together drift apart.
        let apart = SURVEY / 3 * (self.slot() % host.leisure);
        self.survey_at = now + SURVEY * (host.leisure + self.calm) - apart;
        self.gauges.sweep();
        self.used = None;
        let before =
            std::mem::replace(&mut self.processes, self.cgroup.processes().into_iter().collect());
        let survivor = self.processes.intersection(&before).next().copied();
        self.anchor = survivor.or(self.processes.first().copied());
        if survivor.is_none() && !before.is_empty() {
            self.start_afresh(host);
        }

        let refusal = self.take_control(service, host).err().map(|error| {
            let lacks = matches!(error, Error::NoController(_) | Error::SharedGroup(_));
            let asks = lacks && service.spec.mode != Mode::Observe;
            let asked = asks.then(|| host.enable(&self.cgroup.name, Controller::Cpu)).flatten();
            self.survey_at = if asked.is_some() { now } else { self.survey_at };
            asked.unwrap_or(error.to_string())
        });
        let self_test = host.self_test.clone().and_then(Result::err);
        let self_test = self_test.map(|why| format!("the probes' self-test failed: {why}"));
        let (conditions, capping) = self.files.as_ref().map_or_default(CpuFiles::conditions);
        let busiest = self.lineage.busiest_level(&self.cgroup);
        let levels = service.target.weight_levels(&self.cgroup.name);
        self.capping = capping;
        self.conditions = Conditions {
            refusal: self_test.or(refusal),
            blind: (!host.probes.is_attached(&self.watched))
                .then(|| "its socket probe was detached; restart the agent".into()),
            meets_rivals_at: busiest
                .filter(|(level, _)| Some(*level) != levels)
                .map(|(_, name)| name),
            // A burst makes the kernel refuse a quota below it. systemd's is then applied for it,
            // but `docker update` would fail.
            can_burst: conditions.can_burst && service.target.burst.unwrap_or(!self.in_container),
            can_reclaim: self.cgroup.has("memory.reclaim"),
            ..conditions
        };
        self.survey_resources(service, host, now);
        if let Err(error) = host.probes.set_family(&mut self.watched, &self.cgroup.family()) {
            warn!("{}: {error}", self.cgroup.name);
        }
    }

    /// Finds the files that limit it and, unless it is only observed, takes their lock.
    pub fn take_control(&mut self, service: &Service, host: &mut Host) -> Result<(), Error> {
        let writes = service.spec.mode != Mode::Observe;
        if writes {
            host.tree.check_steerable(&self.cgroup)?;
        } else if self.is_untouched() {
            self.claim = None;
        }
        let files = service.cpu_files(&host.tree, &self.cgroup)?;
        if self.files.replace(files.clone()).is_some_and(|before| before != files) {
            self.start_afresh(host);
        }
        if writes && self.claim.is_none() {
            self.claim = Some(Claim::acquire(&self.cgroup, &files, &host.journal)?);
            if self.managed.is_some() {
                host.comings.watch(&self.cgroup, Coming::Write, files.quota_file());
            }
        }
        Ok(())
    }
}
