//! What one steered cgroup held before, and what we may have left in it.
//!
//! An entry is a file, synced before the first write. It is padded, and later updated in place, so
//! that a full disk cannot stop an update. A copy is kept as a mark on the cgroup itself, in case
//! the file is lost or cut short: a squeezed value must never be taken for an original.

use super::{Journal, VERSION};
use crate::cgroup::{Cgroup, CpuFiles};
use crate::error::{AtPath, Result};
use crate::machine::{Linux, Machine};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;
use trimtab_control::{Amount, CpuSetting, Knob};

const PAGE: usize = 4096;

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    version: u32,
    boot: String,
    pub cgroup: Cgroup,
    pub files: CpuFiles,
    /// It means nothing while `ours` is empty.
    pub original: CpuSetting,
    /// What we last wrote or, during a change, each setting that it passes through.
    pub ours: Vec<CpuSetting>,
    #[serde(default)]
    pub knobs: BTreeMap<Knob, Held>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Held {
    pub original: Amount,
    /// The last two amounts, so that a crash in mid-change leaves one that is known.
    pub ours: [Amount; 2],
}

impl Entry {
    pub fn is_empty(&self) -> bool {
        self.ours.is_empty() && self.knobs.is_empty()
    }

    /// At least half is padding, so it has room to grow, and a shorter one overwrites all of it.
    fn padded(&self) -> Vec<u8> {
        let fixed = serde_json::to_vec(&(&self.cgroup, &self.files)).unwrap_or_default().len();
        let mut bytes = serde_json::to_vec(self).unwrap_or_default();
        bytes.resize((fixed + PAGE / 2).next_multiple_of(PAGE), b' ');
        bytes
    }
}

/// An entry, and the places in which it is kept.
pub(crate) struct Record<M: Machine> {
    pub entry: Entry,
    journal: Journal<M>,
    /// Absent if only the mark was found.
    file: Option<M::File>,
}

impl<M: Machine> Record<M> {
    pub fn machine(&self) -> &M {
        &self.journal.machine
    }

    /// Needs no sync: what a power cut loses, the reboot makes stale.
    pub fn save(&self) -> Result<()> {
        let (machine, cgroup, bytes) = (self.machine(), &self.entry.cgroup, self.entry.padded());
        let written = self.file.iter().try_for_each(|file| machine.overwrite(file, &bytes));
        // The mark needs CAP_SYS_ADMIN, and is done without if need be. But it is read first, so
        // an old one must not stay, unless the file is no newer.
        if machine.has_cgroup(cgroup)
            && machine.set_mark(cgroup, bytes.trim_ascii_end()).is_err()
            && self.file.is_some()
            && written.is_ok()
        {
            machine.remove_mark(cgroup).ok();
        }
        written.at(self.journal.path(cgroup.id))
    }

    pub fn remove(&self) -> Result<()> {
        if self.machine().has_cgroup(&self.entry.cgroup) {
            self.machine().remove_mark(&self.entry.cgroup).ok();
        }
        self.journal.remove(self.entry.cgroup.id)
    }
}

impl<M: Machine> Journal<M> {
    fn path(&self, cgroup_id: u64) -> PathBuf {
        self.folder.join(format!("{cgroup_id}.json"))
    }

    /// Makes an empty entry durable.
    pub(crate) fn begin(&self, cgroup: &Cgroup, files: &CpuFiles) -> Result<Record<M>> {
        let (boot, cgroup, files) = (self.boot.clone(), cgroup.clone(), files.clone());
        let (original, (ours, knobs)) = (self.machine.cpu(&files)?, Default::default());
        let entry = Entry { version: VERSION, boot, cgroup, files, original, ours, knobs };
        let file = self.make_durable(&self.path(entry.cgroup.id), &entry.padded())?;
        Ok(Record { entry, journal: self.clone(), file: Some(file) })
    }

    /// The entry from this boot for the cgroup with this id, from its mark or else its file.
    pub(crate) fn find(&self, id: u64, living: Option<&Cgroup>) -> Result<Option<Record<M>>> {
        let (path, mark) = (self.path(id), living.and_then(|cgroup| self.machine.mark(cgroup)));
        let bytes = match mark.map_or_else(|| self.machine.read(&path).at(&path), Ok) {
            Err(error) if error.is_gone() => return Ok(None),
            bytes => bytes?,
        };
        let entry: Entry = self.parse(&bytes, &path)?;
        let file = self.machine.reopen(&path).ok();
        Ok((entry.boot == self.boot).then(|| Record { entry, journal: self.clone(), file }))
    }

    /// The ids of the cgroups that have a file.
    pub(crate) fn ids(&self) -> Result<Vec<u64>> {
        let id = |path: &PathBuf| path.file_stem()?.to_str()?.parse().ok();
        Ok(self.files()?.iter().filter_map(id).collect())
    }

    pub(crate) fn remove(&self, cgroup_id: u64) -> Result<()> {
        let path = self.path(cgroup_id);
        let removed = self.machine.remove(&path).at(path);
        removed.or_else(|error| if error.is_gone() { Ok(()) } else { Err(error) })
    }
}

impl Journal {
    /// What a cgroup held before an agent began to steer it, if one does and this process may know.
    pub fn original(cgroup: &Cgroup) -> Option<CpuSetting> {
        let entry: Entry = serde_json::from_slice(&Linux.mark(cgroup)?).ok()?;
        (!entry.ours.is_empty()).then_some(entry.original)
    }
}
