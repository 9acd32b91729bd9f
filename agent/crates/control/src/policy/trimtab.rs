//! The default policy: follows demand for each resource, squeezes closed-loop clients, and
//! defends its share.

use super::fit::Fit;
use super::follow::Follow;
use super::shape::Shape;
use super::share::Share;
use super::squeeze::{Progress, Squeeze};
use super::trim::Trim;
use super::{CALM, Decision, Policy, View};
use crate::estimate::Estimate;
use crate::setting::Bandwidth;
use crate::trail::Learned;
use std::time::Duration;
use trimtab_abi::Tripwire;

/// The wait before another trial of the clients, which doubles with each one that ends.
const FIRST_WAIT: Duration = Duration::from_secs(15);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// Benchmarks turn parts off, to show what each adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parts {
    pub kalman: bool,
    pub fuzzy: bool,
    pub mfac: bool,
    pub alarm: bool,
}

impl Parts {
    pub const ALL: Self = Self { kalman: true, fuzzy: true, mfac: true, alarm: true };
}

pub struct Trimtab {
    parts: Parts,
    follow: Follow,
    share: Share,
    fit: Fit,
    shape: Shape,
    trim: Trim,
    squeeze: Option<Squeeze>,
    trial_at: Duration,
    wait: Duration,
}

impl Default for Trimtab {
    fn default() -> Self {
        Self::new(Parts::ALL)
    }
}

impl Trimtab {
    pub fn new(parts: Parts) -> Self {
        let (follow, share) = (Follow::new(parts), Share::default());
        let (fit, shape, trim) = Default::default();
        Self {
            parts,
            follow,
            share,
            fit,
            shape,
            trim,
            squeeze: None,
            trial_at: Duration::ZERO,
            wait: FIRST_WAIT,
        }
    }

    fn limit(&mut self, view: &View) -> Decision {
        match self.squeeze.as_mut().map(|squeeze| squeeze.decide(view)) {
            Some(Progress::Going(decision)) => return decision,
            Some(Progress::Ended(demand)) => {
                let lasted = view.now > self.trial_at + FIRST_WAIT;
                self.wait = if lasted { FIRST_WAIT } else { (2 * self.wait).min(LONGEST_WAIT) };
                (self.squeeze, self.trial_at) = (None, view.now + self.wait);
                return Decision::new(Some(self.follow.resume(demand, view)), CALM / 4);
            }
            None => {}
        }
        if self.parts.mfac
            && view.now >= self.trial_at
            && let Some((squeeze, decision)) = Squeeze::try_start(view)
        {
            (self.squeeze, self.trial_at) = (Some(squeeze), view.now);
            return decision;
        }
        self.follow.decide(view)
    }
}

impl Policy for Trimtab {
    fn decide(&mut self, view: &View) -> Decision {
        if self.parts.mfac && self.squeeze.is_none() {
            self.trim.update(view);
        }
        let [cpu, memory, bandwidth] = self.trim.scales();
        self.follow.scale = cpu;
        let mut decision = Decision { boost: self.share.decide(view), ..self.limit(view) };
        self.fit.decide(view, memory, &mut decision);
        self.shape.decide(view, bandwidth, &mut decision);
        decision
    }

    fn remember(&self, learned: &mut Learned) {
        (learned.working_set, learned.headroom) =
            (self.fit.working_set(), Some(self.trim.scales()));
    }

    fn recall(&mut self, learned: &Learned) {
        learned.working_set.into_iter().for_each(|bytes| self.fit.recall(bytes));
        learned.headroom.into_iter().for_each(|scales| self.trim.recall(scales));
    }

    fn tripwire(&self, estimate: &Estimate, bandwidth: Bandwidth) -> Option<Tripwire> {
        self.follow.tripwire(estimate, bandwidth).filter(|_| self.squeeze.is_none())
    }

    fn paces_clients(&self) -> bool {
        self.squeeze.is_some()
    }

    fn wants_fuzzy_rules(&self) -> bool {
        self.parts.fuzzy
    }
}
