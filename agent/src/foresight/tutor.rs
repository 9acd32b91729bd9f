//! ElaX's schedule for the LSTM: each service's is trained daily, and run hourly.
//!
//! One network is in memory at a time, and it is trained an iteration at a time.

use super::shelf::{Shelf, Stored};
use crate::history::{Reader, Step};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use tracing::debug;
use trimtab_forecast::{Lstm, MEMORY, Shape, Training};

const STEP: Step = Step::QuarterHour;
const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
/// A day of hours in, and enough quarters out to cover the hour after any minute until the next run.
const SHAPE: Shape = Shape { inputs: 24, pool: 4, outputs: 9 };
/// The fewest steps with a request in them that are worth training on: three days of them.
const LEAST: usize = 3 * 96;

#[derive(Serialize, Deserialize)]
pub struct Network {
    trained_at: i64,
    lstm: Lstm,
}

impl Stored for Network {
    const EXTENSION: &str = "lstm";
}

#[derive(Default)]
struct Pupil {
    /// When training was last begun, even if there was too little history for it.
    trained_at: i64,
    ran_at: i64,
    /// The load for each step from the one that held `ran_at`.
    curve: Vec<f64>,
}

pub struct Tutor {
    state_dir: PathBuf,
    pupils: HashMap<String, Pupil>,
    lesson: Option<(String, Training)>,
}

impl Tutor {
    pub fn new(state_dir: &Path) -> Self {
        Self { state_dir: state_dir.into(), pupils: HashMap::new(), lesson: None }
    }

    pub fn enrol(&mut self, service: &str) {
        self.pupils.entry(service.into()).or_default();
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.pupils.retain(|name, _| keep(name));
    }

    /// The mean load that the LSTM expects over the hour from `now`.
    pub fn advice(&self, service: &str, now: i64) -> Option<f64> {
        let Pupil { ran_at, curve, .. } = self.pupils.get(service)?;
        let load = |at: i64| {
            curve.get(usize::try_from(at - STEP.floor(*ran_at)).ok()? / STEP.seconds() as usize)
        };
        Some((now..now + HOUR).step_by(60).map(load).sum::<Option<f64>>()? / 60.0)
    }

    /// Does one small piece of what is due. False if nothing is.
    pub fn work(&mut self, shelf: &mut Shelf, now: i64) -> bool {
        let longest = |since: fn(&Pupil) -> i64, due: i64| {
            let waits = self.pupils.iter().map(|(name, pupil)| ((now - since(pupil)).abs(), name));
            waits.max().filter(|(wait, _)| *wait >= due).map(|(_, name)| name.clone())
        };
        let done = if let Some(name) = longest(|pupil| pupil.ran_at, HOUR) {
            self.run(&name, shelf, now)
        } else if let Some((name, training)) = self.lesson.take() {
            self.teach(name, training, shelf, now)
        } else if let Some(name) = longest(|pupil| pupil.trained_at, DAY) {
            self.begin(name, now)
        } else {
            return false;
        };
        done.unwrap_or_else(|why| debug!("no LSTM for now: {why:#}"));
        true
    }

    fn run(&mut self, name: &str, shelf: &mut Shelf, now: i64) -> Result<()> {
        let pupil = self.pupils.entry(name.into()).or_default();
        (pupil.ran_at, pupil.curve) = (now, Vec::new());
        let Some(Network { trained_at, lstm }) = shelf.load(name) else { return Ok(()) };
        pupil.trained_at = pupil.trained_at.max(trained_at);
        pupil.curve = lstm.forecast(&loads(&self.state_dir, name, now, DAY)?)?;
        Ok(())
    }

    fn begin(&mut self, name: String, now: i64) -> Result<()> {
        self.pupils.entry(name.clone()).or_default().trained_at = now;
        let loads = loads(&self.state_dir, &name, now, MEMORY.as_secs().cast_signed())?;
        if loads.iter().filter(|load| **load > Some(0.0)).count() >= LEAST {
            self.lesson = Some((name, Training::new(&loads, SHAPE, now.cast_unsigned())?));
        }
        Ok(())
    }

    fn teach(
        &mut self,
        name: String,
        mut training: Training,
        shelf: &mut Shelf,
        now: i64,
    ) -> Result<()> {
        let trained = training.advance()?;
        debug!(service = name, "trained its LSTM for an iteration");
        let Some(lstm) = trained else {
            self.lesson = Some((name, training));
            return Ok(());
        };
        shelf.save(&name, &Network { trained_at: now, lstm });
        self.pupils.entry(name).and_modify(|pupil| pupil.ran_at = 0);
        Ok(())
    }
}

/// The load in each whole step of the last `seconds`.
fn loads(state_dir: &Path, name: &str, now: i64, seconds: i64) -> Result<Vec<Option<f64>>> {
    let (reader, since) = (Reader::open(state_dir)?, STEP.floor(now) - seconds);
    let service = reader.service(name)?.context("it has no history")?;
    let mut loads = vec![None; (seconds / STEP.seconds()) as usize];
    for span in reader.arrivals(&service, since, STEP)?.iter().filter(|span| span.seconds > 0.0) {
        if let Some(load) = loads.get_mut(((span.at - since) / STEP.seconds()) as usize) {
            *load = Some(span.rate());
        }
    }
    Ok(loads)
}
