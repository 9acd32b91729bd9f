//! A lock between agents, on a cgroup's folder or one of its files.
//!
//! Anyone who can read those can lock them, the service included. That must stop neither the agent
//! nor a restore, so a lock counts only if its holder could be an agent.

use crate::error::read;
use crate::privileges;
use nix::sys::stat::{major, minor};
use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// It is held until the file is closed. Fails with `WouldBlock` if another agent has it.
pub(crate) fn take(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) if is_held_by_strangers(&file) => Ok(file),
        locked => Ok(locked.map(|()| file)?),
    }
}

/// A holder in a PID namespace that cannot be seen from here is not listed, and may be an agent.
fn is_held_by_strangers(file: &File) -> bool {
    let holders = holders(file).unwrap_or_default();
    !holders.is_empty() && !holders.into_iter().any(privileges::is_admin)
}

/// From lines such as `3: FLOCK  ADVISORY  WRITE 2978 00:1b:1011 0 EOF` (`proc_locks(5)`).
fn holders(file: &File) -> Option<Vec<u32>> {
    let found = file.metadata().ok()?;
    let name = format!("{:02x}:{:02x}:{}", major(found.dev()), minor(found.dev()), found.ino());
    let holder = |line: &str| match *line.split_whitespace().collect::<Vec<_>>() {
        [_, "FLOCK", _, _, pid, locked, ..] if locked == name => pid.parse().ok(),
        _ => None,
    };
    Some(read("/proc/locks").ok()?.lines().filter_map(holder).collect())
}
