//! The safety rules that are memory's own.
//!
//! `memory.high` slows a service down and never kills it, so it is the only memory limit that is
//! lowered. It is lifted at once when memory that cannot be reclaimed grows into it.

use super::Mode;
use super::dial::Dial;
use crate::knob::{Amount, Knob, Knobs};
use crate::meter::{MemoryUse, Meter};
use crate::policy::Room;
use crate::reason::Motive;
use crate::sample::Sample;
use crate::spec::Spec;
use crate::units::Bytes;
use std::time::Duration;

/// `memory.high` stays this factor, and these bytes, above what cannot be reclaimed.
const CLEARANCE: (f64, f64) = (1.08, 6e6);
/// That floor moves with every sample, so a limit that stands may be this share of it.
const NEAR_FLOOR: f64 = 0.98;
/// A rise in what cannot be reclaimed by this share of `memory.high`, and these bytes, is a
/// surge.
const SURGE: (f64, f64) = (0.03, 3e6);
const LIFTED: Duration = Duration::from_secs(30);
/// While `memory.max` can be raised, `memory.high` stays under this share of it. A fast allocation
/// then slows down and wakes the agent before the OOM killer acts.
const BRAKE: f64 = 0.85;
/// `memory.max` is raised when this share of it cannot be reclaimed, to this multiple of that.
const CLOSE: f64 = 0.75;
const RAISE: f64 = 2.0;

#[derive(Clone, Debug, Default)]
pub struct Surges {
    /// What could not be reclaimed when `memory.high` was last written.
    pub pinned: Bytes,
    lifted_until: Duration,
}

impl Surges {
    /// While it is, `memory.high` does not fall and nothing is reclaimed.
    pub fn is_lifted(&self, now: Duration) -> bool {
        now < self.lifted_until
    }

    /// Lifts `memory.high` in a surge, and keeps `memory.max` ahead where the config allows.
    pub fn protect(
        &mut self,
        dials: &Knobs<Option<Dial>>,
        wanted: &mut Knobs<Option<(Amount, Motive)>>,
        spec: &Spec,
        memory: MemoryUse,
        sample: &Sample,
        now: Duration,
    ) {
        let (Some(high), Some(max)) = (dials[Knob::MemoryHigh], dials[Knob::MemoryMax]) else {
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
pub fn is_near_floor(knob: Knob, room: Room, spec: &Spec) -> bool {
    let min = spec.memory.and_then(|span| span.min).unwrap_or_default();
    let least = Amount::of(NEAR_FLOOR * room.floor.float()).max(knob.round(Amount::At(min.0)));
    knob == Knob::MemoryHigh
        && spec.mode != Mode::GrowOnly
        && (least..room.floor).contains(&room.setting)
}

/// The floor and the ceiling of `memory.high`.
pub fn bounds(original: Amount, spec: &Spec, memory: Option<MemoryUse>) -> (Amount, Amount) {
    let span = spec.memory.unwrap_or_default();
    let pinned = memory.map_or(0.0, |memory| memory.pinned.0 as f64);
    let clear = if spec.bounds_only { 0.0 } else { pinned * CLEARANCE.0 + CLEARANCE.1 };
    let ceiling = span.max.map_or(original, |max| Amount::At(max.0));
    let floor = Amount::At(span.min.unwrap_or_default().0).min(ceiling);
    // No ceiling of ours may hold back what cannot be reclaimed.
    (floor.max(Amount::of(clear).min(ceiling.max(original))), ceiling)
}
