//! A simulated service under the real `step`, the rival controllers, and the scores that
//! simulated and live runs share.

pub mod autoscalers;
mod cfs;
pub mod cluster;
pub mod contest;
pub mod elasticity;
pub mod mix;
pub mod rivals;
mod scenario;
mod score;
mod service;
mod shaper;
mod trace;
pub mod workflows;

pub use scenario::{Clients, Phase, Scenario};
pub use score::{Record, Score, percentile};
pub use service::simulate;
pub use trace::{Gaps, Trace, TraceError};
