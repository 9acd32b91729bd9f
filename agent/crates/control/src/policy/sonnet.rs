//! Sonnet as published (Ma et al., algorithm 1): filter the latency, update the slope by equation
//! 6, and step by equation 13 toward 10% under the target.
//!
//! Departures: its constants depend on its units, so latency is counted in tenths of the target
//! and each resource in tenths of its first limit. That limit, which the paper leaves to the user,
//! is twice the use first seen. A step at most halves or doubles a limit, and a slope that loses
//! its sign is reset.

use super::mfac::{Law, Mfac, Tuning};
use super::published::{decision, first_limit};
use super::{Decision, Policy, View};
use crate::estimate::LowPass;
use crate::knob::{Amount, Knob};
use crate::meter::Meter;
use crate::reason::Motive;
use crate::sample::Sample;
use crate::units::{Cores, Millis};
use std::time::Duration;

const KNOBS: [Knob; 2] = [Knob::MemoryHigh, Knob::Bandwidth];
const AIM: f64 = 0.9;
const SCALE: f64 = 10.0;
/// φ for CPU. The others follow from the prices.
const PRICE: f64 = 0.02;

pub struct Sonnet {
    interval: Duration,
    window: Sample,
    filter: LowPass,
    mfac: Mfac<3>,
    /// The cores, bytes and bits a second in one unit of input.
    units: Option<[f64; 3]>,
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
        Self { interval, window: Sample::default(), filter, mfac, units: None }
    }

    fn propose(&mut self, window: &Sample, view: &View) -> Option<Decision> {
        let slo = view.slo?;
        let ratio = self.filter.update(window.over_target(slo)?, window.seconds());
        let (memory, sent) = (view.memory.unwrap_or_default().used.0, window.flow(Meter::Sent));
        let cores = first_limit(view, window.used()).0;
        let first = [cores, 2.0 * memory as f64, 16.0 * sent].map(|first| first.max(0.01));
        let units = *self.units.get_or_insert(first.map(|first| first / SCALE));
        let [memory, bandwidth] =
            KNOBS.map(|knob| view.rooms[knob]?.setting.finite().map(|it| it as f64));
        let limits = [view.bandwidth.limit().cores().map(|cores| cores.0), memory, bandwidth];
        let mut wanted = first;
        if limits[0].is_some() {
            let bills = view.prices.of(units);
            let inputs = std::array::from_fn(|at| limits[at].unwrap_or(0.0) / units[at]);
            let (active, costs) =
                (limits.map(|it| it.is_some()), bills.map(|bill| PRICE * bill / bills[0]));
            let changes = self.mfac.step_among(active, inputs, SCALE * ratio, SCALE * AIM, costs);
            for (at, limit) in limits.into_iter().enumerate() {
                let stepped =
                    |limit: f64| (limit + changes[at] * units[at]).clamp(limit / 2.0, limit * 2.0);
                wanted[at] = limit.map_or(first[at], stepped);
            }
        }
        let [cores, others @ ..] = wanted;
        let motive = Motive::Latency(Millis(ratio * Millis::from(slo.target).0));
        let mut decision = decision(Some((Cores(cores), motive)));
        KNOBS
            .into_iter()
            .zip(others)
            .for_each(|(knob, it)| decision.turn(knob, Amount::of(it), motive));
        Some(decision)
    }
}

impl Policy for Sonnet {
    fn decide(&mut self, view: &View) -> Decision {
        self.window.extend(view.sample);
        let due = self.window.span >= self.interval.mul_f64(0.98);
        let window = due.then(|| std::mem::take(&mut self.window));
        window.and_then(|window| self.propose(&window, view)).unwrap_or(decision(None))
    }
}
