//! Policies decide. They propose, and only the guard can turn a proposal into a command.

mod fit;
mod follow;
mod give_way;
mod headroom;
pub mod mfac;
pub mod published;
mod shape;
mod share;
mod sonnet;
mod squeeze;
mod trim;
mod trimtab;

pub(crate) use give_way::GiveWay;
pub use sonnet::Sonnet;
pub use trimtab::{Parts, Trimtab};

use crate::estimate::{Estimate, QueueModel};
use crate::knob::{Amount, Knob, Knobs};
use crate::meter::{MemoryUse, Queue};
use crate::reason::Motive;
use crate::sample::Sample;
use crate::setting::Bandwidth;
use crate::spec::Prices;
use crate::trail::Learned;
use crate::units::{Bytes, Cores, Limit, Slo};
use std::time::Duration;
use trimtab_abi::{Alarm, Tripwire};

/// How often a calm service is sampled.
pub const CALM: Duration = Duration::from_secs(1);

pub type Maker = fn() -> Box<dyn Policy>;

/// A service on this node that `calls` links to the one being steered, or that one itself.
#[derive(Clone, Debug)]
pub struct Component {
    pub name: String,
    pub calls: Vec<String>,
    pub slo: Option<Slo>,
    pub model: Option<QueueModel>,
    /// Its last few seconds.
    pub recent: Sample,
    pub limit: Limit,
    pub ceiling: Limit,
}

/// Where a knob stands, and what the guard would allow now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Room {
    pub setting: Amount,
    pub original: Amount,
    pub floor: Amount,
    pub ceiling: Amount,
}

/// How long ago a protected service last stalled on memory, and on a disk.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shortage {
    pub memory: Option<Duration>,
    pub io: Option<Duration>,
}

/// All that a policy knows about its service.
pub struct View<'a> {
    pub now: Duration,
    /// The time since the last decision.
    pub sample: &'a Sample,
    pub alarm: Option<Alarm>,
    pub estimate: &'a Estimate,
    pub slo: Option<Slo>,
    /// What is in force or, for a service that is only observed, what would be.
    pub bandwidth: Bandwidth,
    pub original: Bandwidth,
    /// The weight, as a multiple of the original.
    pub boost: f64,
    /// What the guard would allow now. They are equal when the limit may not move.
    pub floor: Limit,
    pub ceiling: Limit,
    /// Whether proposals are written.
    pub enforced: bool,
    pub can_burst: bool,
    /// The extra writes that it takes to change the period along with the quota.
    pub period_writes: f64,
    /// The node's CPUs.
    pub cpus: Cores,
    /// Every service that `calls` links to this one, which comes first. Empty with no links, and
    /// unless the policy asks for it.
    pub chain: &'a [Component],
    /// Absent for each knob that is not steered.
    pub rooms: Knobs<Option<Room>>,
    pub memory: Option<MemoryUse>,
    pub queue: Option<&'a Queue>,
    /// An alarm from the shaper. One about CPU is `alarm`.
    pub queue_alarm: Option<Alarm>,
    pub prices: Prices,
    pub shortage: Shortage,
}

impl View<'_> {
    pub fn can_raise(&self) -> bool {
        self.bandwidth.is_below(self.ceiling)
    }

    /// The limit, or all the node's CPUs if there is none.
    pub fn limit(&self) -> f64 {
        self.bandwidth.limit().cores().unwrap_or(self.cpus).0
    }

    /// What its CPU, memory and bandwidth limits cost, at the config's prices.
    pub fn bills(&self) -> [f64; 3] {
        let held =
            |knob| self.rooms[knob].and_then(|room| room.setting.finite()).unwrap_or(0) as f64;
        self.prices.of([self.limit(), held(Knob::MemoryHigh), held(Knob::Bandwidth)])
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Proposal {
    pub cores: Cores,
    pub period: Duration,
    pub burst: Duration,
    pub motive: Motive,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decision {
    pub limit: Option<Proposal>,
    /// The weight to have, as a multiple of the original.
    pub boost: Option<f64>,
    pub turns: Knobs<Option<(Amount, Motive)>>,
    pub reclaim: Bytes,
    /// The shaper wakes the loop when packets run this far ahead of the limit.
    pub queue_depth: Option<Duration>,
    pub next_sample: Duration,
}

impl Decision {
    pub fn new(limit: Option<Proposal>, next_sample: Duration) -> Self {
        let (turns, reclaim) = Default::default();
        Self { limit, boost: None, turns, reclaim, queue_depth: None, next_sample }
    }

    pub fn turn(&mut self, knob: Knob, amount: Amount, motive: Motive) {
        self.turns[knob] = Some((amount, motive));
    }

    fn sample_within(&mut self, time: Duration) {
        self.next_sample = self.next_sample.min(time);
    }
}

pub trait Policy: Send {
    fn decide(&mut self, view: &View) -> Decision;

    /// When the probes should wake the loop, now that `bandwidth` is in force.
    fn tripwire(&self, _estimate: &Estimate, _bandwidth: Bandwidth) -> Option<Tripwire> {
        None
    }

    /// Adds what is worth keeping across a restart of the agent.
    fn remember(&self, _learned: &mut Learned) {}

    fn recall(&mut self, _learned: &Learned) {}

    fn wants_chain(&self) -> bool {
        false
    }

    /// Whether its limit is what sets the rate of requests. A forecast would then take the rate
    /// from before for a rise to come.
    fn paces_clients(&self) -> bool {
        false
    }

    /// Whether the fuzzy rules tune the noise of the estimate that it is given.
    fn wants_fuzzy_rules(&self) -> bool {
        true
    }
}
