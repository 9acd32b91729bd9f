//! Holds a target on the mean for clients that wait for each reply.
//!
//! Such clients take all that they are given, so the limit belongs below what the service would
//! use, and MFAC finds where. Nothing but a trial tells them from clients that keep arriving: a
//! small cut slows the first kind, and builds a queue with the second.

use super::mfac::{Law, Mfac, Tuning};
use super::{Decision, Proposal, View};
use crate::estimate::{LowPass, RECENT, Verdict};
use crate::reason::Motive;
use crate::sample::Sample;
use crate::units::{Cores, Limit, Millis, Statistic};
use std::time::Duration;
use trimtab_abi::Count;

/// A short period keeps each stall short. Like those in `headroom`, it is not round.
const PERIOD: Duration = Duration::from_micros(24_900);
const SAMPLE: Duration = Duration::from_millis(100);
/// The least time, and the fewest requests, that an unhurried step rests on.
const STEP: Duration = Duration::from_millis(950);
const STEP_REQUESTS: f64 = 20.0;
/// The trial's limit, as a share of use. It is tried only with the mean under `TRIAL_SLACK`.
const TRIAL: f64 = 0.85;
const TRIAL_SLACK: f64 = 0.7;
/// The mean that is aimed for, as a share of the target.
const AIM: f64 = 0.955;
/// Up to this share of the target is set aside for the client's own time.
const MAX_UNSEEN: f64 = 0.15;
/// A mean this far over the aim is answered at once.
const URGENT: f64 = 1.1;
/// The most that one step can cut, and raise, in logarithms.
const STEPS: (f64, f64) = (-0.6, 1.4);
/// A step smaller than this is not worth its write.
const MIN_STEP: f64 = 0.01;

#[expect(clippy::large_enum_variant, reason = "it is returned and matched at once")]
pub enum Progress {
    Going(Decision),
    /// The clients do not slow down, or no longer fill the limit. They want this much.
    Ended(Cores),
}

pub struct Squeeze {
    mfac: Mfac<1>,
    log_latency: LowPass,
    /// Since the last step.
    window: Sample,
    /// The most requests in flight in the window: all the clients, if seen during a stall.
    clients: f64,
    clients_before: f64,
    /// During the trial: the use before it, and the requests in flight at which it fails.
    trial: Option<(Cores, f64)>,
    /// The steps left in which to shorten the period, before the trial.
    lead_in: u8,
}

impl Squeeze {
    pub fn try_start(view: &View) -> Option<(Self, Decision)> {
        let (target, history) = (mean_target(view)?, &view.estimate.history);
        let latest = history.totals(STEP);
        let cores = Cores(TRIAL * latest.used().0);
        let mean = latest.count(Count::LatencyUs) / 1e6 / history.sum(STEP, |slot| slot.timed);
        let promising = view.estimate.verdict == Verdict::Meeting && mean < TRIAL_SLACK * target;
        if !promising || Limit::At(cores) <= view.floor {
            return None;
        }
        let waiting = history.last(RECENT).map(|slot| slot.sample.in_flight).fold(0.0, f64::max);
        let queue = waiting + 3.0 + latest.rate(Count::Arrivals) * target.min(0.05);
        let squeeze = Self {
            mfac: Mfac::new(Tuning {
                law: Law::Exact,
                damping: 0.25,
                inertia: 0.5,
                first_slope: -1.0,
            }),
            log_latency: LowPass::new(1.0),
            window: Sample::default(),
            clients: 0.0,
            clients_before: waiting,
            lead_in: if shorten_period(view).is_some() { 4 } else { 0 },
            trial: Some((latest.used(), queue)),
        };
        Some((squeeze, shorten_period(view).unwrap_or(decision(Some(cores), mean))))
    }

    pub fn decide(&mut self, view: &View) -> Progress {
        let (sample, limit) = (view.sample, view.limit());
        let Some(target) = mean_target(view) else { return Progress::Ended(Cores(limit)) };
        if let Some((before, _)) =
            self.trial.filter(|_| view.bandwidth.period() > PERIOD && self.lead_in > 0)
        {
            self.lead_in -= 1;
            return Progress::Going(
                shorten_period(view).unwrap_or(decision(Some(Cores(TRIAL * before.0)), 0.0)),
            );
        }
        self.window.extend(sample);
        self.clients = self.clients.max(sample.in_flight);
        if let Some((before, _)) = self.trial.filter(|(_, queue)| sample.in_flight > *queue) {
            return Progress::Ended(Cores(before.0.max(limit)));
        }
        let enough = self.window.latency.count() >= STEP_REQUESTS || self.window.span >= RECENT;
        // By Little's law, a queue tells the latency to come before any reply does.
        let coming = sample.in_flight / self.window.rate(Count::Settled).max(1.0);
        if self.trial.is_none()
            && sample.throttled()
            && coming > URGENT * target
            && sample.in_flight > 1.1 * self.clients_before + 1.0
        {
            self.mfac.disturb();
            self.log_latency.reset();
            return self.step(limit, (coming / (AIM * target)).ln(), coming);
        }
        if self.window.span < STEP || !enough {
            return Progress::Going(decision(None, 0.0));
        }
        let filled = self.window.used().0 >= 0.9 * limit;
        let Some(mean) = self.window.mean().filter(|_| filled) else {
            return Progress::Ended(self.window.used());
        };
        self.trial = None;
        // A client's round is its wait here and its own time, which it counts as latency too.
        let round = self.clients / self.window.rate(Count::Settled);
        let latency = mean + (round - mean).clamp(0.0, MAX_UNSEEN * target);
        let error = (latency / (AIM * target)).ln();
        if error.abs() > 0.1 {
            self.log_latency.reset();
        }
        let output = self.log_latency.update(error, self.window.seconds());
        let [change] = self.mfac.step([limit.ln()], output, 0.0, [0.0]);
        self.step(limit, change, mean)
    }

    fn step(&mut self, limit: f64, change: f64, mean: f64) -> Progress {
        (self.window, self.clients_before) = (Sample::default(), std::mem::take(&mut self.clients));
        let cores = Cores(limit * change.clamp(STEPS.0, STEPS.1).exp());
        Progress::Going(decision((change.abs() >= MIN_STEP).then_some(cores), mean))
    }
}

/// In seconds, if there is one and it is enforced.
fn mean_target(view: &View) -> Option<f64> {
    let slo = view.slo.filter(|slo| slo.statistic == Statistic::Mean && view.enforced)?;
    Some(slo.target.as_secs_f64())
}

/// A write does not end the period in progress, so a long one is halved, with a burst to bridge it.
fn shorten_period(view: &View) -> Option<Decision> {
    let (cores, period) = (view.bandwidth.limit().cores()?, view.bandwidth.period());
    let proposal = Proposal {
        cores,
        period: period / 2,
        burst: period,
        motive: Motive::Use(view.sample.used()),
    };
    (period > SAMPLE).then(|| Decision::new(Some(proposal), period))
}

fn decision(cores: Option<Cores>, mean: f64) -> Decision {
    let motive = Motive::Latency(Millis(mean * 1e3));
    let proposal =
        cores.map(|cores| Proposal { cores, period: PERIOD, burst: Duration::ZERO, motive });
    Decision::new(proposal, SAMPLE)
}
