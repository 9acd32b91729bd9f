//! Sonnet as published (Ma et al., algorithm 1): filter the latency, update the slope by equation
//! 6, and step by equation 13 toward 10% under the target.
//!
//! Departures: its constants depend on its units, so latency is counted in tenths of the target
//! and CPU in tenths of the first limit. That limit, which the paper leaves to the user, is twice
//! the use first seen. A step at most halves or doubles the limit, and a slope that loses its sign
//! is reset.

use super::mfac::{Law, Mfac, Tuning};
use super::{Decision, Policy, Proposal, View};
use crate::estimate::LowPass;
use crate::reason::Motive;
use crate::sample::Sample;
use crate::units::{Cores, Limit, Millis};
use std::time::Duration;

const AIM: f64 = 0.9;
const SCALE: f64 = 10.0;
/// φ.
const PRICE: f64 = 0.02;

pub struct Sonnet {
    interval: Duration,
    window: Sample,
    filter: LowPass,
    mfac: Mfac<1>,
    /// Cores in one unit of input.
    unit: Option<f64>,
}

impl Default for Sonnet {
    /// The paper's own period and λ.
    fn default() -> Self {
        Self::new(Duration::from_secs(7), 15.0)
    }
}

impl Sonnet {
    pub fn new(interval: Duration, damping: f64) -> Self {
        let mfac =
            Mfac::new(Tuning { law: Law::Published, damping, inertia: 1.0, first_slope: -1.0 });
        // A time constant of one period gives the paper's coefficient of 0.5.
        let filter = LowPass::new(interval.as_secs_f64());
        Self { interval, window: Sample::default(), filter, mfac, unit: None }
    }

    fn propose(&mut self, window: &Sample, view: &View) -> Option<Proposal> {
        let slo = view.slo?;
        let ratio = self.filter.update(window.over_target(slo)?, window.seconds());
        let first = (2.0 * window.used().0).min(0.95 * view.cpus.0);
        let unit = *self.unit.get_or_insert(first.max(0.01) / SCALE);
        let cores = match view.bandwidth.limit() {
            Limit::Unlimited => first,
            Limit::At(Cores(limit)) => {
                let [change] = self.mfac.step([limit / unit], SCALE * ratio, SCALE * AIM, [PRICE]);
                (limit + change * unit).clamp(limit / 2.0, limit * 2.0)
            }
        };
        let motive = Motive::Latency(Millis(ratio * Millis::from(slo.target).0));
        Some(Proposal {
            cores: Cores(cores),
            period: Duration::from_millis(100),
            burst: Duration::ZERO,
            motive,
        })
    }
}

impl Policy for Sonnet {
    fn decide(&mut self, view: &View) -> Decision {
        self.window.extend(view.sample);
        let due = self.window.span >= self.interval.mul_f64(0.98);
        let window = due.then(|| std::mem::take(&mut self.window));
        Decision::new(window.and_then(|window| self.propose(&window, view)), super::CALM)
    }
}
