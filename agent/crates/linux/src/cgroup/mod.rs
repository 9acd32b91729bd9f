//! Cgroups, named by their path in the v2 tree. On a hybrid host, CPU is limited through v1.

mod comings;
mod cpu;
mod gauges;
mod knobs;
mod lineage;
mod tree;

pub use comings::{Coming, Comings};
pub use cpu::CpuFiles;
pub use gauges::Gauges;
pub use lineage::Lineage;
pub use tree::Tree;

use crate::error::{AtPath, Error, Result, read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use trimtab_control::CpuStat;

/// A cgroup that existed when it was opened.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Cgroup {
    /// Its path in the v2 tree.
    pub name: String,
    pub folder: PathBuf,
    /// The folder's inode, which is also the id that probes see. It is never used twice in a boot.
    pub id: u64,
}

impl Cgroup {
    /// False once it has been removed, even if another has its name.
    pub fn exists(&self) -> bool {
        self.folder.metadata().is_ok_and(|metadata| metadata.ino() == self.id)
    }

    /// Its CPU time, through a file that is open in it. An answer also shows that it exists.
    pub fn used_again(&self, gauges: &mut Gauges) -> Option<Duration> {
        usage_in(&gauges.read_again(&self.folder.join("cpu.stat"))?)
    }

    /// Its own id, and those of the cgroups below it.
    pub fn family(&self) -> Vec<u64> {
        folders(&self.folder).map(|(_, id)| id).collect()
    }

    /// Its processes, and those of the cgroups below it.
    pub fn processes(&self) -> Vec<u32> {
        processes(&self.folder)
    }

    /// Use and pressure. Throttling is kept with the limit: see [`CpuFiles::throttling`].
    /// `used` saves a read, if [`Self::used_again`] has just given it.
    pub fn stat(&self, gauges: &mut Gauges, used: Option<Duration>) -> Result<CpuStat> {
        let used = used.map_or_else(|| usage(&self.folder, gauges), Ok)?;
        let pressure = self.pressure("cpu.pressure", gauges).map(Duration::from_micros);
        Ok(CpuStat { used, pressure, ..CpuStat::default() })
    }
}

fn usage(folder: &Path, gauges: &mut Gauges) -> Result<Duration> {
    let path = folder.join("cpu.stat");
    let text = gauges.read(&path)?;
    usage_in(&text).ok_or(Error::Malformed { path, text })
}

fn usage_in(stat: &str) -> Option<Duration> {
    keyed(stat, "usage_usec").map(Duration::from_micros)
}

/// The number after `key` in a file of keys and numbers.
fn keyed(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}

/// A folder and those below it, each with its inode. Any that vanish meanwhile are left out.
fn folders(top: &Path) -> impl Iterator<Item = (PathBuf, u64)> {
    use walkdir::os::unix::DirEntryExt;
    let own = top.metadata().ok();
    // A folder has two links, and one for each below it (`kernfs_refresh_inode`). Most have none.
    let walk = own.as_ref().filter(|own| own.nlink() != 2).map(|_| walkdir::WalkDir::new(top));
    let entries = walk.into_iter().flat_map(|walk| walk.min_depth(1)).flatten();
    let below = entries.filter(|entry| entry.file_type().is_dir());
    let own = own.map(|own| (top.to_owned(), own.ino()));
    own.into_iter().chain(below.map(|entry| (entry.path().to_owned(), entry.ino())))
}

fn processes(top: &Path) -> Vec<u32> {
    let lists = folders(top).flat_map(|(folder, _)| read(folder.join("cgroup.procs")));
    lists.flat_map(|list| list.lines().flat_map(str::parse).collect::<Vec<_>>()).collect()
}

fn inode(folder: &Path) -> Result<u64> {
    Ok(folder.metadata().at(folder)?.ino())
}
