//! One TCP connection that a service accepted: follows its bytes, and picks its protocol.

use crate::grammar::{self, http1};
use crate::pending::Pending;
use crate::reader::{Context, Event, Reader, WINDOW_BYTES, Window};
use crate::sniff::sniff;
use crate::streams::{Pace, Streams};
use bytemuck::Zeroable;
use core::hint::black_box;
use trimtab_abi::{Count, Counters, Protocol, Rules};

/// A connection that fails a guessed protocol this often in a row is timed as plain from then on.
const MAX_MISSES: u8 = 3;

/// Values for the `REPLY` parameter.
pub struct Direction;

impl Direction {
    pub const IN: bool = false;
    pub const OUT: bool = true;
}

#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub sequence: u32,
    pub len: u32,
    pub fin: bool,
    pub reset: bool,
}

/// What a connection needs from its surroundings: the kernel, or a test.
pub trait Host {
    /// Copies `len` bytes, from 1 to [`WINDOW_BYTES`], from `offset` in the payload to the window.
    fn load(&mut self, offset: u32, len: u32) -> bool;
    /// Its `len` is zero at the start of each segment.
    fn window(&self) -> &Window;
    fn window_mut(&mut self) -> &mut Window;
    fn now_us(&mut self) -> u32;
    fn rules(&self) -> &Rules;
    fn rules_mut(&mut self) -> &mut Rules;
    fn counters(&mut self) -> &mut Counters;
    /// This connection's table of streams, made on first use.
    fn streams(&mut self) -> Option<&mut Streams>;
    /// Called as each request arrives.
    fn arrived(&mut self);

    #[inline(always)]
    fn count(&mut self, count: Count) {
        self.counters().counts.add(count, 1);
    }
}

/// The last sample of a connection that is timed by turn.
#[derive(Clone, Copy, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub(crate) enum Sample {
    Final = 0,
    /// In the histogram, and moved if the reply goes on.
    Revisable,
    /// Not in the histogram yet, since it may have timed a session ticket.
    Held,
}

/// All zeros is a connection of which nothing has been seen.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Connection {
    /// The service's port.
    pub port: u16,
    pub(crate) protocol: Protocol,
    /// There is nothing more to time: the connection has closed, or become a stream.
    pub(crate) finished: bool,
    /// A reply has borne the protocol out.
    pub(crate) proven: bool,
    pub(crate) misses: u8,
    /// TLS: its handshake was seen.
    pub(crate) greeted: bool,
    pub(crate) sample: Sample,
    /// Arrivals, and those of them that have settled. Each direction writes one.
    pub(crate) arrivals: u32,
    pub(crate) settled: u32,
    pub(crate) last_stream: u32,
    pub(crate) sample_start_us: u32,
    pub(crate) sample_us: u32,
    pub(crate) pace: Pace,
    /// HTTP/1: when a request began to wait for `100 Continue`, and how long it waited.
    pub(crate) expecting_since_us: u32,
    pub(crate) expected_us: u32,
    /// HTTP/1: the request in hand was answered before it was whole.
    pub(crate) answered_early: bool,
    pub(crate) pending: Pending,
    /// Last, so that what both directions touch shares as few cache lines as it can.
    pub(crate) requests: Reader,
    pub(crate) replies: Reader,
}

impl Connection {
    /// Reads on in a segment, to the next event. Call it again for as long as it returns true.
    /// Bytes that have been read already are passed over, so a retransmission does no harm.
    #[inline(always)]
    pub fn advance<const REPLY: bool>(&mut self, segment: &Segment, host: &mut impl Host) -> bool {
        if self.finished {
            return false;
        }
        let end = segment.sequence.wrapping_add(segment.len);
        if segment.len > 0 && self.unread::<REPLY>(segment) {
            let event = self.read::<REPLY>(segment, end, host);
            black_box(&mut *self);
            self.handle::<REPLY>(black_box(event), host);
            black_box(&mut *self);
            if self.reader::<REPLY>().next != end {
                return true;
            }
        }
        if segment.reset || REPLY && segment.fin {
            self.close(segment.reset, host);
        }
        false
    }

    #[inline(always)]
    fn reader<const REPLY: bool>(&mut self) -> &mut Reader {
        if REPLY { &mut self.replies } else { &mut self.requests }
    }

    #[inline(always)]
    fn unread<const REPLY: bool>(&mut self, segment: &Segment) -> bool {
        let reader = self.reader::<REPLY>();
        if !reader.synced {
            (reader.synced, reader.next) = (true, segment.sequence);
        }
        segment.sequence.wrapping_add(segment.len).wrapping_sub(reader.next).cast_signed() > 0
    }

    #[inline(always)]
    fn read<const REPLY: bool>(
        &mut self,
        segment: &Segment,
        end: u32,
        host: &mut impl Host,
    ) -> Event {
        let framed = self.is_framed::<REPLY>();
        let reader = self.reader::<REPLY>();
        // A gap in the bytes does no harm where they were to be skipped anyway.
        let gap = segment.sequence.wrapping_sub(reader.next);
        if gap.cast_signed() > 0 && reader.skip < gap.into() {
            reader.next = segment.sequence;
            if framed {
                return Event::Lost;
            }
        }
        if reader.skip > 0 {
            return reader.pass(end);
        }
        if !framed && (REPLY || !self.may_sniff()) {
            return grammar::unframed(self.reader::<REPLY>(), end);
        }
        let next = self.reader::<REPLY>().next;
        let left = end.wrapping_sub(next);
        if !(framed && next.wrapping_sub(host.window().start) < host.window().len) {
            let len = left.min(WINDOW_BYTES as u32);
            if !host.load(next.wrapping_sub(segment.sequence), len) {
                self.reader::<REPLY>().next = end;
                return Event::Lost;
            }
            (host.window_mut().start, host.window_mut().len) = (next, len);
        }
        if !REPLY
            && !framed
            && let Some(start) = host.window().bytes.first_chunk()
        {
            self.choose(sniff(start, left), host.rules());
        }
        black_box(&mut *self);
        let bodiless = REPLY
            && self.protocol == Protocol::Http1
            && self.pending.front().is_some_and(|(kind, _)| kind.bodiless);
        let context = Context { rules: host.rules(), bodiless: black_box(bodiless) };
        grammar::read::<REPLY>(self.protocol, self.reader::<REPLY>(), host.window(), end, &context)
    }

    #[inline(always)]
    fn is_framed<const REPLY: bool>(&self) -> bool {
        match self.protocol {
            Protocol::Undecided | Protocol::Plain | Protocol::MultiplexedTls => false,
            Protocol::Http1 => !(REPLY && http1::until_close(&self.replies)),
            _ => true,
        }
    }

    /// A plain connection is looked at again on each turn: it may have been joined in mid-message.
    #[inline(always)]
    fn may_sniff(&self) -> bool {
        self.protocol == Protocol::Undecided
            || self.protocol == Protocol::Plain && self.pending.is_empty()
    }

    #[inline(always)]
    fn choose(&mut self, guess: Protocol, rules: &Rules) {
        let pinned = rules.pinned();
        let protocol = match guess {
            _ if pinned == Protocol::Plain => pinned,
            Protocol::Tls => guess,
            _ if pinned != Protocol::Undecided && pinned != Protocol::Tls => pinned,
            Protocol::Plain if self.proven || rules.notes.http_port == self.port => {
                Protocol::Undecided
            }
            _ if self.misses >= MAX_MISSES => Protocol::Plain,
            _ => guess,
        };
        if protocol != self.protocol {
            (self.protocol, self.sample) = (protocol, Sample::Final);
            self.requests.restart();
            self.replies.restart();
        }
    }

    #[inline(always)]
    fn handle<const REPLY: bool>(&mut self, event: Event, host: &mut impl Host) {
        match (event, self.protocol) {
            (Event::None, Protocol::Http1) if !REPLY => self.note_expectation(host),
            (Event::None, _) | (_, Protocol::Undecided) => {}
            (Event::Lost, _) => {
                self.misses = self.misses.saturating_add(u8::from(!self.proven));
                let lost = self.abandon(host).max(1);
                host.counters().counts.add(Count::Lost, lost);
            }
            (Event::Switch, _) => {
                self.abandon(host);
            }
            (Event::Upgrade, _) => {
                self.abandon(host);
                self.finished = true;
                host.count(Count::Streams);
            }
            (_, Protocol::Http2 | Protocol::Grpc) => self.stream_event::<REPLY>(event, host),
            _ if REPLY => self.reply_event(event, host),
            _ => self.request_event(event, host),
        }
    }

    /// Gives up on the requests that wait, and on the protocol. Returns how many there were.
    #[inline(always)]
    pub(crate) fn abandon(&mut self, host: &mut impl Host) -> u64 {
        let waiting = u64::from(
            self.arrivals.wrapping_sub(self.settled).cast_signed().max(0).cast_unsigned(),
        );
        host.counters().counts.add(Count::Settled, waiting);
        self.settled = self.arrivals;
        (self.protocol, self.pace, self.answered_early) =
            (Protocol::Undecided, Pace::zeroed(), false);
        self.pending.clear();
        self.requests.restart();
        self.replies.restart();
        waiting
    }

    #[inline(always)]
    fn close(&mut self, reset: bool, host: &mut impl Host) {
        self.release_sample(host);
        if self.protocol == Protocol::Http1 && !reset && http1::until_close(&self.replies) {
            self.reply_in_order(http1::outcome(&self.replies), host);
        }
        // A reply that had begun has settled already, but it was cut short all the same.
        let cut = self.protocol == Protocol::Http1 && self.pace.begun();
        let aborted = self.abandon(host) + u64::from(cut);
        host.counters().counts.add(Count::Aborts, aborted);
        self.finished = true;
    }

    #[inline(always)]
    pub(crate) fn arrive(&mut self, host: &mut impl Host) {
        self.arrivals = self.arrivals.wrapping_add(1);
        host.count(Count::Arrivals);
        host.counters().counts.saw(self.protocol);
        host.arrived();
    }

    #[inline(always)]
    pub(crate) fn settle(&mut self, host: &mut impl Host) {
        // HTTP/2's streams outlive `abandon`, which has settled them.
        if self.settled != self.arrivals {
            self.settled = self.settled.wrapping_add(1);
            host.count(Count::Settled);
        }
    }

    /// Counts what became of a request.
    #[inline(always)]
    pub(crate) fn conclude(&mut self, outcome: Event, age_us: u32, host: &mut impl Host) {
        match outcome {
            Event::Message => host.counters().record_latency(age_us),
            Event::Failure => host.count(Count::Errors),
            Event::Stream => host.count(Count::Streams),
            Event::Reset => host.count(Count::Aborts),
            _ => return,
        }
        self.proven = true;
    }
}
