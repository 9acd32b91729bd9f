//! What the probes count. Counters only wrap, so the agent works with differences.

use crate::{buckets, opaque};
use bytemuck::{Pod, Zeroable};
use core::ops::{Index, IndexMut};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Count {
    /// Requests that arrived, less health checks and excluded ones.
    Arrivals,
    /// Arrivals that no longer wait for a reply, whatever became of them.
    Settled,
    /// The sum of the latency histogram's samples.
    LatencyUs,
    /// Replies that report a failure of the server.
    Errors,
    /// Requests whose connection or stream ended before their reply.
    Aborts,
    /// Requests that turned into a stream: an upgrade, a subscription or a trickling reply.
    Streams,
    HealthChecks,
    /// Requests that the config excludes, and commands that block by design.
    Excluded,
    /// Turns of traffic that cannot be timed, such as HTTP/2 inside TLS.
    Untimed,
    /// Samples lost to a full table or to a gap in the byte stream.
    Lost,
    /// Calls that the service made itself, and the time it waited for their replies.
    Calls,
    CallWaitUs,
    /// The sum of the run-queue histogram's samples.
    RunQueueUs,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum Protocol {
    #[default]
    Undecided = 0,
    Plain,
    Http1,
    Http2,
    Grpc,
    Redis,
    Memcached,
    Postgres,
    Mysql,
    Tls,
    /// Several calls at once inside TLS, where one cannot be told from another.
    MultiplexedTls,
}

impl Protocol {
    pub const NAMED: [(Self, &str); 10] = [
        (Self::Plain, "plain"),
        (Self::Http1, "http1"),
        (Self::Http2, "http2"),
        (Self::Grpc, "grpc"),
        (Self::Redis, "redis"),
        (Self::Memcached, "memcached"),
        (Self::Postgres, "postgres"),
        (Self::Mysql, "mysql"),
        (Self::Tls, "tls"),
        (Self::MultiplexedTls, "multiplexed-tls"),
    ];

    /// Whether a sample is one turn of the conversation, so that pipelined requests are one batch.
    #[inline(always)]
    pub fn timed_by_turn(self) -> bool {
        const BY_TURN: u32 =
            1 << Protocol::Plain as u8 | 1 << Protocol::Mysql as u8 | 1 << Protocol::Tls as u8;
        BY_TURN >> (self as u8) & 1 == 1
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Counts {
    counts: [u64; Count::RunQueueUs as usize + 1],
    by_protocol: [u64; 16],
}

impl Counts {
    #[inline(always)]
    pub fn add(&mut self, count: Count, amount: u64) {
        self[count] = self[count].wrapping_add(amount);
    }

    #[inline(always)]
    pub fn saw(&mut self, protocol: Protocol) {
        let seen = &mut self.by_protocol[opaque(protocol as u64) as usize & 15];
        *seen = seen.wrapping_add(1);
    }

    /// Arrivals and untimed turns in this protocol.
    pub fn seen(&self, protocol: Protocol) -> u64 {
        self.by_protocol[protocol as usize]
    }

    /// Combines two sets of counts, one pair at a time.
    pub fn zip(mut self, other: &Self, combine: fn(u64, u64) -> u64) -> Self {
        let mine: &mut [u64] = bytemuck::cast_slice_mut(core::slice::from_mut(&mut self));
        let theirs: &[u64] = bytemuck::cast_slice(core::slice::from_ref(other));
        mine.iter_mut().zip(theirs).for_each(|(a, b)| *a = combine(*a, *b));
        self
    }
}

impl Index<Count> for Counts {
    type Output = u64;
    #[inline(always)]
    fn index(&self, count: Count) -> &u64 {
        &self.counts[count as usize]
    }
}

impl IndexMut<Count> for Counts {
    #[inline(always)]
    fn index_mut(&mut self, count: Count) -> &mut u64 {
        &mut self.counts[count as usize]
    }
}

/// One service's counters. The kernel keeps a copy for each CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Counters {
    pub counts: Counts,
    /// A bucket can fall: a reply that goes on after it was timed moves to a later bucket.
    pub latency: [u32; buckets::COUNT],
    pub run_queue: [u32; buckets::COUNT],
}

impl Default for Counters {
    fn default() -> Self {
        Self::zeroed()
    }
}

impl Counters {
    #[inline(always)]
    pub fn record_latency(&mut self, us: u32) {
        bump(&mut self.latency, us, 1);
        self.counts.add(Count::LatencyUs, us.into());
    }

    #[inline(always)]
    pub fn retract_latency(&mut self, us: u32) {
        bump(&mut self.latency, us, u32::MAX);
        self.counts.add(Count::LatencyUs, u64::from(us).wrapping_neg());
    }

    #[inline(always)]
    pub fn record_run_queue(&mut self, us: u32) {
        bump(&mut self.run_queue, us, 1);
        self.counts.add(Count::RunQueueUs, us.into());
    }

    /// Adds another CPU's counters to these.
    pub fn merge(&mut self, other: &Self) {
        self.counts = self.counts.zip(&other.counts, u64::wrapping_add);
        for (mine, theirs) in
            [(&mut self.latency, &other.latency), (&mut self.run_queue, &other.run_queue)]
        {
            mine.iter_mut().zip(theirs).for_each(|(a, b)| *a = a.wrapping_add(*b));
        }
    }
}

#[inline(always)]
fn bump(histogram: &mut [u32; buckets::COUNT], us: u32, by: u32) {
    if let Some(bucket) = histogram.get_mut(opaque(buckets::index(us) as u64) as usize) {
        *bucket = bucket.wrapping_add(by);
    }
}
