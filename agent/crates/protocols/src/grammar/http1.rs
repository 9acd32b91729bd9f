//! HTTP/1.x message framing (RFC 9112, section 6).

use crate::reader::{Class, Context, Event, Grammar, Reader, piece};
use crate::word::{self, Words};

const START: u8 = 0;
const TARGET: u8 = 1;
const VERSION: u8 = 2;
const HEADER: u8 = 3;
const CHUNK: u8 = 4;
const CHUNK_END: u8 = 5;
const TRAILER: u8 = 6;
const UNTIL_CLOSE: u8 = 7;

/// A `HEAD` request, or a reply whose status has no body. It outlasts a request's last token.
pub const BODILESS: u8 = 1;
const SIZED: u8 = 2;
const CHUNKED: u8 = 4;
const FAILED: u8 = 8;
/// A request with `Expect`, or a 1xx reply.
const INTERIM: u8 = 16;
const EVENT_STREAM: u8 = 32;

pub struct Http1<const REPLY: bool>;

impl<const REPLY: bool> Grammar for Http1<REPLY> {
    const STEPS: u32 = 16;
    const WORDS: usize = 4;

    #[inline(always)]
    fn begin(reader: &mut Reader) {
        if REPLY { reader.line(START) } else { reader.field(START) }
    }

    #[inline(always)]
    fn token(reader: &mut Reader, context: &Context) -> Event {
        let blank = reader.len <= 2 && reader.last == b'\n';
        match reader.phase {
            HEADER if blank => return Self::body(reader),
            HEADER => return Self::header(reader),
            START if blank => {}
            START if REPLY => return status(reader, context),
            START => return method(reader),
            TARGET if !REPLY => target(reader, context),
            VERSION if !REPLY && reader.head.starts(b"HTTP/1.") => reader.line(HEADER),
            CHUNK => return chunk::<REPLY>(reader),
            CHUNK_END if blank => reader.line(CHUNK),
            TRAILER if blank => return Self::end(reader, 0),
            TRAILER => {}
            _ => return Event::Lost,
        }
        Event::None
    }
}

impl<const REPLY: bool> Http1<REPLY> {
    #[inline(always)]
    fn header(reader: &mut Reader) -> Event {
        let head = &reader.head;
        if head.names(b"content-length:") {
            let spaces = word::before((head.word(15) & 0x1010_1010_1010_1010) << 3);
            let (size, true) = head.number(15 + (spaces as usize & 7)) else { return Event::Lost };
            reader.size = size;
            reader.flags |= SIZED;
        } else if head.names(b"transfer-encoding:") {
            reader.flags |= CHUNKED;
        } else if REPLY {
            if head.names(b"content-type: text/event-stream") {
                reader.flags |= EVENT_STREAM;
            }
        } else if head.names(b"expect:") {
            reader.flags |= INTERIM;
        } else if head.names(b"user-agent: kube-probe")
            || head.names(b"user-agent: elb-healthchecker")
            || head.names(b"user-agent: googlehc")
        {
            reader.class = Class::HealthCheck;
        }
        Event::None
    }

    #[inline(always)]
    fn body(reader: &mut Reader) -> Event {
        if REPLY && reader.has(INTERIM) {
            return reader.finish::<Self>(0, Event::Interim);
        }
        if REPLY && reader.has(BODILESS) {
            return Self::end(reader, 0);
        }
        if reader.has(CHUNKED) {
            reader.line(CHUNK);
        } else if REPLY && !reader.has(SIZED) {
            reader.line(UNTIL_CLOSE);
        } else {
            return Self::end(reader, reader.size);
        }
        if reader.has(EVENT_STREAM) { Event::Stream } else { Event::None }
    }

    #[inline(always)]
    fn end(reader: &mut Reader, skip: u64) -> Event {
        let event = if !REPLY {
            Event::Message
        } else if reader.has(EVENT_STREAM) {
            Event::End
        } else {
            outcome(reader)
        };
        reader.finish::<Self>(skip, event)
    }
}

/// Whether the reply in hand has no framing, and ends with its connection.
#[inline(always)]
pub fn until_close(reader: &Reader) -> bool {
    reader.begun && reader.phase == UNTIL_CLOSE
}

/// Whether the request in hand has asked for leave to send its body.
#[inline(always)]
pub fn expects(reader: &Reader) -> bool {
    reader.has(INTERIM)
}

/// Whether a request has begun and not ended.
#[inline(always)]
pub fn uploading(reader: &Reader) -> bool {
    reader.skip > 0 || reader.phase != START
}

#[inline(always)]
pub fn outcome(reader: &Reader) -> Event {
    if reader.has(FAILED) { Event::Failure } else { Event::Message }
}

#[inline(always)]
fn method(reader: &mut Reader) -> Event {
    if reader.last != b' ' || reader.len > 12 || !reader.head[0].is_ascii_uppercase() {
        return Event::Lost;
    }
    if reader.head.starts(b"CONNECT ") {
        return Event::Upgrade;
    }
    reader.flags = if reader.head.starts(b"HEAD ") { BODILESS } else { 0 };
    (reader.size, reader.class) = (0, Class::Timed);
    reader.field(TARGET);
    Event::None
}

#[inline(always)]
fn target(reader: &mut Reader, context: &Context) {
    let (head, paths) = (&reader.head, &context.rules.paths);
    let words = [head.word(0), head.word(8), head.word(16), head.word(24)];
    if !paths.is_empty() && paths.contains(&words) {
        reader.class = Class::Excluded;
    } else if is_health_check(head) {
        reader.class = Class::HealthCheck;
    }
    reader.line(VERSION);
}

#[inline(always)]
fn is_health_check(path: &impl Words) -> bool {
    path.starts(b"/health ")
        || path.starts(b"/healthz ")
        || path.starts(b"/healthcheck ")
        || path.starts(b"/health/live ")
        || path.starts(b"/health/ready ")
        || path.starts(b"/livez ")
        || path.starts(b"/ready ")
        || path.starts(b"/readyz ")
        || path.starts(b"/ping ")
        || path.starts(b"/-/healthy ")
        || path.starts(b"/-/ready ")
        || path.starts(b"/actuator/health")
}

#[inline(always)]
fn status(reader: &mut Reader, context: &Context) -> Event {
    let (status, digits) = word::decimal(reader.head.word(9));
    if !reader.head.starts(b"HTTP/1.") || digits != 3 {
        return Event::Lost;
    }
    reader.size = 0;
    reader.flags = match status {
        101 => return Event::Upgrade,
        ..200 => INTERIM,
        204 | 304 => BODILESS,
        // Shedding load is a failure too, and as fast as any other.
        429 | 500.. => FAILED,
        _ => 0,
    };
    reader.flags |= if context.bodiless { BODILESS } else { 0 };
    reader.line(HEADER);
    Event::None
}

#[inline(always)]
fn chunk<const REPLY: bool>(reader: &mut Reader) -> Event {
    let (size, digits) = word::chunk_size(reader.head.word(0));
    if digits == 0 {
        return Event::Lost;
    }
    reader.skip = size;
    reader.line(if size == 0 { TRAILER } else { CHUNK_END });
    if REPLY && size > 0 && !reader.has(EVENT_STREAM) { piece(size) } else { Event::None }
}
