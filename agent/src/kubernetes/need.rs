//! What a container should request, from what it has used. It falls slowly, and rises at once.

use std::time::Duration;
use trimtab_control::{Cause, Cores, State};
use trimtab_workloads::kubernetes::Millicores;

/// A request is this many times the busiest period's use.
const HEADROOM: f64 = 1.3;
/// A request is raised once it is less than this many times the use.
const TIGHT: f64 = 1.05;
/// A cut must free this share, since each resize makes the agent learn the service again.
const WORTHWHILE: f64 = 0.15;
/// The most that one step divides a request by, and what contention multiplies it by.
const STEP: u64 = 2;
const LEAST: Millicores = Millicores(10);

/// One period of a container's life.
pub struct Spell<'a> {
    pub span: Duration,
    /// Or what a forecast holds ready for it, if that is more.
    pub used: Cores,
    pub state: State,
    pub cause: Option<&'a Cause>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Need {
    /// How long it has been healthy since the last resize or breach, and the most it has used.
    calm: Duration,
    peak: f64,
    /// It misses its target for want of a CPU, so its use hides its need.
    crowded: bool,
}

impl Need {
    pub fn add(&mut self, spell: &Spell) {
        self.peak = self.peak.max(spell.used.0);
        self.crowded = matches!(spell.cause, Some(Cause::Contention | Cause::ContentionAt(_)));
        match spell.state {
            State::Meeting | State::Idle => self.calm += spell.span,
            State::Breaching => self.calm = Duration::ZERO,
            _ => {}
        }
    }

    /// The request that it should have in place of `now`, if any. It is never above `original`, so
    /// the QoS class holds, and no tenant gains what the scheduler did not grant it.
    pub fn request(
        &mut self,
        now: Millicores,
        floor: Option<Cores>,
        original: Millicores,
        settle: Duration,
    ) -> Option<Millicores> {
        let floor = floor.map_or(LEAST, Millicores::at_least).max(LEAST);
        let fitting = Millicores::at_least(Cores(HEADROOM * self.peak)).max(floor);
        let tight = TIGHT * self.peak > now.cores().0 || now < floor;
        let wanted = match self.crowded {
            true => fitting.max(Millicores(now.0 * STEP)),
            false if tight => fitting,
            false => now,
        };
        if wanted.min(original) > now {
            return Some(wanted.min(original));
        } else if self.calm < settle {
            return None;
        }
        let lower = fitting.max(Millicores(now.0.div_ceil(STEP)));
        let worthwhile = (lower.0 as f64) < (1.0 - WORTHWHILE) * now.0 as f64;
        if !worthwhile {
            *self = Self::default();
        }
        worthwhile.then_some(lower)
    }
}
