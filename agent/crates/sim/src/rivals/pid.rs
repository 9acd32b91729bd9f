//! A PID on the latency error, in the style of Skynet as Sonnet's paper describes it.
//!
//! Departure: the tuning rules are Ziegler and Nichols', from an ultimate gain that starts at a
//! swept value and is lowered whenever the error oscillates without dying down.

use super::{PERIOD, set};
use trimtab_control::policy::{CALM, Decision, Policy, View};

/// The ultimate period, in samples.
const CYCLE: f64 = 4.0;

pub struct Pid {
    /// The share of the target that it aims for.
    aim: f64,
    first_gain: f64,
    gain: f64,
    limit: f64,
    /// The last two errors, newest first.
    errors: [f64; 2],
}

impl Pid {
    pub fn new(aim: f64, ultimate_gain: f64, first_limit: f64) -> Self {
        Self {
            aim,
            first_gain: ultimate_gain,
            gain: ultimate_gain,
            limit: first_limit,
            errors: [0.0; 2],
        }
    }
}

impl Policy for Pid {
    fn decide(&mut self, view: &View) -> Decision {
        if let Some(ratio) = view.slo.and_then(|slo| view.sample.over_target(slo)) {
            let (error, [last, before]) = ((ratio - self.aim).min(4.0), self.errors);
            let ringing = error * last < 0.0 && last * before < 0.0 && error.abs() >= before.abs();
            self.gain = (self.gain * if ringing { 0.7 } else { 1.02 }).min(self.first_gain);
            let terms =
                error - last + error / (CYCLE / 2.0) + CYCLE / 8.0 * (error - 2.0 * last + before);
            self.limit = (self.limit * (0.6 * self.gain * terms).exp()).clamp(0.01, view.cpus.0);
            self.errors = [error, last];
        }
        set(self.limit, PERIOD, false, CALM)
    }
}
