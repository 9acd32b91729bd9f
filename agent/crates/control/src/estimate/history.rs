//! The last half minute of samples, in slots of about a second.

use crate::histogram::Histogram;
use crate::sample::Sample;
use std::collections::VecDeque;
use std::time::Duration;
use trimtab_abi::Count;

pub const HORIZON: Duration = Duration::from_secs(30);
/// Under a second, so that samples taken each second fill one slot each.
const SLOT: Duration = Duration::from_millis(900);
/// The slots that it holds when samples come each second.
const FULL: usize = HORIZON.as_secs() as usize + 1;

#[derive(Clone, Debug, Default)]
pub struct Slot {
    pub sample: Sample,
    /// Latency samples, and those of them over the target.
    pub timed: f64,
    pub slow: f64,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    /// Newest first.
    slots: VecDeque<Slot>,
    /// Requests in flight that others have long overtaken: long polls, or peers that vanished.
    stale: f64,
}

impl History {
    /// Returns true if the sample completes the newest slot.
    pub fn push(&mut self, sample: &Sample, target: Option<Duration>) -> bool {
        if self.slots.front().is_none_or(|slot| slot.sample.span >= SLOT) {
            self.slots.truncate(self.last(HORIZON - SLOT).count());
            // Doubling would leave half of it unused.
            self.slots.reserve_exact(Ord::max(1, FULL.saturating_sub(self.slots.len())));
            self.slots.push_front(Slot::default());
        }
        let slot = &mut self.slots[0];
        slot.sample.extend(sample);
        slot.timed += sample.latency.count();
        slot.slow += target.map_or(0.0, |target| sample.latency.count_above(target));
        let complete = slot.sample.span >= SLOT;
        if complete {
            slot.sample.latency.shrink();
            slot.sample.run_queue.shrink();
        }
        self.stale = self.stale.min(sample.in_flight);
        if complete && sample.count(Count::Settled) > 0.0 && self.span() >= HORIZON - SLOT {
            self.stale =
                self.slots.iter().map(|slot| slot.sample.in_flight).fold(f64::MAX, f64::min);
        }
        complete
    }

    fn span(&self) -> Duration {
        self.slots.iter().map(|slot| slot.sample.span).sum()
    }

    /// The slots that reach into the last `span`, newest first.
    pub fn last(&self, span: Duration) -> impl Iterator<Item = &Slot> {
        let mut covered = Duration::ZERO;
        self.slots.iter().take_while(move |slot| {
            let reaches = covered < span;
            covered += slot.sample.span;
            reaches
        })
    }

    pub fn sum(&self, span: Duration, of: impl Fn(&Slot) -> f64) -> f64 {
        self.last(span).map(of).sum()
    }

    /// The last `span` as one sample.
    pub fn merged(&self, span: Duration) -> Sample {
        let latency = Histogram::sum(self.last(span).map(|slot| &slot.sample.latency));
        let run_queue = Histogram::sum(self.last(span).map(|slot| &slot.sample.run_queue));
        Sample { latency, run_queue, ..self.totals(span) }
    }

    /// The last `span` as one sample without its histograms, which is much cheaper.
    pub fn totals(&self, span: Duration) -> Sample {
        let mut totals = Sample::default();
        for Slot { sample, .. } in self.last(span) {
            totals.extend_counts(sample);
        }
        Sample { in_flight: self.in_flight(), ..totals }
    }

    pub fn in_flight(&self) -> f64 {
        self.slots.front().map_or(0.0, |slot| slot.sample.in_flight - self.stale)
    }

    /// At least this many requests have waited longer than `target`.
    pub fn overdue(&self, target: Duration) -> f64 {
        (self.in_flight() - self.sum(target, |slot| slot.sample.count(Count::Arrivals))).max(0.0)
    }
}
