//! Load over time, and the Poisson arrivals that it gives.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use std::time::Duration;
use trimtab_forecast::load::{Hints, Load};

pub use trimtab_forecast::load::LoadError as TraceError;

/// Steps: each lasts so many seconds, at so many requests a second.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace(pub Vec<(f64, f64)>);

/// What to play for a row whose load is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gaps {
    /// The rate before it.
    Hold,
    Zero,
}

impl Trace {
    /// Reads a file of load in which every row has a value.
    pub fn parse(text: &str) -> Result<Self, TraceError> {
        Self::of(&Load::parse(text, &Hints { complete: true, ..Hints::default() })?, Gaps::Hold)
    }

    /// Each rate lasts until the next, and the last for as long as the one before.
    pub fn of(load: &Load, gaps: Gaps) -> Result<Self, TraceError> {
        let (unit, filler) = (load.seconds_in_unit(), (gaps == Gaps::Zero).then_some(0.0));
        let known =
            load.rows.iter().filter_map(|row| Some((row.seconds, row.value.or(filler)? / unit)));
        let rows: Vec<_> = known.collect();
        let mut steps: Vec<_> =
            rows.array_windows().map(|[(from, rate), (to, _)]| (to - from, *rate)).collect();
        let ((seconds, _), (_, rate)) = steps.last().zip(rows.last()).ok_or(TraceError::Short)?;
        steps.push((*seconds, *rate));
        Ok(Self(steps))
    }

    /// A swell with a step and a spike in it, for when there is no file.
    pub fn generated() -> Self {
        let rate = |second: f64| {
            let swell = 160.0 - 70.0 * (second / 300.0 * std::f64::consts::TAU).cos();
            swell
                * if (100.0..130.0).contains(&second) {
                    1.7
                } else if (230.0..236.0).contains(&second) {
                    2.5
                } else {
                    1.0
                }
        };
        Self((0..300).map(|second| (1.0, rate(second.into()))).collect())
    }

    pub fn seconds(&self) -> f64 {
        self.0.iter().map(|(seconds, _)| seconds).sum()
    }

    pub fn requests(&self) -> f64 {
        self.0.iter().map(|(seconds, rate)| seconds * rate).sum()
    }

    pub fn peak(&self) -> f64 {
        self.0.iter().map(|(_, rate)| *rate).fold(0.0, f64::max)
    }

    /// Squeezed or stretched to last `seconds`. Steps that become shorter than 1 s are averaged.
    pub fn lasting(&self, seconds: f64) -> Self {
        let scale = seconds / self.seconds();
        let mut steps: Vec<(f64, f64)> = Vec::new();
        for (length, rate) in self.0.iter().map(|(length, rate)| (length * scale, *rate)) {
            match steps.last_mut().filter(|(so_far, _)| *so_far < 0.999) {
                Some((so_far, mean)) => {
                    (*so_far, *mean) =
                        (*so_far + length, (*mean * *so_far + rate * length) / (*so_far + length))
                }
                None => steps.push((length, rate)),
            }
        }
        Self(steps)
    }

    /// A load with no requests stays so.
    pub fn peaking_at(&self, peak: f64) -> Self {
        let scale = Some(peak / self.peak()).filter(|scale| scale.is_finite()).unwrap_or(0.0);
        Self(self.0.iter().map(|(seconds, rate)| (*seconds, rate * scale)).collect())
    }

    /// With `seconds` at its first rate in front, for a controller to learn in.
    pub fn after_warm_up(&self, seconds: f64) -> Self {
        Self(
            self.0
                .first()
                .map(|(_, rate)| (seconds, *rate))
                .into_iter()
                .chain(self.0.iter().copied())
                .collect(),
        )
    }

    pub fn arrivals(&self, seed: u64) -> Vec<Duration> {
        let (mut random, mut arrivals, mut start) =
            (SmallRng::seed_from_u64(seed), Vec::new(), 0.0);
        for (seconds, rate) in &self.0 {
            let mut gap = || -(1.0 - random.random::<f64>()).ln() / rate;
            let times = std::iter::successors(Some(gap()), |at| Some(at + gap()))
                .take_while(|at| at < seconds);
            arrivals.extend(times.map(|at| Duration::from_secs_f64(start + at)));
            start += seconds;
        }
        arrivals
    }
}
