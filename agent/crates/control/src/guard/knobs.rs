//! The safety rules for memory, disks and bandwidth.
//!
//! `memory.high` slows a service down and never kills it, so it is the only memory limit that is
//! lowered. It is lifted at once when memory that cannot be reclaimed grows into it.

use super::dial::{Dial, Move, give_back};
use super::{Action, Mode};
use crate::declared::Manager;
use crate::knob::{Amount, Knob, Knobs};
use crate::meter::{MemoryUse, Meter};
use crate::policy::{Decision, Room};
use crate::reason::{Motive, Reason};
use crate::sample::{Reading, Sample};
use crate::spec::Spec;
use crate::trail::Change;
use crate::units::Bytes;
use std::time::Duration;

/// `memory.high` stays this factor, and these bytes, above what cannot be reclaimed.
const CLEARANCE: (f64, f64) = (1.08, 6e6);
/// That floor moves with every sample, so a limit that stands may be this share of it.
const NEAR_FLOOR: f64 = 0.98;
/// A rise in that by this share of `memory.high`, and these bytes, is a surge.
const SURGE: (f64, f64) = (0.03, 3e6);
const LIFTED: Duration = Duration::from_secs(30);
/// While `memory.max` can be raised, `memory.high` stays under this share of it. A fast allocation
/// then slows down and wakes the agent before the OOM killer acts.
const BRAKE: f64 = 0.85;
/// `memory.max` is raised when this share of it cannot be reclaimed, to this multiple of that.
const CLOSE: f64 = 0.75;
const RAISE: f64 = 2.0;
/// The shaper charges a 64 KiB segment at once, and no later raise forgives the debt. So by
/// default a limit passes one within the target, taken to lie in this range of seconds.
const SEGMENT_BITS: f64 = 8.0 * 65_536.0;
const SEGMENT_SECONDS: (f64, f64) = (0.005, 0.25);

#[derive(Clone, Debug, Default)]
pub struct Dials {
    dials: Knobs<Option<Dial>>,
    debts: Knobs<Option<Debt>>,
    /// What could not be reclaimed when `memory.high` was last written.
    pinned: Bytes,
    lifted_until: Duration,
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
        let lifted = now < self.lifted_until;
        Knobs::from_fn(|knob| {
            let dial = self.dials[knob].as_mut().filter(|_| steers(spec, knob))?;
            if writes && !dial.written {
                dial.release();
            }
            let (mut floor, ceiling) = bounds(knob, dial.original, spec, reading.memory);
            if knob != Knob::MemoryLow && !spec.bounds_only && !spec.best_effort {
                let cuts = healthy && !(lifted && knob == Knob::MemoryHigh);
                floor = floor.max(dial.floor(cuts, now).min(ceiling));
                floor = floor.max(if lifted && knob == Knob::MemoryHigh {
                    dial.setting
                } else {
                    floor
                });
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
                self.protect(&mut wanted, spec, memory, sample, now);
            }
            reclaim = if now < self.lifted_until { Bytes(0) } else { reclaim };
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
                    self.pinned = memory.pinned;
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

    /// Lifts `memory.high` in a surge, and keeps `memory.max` ahead where the config allows.
    fn protect(
        &mut self,
        wanted: &mut Knobs<Option<(Amount, Motive)>>,
        spec: &Spec,
        memory: MemoryUse,
        sample: &Sample,
        now: Duration,
    ) {
        let (Some(high), Some(max)) = (self.dials[Knob::MemoryHigh], self.dials[Knob::MemoryMax])
        else {
            return;
        };
        let Some((mut amount, mut motive)) = wanted[Knob::MemoryHigh] else { return };
        let (pinned, surge) = (memory.pinned.0 as f64, Motive::Surge(memory.pinned));
        let most =
            spec.memory.and_then(|span| span.max).map_or(Amount::ZERO, |max| Amount::At(max.0));
        let rise = pinned - self.pinned.0 as f64;
        let surging = sample.meters[Meter::AtLimit] > 0
            && rise > (SURGE.0 * high.setting.float()).max(SURGE.1);
        let mut needed = if motive == Motive::Bounds || amount == high.original {
            0.0
        } else {
            amount.float() / BRAKE
        };
        if surging && high.written {
            (amount, motive, self.lifted_until) = (high.original.max(amount), surge, now + LIFTED);
        }
        if pinned > CLOSE * max.setting.float() {
            (needed, motive) = (RAISE * pinned, surge);
            amount = amount.max(high.original);
        }
        let raised = Knob::MemoryMax.round(Amount::of(needed).min(most)).max(max.setting);
        wanted[Knob::MemoryMax] = Some((raised, motive));
        // The brake goes by what is in force, since a manager may take a moment over the raise.
        if max.setting < Knob::MemoryMax.round(most) && spec.mode != Mode::GrowOnly {
            amount = amount.min(Amount::of(BRAKE * max.setting.float()));
        } else if amount >= max.setting {
            amount = high.original.max(max.setting);
        }
        wanted[Knob::MemoryHigh] = Some((amount, motive));
    }
}

/// Whether `memory.high` is only just under its clearance, which is not worth a write.
fn is_near_floor(knob: Knob, room: Room, spec: &Spec) -> bool {
    let min = spec.memory.and_then(|span| span.min).unwrap_or_default();
    let least = Amount::of(NEAR_FLOOR * room.floor.float()).max(knob.round(Amount::At(min.0)));
    knob == Knob::MemoryHigh
        && spec.mode != Mode::GrowOnly
        && (least..room.floor).contains(&room.setting)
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
        Knob::MemoryHigh => {
            let span = spec.memory.unwrap_or_default();
            let pinned = memory.map_or(0.0, |memory| memory.pinned.0 as f64);
            let clear = if spec.bounds_only { 0.0 } else { pinned * CLEARANCE.0 + CLEARANCE.1 };
            let ceiling = span.max.map_or(original, |max| Amount::At(max.0));
            let floor = Amount::At(span.min.unwrap_or_default().0).min(ceiling);
            // No ceiling of ours may hold back what cannot be reclaimed.
            return (floor.max(Amount::of(clear).min(ceiling.max(original))), ceiling);
        }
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
