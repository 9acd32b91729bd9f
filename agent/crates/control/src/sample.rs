//! Raw counters, and the one place where they become a span's worth of change.

use crate::declared::Manager;
use crate::histogram::Histogram;
use crate::knob::{Amount, Knobs};
use crate::meter::{MemoryUse, Meter, Meters, Queue};
use crate::setting::{CpuSetting, Weight};
use crate::trail::Resource;
use crate::units::{Cores, Slo, Statistic};
use std::time::Duration;
use trimtab_abi::{Count, Counters, Counts};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuStat {
    pub used: Duration,
    /// These two move only as a throttle ends, which can be a period late.
    pub throttled_periods: u64,
    pub throttled: Duration,
    /// Periods in which the ancestor that caps the service was throttled.
    pub ancestor_throttled_periods: u64,
    /// The time that some task waited for a CPU, where the kernel keeps pressure.
    pub pressure: Option<Duration>,
}

/// The tightest limit above a service.
#[derive(Clone, Debug, PartialEq)]
pub struct Cap {
    pub cgroup: String,
    pub cores: Cores,
}

/// What the host allows, which changes rarely.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conditions {
    pub can_burst: bool,
    /// Quota and period are two files, as on a hybrid host.
    pub separate_files: bool,
    /// What best-effort work is given.
    pub least_weight: Weight,
    pub most_weight: u64,
    /// The ancestor whose siblings use the CPU, if the service's weight is not set there.
    pub meets_rivals_at: Option<String>,
    pub cap: Option<Cap>,
    /// Why requests cannot be seen.
    pub blind: Option<String>,
    /// Why nothing may be written.
    pub refusal: Option<String>,
    /// Why a resource that the config asks for is left alone, while the others are steered.
    pub unsteered: Vec<(Resource, String)>,
    /// Whether memory can be reclaimed without a limit.
    pub can_reclaim: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub cgroup_id: u64,
    /// Differs each time that the service starts afresh, in this cgroup or another.
    pub instance: u64,
    pub counters: Counters,
    pub cpu: CpuStat,
    pub setting: CpuSetting,
    pub conditions: Conditions,
    pub manager: Manager,
    /// Absent where there is no such control, or it cannot be written.
    pub knobs: Knobs<Option<Amount>>,
    pub meters: Meters,
    pub memory: Option<MemoryUse>,
    pub queue: Option<Queue>,
}

#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub span: Duration,
    pub counts: Counts,
    pub latency: Histogram,
    pub run_queue: Histogram,
    pub cpu: CpuStat,
    pub meters: Meters,
    /// Requests that wait at the end of the span.
    pub in_flight: f64,
    /// The counters or the clock jumped in the span, so its rates may be far too low.
    pub has_gap: bool,
}

impl Sample {
    pub fn between(before: &Reading, after: &Reading, span: Duration) -> Self {
        let (old, new) = (&before.counters, &after.counters);
        let (was, is) = (&before.cpu, &after.cpu);
        let in_flight = new.counts[Count::Arrivals].wrapping_sub(new.counts[Count::Settled]);
        let mut sample = Self {
            span,
            meters: after.meters.zip(&before.meters, u64::saturating_sub),
            counts: new.counts.zip(&old.counts, u64::wrapping_sub),
            latency: Histogram::between(&old.latency, &new.latency),
            run_queue: Histogram::between(&old.run_queue, &new.run_queue),
            cpu: CpuStat {
                used: is.used.saturating_sub(was.used),
                throttled_periods: is.throttled_periods.saturating_sub(was.throttled_periods),
                throttled: is.throttled.saturating_sub(was.throttled),
                ancestor_throttled_periods: (is.ancestor_throttled_periods)
                    .saturating_sub(was.ancestor_throttled_periods),
                pressure: is.pressure.zip(was.pressure).map(|(is, was)| is.saturating_sub(was)),
            },
            in_flight: in_flight.cast_signed().max(0) as f64,
            has_gap: false,
        };
        if is.used < was.used || any_fell(sample.counts) {
            return Self { span, in_flight: sample.in_flight, has_gap: true, ..Self::default() };
        }
        if sample.meters[Meter::AtLimit] + sample.meters[Meter::Asked] == 0 {
            sample.meters[Meter::Taken] = sample.meters[Meter::Scanned];
        }
        let waits = [before, after].map(|end| end.queue.as_ref().map_or(0.0, Queue::wait));
        sample.add_shaper_wait(waits);
        sample
    }

    /// The socket probe stops its clock before the shaper. A queue that stood at both ends of the
    /// span is taken to have stood throughout, and is added to each request.
    fn add_shaper_wait(&mut self, waits: [f64; 2]) {
        let (standing, longest) = (waits[0].min(waits[1]), waits[0].max(waits[1]));
        let queued = if standing > 0.0 { self.seconds() } else { longest.min(self.seconds()) };
        self.meters[Meter::ShapedUs] = (queued * 1e6) as u64;
        let standing_us = (standing * 1e6) as u32;
        if standing_us > 0 {
            self.latency = self.latency.delayed(standing_us);
            let added = self.latency.count().max(0.0) as u64 * u64::from(standing_us);
            self.counts.add(Count::LatencyUs, added);
        }
    }

    /// Extends this sample by the one that follows it.
    pub fn extend(&mut self, next: &Self) {
        self.latency.merge(&next.latency);
        self.run_queue.merge(&next.run_queue);
        self.extend_counts(next);
    }

    pub(crate) fn extend_counts(&mut self, next: &Self) {
        self.span += next.span;
        self.counts = self.counts.zip(&next.counts, u64::wrapping_add);
        self.meters = self.meters.zip(&next.meters, u64::saturating_add);
        self.cpu.used += next.cpu.used;
        self.cpu.throttled_periods += next.cpu.throttled_periods;
        self.cpu.throttled += next.cpu.throttled;
        self.cpu.ancestor_throttled_periods += next.cpu.ancestor_throttled_periods;
        self.cpu.pressure =
            next.cpu.pressure.map(|more| more + self.cpu.pressure.unwrap_or_default());
        self.in_flight = next.in_flight;
    }

    pub fn seconds(&self) -> f64 {
        self.span.as_secs_f64()
    }

    /// Signed, since a revised sample can take back more than the span added.
    pub fn count(&self, count: Count) -> f64 {
        self.counts[count].cast_signed() as f64
    }

    /// The count for each second.
    pub fn rate(&self, count: Count) -> f64 {
        self.count(count) / self.seconds().max(1e-6)
    }

    /// The meter's rise for each second.
    pub fn flow(&self, meter: Meter) -> f64 {
        self.meters[meter] as f64 / self.seconds().max(1e-6)
    }

    pub fn used(&self) -> Cores {
        Cores(self.cpu.used.as_secs_f64() / self.seconds().max(1e-6))
    }

    pub fn throttled(&self) -> bool {
        self.cpu.throttled_periods > 0 || !self.cpu.throttled.is_zero()
    }

    /// The target's statistic, as a multiple of the target.
    pub fn over_target(&self, slo: Slo) -> Option<f64> {
        let seconds = match slo.statistic {
            Statistic::Mean => self.mean()?,
            Statistic::Percentile(percent) => self.latency.percentile(percent)?.0 / 1e3,
        };
        Some(seconds / slo.target.as_secs_f64())
    }

    /// The mean latency in seconds.
    pub fn mean(&self) -> Option<f64> {
        let timed = self.latency.count();
        (timed >= 1.0).then(|| self.count(Count::LatencyUs).max(timed) / timed / 1e6)
    }
}

/// Only the sum of latencies is ever taken back. Any other count that falls has been reset.
fn any_fell(mut changes: Counts) -> bool {
    changes[Count::LatencyUs] = 0;
    changes.zip(&changes, |change, _| u64::from(change.cast_signed() < 0)) != Counts::default()
}
