//! Counts in the probes' log-linear buckets. They add up exactly, so a month's percentile is read
//! from the month's samples and is not an average of percentiles.

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use trimtab_abi::buckets;
use trimtab_control::Histogram;

/// A count for each bucket up to the last in use. As in a [`Histogram`], one can be negative until
/// it is merged with the span before. Unlike one, it has room for months of requests.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Distribution(Vec<i64>);

impl Distribution {
    pub fn add(&mut self, value: u32, count: i64) {
        let bucket = buckets::index(value);
        self.reach(bucket + 1);
        self.0[bucket] = self.0[bucket].saturating_add(count);
    }

    pub fn merge(&mut self, other: &Self) {
        self.reach(other.0.len());
        self.0.iter_mut().zip(&other.0).for_each(|(own, more)| *own = own.saturating_add(*more));
    }

    fn reach(&mut self, buckets: usize) {
        self.0.resize(self.0.len().max(buckets), 0);
    }

    pub fn count(&self) -> f64 {
        self.0.iter().map(|count| *count as f64).sum()
    }

    pub fn percentile(&self, percent: f64) -> Option<f64> {
        let edge = |at| f64::from(buckets::start_us(at));
        let all = self.0.iter().enumerate().map(|(at, n)| (edge(at), edge(at + 1), *n as f64));
        Histogram::percentile_of(all, percent)
    }

    /// Zigzag LEB128 numbers, a bucket each. A zero is followed by how many empty buckets it stands for.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (mut bytes, mut next) = (Vec::new(), 0);
        for (bucket, count) in self.0.iter().enumerate().filter(|(_, count)| **count != 0) {
            if bucket > next {
                bytes.push(0);
                put(&mut bytes, (bucket - next) as u64);
            }
            put(&mut bytes, ((count << 1) ^ (count >> 63)).cast_unsigned());
            next = bucket + 1;
        }
        bytes
    }

    pub fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        let mut counts = Vec::new();
        while !bytes.is_empty() {
            let zigzag = take(&mut bytes)?;
            let run = if zigzag == 0 { usize::try_from(take(&mut bytes)?).ok()? } else { 1 };
            let end = counts.len().checked_add(run).filter(|end| *end <= buckets::COUNT)?;
            counts.resize(end, (zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
        }
        Some(Self(counts))
    }
}

fn put(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn take(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

impl From<&Histogram> for Distribution {
    fn from(histogram: &Histogram) -> Self {
        let mut all = Self::default();
        histogram.buckets().for_each(|(start_us, _, count)| all.add(start_us as u32, count as i64));
        all
    }
}

impl ToSql for Distribution {
    fn to_sql(&self, place: Assign<'_>) -> rusqlite::Result<()> {
        self.to_bytes().to_sql(place)
    }
}

impl FromSql for Distribution {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Self::from_bytes(value.as_blob()?).ok_or(FromSqlError::InvalidType)
    }
}
