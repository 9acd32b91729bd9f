//! HTTP/2's open streams, and what tells any reply from an endless stream.

use crate::connection::{Connection, Host};
use crate::grammar::http2::{END_STREAM, FAILED, GRPC};
use crate::reader::{Class, Event};
use crate::requests::checks_are_load;
use bytemuck::Zeroable;
use trimtab_abi::{Count, Protocol, opaque};

const SLOTS: u32 = 256;
/// How many slots a stream may try, so that a long-lived one does not block its successors.
const TRIES: u32 = 4;
/// A reply is a stream once it has lasted a second, in this many small pieces with pauses between.
const STREAM_PIECES: u8 = 4;
const STREAM_US: u32 = 1_000_000;
const PAUSE_MS: u16 = 5;
/// A reply that has begun, and ends later than this, was a stream or a download.
const LONGEST_REPLY_US: u32 = 10_000_000;

/// How a reply has been coming out.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Pace {
    last_ms: u16,
    pieces: u8,
}

impl Pace {
    #[inline(always)]
    pub fn begun(self) -> bool {
        self.pieces > 0
    }

    /// Notes a piece that came `age_us` after the request, and says whether this is a stream.
    #[inline(always)]
    pub fn note(&mut self, piece: Event, age_us: u32) -> bool {
        let age_ms = (age_us >> 10) as u16;
        let paused = age_ms.wrapping_sub(self.last_ms) >= PAUSE_MS;
        if !self.begun() || paused && piece == Event::Trickle {
            (self.pieces, self.last_ms) = (self.pieces.saturating_add(1), age_ms);
        }
        self.pieces >= STREAM_PIECES && age_us > STREAM_US
    }

    #[inline(always)]
    pub fn outlasted(self, age_us: u32) -> bool {
        self.begun() && age_us > LONGEST_REPLY_US
    }
}

#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
struct Stream {
    /// Zero in a free slot.
    id: u32,
    start_us: u32,
    pace: Pace,
}

/// Kept apart from the connection, so that only HTTP/2 pays for it.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Streams {
    slots: [Stream; SLOTS as usize],
}

impl Streams {
    /// The slot near stream `id`'s own that holds `holding`.
    #[inline(always)]
    fn find(&mut self, id: u32, holding: u32) -> Option<&mut Stream> {
        let index = |attempt: u32| ((id >> 1).wrapping_add(attempt * 67) % SLOTS) as usize;
        let found = (0..TRIES).map(index).find(|&index| self.slots[index].id == holding)?;
        self.slots.get_mut(opaque(found as u64) as usize)
    }
}

impl Connection {
    #[inline(always)]
    pub(crate) fn stream_event<const REPLY: bool>(&mut self, event: Event, host: &mut impl Host) {
        let reader = if REPLY { &self.replies } else { &self.requests };
        let (id, flags, now_us) = (reader.count, reader.flags, host.now_us());
        if id & 1 == 0 {
            return;
        }
        if !REPLY && flags & GRPC != 0 {
            self.protocol = Protocol::Grpc;
        }
        // An id that is not new belongs to the client's trailers.
        if !REPLY && event == Event::Headers && id > self.last_stream {
            self.last_stream = id;
            if id == 1 && self.requests.class == Class::HealthCheck && !checks_are_load(host) {
                return host.count(Count::HealthChecks);
            }
            let Some(stream) = host.streams().and_then(|streams| streams.find(id, 0)) else {
                return host.count(Count::Lost);
            };
            *stream = Stream { id, start_us: now_us, pace: Pace::zeroed() };
            return self.arrive(host);
        }
        let grpc = self.protocol == Protocol::Grpc;
        let Some(stream) = host.streams().and_then(|streams| streams.find(id, id)) else {
            return;
        };
        let (age_us, begun) = (now_us.wrapping_sub(stream.start_us), stream.pace.begun());
        let ends = REPLY && flags & END_STREAM != 0;
        let outcome = match event {
            Event::Trickle | Event::Bulk if REPLY || begun || age_us > STREAM_US => {
                if stream.pace.note(event, age_us) { Event::Stream } else { Event::None }
            }
            Event::Reset if begun => Event::Stream,
            Event::Reset => Event::Reset,
            // A gRPC call that ends without a message has failed, whatever its HTTP status.
            Event::Headers if REPLY && (flags & FAILED != 0 || ends && grpc && !begun) => {
                Event::Failure
            }
            _ if ends && stream.pace.outlasted(age_us) => Event::Stream,
            _ if ends => Event::Message,
            Event::End => {
                stream.start_us = now_us;
                return;
            }
            _ => return,
        };
        if outcome != Event::None {
            stream.id = 0;
        }
        if !begun {
            self.settle(host);
        }
        self.conclude(outcome, age_us, host);
    }
}
