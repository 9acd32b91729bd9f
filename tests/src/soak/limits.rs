//! A cgroup's CPU controls, byte for byte.

use anyhow::Result;
use std::fs;
use trimtab_control::{Bandwidth, Quota};
use trimtab_rig::Scratch;

const V2: [&str; 4] = ["cpu.weight", "cpu.max", "cpu.max.burst", "cpu.idle"];
const V1: [&str; 5] =
    ["cpu.shares", "cpu.cfs_quota_us", "cpu.cfs_period_us", "cpu.cfs_burst_us", "cpu.idle"];

#[derive(Debug, PartialEq, Eq)]
pub struct Limits(Vec<String>);

impl Limits {
    /// Gives it a quota, with a period, burst and weight that no default would reproduce.
    pub fn set(scratch: &Scratch, quota_us: u64) -> Result<Self> {
        let burst_us = if scratch.can_burst() { quota_us / 7 } else { 0 };
        scratch.set_bandwidth(Bandwidth {
            quota: Quota::Micros(quota_us),
            period_us: 73_000,
            burst_us,
        })?;
        fs::write(scratch.cpu_folder().join(files(scratch)[0]), "777")?;
        Ok(Self::of(scratch))
    }

    pub fn of(scratch: &Scratch) -> Self {
        let read = |file| fs::read_to_string(scratch.cpu_folder().join(file));
        Self(files(scratch).iter().flat_map(read).collect())
    }
}

fn files(scratch: &Scratch) -> &'static [&'static str] {
    if scratch.is_hybrid() { &V1 } else { &V2 }
}
