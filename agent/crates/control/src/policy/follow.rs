//! Keeps the limit just above demand.
//!
//! Raises come from the queueing model, which turns arrivals into the demand that a limit hides.
//! Cuts come from measured use, once the CPU that they would have saved pays for their writes.

use super::headroom::{Headroom, knob};
use super::mfac::{Law, Mfac, Tuning};
use super::{CALM, Decision, Parts, Proposal, View};
use crate::estimate::{Estimate, LowPass, QueueModel, Verdict};
use crate::reason::Motive;
use crate::setting::Bandwidth;
use crate::units::{Cores, Limit};
use std::collections::VecDeque;
use std::time::Duration;
use trimtab_abi::{Count, Tripwire};

/// The sampling interval just after a raise, which doubles back to calm.
const ALERT: Duration = Duration::from_millis(250);
/// The least and the most that one raise multiplies the limit by.
const MIN_RAISE: f64 = 1.1;
const MAX_RAISE: f64 = 16.0;
/// The raise when the model cannot say how much is needed.
const BLIND_RAISE: f64 = 1.5;
/// Seconds in which a backlog should be worked off.
const DRAIN: f64 = 0.5;
/// How much history a cut can rest on, and the least that it needs, in seconds.
const MEMORY: f64 = 20.0;
const MIN_EVIDENCE: f64 = 0.4;
/// A cut takes at least this share off.
const MIN_CUT: f64 = 0.04;
/// A raise this soon after a cut shows that the cut failed.
const REGRET: Duration = Duration::from_secs(4);
/// Seconds in which the patience that a failed cut teaches fades.
const FORGIVENESS: f64 = 30.0;
const MAX_PATIENCE: f64 = 64.0;
/// Latency is held under this share of the target when throttling is to blame.
const AIM: f64 = 0.8;
const MAX_TRIM: f64 = 16.0;

pub struct Follow {
    parts: Parts,
    /// Each sample's seconds, and the CPU seconds that it called for. Newest first.
    demands: VecDeque<(f64, f64)>,
    in_flight: f64,
    last_limit: Option<Limit>,
    cut_at: Option<Duration>,
    raised_at: Option<Duration>,
    /// Multiplies the saving that a cut must show.
    patience: f64,
    change_rate: LowPass,
    /// MFAC's input: the logarithm of the headroom's scale.
    log_trim: f64,
    trimmed_at: Duration,
    mfac: Mfac<1>,
    log_latency: LowPass,
}

impl Follow {
    pub fn new(parts: Parts) -> Self {
        let mut change_rate = LowPass::new(30.0);
        change_rate.update(knob("RATE0", 0.15), 0.0);
        Self {
            parts,
            demands: VecDeque::new(),
            in_flight: 0.0,
            last_limit: None,
            cut_at: None,
            raised_at: None,
            patience: 1.0,
            change_rate,
            log_trim: 0.0,
            trimmed_at: Duration::ZERO,
            mfac: Mfac::new(Tuning {
                law: Law::Exact,
                damping: 2.0,
                inertia: 1.0,
                first_slope: -1.0,
            }),
            log_latency: LowPass::new(1.0),
        }
    }

    pub fn decide(&mut self, view: &View) -> Decision {
        self.observe(view);
        let proposal = self.raise(view).or_else(|| self.cut(view));
        let since_raise = self.raised_at.map_or(CALM, |at| view.now.saturating_sub(at));
        let calm = if self.parts.alarm { CALM.mul_f64(knob("CALM", 1.0)) } else { ALERT };
        Decision::new(proposal, since_raise.clamp(ALERT, calm))
    }

    /// The limit that carries the use just seen, for when another mode hands back.
    pub fn resume(&mut self, demand: Cores, view: &View) -> Proposal {
        self.demands.clear();
        self.headroom(view).propose(demand.0, 0.0, Motive::Use(demand), view)
    }

    fn model<'a>(&self, estimate: &'a Estimate) -> Option<&'a QueueModel> {
        estimate.model.as_ref().filter(|_| self.parts.kalman)
    }

    fn headroom(&self, view: &View) -> Headroom {
        let cost = self.model(view.estimate).map_or(0.0, QueueModel::cost);
        Headroom {
            grain: view
                .estimate
                .grain()
                .powf(knob("GRAIN", 1.0))
                .max(cost.powf(knob("GRAIN", 1.0)))
                * cost.max(1e-9).powf(1.0 - knob("GRAIN", 1.0)),
            trim: self.log_trim.exp(),
            change_rate: self.change_rate.value().unwrap_or(0.0),
        }
    }

    fn observe(&mut self, view: &View) {
        let (sample, seconds) = (view.sample, view.sample.seconds());
        let queued = sample.in_flight - std::mem::replace(&mut self.in_flight, sample.in_flight);
        let cost = self.model(view.estimate).map_or(0.0, QueueModel::cost);
        let hidden = if sample.throttled() { queued.max(0.0) * cost } else { 0.0 };
        self.demands.push_front((seconds, sample.cpu.used.as_secs_f64() + hidden));
        self.demands
            .truncate(self.spans().take_while(|(seconds, _)| *seconds < MEMORY).count().max(1));

        let limit = view.bandwidth.limit();
        let changed = self.last_limit.replace(limit).is_some_and(|last| last != limit);
        self.change_rate.update(f64::from(changed) / seconds, seconds);
        self.patience =
            1.0 + (self.patience - 1.0) * (-seconds / knob("FORGIVE", FORGIVENESS)).exp();
        if self.parts.mfac && view.now >= self.trimmed_at + CALM.mul_f64(0.9) {
            self.trim(view);
        }
    }

    /// Widens the headroom while throttling shows in latency, and narrows it again otherwise.
    fn trim(&mut self, view: &View) {
        let seconds = view.now.saturating_sub(self.trimmed_at).as_secs_f64();
        self.trimmed_at = view.now;
        let (Some(slo), Some(slot)) = (view.slo, view.estimate.history.last(CALM).next()) else {
            return;
        };
        let throttled = slot.sample.cpu.throttled.as_secs_f64() > 0.1 * slo.target.as_secs_f64();
        let to_blame = throttled && view.bandwidth.limit() < view.ceiling;
        let change = match to_blame.then(|| slot.sample.over_target(slo)).flatten() {
            Some(ratio) => {
                let output = self.log_latency.update(ratio.ln(), seconds);
                self.mfac.step([self.log_trim], output, AIM.ln(), [0.0])[0].clamp(-0.2, 0.5)
            }
            None => {
                self.mfac.disturb();
                -seconds / FORGIVENESS
            }
        };
        self.log_trim = (self.log_trim + change).clamp(0.0, MAX_TRIM.ln());
    }

    fn raise(&mut self, view: &View) -> Option<Proposal> {
        let limit =
            view.bandwidth.limit().cores().filter(|_| view.bandwidth.limit() < view.ceiling)?.0;
        let (demand, motive) = self.shortage(limit, view)?;
        if self.cut_at.take().is_some_and(|at| view.now < at + REGRET.mul_f64(knob("REGRET", 1.0)))
        {
            self.patience = (knob("ANGER", 2.0) * self.patience).min(MAX_PATIENCE);
        }
        self.raised_at = Some(view.now);
        self.demands.clear();
        Some(self.headroom(view).propose(
            demand.min(MAX_RAISE * limit),
            knob("MINRAISE", MIN_RAISE) * limit,
            motive,
            view,
        ))
    }

    /// The demand, if there is evidence that the limit is short of it.
    fn shortage(&self, limit: f64, view: &View) -> Option<(f64, Motive)> {
        let (sample, model) = (view.sample, self.model(view.estimate));
        let by_ancestor = view.estimate.history.totals(2 * CALM).cpu.ancestor_throttled_periods > 0;
        let just_raised =
            self.raised_at.is_some_and(|at| view.now < at + view.bandwidth.period() + ALERT);
        // The kernel counts a throttle late, so one that a raise has answered may show only now.
        let counted = sample.throttled()
            && (!just_raised || sample.used().0 > 0.95 * limit && !self.parts.alarm);
        let throttled =
            counted || view.alarm.is_some_and(|alarm| alarm.throttled != 0 && !by_ancestor);
        let surge = view.alarm.filter(|alarm| alarm.arrivals >= 3 && alarm.span_ns > 0);
        let rate = surge.map_or(sample.rate(Count::Arrivals), |alarm| {
            (alarm.arrivals - 1) as f64 * 1e9 / alarm.span_ns as f64
        });
        let modelled = model.map_or(0.0, |model| model.demand(rate).0);
        let by_rate = Motive::Demand { rate, demand: Cores(modelled) };
        if throttled {
            let backlog = model.map_or(0.0, |model| {
                model.cost() * view.estimate.history.in_flight().min(sample.count(Count::Arrivals))
            });
            let seen = sample.used().0.min(4.0 * limit).max(modelled + backlog / DRAIN);
            let explained = seen > limit && (self.parts.alarm || model.is_some());
            Some(if explained {
                (seen, if modelled > limit { by_rate } else { Motive::Throttled })
            } else {
                (seen.max(knob("BLIND", BLIND_RAISE) * limit), Motive::Throttled)
            })
        } else if view.alarm.is_some_and(|alarm| alarm.throttled == 0) {
            Some((limit + (modelled - limit) * knob("SURGE", 1.0), by_rate))
        } else {
            // The bank hides a slight shortage for a while, but the limit alone must carry the load.
            let (seconds, demand) =
                self.spans().find(|(seconds, _)| *seconds >= knob("SHORT", 2.0))?;
            (demand / seconds > limit)
                .then(|| (demand / seconds, Motive::Use(Cores(demand / seconds))))
        }
    }

    /// The seconds and CPU seconds of each stretch that ends now, shortest first.
    fn spans(&self) -> impl Iterator<Item = (f64, f64)> {
        self.demands.iter().scan((0.0, 0.0), |total, (seconds, demand)| {
            *total = (total.0 + seconds, total.1 + demand);
            Some(*total)
        })
    }

    fn cut(&mut self, view: &View) -> Option<Proposal> {
        if view.floor >= view.bandwidth.limit()
            || view.sample.throttled()
            || view.estimate.verdict == Verdict::Learning
        {
            return None;
        }
        let (headroom, limit) = (self.headroom(view), view.limit());
        let floor = view.floor.cores()?.0;
        let (mut best, mut at_least): (Option<(f64, f64, f64)>, f64) = (None, 0.0);
        for (seconds, total) in self.spans().filter(|(seconds, _)| *seconds >= MIN_EVIDENCE) {
            let (mean, error) = (total / seconds, (total * headroom.grain).sqrt() / seconds);
            // A longer stretch counts only while it agrees with the shorter ones.
            at_least = at_least.max(mean - knob("AGREE", 1.0) * error);
            let demand = (mean + knob("Z", 0.5) * error).max(at_least);
            let period = view.bandwidth.period().as_secs_f64();
            let need = headroom.need(demand, period, view).max(floor);
            let saving = (limit - need) * seconds;
            if best.is_none_or(|(most, _, _)| saving > most) {
                best = Some((saving, demand, seconds));
            }
        }
        let (_, demand, seconds) = best?;
        let proposal = headroom.propose(demand, floor, Motive::Use(Cores(demand)), view);
        let saving = (limit - proposal.cores.0) * seconds;
        let price = knob("PRICE", 1.5) * proposal.cores.0 * proposal.period.as_secs_f64();
        let worthwhile = saving > self.patience * price
            && proposal.cores.0 < (1.0 - knob("MINCUT", MIN_CUT)) * limit;
        worthwhile.then(|| {
            self.cut_at = Some(view.now);
            proposal
        })
    }

    pub fn tripwire(&self, estimate: &Estimate, bandwidth: Bandwidth) -> Option<Tripwire> {
        let limit = bandwidth.limit().cores().filter(|_| self.parts.alarm)?.0;
        let Some(model) = self.model(estimate) else {
            // With no model of arrivals, only a throttle raises the alarm.
            return Some(Tripwire { interval_ns: 1, depth_ns: u64::MAX / 2 });
        };
        let for_requests = (limit - model.idle().0).max(0.1 * limit);
        let depth = (bandwidth.burst().as_secs_f64()
            + knob("DEPTH", 0.3) * limit * bandwidth.period().as_secs_f64())
            / for_requests;
        let interval_ns = ((model.cost() / for_requests * 1e9) as u64).max(1);
        Some(Tripwire { interval_ns, depth_ns: ((depth * 1e9) as u64).max(3 * interval_ns) })
    }
}
