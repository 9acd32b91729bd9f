//! One knob's original, what is in force, and whether that is still ours.

use super::{Action, Move, PROVEN};
use crate::declared::Manager;
use crate::knob::{Amount, Knob};
use crate::reason::{Motive, Reason};
use crate::trail::Change;
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Dial {
    knob: Knob,
    pub original: Amount,
    /// What is in force or, for a service that is only observed, what would be.
    pub setting: Amount,
    pub written: bool,
    /// What the manager has reset it to.
    reset: Option<Amount>,
    /// The amount under which the service was last seen healthy.
    proven: Amount,
    changed_at: Duration,
}

impl Dial {
    pub fn new(knob: Knob, original: Amount) -> Self {
        let (setting, proven, changed_at) = (original, original, Duration::ZERO);
        Self { knob, original, setting, written: false, reset: None, proven, changed_at }
    }

    /// Compares the cgroup with what it should hold. Returns an override, if that is what it finds.
    pub fn watch(&mut self, found: Amount, manager: Manager) -> Option<Reason> {
        self.reset = None;
        if !self.written && found != self.original {
            *self = Self::new(self.knob, found);
        } else if self.written && found != self.setting {
            match manager {
                Manager::Asked => {}
                Manager::Declares(its)
                    if its
                        .amount(self.knob)
                        .is_some_and(|its| [its, self.original].contains(&found)) =>
                {
                    self.reset = Some(found)
                }
                _ => return Some(Reason::Turned { knob: self.knob, found }),
            }
        }
        None
    }

    /// The least that a cut may go to.
    pub fn floor(&mut self, healthy: bool, now: Duration) -> Amount {
        if healthy && (self.setting < self.proven || now >= self.changed_at + PROVEN) {
            self.proven = self.setting;
        }
        if healthy { Amount::ZERO } else { self.proven.min(self.setting) }
    }

    /// Moves to what is wanted, or else repairs a reset.
    pub fn turn(
        &mut self,
        wanted: Option<(Amount, Motive)>,
        writes: bool,
        now: Duration,
    ) -> Option<Move> {
        let (knob, from) = (self.knob, self.reset.unwrap_or(self.setting));
        let exact =
            |to| if [self.original, self.setting].contains(&to) { to } else { knob.round(to) };
        let wanted = wanted.map(|(to, motive)| (exact(to), motive));
        // A class in the shaper has to exist before anything can be measured.
        let first = knob == Knob::Bandwidth && writes && !self.written;
        let (to, motive) = wanted
            .filter(|(to, _)| *to != self.setting)
            .or(self.reset.map(|_| (self.setting, Motive::Reset)))
            .or(first.then_some((self.original, Motive::Lane)))?;
        (self.setting, self.changed_at) = (to, now);
        self.written = writes && knob != Knob::MemoryMax;
        Some((Action::Turn(knob, to), Change::Turn { knob, from, to }, motive))
    }

    pub fn release(&mut self) -> Option<Move> {
        let (knob, written) = (self.knob, self.written);
        *self = Self::new(knob, self.original);
        written.then(|| give_back(knob))
    }
}

pub fn give_back(knob: Knob) -> Move {
    (Action::Return(knob), Change::Release(knob.resource()), Motive::Release)
}
