//! A service's counters since the agent began to export it. They outlast the service's restarts.

use crate::daemon::feed::Happening;
use std::collections::BTreeMap;
use std::time::Duration;
use trimtab_abi::Count;
use trimtab_control::{Histogram, Resource, Tally};

/// The histograms' upper bounds, in seconds.
pub const BOUNDS: [f64; 18] = [
    0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0,
    2.5, 5.0, 10.0, 30.0,
];

/// A sum that is shown at its highest so far. The probes revise a sample when more of its reply
/// follows, so a period can take a little back, and Prometheus would read any fall as a restart.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rising {
    exact: f64,
    highest: f64,
}

impl Rising {
    fn add(&mut self, amount: f64) {
        self.exact += amount;
        self.highest = self.highest.max(self.exact);
    }

    pub fn value(self) -> f64 {
        self.highest
    }

    pub fn whole(self) -> u64 {
        self.highest.round() as u64
    }
}

#[derive(Clone, Debug, Default)]
pub struct Distribution {
    /// Samples up to each bound, and then all of them.
    up_to: [Rising; BOUNDS.len() + 1],
    pub seconds: Rising,
}

impl Distribution {
    fn add(&mut self, histogram: &Histogram, sum_us: f64) {
        let above = BOUNDS.map(|bound| histogram.count_above(Duration::from_secs_f64(bound)));
        for (up_to, above) in self.up_to.iter_mut().zip(above.into_iter().chain([0.0])) {
            up_to.add(histogram.count() - above);
        }
        self.seconds.add(sum_us / 1e6);
    }

    /// Each count is at least the one before it.
    pub fn counts(&self) -> impl Iterator<Item = u64> {
        self.up_to.iter().scan(0, |most, up_to| {
            *most = up_to.whole().max(*most);
            Some(*most)
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub latency: Distribution,
    pub run_queue: Distribution,
    pub requests: Rising,
    pub errors: Rising,
    pub aborts: Rising,
    pub untimed: Rising,
    pub lost: Rising,
    pub watched_seconds: f64,
    pub breaching_seconds: f64,
    pub used_seconds: f64,
    pub granted_seconds: f64,
    pub throttled_seconds: f64,
    /// For each resource, and whether they were enforced.
    pub decisions: BTreeMap<(Resource, bool), u64>,
    pub failed_writes: u64,
    pub repairs: u64,
    /// The last period's latency, as a multiple of the target.
    pub compliance: Option<f64>,
}

impl Totals {
    pub fn add(&mut self, tally: &Tally) {
        let sample = &tally.sample;
        self.latency.add(&sample.latency, sample.count(Count::LatencyUs));
        self.run_queue.add(&sample.run_queue, sample.count(Count::RunQueueUs));
        self.requests.add(sample.count(Count::Arrivals));
        self.errors.add(sample.count(Count::Errors));
        self.aborts.add(sample.count(Count::Aborts));
        self.untimed.add(sample.count(Count::Untimed));
        self.lost.add(sample.count(Count::Lost));
        self.watched_seconds += sample.seconds();
        self.breaching_seconds += tally.breaching_seconds;
        self.used_seconds += sample.cpu.used.as_secs_f64();
        self.granted_seconds += tally.granted_core_seconds;
        self.throttled_seconds += sample.cpu.throttled.as_secs_f64();
        // A series that begins at zero lets `rate` see its first step.
        for enforced in [false, true] {
            self.decisions.entry((Resource::Cpu, enforced)).or_default();
        }
    }

    pub fn note(&mut self, happening: &Happening) {
        match happening {
            Happening::Decision(decided, failure) => {
                let kind = (decided.change.resource(), decided.enforced);
                *self.decisions.entry(kind).or_default() += 1;
                self.failed_writes += u64::from(failure.is_some());
            }
            Happening::Repair(_) => self.repairs += 1,
            Happening::State(..) | Happening::Replicas(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use trimtab_abi::buckets;

    proptest! {
        #[test]
        fn no_bucket_falls_when_samples_are_revised(moves in prop::collection::vec((0..8_usize, 0..buckets::COUNT), 1..40)) {
            let (mut places, mut distribution) = ([None; 8], Distribution::default());
            for (sample, bucket) in moves {
                let (mut before, mut after) = ([0; buckets::COUNT], [0; buckets::COUNT]);
                after[bucket] = 1;
                places[sample].replace(bucket).inspect(|left| before[*left] = 1);
                let earlier: Vec<_> = distribution.counts().collect();
                distribution.add(&Histogram::between(&before, &after), 0.0);
                let counts: Vec<_> = distribution.counts().collect();
                prop_assert!(counts.iter().zip(&earlier).all(|(now, earlier)| now >= earlier));
                prop_assert_eq!(counts.last(), Some(&(places.iter().flatten().count() as u64)));
            }
        }
    }
}
