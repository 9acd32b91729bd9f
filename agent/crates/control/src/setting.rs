//! A cgroup's CPU controls, exactly as the kernel holds them.

use crate::units::{Cores, Limit, Millis};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The kernel's bounds (`tg_set_bandwidth` in `kernel/sched/core.c`).
const MIN_QUOTA_US: u64 = 1000;
const MAX_PERIOD_US: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quota {
    Micros(u64),
    Unlimited,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bandwidth {
    pub quota: Quota,
    pub period_us: u64,
    /// Unused quota that is carried into later periods. Never more than the quota.
    pub burst_us: u64,
}

impl Bandwidth {
    pub const UNLIMITED: Self = Self { quota: Quota::Unlimited, period_us: 100_000, burst_us: 0 };

    /// The nearest that the kernel accepts, rounded down. A period grows if its quota would be too small.
    pub fn new(cores: Cores, period: Duration, burst: Duration) -> Self {
        let shortest_us = (MIN_QUOTA_US as f64 / cores.0).ceil() as u64;
        let period_us = (period.as_micros() as u64).max(shortest_us).clamp(1000, MAX_PERIOD_US);
        let quota_us = ((cores.0 * period_us as f64 + 1e-6) as u64).max(MIN_QUOTA_US);
        let burst_us = (burst.as_micros() as u64).min(quota_us);
        Self { quota: Quota::Micros(quota_us), period_us, burst_us }
    }

    pub fn limit(&self) -> Limit {
        match self.quota {
            Quota::Micros(quota_us) => Limit::At(Cores(quota_us as f64 / self.period_us as f64)),
            Quota::Unlimited => Limit::Unlimited,
        }
    }

    /// By more than a quota's rounding.
    pub fn is_below(&self, ceiling: Limit) -> bool {
        self.limit().cores().is_some_and(|cores| Limit::At(Cores(1.001 * cores.0)) < ceiling)
    }

    pub fn period(&self) -> Duration {
        Duration::from_micros(self.period_us)
    }

    pub fn burst(&self) -> Duration {
        Duration::from_micros(self.burst_us)
    }

    /// The settings to pass through on the way to `target`, each one write from the last, and each
    /// valid: a burst is never above its quota. Each write refills the quota, so there are no
    /// spare ones. Where quota and period are `separate` files, the half-way ratio is the more
    /// generous one, unless an ancestor is `capped` and might refuse it: then there is no quota.
    pub fn path_to(self, target: Self, separate: bool, capped: bool) -> Vec<Self> {
        let lowered = Self { burst_us: self.burst_us.min(target.burst_us), ..self };
        let arrived = Self { burst_us: lowered.burst_us, ..target };
        let mut steps = vec![self, lowered];
        if separate && self.period_us != target.period_us && self.quota != target.quota {
            let (quota_first, period_first) = (
                Self { quota: target.quota, ..lowered },
                Self { period_us: target.period_us, ..lowered },
            );
            if capped {
                steps.extend(
                    [lowered, period_first].map(|step| Self { quota: Quota::Unlimited, ..step }),
                );
            } else {
                steps.push(if quota_first.limit() > period_first.limit() {
                    quota_first
                } else {
                    period_first
                });
            }
        }
        steps.extend([arrived, target]);
        steps.dedup();
        steps.split_off(1)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Weight {
    /// Runs only when its siblings do not, and is preempted at once.
    #[default]
    Idle,
    /// `cpu.weight`, or `cpu.shares` on a hybrid host.
    Share(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CpuSetting {
    #[serde(flatten)]
    pub bandwidth: Bandwidth,
    pub weight: Weight,
}

impl Default for CpuSetting {
    fn default() -> Self {
        Self { bandwidth: Bandwidth::UNLIMITED, weight: Weight::Share(100) }
    }
}

impl std::fmt::Display for CpuSetting {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (bandwidth, [period, burst]) =
            (self.bandwidth, [self.bandwidth.period(), self.bandwidth.burst()].map(Millis::from));
        write!(f, "{} (period {period}, burst {burst}, weight {})", bandwidth.limit(), self.weight)
    }
}

impl std::fmt::Display for Weight {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Idle => f.write_str("idle"),
            Self::Share(share) => share.fmt(f),
        }
    }
}
