//! What the agent tells the probes about a service, and the alarm that they raise in return.

use crate::Protocol;
use bytemuck::{Pod, Zeroable};

/// The slot of sockets that belong to no service. Its epoch changes with every route.
pub const NO_SLOT: u32 = 0;
/// The port of a route that covers a cgroup's other ports, and its outbound calls.
pub const ANY_PORT: u64 = 0;
/// How deep in the cgroup tree a service can be.
pub const MAX_DEPTH: usize = 16;
/// The cgroups of all services, and those below them.
pub const MAX_CGROUPS: usize = 16_384;
pub const MAX_EXCLUSIONS: usize = 8;
pub const MAX_PATH_BYTES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct RouteKey {
    pub cgroup: u64,
    pub port: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Route {
    pub slot: u32,
    /// Zero where the config leaves this port out.
    pub timed: u32,
}

/// The leading bits of a path or an address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Prefix {
    words: [u64; 4],
    mask: [u64; 4],
}

impl Prefix {
    pub fn new(bytes: &[u8], bits: usize) -> Self {
        let mut prefix = Self::default();
        let mask: &mut [u8] = bytemuck::cast_slice_mut(&mut prefix.mask);
        for (index, byte) in mask.iter_mut().enumerate() {
            *byte = (0xff00_u16 >> bits.saturating_sub(8 * index).min(8)) as u8;
        }
        let words: &mut [u8] = bytemuck::cast_slice_mut(&mut prefix.words);
        words.iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
        prefix
    }

    #[inline(always)]
    fn matches(&self, words: &[u64; 4]) -> bool {
        let differs = |index: usize| (words[index] ^ self.words[index]) & self.mask[index];
        differs(0) | differs(1) | differs(2) | differs(3) == 0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Prefixes {
    len: u64,
    prefixes: [Prefix; MAX_EXCLUSIONS],
}

impl Prefixes {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline(always)]
    pub fn contains(&self, words: &[u64; 4]) -> bool {
        (0..MAX_EXCLUSIONS).any(|at| (at as u64) < self.len && self.prefixes[at].matches(words))
    }
}

/// Keeps the first [`MAX_EXCLUSIONS`].
impl FromIterator<Prefix> for Prefixes {
    fn from_iter<I: IntoIterator<Item = Prefix>>(prefixes: I) -> Self {
        let mut set = Self::default();
        for (place, prefix) in set.prefixes.iter_mut().zip(prefixes) {
            *place = prefix;
            set.len += 1;
        }
        set
    }
}

/// How to read a service's traffic. The agent writes it once; the probes keep notes in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Rules {
    /// A connection that remembers another epoch belongs to an earlier user of the slot.
    pub epoch: u32,
    pinned: u32,
    pub notes: Notes,
    pub paths: Prefixes,
    /// IPv6 addresses, with IPv4 mapped into them.
    pub peers: Prefixes,
}

impl Rules {
    pub fn new(pinned: Protocol, paths: Prefixes, peers: Prefixes) -> Self {
        Self { pinned: pinned as u32, paths, peers, ..Self::default() }
    }

    #[inline(always)]
    pub fn pinned(&self) -> Protocol {
        let named = Protocol::NAMED.into_iter().find(|(each, _)| *each as u32 == self.pinned);
        named.map_or(Protocol::Undecided, |(protocol, _)| protocol)
    }
}

/// What one connection has shown about the service's others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Notes {
    /// A port that speaks HTTP. Other bytes on it are a WebSocket or noise, not requests.
    pub http_port: u16,
    /// A port that has carried HTTP/2 inside TLS. Older connections to it are taken to do so too.
    pub multiplexed_port: u16,
    /// Health checks are counted by the second, to tell them from a load test of the same path.
    pub check_second: u32,
    pub checks_now: u32,
    pub checks_before: u32,
}

/// When to wake the agent: a model of the burst bank, which each arrival draws on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Tripwire {
    /// The time in which the limit earns one request's CPU. Zero turns every alarm off.
    pub interval_ns: u64,
    /// How far arrivals may run ahead of the limit.
    pub depth_ns: u64,
}

/// The probes' side of a [`Tripwire`]. CPUs race on it, which at worst delays an alarm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Bank {
    repaid_at_ns: u64,
    half_full_at_ns: u64,
    arrivals: u64,
    /// The last alarm for a surge, and the last for a throttle.
    alarmed_at_ns: [u64; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Alarm {
    pub slot: u32,
    pub kind: u32,
    /// The arrivals since the bank was last half full, and the time since then.
    pub arrivals: u64,
    pub span_ns: u64,
}

impl Alarm {
    /// Arrivals are about to outrun the CPU limit.
    pub const SURGE: u32 = 0;
    /// The kernel has just throttled the service.
    pub const THROTTLED: u32 = 1;
    /// Its packets outrun its bandwidth limit.
    pub const SHAPED: u32 = 2;
}

/// The major number of trimtab's qdisc: "tr".
pub const QDISC: u16 = 0x7472;

/// A service's class in the shaper.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Lane {
    pub minor: u32,
    pub slot: u32,
    /// Its interval is the time in which the limit earns 1,024 bytes.
    pub tripwire: Tripwire,
    pub bank: Bank,
}

impl Lane {
    #[inline(always)]
    pub fn send(&mut self, bytes: u32, now_ns: u64) -> Option<Alarm> {
        let interval_ns = self.tripwire.interval_ns.wrapping_mul(bytes.into()) >> 10;
        let alarm = self.bank.arrive(&Tripwire { interval_ns, ..self.tripwire }, self.slot, now_ns);
        alarm.map(|alarm| Alarm { kind: Alarm::SHAPED, ..alarm })
    }
}

impl Bank {
    /// The least time between alarms for a surge, and between those for a throttle. The second is
    /// short because a throttled service falls silent: an alarm that is held back is not repeated.
    pub const QUIET_NS: [u64; 2] = [10_000_000, 1_000_000];

    #[inline(always)]
    pub fn arrive(&mut self, tripwire: &Tripwire, slot: u32, now_ns: u64) -> Option<Alarm> {
        // The bank wanders while the load is steady, so a surge is timed over its last stretch only.
        if self.repaid_at_ns < now_ns + tripwire.depth_ns / 2 {
            (self.half_full_at_ns, self.arrivals) = (now_ns, 0);
        }
        self.repaid_at_ns = self.repaid_at_ns.max(now_ns) + tripwire.interval_ns;
        self.arrivals += 1;
        if self.repaid_at_ns > now_ns + tripwire.depth_ns {
            self.alarm(slot, false, now_ns)
        } else {
            None
        }
    }

    #[inline(always)]
    pub fn alarm(&mut self, slot: u32, throttled: bool, now_ns: u64) -> Option<Alarm> {
        let kind = usize::from(throttled);
        if now_ns < self.alarmed_at_ns[kind] + Self::QUIET_NS[kind] {
            return None;
        }
        (self.alarmed_at_ns[kind], self.repaid_at_ns) = (now_ns, 0);
        let span_ns = now_ns.wrapping_sub(self.half_full_at_ns);
        Some(Alarm { slot, kind: throttled.into(), arrivals: self.arrivals, span_ns })
    }
}

/// One cgroup on one CPU, for the scheduler probe.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct RunQueue {
    pub slot: u64,
    /// The kernel's total of throttled time when last seen. It moves as a throttle ends.
    pub throttled_ns: u64,
    pub released_at_ns: u64,
}

/// Byte offsets in the running kernel's structures, from its BTF.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Offsets {
    pub task_last_queued: u32,
    pub task_cgroups: u32,
    pub task_cfs_rq: u32,
    pub cgroups_default: u32,
    pub cgroup_node: u32,
    pub node_id: u32,
    pub cfs_rq_rq: u32,
    pub cfs_rq_throttled: u32,
    pub cfs_rq_throttle_count: u32,
    pub rq_clock: u32,
}
