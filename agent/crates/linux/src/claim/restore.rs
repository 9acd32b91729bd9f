//! Puts the originals back, wherever a value is still ours.

use super::{follow, lock, path};
use crate::cgroup::{Cgroup, Tree};
use crate::error::Result;
use crate::journal::{Held, Journal, Record};
use crate::machine::Machine;
use trimtab_control::{CpuSetting, Knob};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Cpu,
    Knob(Knob),
    All,
}

#[derive(Debug, serde::Serialize)]
pub struct Restored {
    pub cgroup: String,
    pub setting: CpuSetting,
    /// False if someone else's value was left in place.
    pub original: bool,
}

impl std::fmt::Display for Restored {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let done = if self.original {
            "is back to"
        } else {
            "was changed by someone else, and is left at"
        };
        write!(f, "{} {done} {}", self.cgroup, self.setting)
    }
}

/// Undoes every entry in the journal. One that fails does not stop the rest.
pub fn restore_all<M: Machine>(tree: &Tree, journal: &Journal<M>) -> Vec<Result<Restored>> {
    let ids = match journal.ids() {
        Ok(ids) if ids.is_empty() => return Vec::new(),
        Ok(ids) => ids,
        Err(error) => return vec![Err(error)],
    };
    let living: Vec<Cgroup> =
        journal.machine.cgroups(tree).filter(|cgroup| ids.contains(&cgroup.id)).collect();
    let restore = |id: &u64| {
        let restored = match living.iter().find(|cgroup| cgroup.id == *id) {
            Some(cgroup) => recover(cgroup, journal)?,
            // A v1 group can outlive its namesake.
            None => undo(*id, None, journal)?,
        };
        // What is left is from another boot.
        journal.remove(*id).map(|()| restored)
    };
    ids.iter().map(restore).filter_map(Result::transpose).collect()
}

/// Undoes what a dead agent left in a cgroup, even if its journal is gone.
pub fn recover<M: Machine>(cgroup: &Cgroup, journal: &Journal<M>) -> Result<Option<Restored>> {
    let _lock = lock(&journal.machine, &cgroup.folder, cgroup)?;
    undo(cgroup.id, Some(cgroup), journal)
}

/// The caller holds the lock of a cgroup that lives.
pub(super) fn undo<M: Machine>(
    cgroup_id: u64,
    living: Option<&Cgroup>,
    journal: &Journal<M>,
) -> Result<Option<Restored>> {
    journal.find(cgroup_id, living)?.map_or(Ok(None), |mut record| put_back(&mut record, Part::All))
}

/// A part that fails does not stop the others, and stays in the journal.
pub(super) fn put_back<M: Machine>(record: &mut Record<M>, part: Part) -> Result<Option<Restored>> {
    let (machine, entry, mut failure) = (record.machine().clone(), &mut record.entry, Ok(()));
    let living = machine.has_cgroup(&entry.cgroup);
    // Memory comes first, since too little of it hurts most.
    entry.knobs.retain(|knob, held| match [Part::All, Part::Knob(*knob)].contains(&part) {
        true if living => put_back_knob(&machine, &entry.cgroup, *knob, held)
            .map_err(|error| failure = Err(error))
            .is_err(),
        wanted => !wanted,
    });
    let mut restored = None;
    if !matches!(part, Part::Knob(_)) {
        restored = machine.has_files(&entry.files).then(|| put_back_cpu(record)).transpose()?;
        record.entry.ours.clear();
    }
    if record.entry.is_empty() {
        record.remove()?;
    } else {
        record.save()?;
    }
    failure.map(|()| restored)
}

fn put_back_knob(machine: &impl Machine, cgroup: &Cgroup, knob: Knob, held: &Held) -> Result<()> {
    let written = match knob {
        Knob::Io => machine.lift_disks(cgroup, &held.ours),
        _ => machine.knob(cgroup, knob).and_then(|found| match held.ours.contains(&found) {
            true => machine.set_knob(cgroup, knob, held.original),
            false => Ok(()),
        }),
    };
    // A controller that is taken away takes our value with it.
    written.or_else(|error| if error.is_gone() { Ok(()) } else { Err(error) })
}

fn put_back_cpu<M: Machine>(record: &mut Record<M>) -> Result<Restored> {
    let (machine, entry) = (record.machine().clone(), &mut record.entry);
    let found = machine.cpu(&entry.files)?;
    let mut setting = found.restored(entry.original, &entry.ours);
    let original = setting == entry.original || entry.ours.is_empty();
    // Someone else's quota may be too much for an ancestor at the original period.
    let refused = |cap| setting.bandwidth.limit().cores().is_some_and(|cores| cores > cap);
    if setting.bandwidth.quota != entry.original.bandwidth.quota
        && machine.cap(&entry.files).is_some_and(refused)
    {
        setting.bandwidth.period_us = found.bandwidth.period_us;
    }
    let path = path(&machine, &entry.files, found, setting);
    // A crash in mid-restore must leave a value that is known to be ours. But nothing, not even
    // a full disk, may stop a restore.
    if found != setting {
        (entry.original, entry.ours) = (setting, path.clone());
        record.save().ok();
    }
    follow(&machine, &record.entry.files, &path)?;
    Ok(Restored { cgroup: record.entry.cgroup.name.clone(), setting, original })
}
