//! Whether this process may load the probes, and whether another could be an agent.

use crate::error::{Error, Result, read};

const NET_ADMIN: u32 = 12;
const SYS_ADMIN: u32 = 21;
/// Each with whether `CAP_SYS_ADMIN` stands in for it.
const NEEDED: [(&str, u32, bool); 3] =
    [("CAP_BPF", 39, true), ("CAP_PERFMON", 38, true), ("CAP_NET_ADMIN", NET_ADMIN, false)];

pub fn check() -> Result<()> {
    let has = capabilities("self")?;
    let missing =
        NEEDED.iter().filter(|(_, bit, covered)| !(has(*bit) || *covered && has(SYS_ADMIN)));
    let missing: Vec<_> = missing.map(|(name, ..)| *name).collect();
    if missing.is_empty() { Ok(()) } else { Err(Error::Capability(missing.join(" + "))) }
}

/// Capabilities in a user namespace of its own do not count, since anyone can have those.
pub(crate) fn is_admin(process: u32) -> bool {
    let process = process.to_string();
    let [own, theirs] = ["self", &process].map(|it| read(format!("/proc/{it}/uid_map")).ok());
    own == theirs && capabilities(&process).is_ok_and(|has| has(NET_ADMIN) || has(SYS_ADMIN))
}

fn capabilities(process: &str) -> Result<impl Fn(u32) -> bool> {
    let status = read(format!("/proc/{process}/status"))?;
    let effective = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
    let effective = effective.and_then(|hex| u64::from_str_radix(hex.trim(), 16).ok()).unwrap_or(0);
    Ok(move |bit: u32| effective >> bit & 1 == 1)
}
