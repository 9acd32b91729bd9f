//! What the samples say about a service.

pub mod fuzzy;
mod history;
mod low_pass;
mod queue;
mod strain;
mod trust;

pub use history::{HORIZON, History};
pub use low_pass::LowPass;
pub use queue::{Measurement, QueueModel};
pub(crate) use trust::share;

use crate::reason::{Cause, Doubt};
use crate::sample::{Conditions, Sample};
use crate::setting::Bandwidth;
use crate::units::{Limit, Slo, Statistic};
use std::time::Duration;
use trimtab_abi::Count;
use trust::{BUSY, Trust};

/// How long a service is watched before its first limit.
const LEARNING: Duration = Duration::from_secs(8);
/// The same, if its cost is then within this share of what an earlier run learned.
const RELEARNING: Duration = Duration::from_secs(3);
const AGREEMENT: f64 = 0.25;
/// How often that may begin again.
const MAX_RESTARTS: u32 = 5;
/// A verdict rests on this much history if that holds enough samples, and on all of it otherwise.
pub const RECENT: Duration = Duration::from_secs(5);
const LATEST: Duration = Duration::from_millis(900);

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Learning,
    Idle,
    Meeting,
    Breaching,
    Unknown(Doubt),
}

#[derive(Clone, Debug)]
pub struct Estimate {
    pub history: History,
    /// Absent until requests have been seen.
    pub model: Option<QueueModel>,
    /// The model's error in predicting each next second's mean latency, as a share.
    pub model_error: LowPass,
    pub verdict: Verdict,
    /// The history that the verdict rests on.
    pub window: Duration,
    /// The variance that use gains each second, over its mean: the CPU seconds in a typical lump.
    grain: LowPass,
    trust: Trust,
    /// The time for which there has been something to learn from.
    watched: Duration,
    restarts: u32,
    /// The time until a sample with a gap has left the history.
    shaken: Duration,
    fuzzy: bool,
    /// The CPU seconds for each request that an earlier run learned.
    pub(crate) recalled_cost: Option<f64>,
}

impl Estimate {
    pub fn new(fuzzy: bool) -> Self {
        Self {
            history: History::default(),
            model: None,
            model_error: LowPass::new(30.0),
            verdict: Verdict::Learning,
            window: RECENT,
            grain: LowPass::new(20.0),
            trust: Trust::default(),
            watched: Duration::ZERO,
            restarts: 0,
            shaken: Duration::ZERO,
            fuzzy,
            recalled_cost: None,
        }
    }

    pub fn update(&mut self, sample: &Sample, slo: Option<Slo>, conditions: &Conditions) {
        if self.history.push(sample, slo.map(|slo| slo.target)) && !sample.has_gap {
            self.learn();
        }
        if slo.is_none() || self.model.is_some() {
            self.watched += sample.span;
        }
        let cost = self.model.as_ref().map(QueueModel::cost);
        if let Some(recalled) = self.recalled_cost.take_if(|_| self.watched >= RELEARNING)
            && cost.is_some_and(|cost| (cost / recalled).ln().abs() < AGREEMENT)
        {
            self.watched = self.watched.max(LEARNING);
        }
        self.verdict = match slo {
            Some(slo) => self.judge(slo, conditions),
            None if self.watched < LEARNING => Verdict::Learning,
            None => Verdict::Meeting,
        };
        self.shaken =
            if sample.has_gap { HORIZON } else { self.shaken.saturating_sub(sample.span) };
        if self.verdict == Verdict::Meeting && !self.shaken.is_zero() {
            self.verdict = Verdict::Unknown(Doubt::Gap);
        }
    }

    /// How lumpy the demand for CPU is, in CPU seconds. Poisson arrivals give the cost of one.
    pub fn grain(&self) -> f64 {
        self.grain.value().unwrap_or(0.0)
    }

    fn learn(&mut self) {
        let mut slots = self.history.last(RECENT).map(|slot| &slot.sample);
        let Some(slot) = slots.next() else { return };
        // A runtime that is still warming up would teach a cost that it will never have again.
        if self.watched < LEARNING && self.restarts < MAX_RESTARTS && self.trust.is_warming_up(slot)
        {
            (self.trust, self.model, self.watched) = (Trust::default(), None, Duration::ZERO);
            self.restarts += 1;
        }
        self.trust.learn(slot);
        let measured = Measurement {
            seconds: slot.seconds(),
            requests: slot.count(Count::Settled),
            used: slot.used(),
            latency: slot.mean().filter(|_| !slot.throttled()),
        };
        if let Some(model) = &mut self.model {
            if let Some(latency) = measured.latency {
                let error = model.latency(slot.rate(Count::Arrivals)) / latency - 1.0;
                self.model_error.update(error.abs().min(1.0), slot.seconds());
            }
            model.update(&measured);
        } else if measured.requests >= 1.0 {
            self.model = Some(QueueModel::new(&measured, self.fuzzy));
        }
        if let Some(before) = slots.next() {
            let (now, before) = (slot.used().0, before.used().0);
            let grain = (now - before).powi(2) * slot.seconds() / (now + before).max(1e-4);
            // A step in load is not noise, so one second can add only so much.
            let usual = self.grain().max(self.model.as_ref().map_or(0.002, QueueModel::cost));
            self.grain.update(grain.min(4.0 * usual.max(1e-4)), slot.seconds());
        }
    }

    fn judge(&mut self, slo: Slo, conditions: &Conditions) -> Verdict {
        if let Some(why) = &conditions.blind {
            return Verdict::Unknown(Doubt::Blind(why.clone()));
        }
        let (history, needed) = (&self.history, slo.statistic.samples_needed());
        let enough = |span| history.sum(span, |slot| slot.timed) >= needed;
        self.window = if enough(RECENT) { RECENT } else { HORIZON };
        if self.is_breaching(slo) {
            return Verdict::Breaching;
        }
        let (recent, latest) = (history.totals(RECENT), history.totals(LATEST));
        let traffic =
            |of: &Sample| of.count(Count::Arrivals) + of.count(Count::Untimed) + of.in_flight;
        if let Some(doubt) = self.trust.doubt(&recent, &latest) {
            Verdict::Unknown(doubt)
        } else if let Some(unseen) =
            [&latest, &recent].iter().find(|of| traffic(of) == 0.0 && of.used() > BUSY)
        {
            Verdict::Unknown(Doubt::BusyUnseen(unseen.used()))
        } else if traffic(&history.totals(self.window)) == 0.0 {
            Verdict::Idle
        } else if self.watched < LEARNING {
            Verdict::Learning
        } else if !enough(self.window) {
            let seen = history.sum(HORIZON, |slot| slot.timed) as u64;
            Verdict::Unknown(Doubt::FewSamples { seen, needed: needed as u64 })
        } else {
            Verdict::Meeting
        }
    }

    /// Requests left unanswered count as slow. Among too few samples, one slow one is not a breach.
    fn is_breaching(&self, slo: Slo) -> bool {
        let sum = |of: fn(&history::Slot) -> f64| self.history.sum(self.window, of);
        let (timed, overdue) = (sum(|slot| slot.timed), self.history.overdue(slo.target));
        let slow = sum(|slot| slot.slow) + overdue;
        let over = match slo.statistic {
            Statistic::Percentile(percent) => slow > (1.0 - percent / 100.0) * (timed + overdue),
            Statistic::Mean => {
                let total = sum(|slot| slot.sample.count(Count::LatencyUs)) / 1e6;
                let frozen =
                    overdue > 0.0 && self.history.sum(2 * LATEST, |slot| slot.timed) == 0.0;
                frozen || total > timed * slo.target.as_secs_f64()
            }
        };
        over && (timed >= slo.statistic.samples_needed() || slow >= 2.0 || overdue >= 1.0)
    }

    /// What most of the waiting is down to.
    pub fn cause(&self, bandwidth: Bandwidth, ceiling: Limit, conditions: &Conditions) -> Cause {
        let limit = bandwidth.limit();
        let totals = self.history.totals(self.window);
        let seconds = |count| totals.count(count) / 1e6;
        let (latency, waited) = (seconds(Count::LatencyUs), waited(&totals));
        let (throttled, queued) = (totals.cpu.throttled.as_secs_f64(), seconds(Count::RunQueueUs));
        let capped = conditions.cap.as_ref().filter(|cap| {
            totals.cpu.ancestor_throttled_periods > 0
                || !bandwidth.is_below(Limit::At(cap.cores)) && totals.throttled()
        });
        if seconds(Count::CallWaitUs) > 0.5 * latency && throttled < 0.25 * waited {
            Cause::Dependency
        } else if let Some(cap) = capped {
            Cause::Ancestor(cap.clone())
        } else if throttled > 0.1 * waited && throttled > queued {
            if !bandwidth.is_below(ceiling) {
                Cause::Ceiling(limit)
            } else {
                Cause::Throttled(limit)
            }
        } else if queued > 0.15 * waited {
            conditions.meets_rivals_at.clone().map_or(Cause::Contention, Cause::ContentionAt)
        } else if totals.used().0 > 0.9 {
            Cause::Saturated
        } else {
            Cause::Unexplained
        }
    }
}

/// In seconds. One stalled thread delays many requests, so latency is counted up to the wall time.
fn waited(totals: &Sample) -> f64 {
    let latency = totals.count(Count::LatencyUs) / 1e6;
    if totals.in_flight > 0.0 && latency <= 0.0 {
        totals.seconds()
    } else {
        latency.min(totals.seconds())
    }
}
