//! What the probes and the agent must agree on: map layouts and histogram buckets.
#![no_std]

pub mod buckets;
mod counters;
mod service;

pub use counters::{Count, Counters, Counts, Protocol};
pub use service::*;

/// Makes the compiler forget what it knows about a value, so that a bounds check which follows
/// stays in the program. The verifier needs to see checks that LLVM can prove redundant.
#[inline(always)]
pub fn opaque(value: u64) -> u64 {
    core::hint::black_box(value)
}
