//! Many built-in services under load, and an agent that has known them for weeks.

use anyhow::Result;
use std::path::Path;
use std::time::Duration;
use trimtab::history::FILE_NAME;
use trimtab_rig::service::{self, Work};
use trimtab_rig::{Load, Pace, Scratch};
use trimtab_sim::Trace;
use trimtab_tests::{Agent, built, cores, scratch};

pub struct Crowd {
    loads: Vec<Load>,
    cgroups: Vec<Scratch>,
}

pub fn names(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("service-{number}")).collect()
}

impl Crowd {
    /// Each is limited to a core, and plays the trace from another of its steps. Those past
    /// `loaded` get no requests.
    pub fn start(count: usize, loaded: usize, cost: Duration, trace: &Trace) -> Result<Self> {
        let mut crowd = Self { loads: Vec::new(), cgroups: Vec::new() };
        let (program, mut addresses) = (built("trimtab")?, Vec::new());
        for _ in 0..count {
            let cgroup = crowd.cgroups.push_mut(scratch()?);
            addresses.push(service::start(cgroup, &program)?);
            cgroup.set_bandwidth(cores(1.0))?;
        }
        for (seed, address) in (0..).zip(addresses).take(loaded) {
            let mut steps = trace.0.clone();
            steps.rotate_left(7 * seed as usize % trace.0.len());
            let pace = Pace::Open(Trace(steps).arrivals(seed));
            crowd.loads.push(Load::start(address, Work::cpu(cost).dialect(), pace));
        }
        Ok(crowd)
    }

    /// A table for each, that ends with `more`.
    pub fn tables(&self, more: &str) -> Vec<String> {
        let table = |(name, cgroup): (String, &Scratch)| {
            format!("[[service]]\nname = {name:?}\ncgroup = {:?}\n{more}\n", cgroup.name)
        };
        names(self.cgroups.len()).into_iter().zip(&self.cgroups).map(table).collect()
    }
}

/// An agent that is yet to start, with a copy of the history in a folder.
pub fn agent_with_history(tables: &str, folder: &Path) -> Result<Agent> {
    let agent = Agent::prepare(tables)?;
    std::fs::create_dir(agent.state_dir())?;
    let copy = agent.state_dir().join(FILE_NAME);
    std::fs::copy(folder.join(FILE_NAME), &copy)?;
    // Otherwise the agent's first sync would wait for all of it.
    std::fs::File::open(copy)?.sync_all()?;
    Ok(agent)
}
