//! What a node tells a service's owner. It holds all that the planner needs, so any member can own
//! any service, whatever its own config has.

use serde::{Deserialize, Serialize};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;
use trimtab_abi::{Count, buckets};
use trimtab_control::plan::{Health, Load};
use trimtab_control::{Cores, Histogram, Sample};

/// Their ports fit in one report.
pub const MAX_PER_NODE: u32 = 32;
/// Bytes that a histogram may take, of the 1,309 in a message.
const HISTOGRAM_BYTES: usize = 800;
const LONGEST: Duration = Duration::from_secs(86_400);

/// From the mildest to the one that most calls for action.
const HEALTHS: [Health; 5] =
    [Health::Meeting, Health::Unknown, Health::Slow, Health::Throttled, Health::Short];

/// A node's CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Room {
    pub cores: Cores,
    pub spare_cores: Cores,
}

/// What every node's config should say alike.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub policy: String,
    pub slo: Option<String>,
    pub min: u32,
    pub max: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// By the sender's clock, which only the sender reads.
    pub stamp: Duration,
    /// Until the next.
    pub pace: Duration,
    pub terms: Terms,
    pub room: Room,
    /// Replicas that are ready or starting, and the range that an order may take them to.
    pub replicas: u32,
    pub least: u32,
    pub most: u32,
    /// In `observe`, the count that it would have.
    pub would: Option<u32>,
    /// Where those that are ready listen.
    pub host: IpAddr,
    pub ports: Vec<u16>,
    /// How long its last replica took to be ready.
    pub start: Option<Duration>,
    /// The count over all nodes, as an owner last gave it.
    pub known: u32,
    /// From a node that publishes endpoints: the hash of the list in force there.
    pub routes: Option<u64>,
    pub usage: Option<Usage>,
}

/// The sum over a node's replicas.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// An index into `HEALTHS`.
    health: u8,
    pub rates: Rates,
    /// The arrivals at its least and its most loaded replica that is ready.
    pub spread: Option<(f64, f64)>,
    pub limits: Cores,
    /// The most that one replica may have.
    pub ceiling: Cores,
    pub latency: Latency,
}

/// Over about the last second.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Rates {
    pub arrivals: f64,
    pub served: f64,
    pub used: f64,
    /// Seconds throttled in each second.
    pub throttled: f64,
}

/// A histogram of the last 5 s, from its first bucket that is not empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Latency {
    first: u16,
    counts: Vec<u32>,
    sum_us: u64,
}

pub fn is_amount(value: f64) -> bool {
    (0.0..1e10).contains(&value)
}

impl Report {
    pub fn ready(&self) -> u32 {
        self.ports.len() as u32
    }

    pub fn endpoints(&self) -> impl Iterator<Item = SocketAddr> {
        self.ports.iter().map(|port| SocketAddr::new(self.host, *port))
    }

    /// Whether a ceiling binds, which cannot wait for the next report or plan.
    pub fn presses(&self) -> bool {
        self.usage.as_ref().is_some_and(|usage| {
            let demand = usage.rates.load(Duration::from_secs(1)).demand();
            usage.health() == Health::Short
                || demand.0 > 0.95 * usage.ceiling.0 * f64::from(self.ready().max(1))
        })
    }

    /// A peer holds the key, but it may have a fault. Nothing that passes can upset a planner.
    pub fn is_sound(&self) -> bool {
        let counts = [self.replicas, self.least, self.most, self.would.unwrap_or(0)];
        counts.iter().all(|count| *count <= MAX_PER_NODE)
            && self.ready() <= self.replicas
            && self.least <= self.most
            && (1..=self.terms.max).contains(&self.terms.min)
            && self.pace.max(self.start.unwrap_or_default()) <= LONGEST
            && [self.room.cores.0, self.room.spare_cores.0].into_iter().all(is_amount)
            && self.usage.as_ref().is_none_or(Usage::is_sound)
    }
}

impl Usage {
    pub fn health(&self) -> Health {
        HEALTHS.get(usize::from(self.health)).copied().unwrap_or(Health::Unknown)
    }

    pub fn worsen(&mut self, health: Health) {
        let rank = HEALTHS.iter().position(|each| *each == health).unwrap_or_default();
        self.health = self.health.max(rank as u8);
    }

    pub fn widen(&mut self, (least, most): (f64, f64)) {
        let (low, high) = self.spread.unwrap_or((least, most));
        self.spread = Some((low.min(least), high.max(most)));
    }

    fn is_sound(&self) -> bool {
        let Rates { arrivals, served, used, throttled } = self.rates;
        let (least, most) = self.spread.unwrap_or_default();
        let amounts =
            [arrivals, served, used, throttled, least, most, self.limits.0, self.ceiling.0];
        amounts.into_iter().all(is_amount)
            && self.ceiling.0 >= 1e-3
            && usize::from(self.latency.first) + self.latency.counts.len() <= buckets::COUNT
    }
}

impl Rates {
    pub fn of(sample: &Sample) -> Self {
        let [arrivals, served] =
            [Count::Arrivals, Count::Settled].map(|count| sample.rate(count).max(0.0));
        let throttled = sample.cpu.throttled.as_secs_f64() / sample.seconds().max(1e-6);
        Self { arrivals, served, used: sample.used().0, throttled }
    }

    pub fn add(&mut self, other: Self, times: f64) {
        self.arrivals += times * other.arrivals;
        self.served += times * other.served;
        self.used += times * other.used;
        self.throttled += times * other.throttled;
    }

    pub fn load(self, span: Duration) -> Load {
        let Self { arrivals, served, used, .. } = self;
        Load { span, arrivals, served, used: Cores(used), mean_latency: None }
    }
}

impl Latency {
    pub fn of(sample: &Sample) -> Self {
        let mut all = [0; buckets::COUNT];
        for (start_us, _, count) in sample.latency.buckets() {
            all[buckets::index(start_us as u32)] = count as u32;
        }
        let first = all.iter().position(|count| *count > 0).unwrap_or(0);
        let end = all.iter().rposition(|count| *count > 0).map_or(0, |last| last + 1);
        let sum_us = sample.count(Count::LatencyUs) as u64;
        let mut latency = Self { first: first as u16, counts: all[first..end].into(), sum_us };
        // Only millions of requests, over every time from 1 µs to minutes, could need this.
        while postcard::serialized_size(&latency).is_ok_and(|bytes| bytes > HISTOGRAM_BYTES) {
            latency.counts.iter_mut().for_each(|count| *count = count.div_ceil(2));
            latency.sum_us /= 2;
        }
        latency
    }

    pub fn add_to(&self, sample: &mut Sample) {
        let mut all = [0; buckets::COUNT];
        let places = all.iter_mut().skip(self.first.into());
        places.zip(&self.counts).for_each(|(place, count)| *place = *count);
        sample.latency.merge(&Histogram::between(&[0; buckets::COUNT], &all));
        sample.counts.add(Count::LatencyUs, self.sum_us);
    }
}
