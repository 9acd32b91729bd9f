//! One service on several nodes, where a replica takes time to start, under the real planners.
//!
//! Weeks of load are too many requests to play one by one, so load is a fluid, in windows of 5 s.

mod contest;
mod foresight;
mod nodes;
mod published;
mod queue;
mod run;
mod service;

pub use contest::{Arm, Best, NAMES, Swept, sweep};
pub use run::{Cluster, Record, Scenario, Score, WINDOW, Window};

use crate::trace::Trace;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use std::f64::consts::TAU;

/// Six days of a daily swell, with noise and a rush at nine each morning, for when there is no file.
pub fn generated(seed: u64) -> Trace {
    let (mut random, mut wander) = (SmallRng::seed_from_u64(seed), 0.0);
    let minute = |minute: u32| {
        let day = f64::from(minute % 1440) / 1440.0;
        let rush = if (540..600).contains(&(minute % 1440)) { 1.6 } else { 1.0 };
        let mut noise = || (0..3).map(|_| random.random_range(-1.0..1.0)).sum::<f64>();
        wander = 0.95 * wander + 0.02 * noise();
        (60.0, (5500.0 - 3500.0 * (day * TAU).cos()) * rush * (wander + 0.08 * noise()).exp())
    };
    Trace((0..6 * 1440).map(minute).collect())
}
