//! How far above demand a limit must sit, and which quota, period and burst give it most cheaply.
//!
//! With burst, CFS is a token bucket. Work that comes at `demand` cores in lumps of `grain`
//! seconds empties a bucket of depth B, filled at L, with a chance near
//! `exp(−2 (L − demand) B / (demand × grain))`. So headroom goes as `grain / B`.
//!
//! A deep bucket needs a large quota, and each write hands out one quota. But a limit is quota
//! over period, so it can move in one write by either of them, with the burst left alone.

use super::{Proposal, View};
use crate::reason::Motive;
use crate::setting::Quota;
use crate::units::Cores;
use std::time::Duration;

/// Half the logarithm of the odds against emptying the bucket. The alarm covers the rest.
const CAUTION: f64 = 0.8;
/// Without burst, the deviations of one period's use that the quota covers.
const DEVIATIONS: f64 = 2.0;
/// The least headroom, as a share of demand.
const MARGIN: f64 = 0.02;
/// A quota holds at least this many lumps, and a slice of CPU time for each of a few CPUs.
const MIN_LUMPS: f64 = 2.0;
const SLICE_SECONDS: f64 = 0.005;
/// In seconds. The longest bounds a stall, should the agent fall silent. They are not round,
/// so that an operator's quota shows which period it was meant for.
const PERIODS: [f64; 6] = [0.0249, 0.0499, 0.0999, 0.1699, 0.2999, 0.4999];
/// The original quota has to last one of our periods at this multiple of the load.
const SURGE: f64 = 3.0;
/// What a shallow bucket costs in all, as a multiple of `grain / B`.
const SHALLOWNESS: f64 = 2.0;
/// The later writes that a large quota is charged for.
const LATER_WRITES: f64 = 1.0;

pub struct Headroom<'a> {
    pub view: &'a View<'a>,
    /// CPU seconds.
    pub grain: f64,
    /// Scales the headroom. At least 1.
    pub trim: f64,
    /// The seconds for which a limit tends to stand.
    pub lifetime: f64,
}

/// In seconds, with the writes that it takes to get there.
#[derive(Clone, Copy)]
struct Shape {
    quota: f64,
    period: f64,
    burst: f64,
    writes: f64,
}

impl Headroom<'_> {
    /// Even with no burst, a period's own slack is a shallow bucket.
    fn depth(&self, demand: f64, period: f64, burst: f64) -> f64 {
        (burst + CAUTION / DEVIATIONS * (demand * self.grain * period).sqrt()).max(1e-9)
    }

    fn need_with(&self, demand: f64, period: f64, burst: f64) -> f64 {
        demand
            * (1.0
                + self.trim * (MARGIN + CAUTION * self.grain / self.depth(demand, period, burst)))
    }

    /// The cores that `demand` needs with the present period and burst.
    pub fn need(&self, demand: f64) -> f64 {
        let bandwidth = self.view.bandwidth;
        self.need_with(demand, bandwidth.period().as_secs_f64(), bandwidth.burst().as_secs_f64())
    }

    /// A limit of at least `at_least` cores that carries `demand`, and the CPU seconds that its
    /// writes hand out.
    pub fn propose(&self, demand: f64, at_least: f64, motive: Motive) -> (Proposal, f64) {
        let cost = |shape: &Shape| {
            let shallowness =
                SHALLOWNESS * demand * self.grain / self.depth(demand, shape.period, shape.burst);
            self.lifetime * (shape.quota / shape.period + shallowness)
                + (shape.writes + LATER_WRITES) * shape.quota
        };
        let kept = self.shape(demand, at_least, self.view.bandwidth.period().as_secs_f64(), None);
        let others = self.shapes(demand, at_least).filter(|shape| self.is_safe(shape));
        let best = others.min_by(|a, b| cost(a).total_cmp(&cost(b))).unwrap_or(kept);
        let [period, burst] = [best.period, best.burst]
            .map(|seconds| Duration::from_micros((seconds * 1e6).round() as u64));
        let cores = Cores(best.quota / period.as_secs_f64());
        (Proposal { cores, period, burst, motive }, best.writes * best.quota)
    }

    fn least_quota(&self) -> f64 {
        MIN_LUMPS * self.grain + SLICE_SECONDS * (self.view.cpus.0 / 2.0).clamp(1.0, 4.0)
    }

    /// With this period, and this burst or else a burst of one quota.
    fn shape(&self, demand: f64, at_least: f64, period: f64, burst: Option<f64>) -> Shape {
        let (now, can_burst) = (self.view.bandwidth, f64::from(self.view.can_burst));
        let likely_burst =
            burst.unwrap_or(can_burst * (demand.max(at_least) * period).max(self.least_quota()));
        let quota = (self.need_with(demand, period, likely_burst).max(at_least) * period)
            .max(self.least_quota());
        let same_period = period == now.period().as_secs_f64();
        let writes = 1.0
            + can_burst * f64::from(burst.is_none())
            + if same_period { 0.0 } else { self.view.period_writes };
        Shape { quota, period, burst: burst.unwrap_or(can_burst * quota), writes }
    }

    fn shapes(&self, demand: f64, at_least: f64) -> impl Iterator<Item = Shape> {
        let now = self.view.bandwidth;
        let (period, burst) = (now.period().as_secs_f64(), now.burst().as_secs_f64());
        let by_period = match now.quota {
            Quota::Micros(us) if us as f64 / 1e6 >= self.least_quota() => {
                let quota = us as f64 / 1e6;
                let rough = quota / self.need(demand).max(at_least);
                Some(Shape {
                    quota,
                    period: quota / self.need_with(demand, rough, burst).max(at_least),
                    burst,
                    writes: 1.0,
                })
            }
            _ => None,
        };
        let by_quota = [Some(burst), None].map(|burst| self.shape(demand, at_least, period, burst));
        let original = self.view.original.period().as_secs_f64();
        let fresh = PERIODS
            .map(|period| if (period - original).abs() < 2e-4 { original } else { period })
            .map(|period| self.shape(demand, at_least, period, None));
        by_quota.into_iter().chain(by_period).chain(fresh)
    }

    /// A write does not move the end of the period in progress (`start_cfs_bandwidth` in
    /// `kernel/sched/fair.c`). So a new quota has to last until then, and so does the original one
    /// if it is restored.
    fn is_safe(&self, shape: &Shape) -> bool {
        let (now, original, cores) =
            (self.view.bandwidth, self.view.original, shape.quota / shape.period);
        let period = now.period().as_secs_f64();
        let lasts = now.quota == Quota::Unlimited
            || shape.period >= period
            || shape.quota + shape.burst >= cores * period;
        let restorable = match original.quota {
            Quota::Micros(us) => {
                shape.period
                    <= (us as f64 / 1e6 / (SURGE * cores))
                        .max(original.period().as_secs_f64())
                        .max(0.1)
            }
            Quota::Unlimited => true,
        };
        let in_range = (PERIODS[0]..=PERIODS[PERIODS.len() - 1]).contains(&shape.period);
        shape.burst <= shape.quota && lasts && restorable && in_range
    }
}
