//! A disk that can be filled.

use crate::output;
use anyhow::{Context, Result};
use nix::fcntl::posix_fallocate;
use nix::sched::{CloneFlags, unshare};
use nix::sys::statvfs::statvfs;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::Command;

/// A tmpfs that only this thread and its children can see.
pub struct SmallDisk(pub PathBuf);

impl SmallDisk {
    pub fn mount(folder: PathBuf, size: &str) -> Result<Self> {
        fs::create_dir_all(&folder)?;
        unshare(CloneFlags::CLONE_NEWNS).context("cannot make a mount namespace")?;
        output(Command::new("mount").args(["--make-rprivate", "/"]))?;
        let options = format!("mode=700,size={size}");
        output(Command::new("mount").args(["-t", "tmpfs", "-o", &options, "tmpfs"]).arg(&folder))?;
        Ok(Self(folder))
    }

    /// Takes all the space that is left, until the result is dropped.
    pub fn fill(&self) -> Result<File> {
        let (filler, disk) = (tempfile::tempfile_in(&self.0)?, statvfs(&self.0)?);
        // Others may write meanwhile, so the last of it is taken by writing.
        let most = (disk.blocks_available() * disk.fragment_size()).saturating_sub(1 << 20);
        posix_fallocate(&filler, 0, most.max(1).cast_signed())?;
        (most..).step_by(4096).try_for_each(|at| filler.write_all_at(&[0], at)).ok();
        Ok(filler)
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        output(Command::new("umount").arg("--lazy").arg(&self.0)).ok();
    }
}
