//! The change in one of the probes' histograms over a span of time.

use crate::units::Millis;
use std::time::Duration;
use trimtab_abi::buckets;

/// Holds only the buckets that changed, in order. A count is negative where a sample from an
/// earlier span moved to a later bucket; it cancels when the spans are merged.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histogram(Vec<(u16, i32)>);

impl Histogram {
    pub fn between(before: &[u32; buckets::COUNT], after: &[u32; buckets::COUNT]) -> Self {
        let changes = after.iter().zip(before).map(|(a, b)| a.wrapping_sub(*b).cast_signed());
        Self((0..).zip(changes).filter(|(_, change)| *change != 0).collect())
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.extend(&other.0);
        self.0.sort_by_key(|(bucket, _)| *bucket);
        self.0.dedup_by(|next, kept| {
            let same = next.0 == kept.0;
            kept.1 = kept.1.saturating_add(if same { next.1 } else { 0 });
            same
        });
    }

    /// Merges many in one pass.
    pub(crate) fn sum<'a>(all: impl Iterator<Item = &'a Self>) -> Self {
        let mut counts = [0_i32; buckets::COUNT];
        for (bucket, count) in all.flat_map(|each| &each.0) {
            let sum = &mut counts[usize::from(*bucket)];
            *sum = sum.saturating_add(*count);
        }
        Self((0..).zip(counts).filter(|(_, count)| *count != 0).collect())
    }

    pub(crate) fn shrink(&mut self) {
        self.0.shrink_to_fit();
    }

    /// The same samples, each longer by `us`.
    pub(crate) fn delayed(&self, us: u32) -> Self {
        let later = |(start, end, count): (f64, f64, f64)| {
            let middle = ((start + end) / 2.0) as u32;
            (buckets::index(middle.saturating_add(us)) as u16, count as i32)
        };
        let mut delayed = Self::default();
        delayed.merge(&Self(self.buckets().map(later).collect()));
        delayed
    }

    /// Each bucket's start and end in microseconds, and its count.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, f64, f64)> + Clone {
        self.0.iter().map(|&(bucket, count)| {
            let edge = |index| f64::from(buckets::start_us(index));
            (edge(bucket.into()), edge(usize::from(bucket) + 1), count.into())
        })
    }

    pub fn count(&self) -> f64 {
        self.0.iter().map(|(_, count)| f64::from(*count)).sum()
    }

    pub fn count_above(&self, bound: Duration) -> f64 {
        let bound = bound.as_secs_f64() * 1e6;
        let above = |(start, end, count): (f64, f64, f64)| {
            count * ((end - bound) / (end - start)).clamp(0.0, 1.0)
        };
        self.buckets().map(above).sum()
    }

    pub fn percentile(&self, percent: f64) -> Option<Millis> {
        Self::percentile_of(self.buckets(), percent).map(|us| Millis(us / 1000.0))
    }

    /// Interpolates within buckets, each a start, an end and a count.
    pub fn percentile_of(
        buckets: impl Iterator<Item = (f64, f64, f64)> + Clone,
        percent: f64,
    ) -> Option<f64> {
        let mut held = buckets.filter(|(_, _, count)| *count > 0.0);
        let mut rank = held.clone().map(|(_, _, count)| count).sum::<f64>() * percent / 100.0;
        held.find_map(|(start, end, count)| {
            rank -= count;
            (rank <= 0.0).then(|| end + (end - start) * rank / count)
        })
    }
}
