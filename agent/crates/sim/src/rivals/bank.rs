//! The bank tracker: follows the burst bank from CPU use alone, with no probe and no model.

use super::set;
use std::collections::VecDeque;
use std::time::Duration;
use trimtab_control::policy::{Decision, Policy, View};

const TICK: Duration = Duration::from_millis(50);

pub struct BankTracker {
    period: Duration,
    margin: f64,
    limit: Option<f64>,
    bank: f64,
    /// Cores used in each tick, newest first.
    usage: VecDeque<f64>,
    changed_at: Duration,
}

impl BankTracker {
    pub fn new(period: Duration, margin: f64) -> Self {
        Self {
            period,
            margin,
            limit: None,
            bank: f64::MAX,
            usage: VecDeque::new(),
            changed_at: Duration::ZERO,
        }
    }

    fn mean_use(&self, ticks: usize) -> f64 {
        self.usage.iter().take(ticks).sum::<f64>() / self.usage.len().min(ticks) as f64
    }
}

impl Policy for BankTracker {
    fn decide(&mut self, view: &View) -> Decision {
        let (limit, period) = (self.limit.unwrap_or(view.cpus.0), self.period.as_secs_f64());
        self.usage.push_front(view.sample.used().0);
        self.usage.truncate(40);
        self.bank = (self.bank + view.sample.seconds() * limit).min(1.5 * period * limit)
            - view.sample.cpu.used.as_secs_f64();
        let calm = self.margin * self.mean_use(10).max(self.mean_use(40));
        let next = if self.bank < 0.3 * period * limit {
            (1.1 * limit).max(self.margin * self.mean_use(10))
        } else if view.now >= self.changed_at + 30 * TICK && calm < 0.8 * limit {
            calm
        } else {
            limit
        };
        let next = next.clamp(0.01, view.cpus.0);
        if next != limit {
            (self.limit, self.bank, self.changed_at) = (Some(next), 1.5 * period * next, view.now);
        }
        set(next, self.period, true, TICK)
    }
}
