//! Raises a service's weight while waiting for a CPU threatens its target.
//!
//! The weight is a steep function of latency over target, and not an integral of it. So services
//! that all run hot do not all climb to the bound and end up equal again: the one that is closest
//! to its target keeps the most.

use super::{CALM, View};
use crate::estimate::LowPass;
use crate::units::Statistic;
use std::time::Duration;
use trimtab_abi::Count;

/// Weight starts to rise at this share of the target.
const ONSET: f64 = 0.25;
/// Weight goes as this power of latency.
const STEEPNESS: f64 = 3.0;
/// Run-queue delay is to blame when it is this share of the time that threads could run.
const CONTENDED: f64 = 0.1;
/// Seconds in which weight rises, and in which it falls again.
const RISE: f64 = 1.0;
const FALL: f64 = 60.0;
/// A weight is written only when it is this factor from the one in force.
const MIN_CHANGE: f64 = 1.4;

pub struct Share {
    log_boost: LowPass,
    decided_at: Duration,
}

impl Default for Share {
    fn default() -> Self {
        Self { log_boost: LowPass::starting_at(0.0, RISE), decided_at: Duration::ZERO }
    }
}

impl Share {
    pub fn decide(&mut self, view: &View) -> Option<f64> {
        let seconds = view.now.saturating_sub(self.decided_at).min(CALM).as_secs_f64();
        if seconds < 0.9 {
            return None;
        }
        self.decided_at = view.now;
        let wanted = STEEPNESS * (threat(view).unwrap_or(0.0) / ONSET).max(1.0).ln();
        let falling = self.log_boost.value().is_some_and(|now| wanted < now);
        let log_boost =
            self.log_boost.update(wanted, if falling { seconds * RISE / FALL } else { seconds });
        let boost = if log_boost < 0.1 { 1.0 } else { log_boost.exp() };
        let moved = (boost / view.boost).ln().abs() > MIN_CHANGE.ln();
        (moved || boost == 1.0 && view.boost != 1.0).then_some(boost)
    }
}

/// Latency over target, if the service waits for a CPU.
fn threat(view: &View) -> Option<f64> {
    let (slo, history) = (view.slo?, &view.estimate.history);
    let totals = history.totals(2 * CALM);
    let queued = totals.count(Count::RunQueueUs) / 1e6;
    let (latency, used) = (totals.count(Count::LatencyUs) / 1e6, totals.cpu.used.as_secs_f64());
    if queued < CONTENDED * (used + queued).max(latency.min(totals.seconds()))
        || queued < totals.cpu.throttled.as_secs_f64()
    {
        return None;
    }
    // A mean is held closer to its target than a tail is.
    let scale = if slo.statistic == Statistic::Mean { 0.5 } else { 1.0 };
    Some(scale * history.merged(2 * CALM).over_target(slo)?)
}
