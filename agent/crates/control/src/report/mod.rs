//! A service's state for display: the shape of `status --json`.

mod figures;
mod state;

pub(crate) use state::state;

use crate::guard::Mode;
use crate::outlook::Outlook;
use crate::reason::State;
use crate::spec::Selector;
use crate::units::{BitRate, Bytes, Cores, Millis};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub name: String,
    pub state: State,
    pub reason: String,
    pub mode: Mode,
    /// The unit, container or cgroup that this one instance is.
    pub selector: Selector,
    pub best_effort: bool,
    pub slo: Option<String>,
    pub target_ms: Option<Millis>,
    pub requests_total: u64,
    /// These two cover the last 30 s.
    pub latency_ms: Option<Latencies>,
    pub run_queue_ms: Option<Latencies>,
    pub cpu: CpuReport,
    /// Absent where the cgroup has no v2 memory controller.
    pub memory: Option<MemoryReport>,
    /// Absent unless it is shaped.
    pub bandwidth: Option<BandwidthReport>,
    pub traffic: TrafficReport,
    pub model: Option<ModelReport>,
    pub forecast: Option<Outlook>,
}

/// A percentile is absent unless there are enough samples for one to lie above it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Latencies {
    pub samples: u64,
    pub mean: Millis,
    pub p50: Option<Millis>,
    pub p90: Option<Millis>,
    pub p99: Option<Millis>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CpuReport {
    /// Absent with no limit.
    pub limit_cores: Option<Cores>,
    pub used_cores: Cores,
    pub original_cores: Option<Cores>,
    /// The limit that the policy wants, which differs when it is not enforced.
    pub proposed_cores: Option<Cores>,
    pub period_ms: Millis,
    pub burst_ms: Millis,
    /// Zero for idle.
    pub weight: u64,
    /// Seconds throttled, and seconds under pressure, in each second.
    pub throttled_share: f64,
    pub pressure_share: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MemoryReport {
    /// All that is charged to it, cache included.
    pub used_bytes: Bytes,
    /// What cannot be reclaimed, and the cache that it has been seen to need.
    pub working_set_bytes: Bytes,
    /// `memory.high` and `memory.max`. Absent with no limit.
    pub high_bytes: Option<Bytes>,
    pub max_bytes: Option<Bytes>,
    pub protected_bytes: Bytes,
    /// Seconds stalled on memory in each second.
    pub stalled_share: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BandwidthReport {
    pub interface: String,
    pub sent_bits_per_second: BitRate,
    /// Absent with no limit.
    pub limit_bits_per_second: Option<BitRate>,
    /// How long a packet waits in the shaper.
    pub queue_ms: Millis,
    pub drops_total: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TrafficReport {
    /// The protocols seen in the last 30 s, the commonest first.
    pub protocols: Vec<String>,
    /// Whether pipelined requests in the commonest are one sample.
    pub batches: bool,
    pub timed_share: Option<f64>,
    pub requests_per_second: f64,
    pub in_flight: u64,
    pub errors_total: u64,
    pub aborts_total: u64,
    pub streams_total: u64,
    pub health_checks_total: u64,
    pub excluded_total: u64,
    pub untimed_total: u64,
    pub lost_total: u64,
    pub outbound_calls_total: u64,
    pub outbound_wait_ms: Option<Millis>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ModelReport {
    pub cpu_ms_per_request: Millis,
    pub idle_cores: Cores,
    pub predicted_mean_ms: Millis,
    /// Its mean error in predicting each next second's mean latency, as a share.
    pub error: Option<f64>,
}
