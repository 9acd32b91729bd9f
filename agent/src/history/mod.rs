//! The history: samples rolled up by age, and decisions with their evidence, in one SQLite file.
//!
//! The daemon's [`Recorder`] queues for a thread that owns the [`Store`]. Commands use a [`Reader`],
//! and need no daemon. Times are seconds since the Unix epoch, unless their name says otherwise.

mod distribution;
mod entry;
mod file;
mod profile;
pub(crate) mod query;
mod reader;
mod recorder;
mod step;
mod store;
mod sums;
mod tidy;
mod writer;

pub use distribution::Distribution;
pub use entry::{Entry, Kind};
pub use file::{Error, FILE_NAME, MAX_BYTES, check_disk};
pub use profile::Profile;
pub use reader::{Arrivals, Known, Point, Reader};
pub use recorder::Recorder;
pub use step::Step;
pub use store::Store;
pub use sums::Sums;
pub use tidy::Budget;

use std::time::Duration;

/// How often the daemon hands over its sums.
pub const PERIOD: Duration = Duration::from_secs(Step::FiveSeconds.seconds().cast_unsigned());

pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
