//! What a process costs, as the kernel tells it.

use anyhow::{Context, Result};
use nix::time::ClockId;
use nix::unistd::Pid;
use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

/// Memory is in MB, of a million bytes.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// Of all its threads, those that have ended too.
    pub cpu: Duration,
    /// Resident memory, with each shared page divided among the processes that map it.
    pub pss: f64,
    pub rss: f64,
    /// The resident memory that no file backs.
    pub anonymous: f64,
    /// The highest `rss` since the start, or since [`Self::forget_peak`].
    pub peak_rss: f64,
    /// The kernel's memory for its BPF maps, less what is stored with each socket.
    pub maps: f64,
    pub descriptors: usize,
}

impl Usage {
    pub fn of(pid: Pid) -> Result<Self> {
        let cpu = ClockId::pid_cpu_clock_id(pid)?.now()?.into();
        let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}"));
        let text = read("smaps_rollup")? + &read("status")?;
        let megabytes =
            |key| Ok::<_, anyhow::Error>(proc_field(&text, key).context(key)? as f64 * 1024e-6);
        let open = fs::read_dir(format!("/proc/{pid}/fdinfo"))?.flatten();
        let open: Vec<_> = open.flat_map(|entry| fs::read_to_string(entry.path())).collect();
        let map = |info: &String| {
            proc_field(info, "map_type:")
                .and(proc_field(info, "map_id:"))
                .zip(proc_field(info, "memlock:"))
        };
        let maps: BTreeMap<_, _> = open.iter().filter_map(map).collect();
        Ok(Self {
            cpu,
            pss: megabytes("Pss:")?,
            rss: megabytes("Rss:")?,
            anonymous: megabytes("Anonymous:")?,
            peak_rss: megabytes("VmHWM:")?.max(megabytes("Rss:")?),
            maps: maps.values().sum::<u64>() as f64 / 1e6,
            descriptors: open.len(),
        })
    }

    pub fn forget_peak(pid: Pid) -> Result<()> {
        Ok(fs::write(format!("/proc/{pid}/clear_refs"), "5")?)
    }

    /// The kernel keeps no peak of `pss`. This takes all that `rss` has fallen by as private.
    pub fn peak_pss(&self) -> f64 {
        self.pss + self.peak_rss - self.rss
    }
}

/// The number after `key`, in a file of `/proc` that has one on each line.
pub fn proc_field(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
}
