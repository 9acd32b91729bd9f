//! The requests that wait for replies on a connection that answers in order.
//!
//! The two directions can run at once on two CPUs. So requests write only `asked`, `last` and the
//! runs, and replies write only `answered` and `first`.

use crate::reader::Class;
use bytemuck::Zeroable;

const RUNS: u8 = 32;
/// Up to this many runs, each arrival time is kept exactly.
const EXACT_RUNS: u8 = 12;

/// Requests of one kind that arrived together, or are taken to have arrived evenly over a span.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
struct Run {
    start_us: u32,
    span_us: u32,
    /// The numbers of its first request and of the one after its last.
    from: u16,
    to: u16,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq, Zeroable)]
#[repr(C)]
pub struct Kind {
    pub class: Class,
    pub bodiless: bool,
}

#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Pending {
    asked: u16,
    answered: u16,
    first: u8,
    last: u8,
    runs: [Run; RUNS as usize],
}

impl Pending {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.asked == self.answered
    }

    #[inline(always)]
    fn run(&mut self, index: u8) -> &mut Run {
        &mut self.runs[usize::from(index % RUNS)]
    }

    /// Adds a request, or returns false if there is no room for it.
    #[inline(always)]
    pub fn push(&mut self, kind: Kind, now_us: u32) -> bool {
        let (from, to) = (self.asked, self.asked.wrapping_add(1));
        let fresh = Run { start_us: now_us, span_us: 0, from, to, kind };
        if self.is_empty() {
            *self.run(self.last) = fresh;
        } else if to == self.answered {
            return false;
        } else if !self.extend(kind, now_us, to) {
            let next = self.last.wrapping_add(1);
            if next.wrapping_sub(self.first) >= RUNS {
                return false;
            }
            *self.run(next) = fresh;
            self.last = next;
        }
        self.asked = to;
        true
    }

    /// In a deep pipeline each run may span a third of the oldest wait, so that runs grow
    /// geometrically and a few cover any stall.
    #[inline(always)]
    fn extend(&mut self, kind: Kind, now_us: u32, to: u16) -> bool {
        let deep = self.last.wrapping_sub(self.first) >= EXACT_RUNS;
        let oldest_us = now_us.wrapping_sub(self.run(self.first).start_us);
        let run = self.run(self.last);
        let span_us = now_us.wrapping_sub(run.start_us);
        let fits = run.kind == kind && span_us <= if deep { oldest_us / 3 } else { 0 };
        if fits {
            (run.span_us, run.to) = (span_us, to);
        }
        fits
    }

    /// The oldest request, and when it arrived.
    #[inline(always)]
    pub fn front(&mut self) -> Option<(Kind, u32)> {
        if self.is_empty() {
            return None;
        }
        let answered = self.answered;
        if self.first != self.last && self.run(self.first).to == answered {
            self.first = self.first.wrapping_add(1);
        }
        let run = self.run(self.first);
        if run.span_us == 0 {
            return Some((run.kind, run.start_us));
        }
        let gaps = u64::from(run.to.wrapping_sub(run.from).wrapping_sub(1)).max(1);
        let offset_us = u64::from(run.span_us) * u64::from(answered.wrapping_sub(run.from)) / gaps;
        Some((run.kind, run.start_us.wrapping_add(offset_us as u32)))
    }

    #[inline(always)]
    pub fn pop(&mut self) {
        self.answered = self.answered.wrapping_add(1);
        if self.is_empty() {
            self.first = self.last;
        }
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        (self.answered, self.first) = (self.asked, self.last);
    }
}
