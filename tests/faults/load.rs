//! The service's counters. It is a rough model: the rules must hold whatever the counters say.

use crate::dice::Dice;
use crate::kernel::Group;
use std::time::Duration;
use trimtab_abi::{Alarm, Count, buckets};
use trimtab_control::{Amount, Bytes, Knob, MemoryUse, Meter, Reading};

const COST_SECONDS: f64 = 0.001;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mood {
    Healthy,
    Idle,
    Frozen,
    Contended,
    Thrashing,
    /// Its pages, and its disk, are taken by other work.
    Robbed,
    Blind,
    /// Every request is fast, and is also one of these.
    Faulty(Count),
}

#[derive(Clone, Debug)]
pub struct Load {
    pub mood: Mood,
    /// How long the mood has lasted.
    pub lasted: Duration,
    pub rate: f64,
    pub pinned: u64,
    pub reading: Reading,
    pub alarm: Option<Alarm>,
}

impl Load {
    pub fn new() -> Self {
        let (lasted, reading, alarm) = Default::default();
        Self { mood: Mood::Healthy, lasted, rate: 200.0, pinned: 50 * Bytes::MIB, reading, alarm }
    }

    pub fn change(&mut self, dice: &mut Dice) {
        use Mood::*;
        let faulty =
            Faulty(dice.pick(&[Count::Errors, Count::Aborts, Count::Lost, Count::Untimed]));
        let odd = dice.pick(&[Idle, Frozen, Contended, Thrashing, Robbed, Blind, faulty, faulty]);
        (self.mood, self.lasted) = (if dice.chance(0.5) { Healthy } else { odd }, Duration::ZERO);
        self.rate = dice.pick(&[25.0, 100.0, 200.0, 400.0, 1500.0]);
        self.pinned = dice.pick(&[20, 50, 50, 120, 330]) * Bytes::MIB;
    }

    /// Whether its latency has for some time been no sign of health.
    pub fn misleads(&self) -> bool {
        matches!(self.mood, Mood::Blind | Mood::Faulty(_)) && self.lasted.as_secs() >= 8
    }

    /// Starts the probes' counters just short of where they wrap.
    pub fn near_wrap(&mut self) {
        let counters = &mut self.reading.counters;
        counters.counts = counters.counts.zip(&counters.counts, |_, _| u64::MAX - 3000);
        counters.latency = [u32::MAX - 3000; buckets::COUNT];
    }

    pub fn run(&mut self, span: Duration, group: &Group) {
        self.lasted += span;
        let (seconds, Reading { counters, cpu, .. }) = (span.as_secs_f64(), &mut self.reading);
        let arrivals = if self.mood == Mood::Idle { 0.0 } else { (self.rate * seconds).ceil() };
        let waiting =
            counters.counts[Count::Arrivals].wrapping_sub(counters.counts[Count::Settled]);
        let wanted = if self.mood == Mood::Frozen { 0.0 } else { arrivals + waiting as f64 };
        let limit = group.cpu.bandwidth.limit().cores().map_or(4.0, |cores| cores.0);
        let served = wanted.min(limit * seconds / COST_SECONDS) as u64;
        let throttled = (served as f64) < wanted;
        let slow = throttled || matches!(self.mood, Mood::Contended | Mood::Robbed);
        let latency_us = if slow { 90_000 } else { 1500 };
        let bucket = &mut counters.latency[buckets::index(latency_us)];
        *bucket = bucket.wrapping_add(served as u32);
        counters.counts.add(Count::LatencyUs, served * u64::from(latency_us));
        counters.counts.add(Count::Arrivals, arrivals as u64);
        // Clients that cannot be served give up, but for a few.
        let left = if self.mood == Mood::Frozen { 0 } else { (wanted as u64).saturating_sub(20) };
        counters.counts.add(Count::Settled, served.max(left));
        match self.mood {
            Mood::Faulty(count) => counters.counts.add(count, arrivals as u64),
            Mood::Contended => counters.counts.add(Count::RunQueueUs, served * 50_000),
            _ => {}
        }
        cpu.used += Duration::from_secs_f64(served as f64 * COST_SECONDS);
        if throttled {
            (cpu.throttled_periods, cpu.throttled) =
                (cpu.throttled_periods + 1, cpu.throttled + span / 2);
        }
        let (arrivals, span_ns) = (arrivals as u64, span.as_nanos() as u64);
        self.alarm =
            throttled.then_some(Alarm { slot: 0, kind: Alarm::THROTTLED, arrivals, span_ns });
        self.reading.memory = group.knobs[Knob::MemoryHigh].map(|high| self.hold(span, high));
    }

    fn hold(&mut self, span: Duration, high: Amount) -> MemoryUse {
        let (wanted, meters) = (self.pinned + 60 * Bytes::MIB, &mut self.reading.meters);
        let used = high.finite().map_or(wanted, |high| high.clamp(self.pinned, wanted));
        let micros = span.as_micros() as u64;
        meters[Meter::AtLimit] += u64::from(used < wanted && self.mood != Mood::Robbed);
        meters[Meter::IoBytes] += 40 * micros;
        if matches!(self.mood, Mood::Thrashing | Mood::Robbed) {
            let read_back =
                [Meter::Refaulted, Meter::Reactivated, Meter::Scanned, Meter::IoStallUs];
            read_back.into_iter().for_each(|meter| meters[meter] += micros / 2);
        }
        let [used, pinned, inactive] = [used, self.pinned, (used - self.pinned) / 2].map(Bytes);
        MemoryUse { used, pinned, inactive, dirty: Bytes(0) }
    }
}
