//! Models on disk: a line that gives the format, and then JSON under gzip, whose sum shows damage.
//!
//! All in them can be learned again from the history, so no failure here goes further than the log.

use anyhow::{Context, Result, ensure};
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use flate2::{Compression, Crc};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::HashSet;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;
use tracing::warn;
use trimtab_forecast::MEMORY;
use trimtab_linux::file::open;

const MAGIC: &str = "trimtab-model ";
const FORMAT: u32 = 1;
const MOST_BYTES: u64 = 4 << 20;

pub trait Stored: Serialize + DeserializeOwned {
    const EXTENSION: &str;
}

pub struct Shelf {
    folder: PathBuf,
    /// The files that have been logged as newer or as unwritable.
    logged: HashSet<PathBuf>,
}

impl Shelf {
    pub fn new(state_dir: &Path) -> Self {
        Self { folder: state_dir.join("models"), logged: HashSet::new() }
    }

    /// A damaged file is set aside, and one of a newer format is left as it is.
    pub fn load<T: Stored>(&mut self, service: &str) -> Option<T> {
        let path = self.path::<T>(service);
        let mut file = BufReader::new(open(&path).ok()?);
        match format(&mut file) {
            Some(newer) if newer > FORMAT => {
                self.log_once(path, &format!("has format {newer} and this version knows {FORMAT}, so it is left untouched"));
                None
            }
            known => known
                .context("it has no format")
                .and_then(|_| decode(file))
                .inspect_err(|why| set_aside(&path, why))
                .ok(),
        }
    }

    pub fn save<T: Stored>(&mut self, service: &str, model: &T) {
        let path = self.path::<T>(service);
        if !is_newer(&path)
            && let Err(why) = self.write(&path, model)
        {
            self.log_once(path, &format!("cannot be written: {why:#}"));
        }
    }

    /// Removes the files that are too old to be of use, as those of services that have gone are.
    pub fn sweep(&mut self) {
        self.logged.clear();
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let age = entry
                .metadata()
                .and_then(|file| file.modified())
                .ok()
                .and_then(|at| at.elapsed().ok());
            let (path, name) = (entry.path(), entry.file_name());
            let unfinished = name.as_encoded_bytes().starts_with(b".tmp");
            let ours = ["load", "lstm", "damaged"]
                .iter()
                .any(|kind| path.extension() == Some(kind.as_ref()));
            if unfinished || (ours && age > Some(MEMORY) && !is_newer(&path)) {
                fs::remove_file(path).ok();
            }
        }
    }

    fn write(&self, path: &Path, model: &impl Serialize) -> Result<()> {
        fs::create_dir_all(&self.folder)?;
        crate::history::check_disk(path)?;
        let mut file = NamedTempFile::new_in(&self.folder)?;
        writeln!(file, "{MAGIC}{FORMAT}")?;
        let mut packed = GzEncoder::new(file, Compression::fast());
        packed.write_all(&serde_json::to_vec(model)?)?;
        let file = packed.finish()?;
        file.as_file().sync_data()?;
        file.persist(path)?;
        Ok(())
    }

    /// A name may be long or hold any character, so its sum tells apart those that look alike here.
    fn path<T: Stored>(&self, service: &str) -> PathBuf {
        let plain =
            service.chars().map(|each| if each.is_ascii_alphanumeric() { each } else { '_' });
        let mut sum = Crc::new();
        sum.update(service.as_bytes());
        self.folder.join(format!(
            "{}-{:08x}.{}",
            String::from_iter(plain.take(100)),
            sum.sum(),
            T::EXTENSION
        ))
    }

    fn log_once(&mut self, path: PathBuf, what: &str) {
        if !self.logged.contains(&path) {
            warn!("{} {what}; forecasts go on without it", path.display());
            self.logged.insert(path);
        }
    }
}

fn format(file: &mut impl BufRead) -> Option<u32> {
    let mut line = String::new();
    file.take(40).read_line(&mut line).ok()?;
    line.strip_prefix(MAGIC)?.trim_end().parse().ok()
}

fn is_newer(path: &Path) -> bool {
    open(path).is_ok_and(|file| format(&mut BufReader::new(file)) > Some(FORMAT))
}

fn decode<T: Stored>(file: impl BufRead) -> Result<T> {
    let mut json = Vec::new();
    GzDecoder::new(file).take(MOST_BYTES).read_to_end(&mut json)?;
    ensure!((json.len() as u64) < MOST_BYTES, "it is over the limit of 4 MiB, unpacked");
    Ok(serde_json::from_slice(&json)?)
}

fn set_aside(path: &Path, why: &anyhow::Error) {
    let aside = path.with_added_extension("damaged");
    let done = fs::rename(path, &aside).map_or_else(
        |error| format!("cannot be moved ({error})"),
        |()| format!("is now {}", aside.display()),
    );
    warn!("{} is damaged ({why}), and {done}; the history will teach another", path.display());
}
