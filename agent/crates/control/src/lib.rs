//! The control loop for one node, as a pure function: [`Node::step`].
//!
//! ```text
//! reading -> sample -> estimate -> decision -> guard -> command
//! ```
//!
//! Nothing here reads a clock or does I/O, so the daemon and the simulator run the same code.

pub mod estimate;
mod guard;
mod histogram;
mod node;
pub mod policy;
mod reason;
mod report;
mod sample;
mod service;
mod setting;
mod units;

pub use guard::{Action, Command, Mode, Outcome};
pub use histogram::Histogram;
pub use node::{Input, Node, Observation, Output, ServiceId, Watch};
pub use reason::{Cause, Doubt, Motive, Reason, State};
pub use report::{CpuReport, Latencies, ModelReport, Report, TrafficReport};
pub use sample::{Cap, Conditions, CpuStat, Reading, Sample};
pub use service::Spec;
pub use setting::{Bandwidth, CpuSetting, Quota, Weight};
pub use units::{Cores, Limit, Millis, ParseError, Slo, Statistic, parse_duration};
