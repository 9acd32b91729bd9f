//! The default policy: follows demand, squeezes closed-loop clients, and defends its share.

use super::follow::Follow;
use super::share::Share;
use super::squeeze::{Progress, Squeeze};
use super::{CALM, Decision, Policy, View};
use crate::estimate::Estimate;
use crate::setting::Bandwidth;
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
        Self { parts, follow, share, squeeze: None, trial_at: Duration::ZERO, wait: FIRST_WAIT }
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
        Decision { boost: self.share.decide(view), ..self.limit(view) }
    }

    fn tripwire(&self, estimate: &Estimate, bandwidth: Bandwidth) -> Option<Tripwire> {
        self.follow.tripwire(estimate, bandwidth).filter(|_| self.squeeze.is_none())
    }

    fn wants_fuzzy_rules(&self) -> bool {
        self.parts.fuzzy
    }
}
