//! System tests of the real binary. They need root, so plain `cargo test` reports them as ignored;
//! `cargo xtask test` runs them. Scenarios that take long, or that judge timing, are in `long`.

mod commands;
mod deciding;
mod endurance;
mod fleet;
mod foresight;
mod guest;
mod history;
mod kernel;
mod limits;
mod long;
mod operating;
mod resources;
mod safety;
mod surroundings;

use anyhow::Result;
use std::net::SocketAddr;
use trimtab_control::{Bandwidth, Quota};
use trimtab_rig::service::Work;
use trimtab_rig::{Load, Scratch};
use trimtab_tests::{Agent, built_in, ms, scratch, steady};

/// A target that holds even in an emulated guest on a busy host.
const EASY: &str = "p90 < 2s";

/// The built-in service under light load, with limits that no default would reproduce.
struct Loaded {
    load: Load,
    scratch: Scratch,
    address: SocketAddr,
    original: Bandwidth,
}

impl Loaded {
    fn start() -> Result<Self> {
        let (scratch, address) = built_in(scratch()?)?;
        let burst_us = if scratch.can_burst() { 7_000 } else { 0 };
        let original = Bandwidth { quota: Quota::Micros(110_001), period_us: 73_000, burst_us };
        scratch.set_bandwidth(original)?;
        Ok(Self {
            load: Load::start(address, Work::cpu(ms(2)).dialect(), steady(40.0, 180.0)),
            scratch,
            address,
            original,
        })
    }

    /// Starts an agent, and waits until it has cut the limit.
    fn squeezed() -> Result<(Self, Agent)> {
        let loaded = Self::start()?;
        let agent = Agent::enforce(&loaded.scratch, EASY, "")?;
        agent.await_limit()?;
        assert!(!loaded.is_original()?);
        Ok((loaded, agent))
    }

    fn is_original(&self) -> Result<bool> {
        Ok(self.scratch.bandwidth()? == self.original)
    }
}
