//! The papers' own controllers, by the names that the config gives them.
//!
//! Three of them scale replicas, in [`crate::plan`]. On one node, the same rules set a CPU limit.

mod autoscale;
mod elax;
mod polaris;

pub use crate::plan::Polaris;
pub use autoscale::Autoscale;
pub use elax::Elax;

use super::{CALM, Decision, Maker, Proposal, Sonnet, View};
use crate::reason::Motive;
use crate::units::Cores;
use std::time::Duration;

pub const POLICIES: &[(Maker, &str)] = &[
    (|| Box::new(Sonnet::default()), "sonnet"),
    (|| Box::new(Autoscale::default()), "autoscale"),
    (|| Box::new(Elax::default()), "elax"),
    (|| Box::new(Polaris::default()), "polaris"),
];

/// The papers leave the first limit to the user. Here it is twice the use seen.
pub(super) fn first_limit(view: &View, used: Cores) -> Cores {
    Cores((2.0 * used.0).min(0.95 * view.cpus.0).max(0.01))
}

/// None of them uses burst, or another period than the kernel's.
pub(super) fn decision(limit: Option<(Cores, Motive)>) -> Decision {
    let (period, burst) = (Duration::from_millis(100), Duration::ZERO);
    Decision::new(limit.map(|(cores, motive)| Proposal { cores, period, burst, motive }), CALM)
}
