//! Reads and writes a service's memory, disks and bandwidth. One that fails is left alone for a
//! while, with the reason, and the others go on.

use super::Found;
use crate::config::Service;
use crate::daemon::host::Host;
use std::time::Duration;
use tracing::{error, warn};
use trimtab_control::{Action, Amount, Bytes, Knob, Knobs, Meter, Mode, Resource};
use trimtab_linux::cgroup::Coming;
use trimtab_linux::{Error, Part};
use trimtab_workloads::{Controller, Order, Owner};

/// `memory.stat` can be 2 s behind, and is read a moment after that.
const STAT_LAG: Duration = Duration::from_millis(2500);
const RETRY: Duration = Duration::from_secs(15);

impl Found {
    /// Finds what can be steered, and asks for the controllers that are missing.
    pub(super) fn survey_resources(&mut self, service: &Service, host: &mut Host, now: Duration) {
        let (spec, cgroup) = (&service.spec, self.cgroup.clone());
        let writes = spec.mode != Mode::Observe;
        let hybrid = host.tree.v1_cpu.is_some();
        host.shelter.repair(&cgroup);
        if spec.best_effort && writes && !hybrid && !cgroup.has("io.max") {
            host.enable(&cgroup.name, Controller::Io);
        }
        if spec.memory.is_some() && !cgroup.has("memory.high") {
            let asked = (writes && !hybrid).then(|| host.enable(&cgroup.name, Controller::Memory));
            let fix = match hybrid {
                true => "it needs cgroup v2; boot with systemd.unified_cgroup_hierarchy=1",
                false => {
                    "it has no memory.high; enable the controller in its parent's cgroup.subtree_control"
                }
            };
            self.refuse(service, Resource::Memory, asked.flatten().unwrap_or(fix.into()), now);
        } else if self.may_retry(Resource::Memory, now) {
            self.refusals.remove(&Resource::Memory);
        }
        self.refusals.retain(|resource, (_, at)| *resource != Resource::Io || now < *at);

        let shaped = spec.bandwidth.is_some() || spec.best_effort && !host.shaper.links.is_empty();
        if !shaped {
            self.refusals.remove(&Resource::Bandwidth);
        } else if let Some(process) = self.anchor
            && !self.shaping.is_active()
            && self.may_retry(Resource::Bandwidth, now)
        {
            match host.shaper.sites(process) {
                Ok(sites) => {
                    self.shaping.sites = sites;
                    self.refusals.remove(&Resource::Bandwidth);
                }
                Err(error) => {
                    self.shaping.sites.clear();
                    self.refuse(service, Resource::Bandwidth, error.to_string(), now + RETRY);
                }
            }
        }
    }

    fn may_retry(&self, resource: Resource, now: Duration) -> bool {
        self.refusals.get(&resource).is_none_or(|(_, retry_at)| now >= *retry_at)
    }

    fn refuse(&mut self, service: &Service, resource: Resource, why: String, retry_at: Duration) {
        let before = self.refusals.insert(resource, (why.clone(), retry_at));
        if before.is_none_or(|(before, _)| before != why) {
            warn!(service = service.spec.name, "{} is not steered: {why}", resource.name());
        }
    }

    /// Gives back all that was written of a resource, and says why.
    fn fail(
        &mut self,
        service: &Service,
        resource: Resource,
        error: &Error,
        host: &mut Host,
        now: Duration,
    ) {
        for knob in Knob::ALL.into_iter().filter(|knob| knob.resource() == resource) {
            if let Err(error) = self.give_back(knob, host) {
                error!(service = service.spec.name, "cannot restore: {error}");
            }
        }
        self.refuse(service, resource, error.to_string(), now + RETRY);
    }

    fn give_back(&mut self, knob: Knob, host: &mut Host) -> Result<(), Error> {
        if knob == Knob::MemoryLow {
            host.shelter.release(&self.cgroup);
        }
        match &mut self.claim {
            _ if knob == Knob::Bandwidth => self.shaping.release(host),
            Some(claim) => drop(claim.give_back(Part::Knob(knob))?),
            None => {}
        }
        Ok(())
    }

    /// The cgroup's own knobs. For a service that steers none, they are only for display.
    pub(super) fn read_knobs(&self, service: &Service) -> Knobs<Option<Amount>> {
        Knobs::from_fn(|knob| match knob {
            Knob::Bandwidth => self.reading.knobs[knob],
            Knob::Io if !service.spec.best_effort => None,
            _ if self.refusals.contains_key(&knob.resource()) => None,
            _ => self.cgroup.knob(knob).ok(),
        })
    }

    /// What nothing depends on is read only at a glance.
    pub(super) fn read_resources(
        &mut self,
        service: &Service,
        glance: bool,
        host: &mut Host,
        now: Duration,
    ) {
        let steered = service.spec.memory.is_some();
        if steered {
            host.comings.watch(&self.cgroup, Coming::Memory, "memory.events");
        }
        if glance || steered || host.can_give_way {
            if self.reclaim.is_some() {
                self.asked_until = now + STAT_LAG;
            }
            self.reclaim.take_if(|thread| thread.is_finished());
            self.reading.meters[Meter::Asked] += u64::from(now < self.asked_until);
            self.reading.memory = self.cgroup.memory(&mut self.reading.meters);
            self.cgroup.disks(&mut self.reading.meters);
        }
        if glance || steered || service.spec.best_effort {
            self.reading.knobs = self.read_knobs(service);
        }
        let shaped = self.shaping.read(&mut self.reading.meters).unwrap_or_else(|error| {
            self.fail(service, Resource::Bandwidth, &error, host, now);
            None
        });
        let (limit, queue) = shaped.unzip();
        (self.reading.knobs[Knob::Bandwidth], self.reading.queue) = (limit, queue.flatten());
    }

    /// Carries out a command that is not about CPU. Returns why it failed, if it did.
    pub(super) fn turn(
        &mut self,
        action: Action,
        service: &Service,
        host: &mut Host,
        now: Duration,
    ) -> Option<String> {
        let (resource, result) = match action {
            Action::Turn(knob, amount) => {
                (knob.resource(), self.write(knob, amount, service, host, now))
            }
            Action::Return(knob) => (knob.resource(), self.give_back(knob, host)),
            Action::Reclaim(bytes) if self.reclaim.is_none() => {
                (Resource::Memory, self.cgroup.reclaim(bytes).map(|it| self.reclaim = Some(it)))
            }
            _ => return None,
        };
        let error = result.err()?;
        self.fail(service, resource, &error, host, now);
        Some(error.to_string())
    }

    fn write(
        &mut self,
        knob: Knob,
        amount: Amount,
        service: &Service,
        host: &mut Host,
        now: Duration,
    ) -> Result<(), Error> {
        let (Some(claim), Some(seen)) = (&mut self.claim, self.reading.knobs[knob]) else {
            return Ok(());
        };
        match (knob, amount, self.limiting_unit.clone()) {
            (Knob::Bandwidth, ..) => {
                self.shaping.limit(amount, (self.watched.slot, service.spec.best_effort), host)
            }
            // systemd would put back a value that it had not been told of, and that could kill.
            (Knob::MemoryMax, Amount::At(bytes), Some(unit)) => {
                let token = self.reading.instance;
                let below =
                    !matches!(&unit, Owner::Unit { cgroup, .. } if *cgroup == self.cgroup.name);
                host.directory.order(Order::RaiseMemory { token, unit, bytes: Bytes(bytes) });
                if below { self.cgroup.set_knob(knob, amount) } else { Ok(()) }
            }
            (Knob::MemoryMax, ..) => self.cgroup.set_knob(knob, amount),
            (Knob::MemoryLow, ..) => claim
                .turn(knob, seen, amount)
                .map(|()| host.shelter.follow(&self.cgroup, seen, amount)),
            _ => {
                let cut =
                    self.reading.memory.is_some_and(|memory| amount < Amount::At(memory.used.0));
                if cut && knob == Knob::MemoryHigh {
                    self.asked_until = now + STAT_LAG;
                }
                claim.turn(knob, seen, amount)
            }
        }
    }
}
