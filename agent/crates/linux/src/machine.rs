//! All that a claim and the journal ask of the machine, each about one system call.
//!
//! The fault simulation stands in here, so that it can fail or crash between any two.

use crate::cgroup::{Cgroup, CpuFiles, Tree};
use crate::error::Result;
use nix::fcntl::OFlag;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use trimtab_control::{Amount, Cores, CpuSetting, Knob};

/// Only root can write in the `trusted` namespace, even in a cgroup that is delegated.
const MARK: &str = "trusted.trimtab";
/// A journal's file is a page or two.
const MOST_MIB: u64 = 1;

pub trait Machine: Clone {
    type File;
    /// It lasts until it is dropped.
    type Lock;

    fn make_folder(&self, path: &Path) -> io::Result<()>;
    fn sync_folder(&self, path: &Path) -> io::Result<()>;
    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>>;
    fn create(&self, path: &Path) -> io::Result<Self::File>;
    fn reopen(&self, path: &Path) -> io::Result<Self::File>;
    fn read(&self, path: &Path) -> io::Result<Vec<u8>>;
    /// From the start, leaving whatever lies beyond the bytes.
    fn overwrite(&self, file: &Self::File, bytes: &[u8]) -> io::Result<()>;
    fn sync(&self, file: &Self::File) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Bytes that are kept on a cgroup, and end with it.
    fn mark(&self, cgroup: &Cgroup) -> Option<Vec<u8>>;
    fn set_mark(&self, cgroup: &Cgroup, bytes: &[u8]) -> io::Result<()>;
    fn remove_mark(&self, cgroup: &Cgroup) -> io::Result<()>;

    fn cgroups(&self, tree: &Tree) -> impl Iterator<Item = Cgroup>;
    /// Fails with `WouldBlock` if someone else holds it.
    fn lock(&self, folder: &Path) -> io::Result<Self::Lock>;
    fn has_cgroup(&self, cgroup: &Cgroup) -> bool;
    fn has_files(&self, files: &CpuFiles) -> bool;
    /// The limit above which the kernel refuses a quota.
    fn cap(&self, files: &CpuFiles) -> Option<Cores>;
    fn cpu(&self, files: &CpuFiles) -> Result<CpuSetting>;
    /// Makes the one write that lies between two settings.
    fn set_cpu(&self, files: &CpuFiles, from: CpuSetting, to: CpuSetting) -> Result<()>;
    fn knob(&self, cgroup: &Cgroup, knob: Knob) -> Result<Amount>;
    fn set_knob(&self, cgroup: &Cgroup, knob: Knob, amount: Amount) -> Result<()>;
    /// Takes away each rule in `io.max` that has one of these rates.
    fn lift_disks(&self, cgroup: &Cgroup, rates: &[Amount]) -> Result<()>;
}

/// The machine that this runs on.
#[derive(Clone, Copy, Debug)]
pub struct Linux;

impl Machine for Linux {
    type File = File;
    type Lock = File;

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        Ok(fs::read_dir(folder)?.flatten().map(|entry| entry.path()).collect())
    }

    fn create(&self, path: &Path) -> io::Result<File> {
        File::create(path)
    }

    fn reopen(&self, path: &Path) -> io::Result<File> {
        // Or a pipe in its place would block for ever.
        File::options().write(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path)
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        crate::file::read(path, MOST_MIB)
    }

    fn overwrite(&self, file: &File, bytes: &[u8]) -> io::Result<()> {
        file.write_all_at(bytes, 0)
    }

    fn sync(&self, file: &File) -> io::Result<()> {
        file.sync_all()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn mark(&self, cgroup: &Cgroup) -> Option<Vec<u8>> {
        xattr::get(&cgroup.folder, MARK).ok()?
    }

    fn set_mark(&self, cgroup: &Cgroup, bytes: &[u8]) -> io::Result<()> {
        xattr::set(&cgroup.folder, MARK, bytes)
    }

    fn remove_mark(&self, cgroup: &Cgroup) -> io::Result<()> {
        xattr::remove(&cgroup.folder, MARK)
    }

    fn cgroups(&self, tree: &Tree) -> impl Iterator<Item = Cgroup> {
        tree.all()
    }

    fn lock(&self, folder: &Path) -> io::Result<File> {
        crate::lock::take(folder)
    }

    fn has_cgroup(&self, cgroup: &Cgroup) -> bool {
        cgroup.exists()
    }

    fn has_files(&self, files: &CpuFiles) -> bool {
        files.exists()
    }

    fn cap(&self, files: &CpuFiles) -> Option<Cores> {
        files.cap()
    }

    fn cpu(&self, files: &CpuFiles) -> Result<CpuSetting> {
        files.setting()
    }

    fn set_cpu(&self, files: &CpuFiles, from: CpuSetting, to: CpuSetting) -> Result<()> {
        files.write(from, to)
    }

    fn knob(&self, cgroup: &Cgroup, knob: Knob) -> Result<Amount> {
        cgroup.knob(knob)
    }

    fn set_knob(&self, cgroup: &Cgroup, knob: Knob, amount: Amount) -> Result<()> {
        cgroup.set_knob(knob, amount)
    }

    fn lift_disks(&self, cgroup: &Cgroup, rates: &[Amount]) -> Result<()> {
        cgroup.lift_disks(rates)
    }
}
