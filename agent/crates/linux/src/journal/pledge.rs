//! A record of something that we made outside a cgroup, and must take away again.

use super::{Journal, VERSION};
use crate::error::{AtPath, Error, Result};
use crate::machine::Machine;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    boot: String,
    made: T,
}

/// Its file is locked for as long as its holder lives.
pub struct Pledge<T> {
    pub made: T,
    path: PathBuf,
    file: File,
}

impl<T> Pledge<T> {
    /// Call this before the thing is changed. It needs no sync: a power cut makes it stale.
    pub(crate) fn amend(&mut self, made: T, journal: &Journal) -> Result<()>
    where
        T: Serialize,
    {
        let stored = Stored { version: VERSION, boot: journal.boot.clone(), made };
        let mut bytes = serde_json::to_vec(&stored).at(&self.path)?;
        let length = self.file.metadata().at(&self.path)?.len() as usize;
        bytes.resize(length.max(bytes.len()), b' ');
        self.file.write_all_at(&bytes, 0).at(&self.path).map(|()| self.made = stored.made)
    }

    /// Call this once the thing is gone.
    pub fn redeem(&self) -> Result<()> {
        fs::remove_file(&self.path).at(&self.path)
    }
}

impl Journal {
    /// Call this before the thing is made.
    pub fn pledge<T: Serialize>(&self, kind: &str, name: &str, made: T) -> Result<Pledge<T>> {
        let path = self.folder.join(format!("{kind}-{name}.json"));
        let stored = Stored { version: VERSION, boot: self.boot.clone(), made };
        let file = self.make_durable(&path, &serde_json::to_vec(&stored).at(&path)?)?;
        file.try_lock().at(&path)?;
        Ok(Pledge { made: stored.made, path, file })
    }

    /// The pledges of this kind that were made since the boot. One that is still held is an error.
    pub fn pledges<T: DeserializeOwned>(&self, kind: &str) -> Vec<Result<Pledge<T>>> {
        let name = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
        let open = |path: PathBuf| {
            let file = crate::file::open(&path).at(&path)?;
            file.try_lock().map_err(|_| Error::Locked(name(&path)))?;
            let stored: Stored<T> = self.parse(&self.machine.read(&path).at(&path)?, &path)?;
            let pledge = Pledge { made: stored.made, path, file };
            if stored.boot == self.boot { Ok(Some(pledge)) } else { pledge.redeem().map(|()| None) }
        };
        let wanted = self.files().into_iter().flatten().filter(|path| name(path).starts_with(kind));
        wanted.map(open).filter_map(Result::transpose).collect()
    }
}
