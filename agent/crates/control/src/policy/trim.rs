//! The slow loop around the model: MFAC widens the headroom while throttling shows in latency.

use super::mfac::{Law, Mfac, Tuning};
use super::{CALM, View};
use crate::estimate::LowPass;
use std::time::Duration;

/// Latency is held under this share of the target when throttling is to blame.
const AIM: f64 = 0.8;
/// It is to blame when it takes this share of the target in a second.
const BLAME: f64 = 0.1;
const MAX_SCALE: f64 = 16.0;
/// The most that one step can narrow, and widen, in logarithms.
const STEPS: (f64, f64) = (-0.2, 0.5);
/// Seconds in which headroom that is no longer needed fades.
const FADE: f64 = 30.0;

pub struct Trim {
    /// MFAC's input.
    log_scale: f64,
    log_latency: LowPass,
    mfac: Mfac<1>,
    updated_at: Duration,
}

impl Default for Trim {
    fn default() -> Self {
        let mfac =
            Mfac::new(Tuning { law: Law::Exact, damping: 2.0, inertia: 1.0, first_slope: -1.0 });
        Self { log_scale: 0.0, log_latency: LowPass::new(1.0), mfac, updated_at: Duration::ZERO }
    }
}

impl Trim {
    /// At least 1.
    pub fn scale(&self) -> f64 {
        self.log_scale.exp()
    }

    pub fn update(&mut self, view: &View) {
        let seconds = view.now.saturating_sub(self.updated_at).as_secs_f64();
        if seconds < 0.9 * CALM.as_secs_f64() {
            return;
        }
        self.updated_at = view.now;
        let change = match throttled_latency(view) {
            Some(ratio) => {
                let output = self.log_latency.update(ratio.ln(), seconds);
                self.mfac.step([self.log_scale], output, AIM.ln(), [0.0])[0].clamp(STEPS.0, STEPS.1)
            }
            None => {
                self.mfac.disturb();
                -seconds / FADE
            }
        };
        self.log_scale = (self.log_scale + change).clamp(0.0, MAX_SCALE.ln());
    }
}

/// The last second's latency over its target, if a higher limit could have lowered it.
fn throttled_latency(view: &View) -> Option<f64> {
    let (slo, latest) = (view.slo?, &view.estimate.history.last(CALM).next()?.sample);
    let to_blame = latest.cpu.throttled > slo.target.mul_f64(BLAME) && view.can_raise();
    to_blame.then(|| latest.over_target(slo))?
}
