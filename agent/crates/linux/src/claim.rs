//! The right to steer one cgroup, and the duty to put it back.

use crate::cgroup::{Cgroup, CpuFiles, Tree};
use crate::error::{AtPath, Error, Result};
use crate::journal::{Entry, Journal};
use std::fs::{File, TryLockError};
use std::path::Path;
use trimtab_control::{Action, Command, CpuSetting};

/// Holds a lock on the cgroup's own folder, so it binds agents that share nothing else.
pub struct Claim {
    cgroup: Cgroup,
    files: CpuFiles,
    journal: Journal,
    _locks: Vec<File>,
    /// Present from just before the first write until the release.
    record: Option<(File, Entry)>,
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

impl Claim {
    /// First undoes whatever an agent that died has left in the cgroup.
    pub fn acquire(cgroup: &Cgroup, files: &CpuFiles, journal: &Journal) -> Result<Self> {
        let mut locks = vec![lock(&cgroup.folder, cgroup)?];
        if files.weighs_ancestor() {
            locks.push(lock(&files.weighed, cgroup)?);
        }
        undo(cgroup, journal)?;
        let (cgroup, files, journal) = (cgroup.clone(), files.clone(), journal.clone());
        Ok(Self { cgroup, files, journal, _locks: locks, record: None })
    }

    pub fn is_untouched(&self) -> bool {
        self.record.is_none()
    }

    /// Carries out a command that was decided on the setting `seen`.
    pub fn apply(&mut self, command: &Command, seen: CpuSetting) -> Result<()> {
        let Action::Set(target) = command.action else { return self.release().map(drop) };
        let (file, entry) = match &mut self.record {
            Some(record) => record,
            record @ None => {
                let entry = self.journal.entry(&self.cgroup, &self.files, seen);
                let file = self.journal.create(&entry)?;
                // The sync takes long enough for an operator's write to slip in.
                if self.files.setting()? != seen {
                    self.journal.remove(self.cgroup.id, None)?;
                    return Err(Error::Write("its CPU settings changed meanwhile".into()));
                }
                record.insert((file, entry))
            }
        };
        entry.ours = self.files.path(seen, target);
        self.journal.update(file, entry)?;
        self.files.follow(&entry.ours)?;
        // The values on the way are ours no longer. If one shows again, an operator wrote it.
        entry.ours = vec![target];
        self.journal.update(file, entry)
    }

    pub fn release(&mut self) -> Result<Option<Restored>> {
        let Some((file, entry)) = &mut self.record else { return Ok(None) };
        let restored = put_back(entry, &self.journal, Some(file))?;
        self.record = None;
        Ok(restored)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Err(error) = self.release() {
            tracing::error!("cannot restore {}: {error}", self.cgroup.name);
        }
    }
}

fn lock(folder: &Path, cgroup: &Cgroup) -> Result<File> {
    let file = File::open(folder).at(folder)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Error::Locked(cgroup.name.clone())),
        Err(TryLockError::Error(error)) => Err(error).at(folder),
    }
}

fn put_back(entry: &mut Entry, journal: &Journal, file: Option<&File>) -> Result<Option<Restored>> {
    let living = entry.cgroup.exists();
    let mut restored = None;
    if entry.files.exists() {
        let found = entry.files.setting()?;
        let setting = found.restored(entry.original, &entry.ours);
        let path = entry.files.path(found, setting);
        // A crash in mid-restore must leave a value that is known to be ours. But nothing, not even
        // a full disk, may stop a restore.
        if setting == entry.original {
            entry.ours.clone_from(&path);
            let created = file.is_none().then(|| journal.create(entry).ok()).flatten();
            file.or(created.as_ref()).map(|file| journal.update(file, entry));
        }
        entry.files.follow(&path)?;
        let (cgroup, original) = (entry.cgroup.name.clone(), setting == entry.original);
        restored = Some(Restored { cgroup, setting, original });
    }
    journal.remove(entry.cgroup.id, living.then_some(&entry.cgroup))?;
    Ok(restored)
}

/// The caller holds the lock.
fn undo(cgroup: &Cgroup, journal: &Journal) -> Result<Option<Restored>> {
    match journal.find(cgroup.id, Some(cgroup))? {
        Some(mut entry) => put_back(&mut entry, journal, None),
        None => Ok(None),
    }
}

/// Undoes what a dead agent left in a cgroup, even if its journal is gone.
pub fn recover(cgroup: &Cgroup, journal: &Journal) -> Result<Option<Restored>> {
    let _lock = lock(&cgroup.folder, cgroup)?;
    undo(cgroup, journal)
}

/// Undoes every entry in the journal. One that fails does not stop the rest.
pub fn restore_all(tree: &Tree, journal: &Journal) -> Vec<Result<Restored>> {
    let ids = match journal.ids() {
        Ok(ids) if ids.is_empty() => return Vec::new(),
        Ok(ids) => ids,
        Err(error) => return vec![Err(error)],
    };
    let living: Vec<Cgroup> = tree.all().filter(|cgroup| ids.contains(&cgroup.id)).collect();
    let restore = |id: &u64| {
        let restored = match living.iter().find(|cgroup| cgroup.id == *id) {
            Some(cgroup) => recover(cgroup, journal)?,
            // A v1 group can outlive its namesake.
            None => journal
                .find(*id, None)?
                .map_or(Ok(None), |mut entry| put_back(&mut entry, journal, None))?,
        };
        // What is left is from another boot.
        journal.remove(*id, None).map(|()| restored)
    };
    ids.iter().map(restore).filter_map(Result::transpose).collect()
}
