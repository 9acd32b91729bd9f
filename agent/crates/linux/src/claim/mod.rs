//! The right to steer one cgroup, and the duty to put it back.

mod restore;

pub use restore::{Part, Restored, recover, restore_all};

use crate::cgroup::{Cgroup, CpuFiles};
use crate::error::{AtPath, Error, Result};
use crate::journal::{Held, Journal, Record};
use crate::machine::{Linux, Machine};
use std::io::ErrorKind;
use std::path::Path;
use trimtab_control::{Action, Amount, Bandwidth, Command, CpuSetting, Declared, Knob, Quota};

/// Holds a lock on the cgroup's own folder, so it binds agents that share nothing else.
pub struct Claim<M: Machine = Linux> {
    cgroup: Cgroup,
    files: CpuFiles,
    journal: Journal<M>,
    _locks: Vec<M::Lock>,
    /// Present from just before the first write until the release.
    record: Option<Record<M>>,
}

impl<M: Machine> Claim<M> {
    /// First undoes whatever an agent that died has left in the cgroup.
    pub fn acquire(cgroup: &Cgroup, files: &CpuFiles, journal: &Journal<M>) -> Result<Self> {
        let mut locks = vec![lock(&journal.machine, &cgroup.folder, cgroup)?];
        if files.weighs_ancestor() {
            locks.push(lock(&journal.machine, &files.weighed, cgroup)?);
        }
        restore::undo(cgroup.id, Some(cgroup), journal)?;
        let (cgroup, files, journal) = (cgroup.clone(), files.clone(), journal.clone());
        Ok(Self { cgroup, files, journal, _locks: locks, record: None })
    }

    pub fn is_untouched(&self) -> bool {
        self.record.is_none()
    }

    /// Does the slow part of the first write, which is the journal's sync, ahead of it.
    pub fn prepare(&mut self) -> Result<()> {
        self.record().map(drop)
    }

    /// It is made durable if there is none yet.
    fn record(&mut self) -> Result<&mut Record<M>> {
        let record = match self.record.take() {
            Some(record) => record,
            None => self.journal.begin(&self.cgroup, &self.files)?,
        };
        Ok(self.record.insert(record))
    }

    /// Carries out a CPU command that was decided on the setting `seen`.
    pub fn apply(&mut self, command: &Command, seen: CpuSetting) -> Result<()> {
        let Action::Set(target) = command.action else {
            return self.give_back(Part::Cpu).map(drop);
        };
        let machine = self.journal.machine.clone();
        let record = self.record()?;
        if record.entry.ours.is_empty() {
            // The sync takes long enough for an operator's write to slip in.
            if machine.cpu(&record.entry.files)? != seen {
                self.give_back(Part::Cpu)?;
                return Err(Error::Write("its CPU settings changed meanwhile".into()));
            }
            record.entry.original = seen;
        }
        record.entry.ours = path(&machine, &record.entry.files, seen, target);
        record.save()?;
        follow(&machine, &record.entry.files, &record.entry.ours)?;
        // The values on the way are ours no longer. If one shows again, an operator wrote it.
        record.entry.ours = vec![target];
        record.save()
    }

    /// Sets a knob of the cgroup's that was `seen` to hold another amount.
    pub fn turn(&mut self, knob: Knob, seen: Amount, amount: Amount) -> Result<()> {
        let machine = self.journal.machine.clone();
        let record = self.record()?;
        if machine.knob(&record.entry.cgroup, knob)? != seen {
            // The next reading shows it as an override.
            return Ok(());
        }
        let first = Held { original: seen, ours: [amount; 2] };
        let held = record.entry.knobs.entry(knob).or_insert(first);
        held.ours = [held.ours[1], amount];
        record.save()?;
        machine.set_knob(&record.entry.cgroup, knob, amount)?;
        record.entry.knobs.entry(knob).and_modify(|held| held.ours = [amount; 2]);
        record.save()
    }

    /// Makes what the manager now declares the original, in place of what it declared before.
    pub fn redeclare(&mut self, before: &Declared, now: &Declared) -> Result<()> {
        let Some(record) = &mut self.record else { return Ok(()) };
        let entry = &mut record.entry;
        if before.bandwidth != now.bandwidth && !entry.ours.is_empty() {
            // Our burst may have made the kernel refuse all or part of the manager's own write.
            // But an operator may have written since, and that stays.
            let (found, ours) = (self.journal.machine.cpu(&self.files)?.bandwidth, entry.ours[0]);
            if now.could_leave(found, ours.bandwidth)
                || Quota::Micros(found.burst_us) > now.bandwidth.quota
            {
                let bandwidth = Bandwidth { burst_us: ours.bandwidth.burst_us, ..found };
                entry.ours.push(CpuSetting { bandwidth, ..ours });
            }
            entry.original.bandwidth = now.bandwidth;
        }
        for (knob, held) in &mut entry.knobs {
            let changed = now.amount(*knob).filter(|now| Some(*now) != before.amount(*knob));
            held.original = changed.unwrap_or(held.original);
        }
        record.save()
    }

    pub fn give_back(&mut self, part: Part) -> Result<Option<Restored>> {
        let Some(record) = &mut self.record else { return Ok(None) };
        let restored = restore::put_back(record, part)?;
        self.record.take_if(|record| record.entry.is_empty());
        Ok(restored)
    }
}

impl<M: Machine> Drop for Claim<M> {
    fn drop(&mut self) {
        if let Err(error) = self.give_back(Part::All) {
            tracing::error!("cannot restore {}: {error}", self.cgroup.name);
        }
    }
}

fn lock<M: Machine>(machine: &M, folder: &Path, cgroup: &Cgroup) -> Result<M::Lock> {
    match machine.lock(folder) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => {
            Err(Error::Locked(cgroup.name.clone()))
        }
        locked => locked.at(folder),
    }
}

/// Every setting that the cgroup holds on the way from `from` to `to`, both included.
fn path(
    machine: &impl Machine,
    files: &CpuFiles,
    from: CpuSetting,
    to: CpuSetting,
) -> Vec<CpuSetting> {
    let new_period = from.bandwidth.period_us != to.bandwidth.period_us;
    files.path(from, to, new_period && machine.cap(files).is_some())
}

fn follow(machine: &impl Machine, files: &CpuFiles, path: &[CpuSetting]) -> Result<()> {
    path.array_windows().try_for_each(|[from, to]| machine.set_cpu(files, *from, *to))
}
