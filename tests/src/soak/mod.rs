//! Real agents through what a node can do to them: one is killed again and again, and another
//! lives through all the rest.

mod kills;
mod limits;
mod survivor;

pub use kills::{Blow, Kill, Moment, Victim};
pub use limits::Limits;
pub use survivor::{Survivor, Upheaval};

use crate::Usage;
use anyhow::{Result, ensure};

/// In MB. The allocator keeps up to this much for each thread.
const MOST_GROWTH: f64 = 0.5;

/// How far the least anonymous memory in the last quarter of some samples is above the least in the
/// second quarter, in MB. A leak raises that floor, and a passing peak does not.
pub fn growth(samples: &[Usage]) -> f64 {
    let floor = |quarter: usize| {
        let part = &samples[quarter * samples.len() / 4..(quarter + 1) * samples.len() / 4];
        part.iter().map(|each| each.anonymous).fold(f64::NAN, f64::min)
    };
    floor(3) - floor(1)
}

pub fn ensure_flat(samples: &[Usage]) -> Result<()> {
    let growth = growth(samples);
    ensure!(growth <= MOST_GROWTH, "its memory grew by {growth:.2} MB: {samples:.2?}");
    Ok(())
}
