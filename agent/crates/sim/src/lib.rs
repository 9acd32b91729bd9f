//! A simulated service under the real `step`, the rival controllers, and the scores that
//! simulated and live runs share.

mod cfs;
pub mod contest;
pub mod rivals;
mod score;
mod service;
mod trace;

pub use score::{Record, Score, percentile};
pub use service::{Clients, Scenario, simulate};
pub use trace::{Trace, TraceError};
