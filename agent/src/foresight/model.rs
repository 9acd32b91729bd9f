//! What has been learned of one service's load. It moves a minute at a time, by the wall clock.

use super::shelf::Stored;
use super::starts::Starts;
use crate::history::Arrivals;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::time::Duration;
use trimtab_control::outlook::Expected;
use trimtab_control::plan::{Ahead, Planner};
use trimtab_forecast::{Forecaster, Horizon, MEMORY};

const MINUTE: Duration = Duration::from_secs(60);
/// Forecasters begin on a quarter of an hour, so that their coarser steps fall on the clock's.
const ALIGNMENT: i64 = 15;
/// The minutes that a clock may go back by, and be waited for.
const SETBACK: i64 = 60;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    pub starts: Starts,
    /// The minute being gathered, counted from 1970. Absent until there has been a request.
    minute: Option<i64>,
    /// Its requests and seconds so far. The history has them too.
    #[serde(skip)]
    gathered: (f64, f64),
    soon: Lookout,
    next_hour: Lookout,
}

impl Stored for Model {
    const EXTENSION: &str = "load";
}

/// One forecaster, and the whole minutes from now that it looks at.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Lookout {
    minutes: Range<u32>,
    forecaster: Forecaster,
}

impl Lookout {
    fn new(minutes: Range<u32>) -> Self {
        Self { forecaster: Forecaster::new(MINUTE, horizon(&minutes)), minutes }
    }

    fn expected(&self) -> Option<Expected> {
        let forecast = self.forecaster.forecast()?;
        Some(Expected {
            after_seconds: 60 * self.minutes.start,
            seconds: 60 * self.minutes.end,
            requests_per_second: forecast.mean,
            upper_requests_per_second: forecast.upper,
        })
    }
}

impl Model {
    pub fn new(starts: Starts) -> Self {
        let (soon, next_hour) = (Lookout::new(soon(&starts)), Lookout::new(0..60));
        Self { starts, minute: None, gathered: (0.0, 0.0), soon, next_hour }
    }

    /// Whether it can go on from where it is, which it cannot if the clock has jumped far.
    pub fn fits(&self, unix_seconds: i64) -> bool {
        let behind = self.minute.map_or(0, |minute| unix_seconds / 60 - minute);
        let kept = MEMORY.as_secs().cast_signed() / 60;
        (-SETBACK..=kept).contains(&behind)
    }

    /// A replica took so long to start, which moves what "soon" means.
    pub fn started(&mut self, took: Duration) {
        self.starts.record(took);
        self.soon.minutes = soon(&self.starts);
        self.soon.forecaster.aim(horizon(&self.soon.minutes));
    }

    /// The time from which it has yet to learn.
    pub fn known_until(&self) -> Option<i64> {
        self.minute.map(|minute| 60 * minute)
    }

    /// Takes the load over `seconds` in the minute that holds `at`. True if an earlier minute ended.
    pub fn record(&mut self, at: i64, rate: f64, seconds: f64) -> bool {
        let minute = at / 60;
        let first = (rate > 0.0).then_some(minute - minute % ALIGNMENT);
        let Some(from) = self.minute.or(first).filter(|from| *from <= minute) else { return false };
        for _ in from..minute {
            let (requests, seconds) = std::mem::take(&mut self.gathered);
            let load = (seconds > 0.0).then(|| requests / seconds);
            self.soon.forecaster.observe(load);
            self.next_hour.forecaster.observe(load);
        }
        self.minute = Some(minute);
        if seconds > 0.0 {
            self.gathered = (self.gathered.0 + rate * seconds, self.gathered.1 + seconds);
        }
        from < minute
    }

    /// Learns from the history up to `now`. A span of many minutes counts as that many alike.
    pub fn catch_up(&mut self, spans: &[Arrivals], now: i64) {
        let ends = spans.iter().skip(1).map(|next| next.at).chain([now]);
        for (span @ Arrivals { at, seconds, .. }, next) in spans.iter().zip(ends) {
            let end = (at + (*seconds as i64 - 30).max(1)).min(next).min(now);
            for at in (*at..end).step_by(60) {
                self.record(at, span.rate(), seconds.min(60.0));
            }
        }
    }

    /// Gives the LSTM's forecast for the next hour.
    pub fn advise(&mut self, rate: f64) {
        self.next_hour.forecaster.advise(rate);
    }

    /// For soon, and for the next hour.
    pub fn expected(&self) -> Option<[Expected; 2]> {
        Some([self.soon.expected()?, self.next_hour.expected()?])
    }
}

/// The default planner's horizon, made later and longer to fit whole minutes.
fn soon(starts: &Starts) -> Range<u32> {
    let minutes = |time: Duration| time.as_secs().div_ceil(60).max(1) as u32;
    let wanted =
        Ahead::default().horizons(starts.expected()).into_iter().next().unwrap_or_default();
    let first = minutes(wanted.start);
    first..first + minutes(wanted.end.saturating_sub(wanted.start))
}

fn horizon(minutes: &Range<u32>) -> Horizon {
    Horizon { lead: minutes.start * MINUTE, width: minutes.len() as u32 * MINUTE }
}
