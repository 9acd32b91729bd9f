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
pub struct Gauges(Vec<(PathBuf, File)>);

impl Gauges {
    pub(super) fn read(&mut self, path: &Path) -> Result<String> {
        if let Some(at) = self.place_of(path) {
            match read_afresh(&self.0[at].1) {
                Ok(text) => return Ok(text),
                // It has been removed, and another may have its name.
                Err(_) => drop(self.0.swap_remove(at)),
            }
        }
        let file = File::open(path).at(path)?;
        let text = read_afresh(&file).at(path)?;
        self.0.push((path.into(), file));
        Ok(text)
    }

    /// Only if it is open already, and has not been removed since.
    pub(super) fn read_again(&self, path: &Path) -> Option<String> {
        read_afresh(&self.0[self.place_of(path)?].1).ok()
    }

    fn place_of(&self, path: &Path) -> Option<usize> {
        self.0.iter().position(|(held, _)| held.as_os_str() == path.as_os_str())
    }
}

/// A read from the start has the kernel make the text anew (`seq_read_iter` in `fs/seq_file.c`).
fn read_afresh(file: &File) -> io::Result<String> {
    let mut bytes = [0; MOST_BYTES];
    let length = file.read_at(&mut bytes, 0)?;
    Ok(String::from_utf8_lossy(&bytes[..length]).into())
}
