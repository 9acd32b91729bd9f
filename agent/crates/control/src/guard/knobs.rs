//! The safety rules for memory, disks and bandwidth.

use super::dial::{Dial, give_back};
use super::memory::{self, Surges, is_near_floor};
use super::{Action, Mode, Move};
use crate::declared::Manager;
use crate::knob::{Amount, Knob, Knobs};
use crate::meter::MemoryUse;
use crate::policy::{Decision, Room};
use crate::reason::{Motive, Reason};
use crate::sample::{Reading, Sample};
use crate::spec::Spec;
use crate::trail::Change;
use crate::units::Bytes;
use std::time::Duration;

/// The shaper charges a 64 KiB segment at once, and no later raise forgives the debt. So by
/// default a limit passes one within the target, taken to lie in this range of seconds.
const SEGMENT_BITS: f64 = 8.0 * 65_536.0;
const SEGMENT_SECONDS: (f64, f64) = (0.005, 0.25);

#[derive(Clone, Debug, Default)]
pub struct Dials {
    dials: Knobs<Option<Dial>>,
    debts: Knobs<Option<Debt>>,
    surges: Surges,
}

/// A knob that may still hold our value. Until it is known not to, it has no dial, since that
/// would take our value for the original.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Debt {
    /// It could not be read or written, and is given back as soon as it can be.
    Owed,
    /// That has been ordered. It has worked if the knob is in the next reading.
    Ordered,
}

fn steers(spec: &Spec, knob: Knob) -> bool {
    match knob {
        Knob::MemoryMax | Knob::MemoryLow => spec.memory.is_some(),
        Knob::MemoryHigh => spec.memory.is_some() || spec.best_effort,
        Knob::Io => spec.best_effort,
        Knob::Bandwidth => spec.bandwidth.is_some() || spec.best_effort,
    }
}

impl Dials {
    /// Returns an override, if there is one.
    pub fn watch(&mut self, spec: &Spec, reading: &Reading) -> Option<Reason> {
        let mut overridden = None;
        for knob in Knob::ALL {
            let Some(found) = reading.knobs[knob] else {
                let written = self.dials[knob].take().is_some_and(|dial| dial.written);
                // The shaper's class is simply gone, and its original is always no limit.
                let owed = (written || self.debts[knob].is_some()) && knob != Knob::Bandwidth;
                self.debts[knob] = owed.then_some(Debt::Owed);
                continue;
            };
            self.debts[knob].take_if(|debt| *debt == Debt::Ordered);
            if self.debts[knob].is_some() {
                continue;
            }
            let dial = self.dials[knob].get_or_insert(Dial::new(knob, found));
            // Whoever lowers it does not want it raised again.
            let most = spec.memory.and_then(|span| span.max).filter(|_| spec.mode != Mode::Observe);
            if knob == Knob::MemoryMax
                && found < dial.original
                && most.is_some_and(|most| found < Amount::At(most.0))
            {
                overridden = Some(Reason::Turned { knob, found });
            }
            overridden = dial.watch(found, reading.manager).or(overridden);
        }
        overridden
    }

    /// What the agent has put in force, or else what the cgroup holds.
    pub fn in_force(&self, knob: Knob) -> Option<Amount> {
        self.dials[knob].map(|dial| if dial.written { dial.setting } else { dial.original })
    }

    pub fn is_cut(&self, knob: Knob) -> bool {
        self.dials[knob].is_some_and(|dial| dial.written && dial.setting < dial.original)
    }

    /// How far each knob that the config opts into may move now.
    pub fn rooms(
        &mut self,
        spec: &Spec,
        reading: &Reading,
        healthy: bool,
        writes: bool,
        now: Duration,
    ) -> Knobs<Option<Room>> {
        let lifted = self.surges.is_lifted(now);
        Knobs::from_fn(|knob| {
            let dial = self.dials[knob].as_mut().filter(|_| steers(spec, knob))?;
            if writes && !dial.written {
                dial.release();
            }
            let (mut floor, ceiling) = bounds(knob, dial.original, spec, reading.memory);
            if knob != Knob::MemoryLow && !spec.bounds_only && !spec.best_effort {
                let lifted = lifted && knob == Knob::MemoryHigh;
                floor = floor.max(dial.floor(healthy && !lifted, now).min(ceiling));
                floor = if lifted { floor.max(dial.setting) } else { floor };
            }
            if spec.mode == Mode::GrowOnly {
                floor = floor.max(dial.original);
            }
            let (setting, original) = (dial.setting, dial.original);
            Some(Room { setting, original, floor, ceiling: ceiling.max(floor) })
        })
    }

    /// Turns a decision into what is safe to do about it.
    pub fn review(
        &mut self,
        decision: &Decision,
        rooms: &Knobs<Option<Room>>,
        (spec, reading, sample): (&Spec, &Reading, &Sample),
        writes: bool,
        now: Duration,
    ) -> Vec<Move> {
        let mut wanted = Knobs::from_fn(|knob| {
            let room = rooms[knob]?;
            let (amount, motive) = decision.turns[knob].unwrap_or((room.setting, Motive::Bounds));
            // A bandwidth ceiling has no original to stand in for it, so it holds from the start.
            let ours = amount != room.original || knob == Knob::Bandwidth;
            let stands = amount == room.setting && is_near_floor(knob, room, spec);
            let bounded = ours && !stands;
            Some((if bounded { amount.clamp(room.floor, room.ceiling) } else { amount }, motive))
        });
        let (mut reclaim, mut moves) = (Bytes(0), Vec::new());
        if let (Some(memory), Some(room)) = (reading.memory, rooms[Knob::MemoryHigh]) {
            let spare = (memory.used.0 as f64 - room.floor.float()).max(0.0);
            let takes = writes && spec.mode == Mode::Enforce;
            reclaim = Bytes(if takes { decision.reclaim.0.min(spare as u64) } else { 0 });
            if !spec.bounds_only && !spec.best_effort {
                self.surges.protect(&self.dials, &mut wanted, spec, memory, sample, now);
            }
            reclaim = if self.surges.is_lifted(now) { Bytes(0) } else { reclaim };
            if reclaim.0 > 0 && !reading.conditions.can_reclaim {
                let high = Amount::At(memory.used.0 - std::mem::take(&mut reclaim.0));
                wanted[Knob::MemoryHigh] =
                    Some((high.min(room.ceiling), Motive::Cold(memory.inactive)));
            }
        }
        for knob in Knob::ALL {
            if self.debts[knob] == Some(Debt::Owed) && reading.knobs[knob].is_some() {
                self.debts[knob] = Some(Debt::Ordered);
                moves.push(give_back(knob));
            }
            let Some(dial) = &mut self.dials[knob] else { continue };
            // More memory cannot wait for a manager's answer.
            let lifts = matches!(knob, Knob::MemoryMax | Knob::MemoryHigh)
                && reading.knobs[knob] == Some(dial.setting)
                && wanted[knob].is_some_and(|(to, _)| to > dial.setting);
            if dial.written && !(writes && steers(spec, knob)) {
                self.debts[knob] = Some(Debt::Ordered);
                moves.extend(dial.release());
            } else if (lifts || reading.manager != Manager::Asked) && steers(spec, knob) {
                let turned = dial.turn(wanted[knob], writes, now);
                if let (Some(_), Knob::MemoryHigh, Some(memory)) = (turned, knob, reading.memory) {
                    self.surges.pinned = memory.pinned;
                }
                moves.extend(turned);
            }
        }
        if let Some(memory) = reading.memory.filter(|_| reclaim.0 > 0) {
            let motive = Motive::Cold(memory.inactive);
            moves.push((Action::Reclaim(reclaim), Change::Reclaim(reclaim), motive));
        }
        moves
    }
}

/// What the config and the original allow.
fn bounds(
    knob: Knob,
    original: Amount,
    spec: &Spec,
    memory: Option<MemoryUse>,
) -> (Amount, Amount) {
    let (min, max) = match knob {
        Knob::MemoryMax => return (original, original),
        Knob::MemoryLow => return (original, Amount::Unlimited),
        Knob::Io if original != Amount::Unlimited => return (original, original),
        Knob::Io => (0, None),
        Knob::MemoryHigh => return memory::bounds(original, spec, memory),
        Knob::Bandwidth => {
            let span = spec.bandwidth.unwrap_or_default();
            let target = spec.slo.map_or(f64::MAX, |slo| slo.target.as_secs_f64());
            let usual = SEGMENT_BITS / target.clamp(SEGMENT_SECONDS.0, SEGMENT_SECONDS.1);
            (span.min.map_or(usual as u64, |min| min.0), span.max.map(|max| max.0))
        }
    };
    let ceiling = max.map_or(original, Amount::At);
    (Amount::At(min).min(ceiling), ceiling)
}
