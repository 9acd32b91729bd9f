//! A folder of durable files, each of which tells how to undo something that we did in this boot.

mod pledge;
mod record;

pub use pledge::Pledge;
pub(crate) use record::{Held, Record};

use crate::error::{AtPath, Error, Result, read};
use crate::machine::{Linux, Machine};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::path::{Path, PathBuf};

/// Version 1 is the same without `knobs`.
const VERSION: u32 = 2;

/// It creates nothing until there is something to record.
#[derive(Clone, Debug)]
pub struct Journal<M = Linux> {
    pub(crate) machine: M,
    folder: PathBuf,
    boot: String,
}

impl Journal {
    pub fn new(state_dir: &Path) -> Result<Self> {
        Ok(Self::on(Linux, state_dir, read("/proc/sys/kernel/random/boot_id")?.trim()))
    }
}

impl<M: Machine> Journal<M> {
    pub fn on(machine: M, state_dir: &Path, boot: &str) -> Self {
        Self { machine, folder: state_dir.join("journal"), boot: boot.into() }
    }

    /// All but drafts, and those that were set aside.
    fn files(&self) -> Result<Vec<PathBuf>> {
        let whole = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "json");
        match self.machine.list(&self.folder).at(&self.folder) {
            Err(error) if error.is_gone() => Ok(Vec::new()),
            listed => Ok(listed?.into_iter().filter(whole).collect()),
        }
    }

    fn make_durable(&self, path: &Path, bytes: &[u8]) -> Result<M::File> {
        let (machine, folder, draft) = (&self.machine, &self.folder, path.with_extension("new"));
        machine.make_folder(folder).at(folder)?;
        let file = machine.create(&draft).at(&draft)?;
        let written = machine.overwrite(&file, bytes).and_then(|()| machine.sync(&file));
        written
            .and_then(|()| machine.rename(&draft, path))
            .inspect_err(|_| drop(machine.remove(&draft)))
            .at(path)?;
        machine.sync_folder(folder).at(folder)?;
        Ok(file)
    }

    /// A file that cannot be understood is set aside, unless a newer version wrote it.
    fn parse<T: DeserializeOwned>(&self, bytes: &[u8], path: &Path) -> Result<T> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        if serde_json::from_slice(bytes).is_ok_and(|found: Versioned| found.version > VERSION) {
            return Err(Error::Newer(path.into()));
        }
        serde_json::from_slice(bytes).or_else(|_| {
            self.machine.rename(path, &path.with_extension("damaged")).at(path)?;
            Err(Error::Damaged(path.into()))
        })
    }
}
