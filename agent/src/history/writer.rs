//! The thread that writes the history, and outlasts whatever goes wrong with the file.

use super::file::{self, Error, FILE_NAME, Result};
use super::{Entry, PERIOD, Profile, Step, Store, Sums};
use crate::daemon::feed::{Event, Period};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use tracing::{info, warn};

/// How long dropped records stay in the status.
const NEWS: Duration = Duration::from_secs(3600);
/// Profiles are written once a minute, and whenever a state or the config changes.
const DESCRIBE_EVERY: i64 = 60;

pub(super) struct Batch {
    /// When its periods ended.
    pub at: i64,
    pub periods: Vec<Period>,
    pub events: Vec<Event>,
}

impl Batch {
    pub fn records(&self) -> usize {
        self.periods.len() + self.events.len()
    }
}

/// Its lock is never held across a call to the disk.
#[derive(Default)]
pub(super) struct Health(Mutex<Notes>);

#[derive(Default)]
struct Notes {
    failure: Option<String>,
    damage: Option<String>,
    dropped: u64,
    dropped_at: Option<Instant>,
}

impl Health {
    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn lose(&self, records: usize) {
        if records > 0 {
            let mut notes = self.notes();
            notes.dropped += records as u64;
            notes.dropped_at = Some(Instant::now());
        }
    }

    /// Logs only the start of a failure, and its end.
    pub fn fail(&self, failure: Option<String>) {
        let before = std::mem::replace(&mut self.notes().failure, failure.clone());
        match (before, failure) {
            (None, Some(why)) => warn!("history: {why}"),
            (Some(_), None) => info!("history: recording again"),
            _ => {}
        }
    }

    pub fn is_recording(&self) -> bool {
        self.notes().failure.is_none()
    }

    pub fn dropped(&self) -> u64 {
        self.notes().dropped
    }

    pub fn trouble(&self) -> Option<String> {
        let notes = self.notes();
        let lately = notes.dropped_at.filter(|at| at.elapsed() < NEWS);
        let dropped = lately.map(|_| format!("{} records were dropped", notes.dropped));
        let all = [notes.failure.clone(), notes.damage.clone(), dropped].into_iter().flatten();
        all.reduce(|all, next| format!("{all}; {next}"))
    }
}

/// Changes when the file is written, replaced or removed.
type Stamp = Option<(u64, u64, i64, i64)>;

pub(super) struct Writer {
    state_dir: PathBuf,
    health: Arc<Health>,
    store: Option<Store>,
    /// As the last write left it.
    stamp: Stamp,
    profiles: Vec<Profile>,
    seen_at: i64,
    described_at: i64,
}

impl Writer {
    pub fn new(state_dir: &Path, health: Arc<Health>) -> Self {
        let (state_dir, profiles) = (state_dir.into(), Vec::new());
        Self { state_dir, health, store: None, stamp: None, profiles, seen_at: 0, described_at: 0 }
    }

    pub fn run(mut self, batches: Receiver<Batch>) {
        self.attempt(|_, _| Ok(()));
        for batch in batches {
            let changed = self.take_profiles(&batch);
            if changed || (batch.at - self.described_at).abs() >= DESCRIBE_EVERY {
                self.described_at = if self.describe() { batch.at } else { 0 };
            }
            if !self.attempt(|store, _| record(store, &batch)) {
                self.health.lose(batch.records());
            }
            self.store.iter().for_each(Store::shrink);
        }
        self.describe();
        self.store.take().map(Store::close);
    }

    fn describe(&mut self) -> bool {
        self.attempt(|store, writer| store.describe(writer.seen_at, &writer.profiles))
    }

    /// True if one has changed in more than its numbers.
    fn take_profiles(&mut self, batch: &Batch) -> bool {
        if batch.periods.is_empty() {
            return false;
        }
        let new = batch.periods.iter().map(|it| Profile::new(&it.report, it.learned.clone()));
        let old = std::mem::replace(&mut self.profiles, new.collect());
        self.seen_at = batch.at;
        let gist = |it: &Profile| (it.name.clone(), it.mode, it.state, it.slo.clone());
        old.iter().map(gist).ne(self.profiles.iter().map(gist))
    }

    /// Does some work, in a new file if this one proves damaged. True if it was done.
    fn attempt(&mut self, work: impl Fn(&mut Store, &Self) -> Result<()>) -> bool {
        let result = match self.with_store(&work) {
            Err(damage @ Error::Damaged(_)) => {
                self.set_aside(&damage).and_then(|()| self.with_store(&work))
            }
            result => result,
        };
        let path = self.path();
        let failure = |why| format!("nothing is recorded in {}: {why}", path.display());
        self.health.fail(result.as_ref().err().map(failure));
        result.is_ok()
    }

    fn with_store(&mut self, work: impl Fn(&mut Store, &Self) -> Result<()>) -> Result<()> {
        // A file that something else has touched is checked again before it is written.
        let mut store = match self.store.take().filter(|_| self.stamp == self.stamp()) {
            Some(store) => store,
            None => {
                self.described_at = 0;
                Store::open(&self.state_dir)?
            }
        };
        let result = work(&mut store, self);
        (self.store, self.stamp) = (Some(store), self.stamp());
        result
    }

    fn set_aside(&mut self, damage: &Error) -> Result<()> {
        self.store = None;
        let aside = file::set_aside(&self.path())?;
        let note = format!("{damage}; it is kept as {}, and a new one begun", aside.display());
        warn!("history: {note}");
        self.health.notes().damage = Some(note);
        Ok(())
    }

    fn path(&self) -> PathBuf {
        self.state_dir.join(FILE_NAME)
    }

    fn stamp(&self) -> Stamp {
        self.path().metadata().ok().map(|it| (it.ino(), it.len(), it.mtime(), it.mtime_nsec()))
    }
}

fn record(store: &mut Store, Batch { at, periods, events }: &Batch) -> Result<()> {
    let names = periods.iter().map(|period| period.report.name.as_str());
    let all = names.zip(Sums::of_node(periods, crate::daemon::cpus()));
    let samples: Vec<_> = all.filter(|(_, sums)| sums.watched_ms > 0).collect();
    if !samples.is_empty() {
        let middle = at - PERIOD.as_secs().cast_signed() / 2;
        store.add_samples(Step::FiveSeconds, middle, &samples)?;
    }
    let entries: Vec<_> = events.iter().map(|it| (it.service.as_str(), Entry::from(it))).collect();
    store.add_entries(&entries)
}
