//! Why a service is in its state, and why a limit moved. Each has one wording, used everywhere.

use crate::knob::{Amount, Knob};
use crate::sample::Cap;
use crate::units::{BitRate, Bytes, Cores, Limit, Millis, Slo};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Learning,
    Idle,
    Meeting,
    Breaching,
    Unknown,
    Paused,
    Overridden,
    Missing,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Why latency cannot be taken at its word. While there is one, no limit shrinks.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Doubt {
    #[error("{0}")]
    Blind(String),
    #[error("it uses {0} but no TCP requests are seen")]
    BusyUnseen(Cores),
    #[error("only {seen} of the {needed} samples that the target needs")]
    FewSamples { seen: u64, needed: u64 },
    #[error("{percent:.0}% of its traffic cannot be timed")]
    Untimed { percent: f64 },
    #[error("the probes lost {0} samples")]
    Lost(u64),
    #[error("{percent:.0}% of requests fail")]
    Errors { percent: f64 },
    #[error("{percent:.0}% of requests are aborted")]
    Aborts { percent: f64 },
    #[error("CPU for each request fell from {before} to {now}, as it does when requests fail")]
    Cheaper { before: Millis, now: Millis },
    #[error("a counter was reset, or a sample came seconds late, as after a pause of the machine")]
    Gap,
}

/// Why a service is slow.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Cause {
    #[error("throttled at {0}")]
    Throttled(Limit),
    #[error("throttled at its ceiling of {0}, which cpu.max in the config can raise")]
    Ceiling(Limit),
    #[error("throttled by its ancestor {}, which is limited to {}", .0.cgroup, .0.cores)]
    Ancestor(Cap),
    #[error("contention for CPU with other work on this node")]
    Contention,
    #[error(
        "contention for CPU with the siblings of {0}; cpu.weight_at in the config can act there"
    )]
    ContentionAt(String),
    #[error("contention for CPU, in which it gives way to {0}, of higher priority")]
    Priority(String),
    #[error("short of memory at its limit of {0}, which memory.max in the config can raise")]
    MemoryCeiling(Bytes),
    #[error("short of memory")]
    Memory,
    #[error("contention for memory with other work")]
    MemoryContention,
    #[error("waiting for a disk")]
    Disk,
    #[error("short of bandwidth at {0}")]
    Shaped(BitRate),
    #[error(
        "short of bandwidth at its ceiling of {0}, which bandwidth.max in the config can raise"
    )]
    ShapedAtCeiling(BitRate),
    #[error("short of bandwidth, since the link {0} is full")]
    Link(String),
    #[error("it uses all the CPU that its threads can")]
    Saturated,
    #[error("waiting on a dependency, not explained by local resources")]
    Dependency,
    #[error("not explained by local resources")]
    Unexplained,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Learning,
    Idle,
    /// There is no target, so use and throttling steer.
    Following {
        used: Cores,
    },
    Meeting {
        slo: Slo,
        latency: Millis,
    },
    Breaching {
        slo: Slo,
        latency: Option<Millis>,
        unanswered: u64,
        cause: Cause,
    },
    Unknown(Doubt),
    Refused(String),
    Paused,
    /// The originals cannot be written back yet.
    Stuck(String),
    Overridden {
        limit: Limit,
        original: Limit,
    },
    /// An override of something other than CPU.
    Turned {
        knob: Knob,
        found: Amount,
    },
    Missing(String),
}

impl Reason {
    pub fn state(&self) -> State {
        match self {
            Self::Learning => State::Learning,
            Self::Idle => State::Idle,
            Self::Following { .. } | Self::Meeting { .. } => State::Meeting,
            Self::Breaching { .. } => State::Breaching,
            Self::Unknown(_) | Self::Stuck(_) => State::Unknown,
            Self::Paused | Self::Refused(_) => State::Paused,
            Self::Overridden { .. } | Self::Turned { .. } => State::Overridden,
            Self::Missing(_) => State::Missing,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let against = |slo: &Slo, latency| {
            format!("{} {latency} against {}", slo.statistic, Millis::from(slo.target))
        };
        match self {
            Self::Learning => f.write_str("watching before it changes anything"),
            Self::Idle => f.write_str("no requests"),
            Self::Following { used } => write!(f, "no target; it uses {used}"),
            Self::Meeting { slo, latency } => f.write_str(&against(slo, *latency)),
            Self::Breaching { slo, latency, unanswered, cause } => {
                let target = Millis::from(slo.target);
                match (latency, unanswered) {
                    (Some(latency), _) => f.write_str(&against(slo, *latency))?,
                    (None, 0) => write!(f, "its few requests take over {target}")?,
                    (None, _) => write!(f, "{unanswered} requests unanswered after {target}")?,
                }
                write!(f, ": {cause}")
            }
            Self::Unknown(doubt) => write!(f, "{doubt}; nothing shrinks"),
            Self::Refused(why) => write!(f, "refused: {why}"),
            Self::Paused => {
                f.write_str("originals restored on request; `trimtab resume` ends the pause")
            }
            Self::Stuck(why) => write!(f, "cannot restore the originals, and keeps trying: {why}"),
            Self::Overridden { limit, original } => {
                write!(
                    f,
                    "someone else set its CPU to {limit} (the original was {original}); `trimtab resume` steers it again"
                )
            }
            Self::Turned { knob, found } => {
                let (name, found) = (knob.name(), knob.show(*found));
                write!(f, "someone else set {name} to {found}; `trimtab resume` steers it again")
            }
            Self::Missing(why) => f.write_str(why),
        }
    }
}

/// Why a limit moved.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Motive {
    #[error("it uses {0}")]
    Use(Cores),
    #[error("{rate:.0} requests a second need {demand}")]
    Demand { rate: f64, demand: Cores },
    #[error("it ran out of quota")]
    Throttled,
    #[error("latency is {0}")]
    Latency(Millis),
    #[error("its threads wait for a CPU")]
    Contention,
    #[error("it holds {0} of memory")]
    Holds(Bytes),
    #[error("{0} of its cache is inactive")]
    Cold(Bytes),
    #[error("it reads back {0} a second that was reclaimed")]
    Refaults(Bytes),
    #[error("other work takes its memory, and it reads back {0} a second")]
    Robbed(Bytes),
    #[error("memory that cannot be reclaimed has grown to {0}")]
    Surge(Bytes),
    #[error("it waits with {0} to write")]
    Writes(Bytes),
    #[error("it sends {0}")]
    Sends(BitRate),
    #[error("its packets queue in the shaper")]
    Queueing,
    #[error("bandwidth is steered")]
    Lane,
    #[error("the shortage has passed")]
    Relief,
    #[error("a rise in load is expected")]
    Reserve,
    #[error("its manager had reset it")]
    Reset,
    #[error("best-effort work gives way")]
    BestEffort,
    #[error("it is outside its floor and ceiling")]
    Bounds,
    #[error("the agent lets go")]
    Release,
}
