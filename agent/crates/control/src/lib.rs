//! The control loop for one node, as a pure function: [`Node::step`].
//!
//! ```text
//! reading -> sample -> estimate -> decision -> guard -> command
//! ```
//!
//! Nothing here reads a clock or does I/O, so the daemon and the simulator run the same code.

mod declared;
pub mod estimate;
mod guard;
mod histogram;
mod knob;
mod meter;
mod node;
pub mod outlook;
mod ownership;
pub mod plan;
pub mod policy;
mod pulse;
mod reason;
mod report;
mod sample;
mod service;
mod setting;
mod spec;
mod trail;
mod units;

pub use declared::{Declared, Manager};
pub use guard::{Action, Command, Mode, Outcome};
pub use histogram::Histogram;
pub use knob::{Amount, Knob, Knobs};
pub use meter::{MemoryUse, Meter, Meters, Queue, SHAPER_BURST};
pub use node::{Input, Node, Observation, Output, ServiceId, Watch};
pub use pulse::Pulse;
pub use reason::{Cause, Doubt, Motive, Reason, State};
pub use report::{
    BandwidthReport, CpuReport, Latencies, MemoryReport, ModelReport, Report, TrafficReport,
};
pub use sample::{Cap, Conditions, CpuStat, Reading, Sample};
pub use setting::{Bandwidth, CpuSetting, Quota, Weight};
pub use spec::{Prices, Replicas, Selector, Span, Spec};
pub use trail::{Change, Decided, Evidence, Learned, Resource, Tally};
pub use units::{BitRate, Bytes, Cores, Limit, Millis, ParseError, Slo, Statistic, parse_duration};
