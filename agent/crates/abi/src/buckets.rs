//! Log-linear buckets over microseconds: exact below 32 µs, then 16 to each doubling.

const SUB_BITS: u32 = 4;
const PER_DOUBLING: usize = 1 << SUB_BITS;
pub const COUNT: usize = 384;
/// Longer times, over 134 s, share the last bucket.
pub const MAX_US: u32 = (1 << 27) - 1;

#[inline(always)]
pub fn index(us: u32) -> usize {
    let us = u64::from(us.min(MAX_US));
    let shift = (us | PER_DOUBLING as u64).ilog2() - SUB_BITS;
    shift as usize * PER_DOUBLING + (us >> shift) as usize
}

/// The least value in a bucket, and so the end of the one before it.
pub fn start_us(index: usize) -> u32 {
    let shift = (index / PER_DOUBLING).saturating_sub(1);
    ((index - shift * PER_DOUBLING) as u32) << shift
}
