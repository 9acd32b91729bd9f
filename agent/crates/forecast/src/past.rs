//! A service's load so far: every step of the latest hours, and weeks of coarser means.

use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::time::Duration;

/// How many days back a predictor may look.
pub const DAYS: u32 = 21;
const HOUR: Duration = Duration::from_secs(3600);
/// How much load is kept.
pub const MEMORY: Duration = Duration::from_hours(24 * (DAYS as u64 + 1));
/// The finest that older load is kept. Jobs tend to start on such marks of the clock.
const COARSE: Duration = Duration::from_mins(5);
/// Every step is kept for two hours, and for over a day if that takes no more than this many.
const FINE_STEPS: f64 = 1600.0;

/// A stretch of time, in steps from now. The past is negative.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Window {
    pub start: f64,
    pub end: f64,
}

impl Window {
    pub fn last(steps: f64) -> Self {
        Self { start: -steps, end: 0.0 }
    }

    pub fn back(self, steps: f64) -> Self {
        Self { start: self.start - steps, end: self.end - steps }
    }

    pub fn width(self) -> f64 {
        self.end - self.start
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Past {
    /// The steps in an hour.
    pub hour: f64,
    /// The steps so far, known or not.
    pub steps: u64,
    /// The last load that was known.
    pub latest: Option<f64>,
    fine: Tier,
    coarse: Tier,
}

impl Past {
    /// Older load is kept in means of `stride` steps, or more.
    pub fn new(step: Duration, stride: f64) -> Self {
        let hour = HOUR.div_duration_f64(step);
        let grain = COARSE.div_duration_f64(step).max(stride) as u32;
        let fine = Tier::new(
            1,
            if 26.0 * hour <= FINE_STEPS { 26.0 * hour } else { 2.0 * hour }.max(64.0),
        );
        let coarse = Tier::new(grain, MEMORY.div_duration_f64(step));
        Self { hour, steps: 0, latest: None, fine, coarse }
    }

    pub fn day(&self) -> f64 {
        24.0 * self.hour
    }

    pub fn push(&mut self, load: Option<f64>) {
        self.steps += 1;
        self.latest = load.or(self.latest);
        self.fine.push(load);
        self.coarse.push(load);
    }

    /// The mean of what is known in the window. One that reaches into the future has none.
    pub fn mean(&self, window: Window) -> Option<f64> {
        let tier = if -window.start <= self.fine.kept as f64 { &self.fine } else { &self.coarse };
        (window.end <= 0.0).then(|| tier.mean(window))?
    }
}

/// Means of `grain` steps each, the newest first. The newest may be unfinished.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Tier {
    grain: u32,
    kept: usize,
    means: VecDeque<Mean>,
    /// The steps in the newest mean, and how many of them were known.
    filled: u32,
    known: u32,
}

impl Tier {
    fn new(grain: u32, steps: f64) -> Self {
        let kept = (steps / f64::from(grain)).ceil() as usize;
        Self { grain, kept, means: VecDeque::new(), filled: grain, known: 0 }
    }

    fn push(&mut self, load: Option<f64>) {
        if self.filled == self.grain {
            self.means.truncate(self.kept);
            // Doubling would leave up to half of it unused.
            if self.means.len() == self.means.capacity() {
                self.means.reserve_exact(self.kept / 16 + 1);
            }
            // One that was read from a file has doubled.
            self.means.shrink_to(self.kept + self.kept / 16 + 1);
            self.means.push_front(None.into());
            (self.filled, self.known) = (0, 0);
        }
        self.filled += 1;
        if let Some((load, mean)) = load.zip(self.means.front_mut()) {
            self.known += 1;
            let so_far = mean.get().unwrap_or(0.0);
            *mean = Some((so_far + (load - so_far) / f64::from(self.known)) as f32).into();
        }
    }

    fn mean(&self, window: Window) -> Option<f64> {
        let unfilled = f64::from(self.grain - self.filled);
        let place = |steps: f64| (unfilled - steps) / f64::from(self.grain);
        let (near, far) = (place(window.end), place(window.start));
        let last = (far.ceil() as usize).min(self.means.len());
        let (mut sum, mut weight) = (0.0, 0.0);
        for (index, mean) in self.means.iter().enumerate().take(last).skip(near as usize) {
            if let Some(mean) = mean.get() {
                let share = far.min(index as f64 + 1.0) - near.max(index as f64);
                (sum, weight) = (sum + share * mean, weight + share);
            }
        }
        (weight > 1e-6).then(|| sum / weight)
    }
}

/// An `Option<f32>` in half the room.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "Option<f32>", into = "Option<f32>")]
struct Mean(f32);

impl Mean {
    fn get(self) -> Option<f64> {
        Option::<f32>::from(self).map(f64::from)
    }
}

impl From<Option<f32>> for Mean {
    fn from(mean: Option<f32>) -> Self {
        Self(mean.unwrap_or(f32::NAN))
    }
}

impl From<Mean> for Option<f32> {
    fn from(Mean(mean): Mean) -> Self {
        (!mean.is_nan()).then_some(mean)
    }
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, n), each| (sum + each, n + 1.0));
    (count > 0.0).then(|| sum / count)
}
