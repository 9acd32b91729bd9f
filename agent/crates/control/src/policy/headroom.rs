//! How far above demand a limit must sit, and with what period and burst.
//!
//! With burst, CFS is a token bucket. Work that comes at `demand` cores in lumps of `grain`
//! seconds empties a bucket of depth B, filled at L, with a chance near
//! `exp(−2 (L − demand) B / (demand × grain))`. A longer period gives a deeper bucket and so less
//! headroom, but each write then hands out a larger quota.

use super::{Proposal, View};
use crate::reason::Motive;
use crate::units::Cores;
use std::time::Duration;

pub fn knob(name: &str, default: f64) -> f64 {
    use std::collections::HashMap;
    static K: std::sync::OnceLock<HashMap<String, f64>> = std::sync::OnceLock::new();
    *K.get_or_init(|| {
        std::env::vars()
            .filter_map(|(k, v)| Some((k.strip_prefix("K_")?.to_owned(), v.parse().ok()?)))
            .collect()
    })
    .get(name)
    .unwrap_or(&default)
}

/// Half the logarithm of the odds against emptying the bucket. The alarm covers the rest.
const CAUTION: f64 = 2.0;
/// Without burst, the deviations of one period's use that the quota covers.
const DEVIATIONS: f64 = 2.5;
/// The least headroom, as a share of demand.
const MARGIN: f64 = 0.02;
/// A quota holds at least this many lumps, and a slice of CPU time for each busy CPU.
const MIN_LUMPS: f64 = 4.0;
const SLICE_SECONDS: f64 = 0.005;
const PERIODS_MS: [u64; 5] = [50, 100, 250, 500, 1000];
/// A period is kept until another would waste this much less.
const PERIOD_LOYALTY: f64 = 1.25;
/// A new burst is this share of the quota, so that small cuts need not write it again.
const FRESH_BURST: f64 = 0.85;
/// It is written again when it falls under this share.
const STALE_BURST: f64 = 0.4;

pub struct Headroom {
    /// CPU seconds.
    pub grain: f64,
    /// Scales the headroom. At least 1.
    pub trim: f64,
    /// How often the limit has been changing, each second.
    pub change_rate: f64,
}

impl Headroom {
    /// The cores that `demand` needs, at `period` seconds.
    pub fn need(&self, demand: f64, period: f64, view: &View) -> f64 {
        let variance = demand * self.grain / period;
        let noise = if view.can_burst {
            (demand.powi(2) / 4.0 + knob("CAUTION", CAUTION) * variance).sqrt() - demand / 2.0
        } else {
            DEVIATIONS * variance.sqrt()
        };
        let least_quota = MIN_LUMPS * self.grain + SLICE_SECONDS * view.cpus.0.min(4.0);
        (demand + (noise + knob("MARGIN", MARGIN) * demand) * self.trim).max(least_quota / period)
    }

    /// The period at which headroom and writes together waste least.
    pub fn period(&self, demand: f64, view: &View) -> Duration {
        let waste = |period: &Duration| {
            let need = self.need(demand, period.as_secs_f64(), view);
            let waste = need
                * (1.0 + knob("WRITES", 2.0) * self.change_rate * period.as_secs_f64())
                - demand;
            if *period == view.bandwidth.period() {
                waste / knob("LOYAL", PERIOD_LOYALTY)
            } else {
                waste
            }
        };
        let periods = PERIODS_MS.map(Duration::from_millis).map(|period| (period, waste(&period)));
        periods
            .into_iter()
            .reduce(|best, next| if next.1 < best.1 { next } else { best })
            .unwrap_or(periods[0])
            .0
    }

    /// A limit of at least `at_least` cores that carries `demand`.
    pub fn propose(&self, demand: f64, at_least: f64, motive: Motive, view: &View) -> Proposal {
        let period = self.period(demand, view);
        let cores = self.need(demand, period.as_secs_f64(), view).max(at_least);
        let (quota, burst) = (period.mul_f64(cores), view.bandwidth.burst());
        let keep = burst <= quota && burst >= quota.mul_f64(knob("STALE", STALE_BURST));
        let burst = if keep { burst } else { quota.mul_f64(knob("FRESH", FRESH_BURST)) };
        Proposal { cores: Cores(cores), period, burst, motive }
    }
}
