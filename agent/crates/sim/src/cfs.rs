//! CFS bandwidth control, as one pool with no per-CPU slices (`kernel/sched/fair.c`).

use std::time::Duration;
use trimtab_control::{Bandwidth, CpuStat, Quota};

pub struct Cfs {
    pub bandwidth: Bandwidth,
    /// CPU seconds left in the pool.
    pub runtime: f64,
    pub next_refill: f64,
    throttled_since: Option<f64>,
    /// As in the kernel, a throttle shows here only once it has ended.
    pub stat: CpuStat,
}

impl Cfs {
    pub fn new(bandwidth: Bandwidth) -> Self {
        let mut cfs = Self {
            bandwidth,
            runtime: 0.0,
            next_refill: 0.0,
            throttled_since: None,
            stat: CpuStat::default(),
        };
        cfs.end_period(0.0);
        cfs
    }

    pub fn is_throttled(&self) -> bool {
        self.throttled_since.is_some()
    }

    pub fn throttle(&mut self, now: f64) {
        self.throttled_since = Some(now);
    }

    pub fn end_period(&mut self, now: f64) {
        self.stat.throttled_periods += u64::from(self.is_throttled());
        self.next_refill = now + self.bandwidth.period().as_secs_f64();
        self.refill(now);
    }

    /// A write refills the pool too, and does not move the period's end.
    pub fn write(&mut self, bandwidth: Bandwidth, now: f64) {
        self.bandwidth = bandwidth;
        self.refill(now);
    }

    fn refill(&mut self, now: f64) {
        self.runtime = match self.bandwidth.quota {
            Quota::Micros(quota_us) => (self.runtime + quota_us as f64 / 1e6)
                .min((quota_us + self.bandwidth.burst_us) as f64 / 1e6),
            Quota::Unlimited => f64::INFINITY,
        };
        if let Some(since) = self.throttled_since.take() {
            self.stat.throttled += Duration::from_secs_f64(now - since);
        }
    }
}
