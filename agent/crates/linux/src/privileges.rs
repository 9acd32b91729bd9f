//! Whether this process may load the probes.

use crate::error::{Error, Result, read};

const SYS_ADMIN: u32 = 21;
/// Each with whether `CAP_SYS_ADMIN` stands in for it.
const NEEDED: [(&str, u32, bool); 3] =
    [("CAP_BPF", 39, true), ("CAP_PERFMON", 38, true), ("CAP_NET_ADMIN", 12, false)];

pub fn check() -> Result<()> {
    let status = read("/proc/self/status")?;
    let effective = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let effective = effective.and_then(|hex| u64::from_str_radix(hex.trim(), 16).ok()).unwrap_or(0);
    let has = |bit: u32| effective >> bit & 1 == 1;
    let missing =
        NEEDED.iter().filter(|(_, bit, covered)| !(has(*bit) || *covered && has(SYS_ADMIN)));
    let missing: Vec<_> = missing.map(|(name, ..)| *name).collect();
    if missing.is_empty() { Ok(()) } else { Err(Error::Capability(missing.join(" + "))) }
}
