//! Reads a cgroup's short files through descriptors that stay open. Opening one takes several
//! times as long as reading it, and a sample reads up to nine.

use crate::error::{AtPath, Result};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// The longest of these files is `cpu.stat`, at under 500 bytes.
const MOST_BYTES: usize = 2048;

#[derive(Debug, Default)]
pub struct Gauges(Vec<Gauge>);

#[derive(Debug)]
struct Gauge {
    path: PathBuf,
    file: File,
    was_read: bool,
}

impl Gauges {
    pub(super) fn read(&mut self, path: &Path) -> Result<String> {
        if let Some(text) = self.read_again(path) {
            return Ok(text);
        }
        let file = File::open(path).at(path)?;
        let text = read_afresh(&file).at(path)?;
        self.0.push(Gauge { path: path.into(), file, was_read: true });
        Ok(text)
    }

    /// Only if it is open already. One that has been removed is closed, since another may have its name.
    pub(super) fn read_again(&mut self, path: &Path) -> Option<String> {
        let at = self.0.iter().position(|held| held.path.as_os_str() == path.as_os_str())?;
        self.0[at].was_read = true;
        read_afresh(&self.0[at].file).inspect_err(|_| drop(self.0.swap_remove(at))).ok()
    }

    /// Closes those that have not been read since the last call.
    pub fn sweep(&mut self) {
        self.0.retain_mut(|held| std::mem::take(&mut held.was_read));
    }
}

/// A read from the start has the kernel make the text anew (`seq_read_iter` in `fs/seq_file.c`).
fn read_afresh(file: &File) -> io::Result<String> {
    let mut bytes = [0; MOST_BYTES];
    let length = file.read_at(&mut bytes, 0)?;
    Ok(String::from_utf8_lossy(&bytes[..length]).into())
}
