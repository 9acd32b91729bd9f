//! Autothrottle's per-service controller (Wang et al., NSDI 2024).
//!
//! Departure: its central learner, which picks the throttle target, is replaced by a sweep.

use super::{PERIOD, set};
use std::collections::VecDeque;
use trimtab_control::policy::{Decision, Policy, View};

pub struct Autothrottle {
    target: f64,
    burst: bool,
    limit: Option<f64>,
    last_limit: f64,
    margin: f64,
    shrank: bool,
    throttles: VecDeque<f64>,
    usage: VecDeque<f64>,
    ticks: u64,
}

impl Autothrottle {
    pub const TARGETS: [f64; 9] = [0.0, 0.02, 0.04, 0.06, 0.1, 0.15, 0.2, 0.25, 0.3];

    pub fn new(target: f64, burst: bool) -> Self {
        let (throttles, usage) = (vec![0.0; 10].into(), vec![0.0; 50].into());
        Self {
            target,
            burst,
            limit: None,
            last_limit: 0.0,
            margin: 3.0,
            shrank: false,
            throttles,
            usage,
            ticks: 0,
        }
    }

    fn forget_throttles(&mut self) {
        self.throttles.iter_mut().for_each(|count| *count = 0.0);
    }

    fn each_second(&mut self, limit: f64) -> f64 {
        let rate = mean(&self.throttles);
        self.forget_throttles();
        (self.last_limit, self.shrank) = (limit, false);
        self.margin = (self.margin + rate - self.target).max(0.0);
        if rate > 3.0 * self.target {
            return limit * (1.0 + rate - 3.0 * self.target);
        }
        let average = mean(&self.usage);
        let variance = self.usage.iter().map(|used| (used - average).powi(2)).sum::<f64>()
            / self.usage.len() as f64;
        let wanted = self.usage.iter().copied().fold(0.0, f64::max) + self.margin * variance.sqrt();
        self.shrank = wanted <= 0.9 * limit;
        if self.shrank { wanted.max(0.5 * limit) } else { limit }
    }
}

impl Policy for Autothrottle {
    fn decide(&mut self, view: &View) -> Decision {
        let throttles = view.sample.cpu.throttled_periods as f64;
        for (window, value) in
            [(&mut self.throttles, throttles), (&mut self.usage, view.sample.used().0)]
        {
            window.pop_front();
            window.push_back(value);
        }
        let (mut limit, rate) = (self.limit.unwrap_or(view.cpus.0), mean(&self.throttles));
        if self.shrank && rate > 3.0 * self.target {
            (limit, self.shrank) = (2.0 * self.last_limit - limit, false);
            self.margin += rate - self.target;
            self.forget_throttles();
        }
        self.ticks += 1;
        if self.ticks.is_multiple_of(10) {
            limit = self.each_second(limit);
        }
        set(*self.limit.insert(limit.clamp(0.01, view.cpus.0)), PERIOD, self.burst, PERIOD)
    }
}

fn mean(values: &VecDeque<f64>) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
