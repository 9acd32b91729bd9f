//! HTTP/2 frames (RFC 9113, section 4), and gRPC on top of them. `reader.count` is the stream.
//!
//! Headers are compressed against a table that is too large to keep here, so paths are unread,
//! and a status is read only from the static table or a literal (RFC 7541, appendices A and B).
//! The table is empty for a connection's first request, which is how a health check comes.

use crate::reader::{Class, Context, Event, Grammar, Reader, piece};
use crate::word::Words;

const FRAME: u8 = 0;
const STATUS: u8 = 1;
const MESSAGE: u8 = 2;
const PATH: u8 = 3;

/// How Go's gRPC, and so the kubelet, begins a POST of `/grpc.health.v1.Health/Check`.
const HEALTH_CHECK: &[u8; 16] = b"\x83\x86\x45\x95\x62\x6b\x2b\x22\xf3\x94\x74\x26\x75\xfb\x85\x7c";

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
/// Registered extensions stop well short of this.
const LAST_TYPE: u8 = 0x20;

/// The frame's own flags.
pub const END_STREAM: u8 = 1;
const PADDED: u8 = 8;
const PRIORITY: u8 = 0x20;
/// The frame's status is a failure.
pub const FAILED: u8 = 2;
/// The last literal status was a failure. A status from the dynamic table is taken to repeat it.
const FAILED_BEFORE: u8 = 4;
/// The client has sent a gRPC message.
pub const GRPC: u8 = 0x10;

pub struct Http2<const REPLY: bool>;

impl<const REPLY: bool> Grammar for Http2<REPLY> {
    const STEPS: u32 = 6;

    #[inline(always)]
    fn begin(reader: &mut Reader) {
        reader.bytes(9, FRAME);
    }

    #[inline(always)]
    fn token(reader: &mut Reader, _: &Context) -> Event {
        if reader.phase == FRAME {
            return Self::frame(reader);
        }
        let rest = reader.size.wrapping_sub(reader.len.into());
        if REPLY {
            status(reader);
            return reader.finish::<Self>(rest, Event::Headers);
        }
        if reader.phase == PATH {
            reader.class =
                if reader.head.starts(HEALTH_CHECK) { Class::HealthCheck } else { Class::Timed };
            return reader.finish::<Self>(rest, Event::Headers);
        }
        if reader.head[0] <= 1 && u64::from(reader.head.big_endian(1, 4)) == rest {
            reader.flags |= GRPC;
        }
        reader.finish::<Self>(rest, data(reader))
    }
}

impl<const REPLY: bool> Http2<REPLY> {
    #[inline(always)]
    fn frame(reader: &mut Reader) -> Event {
        if !REPLY && reader.head.starts(b"PRI * HT") {
            return reader.finish::<Self>(15, Event::None);
        }
        let (size, kind, flags) = (reader.head.big_endian(0, 3), reader.head[3], reader.head[4]);
        (reader.size, reader.count) = (size.into(), reader.head.big_endian(5, 4));
        reader.flags = reader.flags & (FAILED_BEFORE | GRPC) | flags & END_STREAM;
        let bare = flags & (PADDED | PRIORITY) == 0;
        let event = match kind {
            HEADERS if REPLY && bare && size > 0 => {
                reader.bytes(size.min(8) as u8, STATUS);
                return Event::None;
            }
            HEADERS if !REPLY && reader.count == 1 && size >= HEALTH_CHECK.len() as u32 => {
                reader.bytes(HEALTH_CHECK.len() as u8, PATH);
                return Event::None;
            }
            DATA if !REPLY && bare && size >= 5 && !reader.has(GRPC) => {
                reader.bytes(5, MESSAGE);
                return Event::None;
            }
            HEADERS => Event::Headers,
            DATA => data(reader),
            RST_STREAM => Event::Reset,
            LAST_TYPE.. => return Event::Lost,
            _ => Event::None,
        };
        reader.finish::<Self>(size.into(), event)
    }
}

#[inline(always)]
fn data(reader: &Reader) -> Event {
    if reader.has(END_STREAM) { Event::End } else { piece(reader.size) }
}

#[inline(always)]
fn status(reader: &mut Reader) {
    // A block may open by resizing the table: to nothing in one byte, or else in three.
    let word = match reader.head[0] {
        0x20 => reader.head.word(1),
        0x3f => reader.head.word(3),
        _ => reader.head.word(0),
    };
    let [field, length, first, second, ..] = word.to_le_bytes();
    let failed = if field >= 0x80 {
        field == 0x8e || field >= 0xbe && reader.has(FAILED_BEFORE)
    } else if matches!(field & !0x50, 8..=14) && field & 0x50 != 0x50 {
        let failed = if length < 0x80 {
            first == b'5' || (word >> 16) & 0xff_ffff == u64::from_le_bytes(*b"429\0\0\0\0\0")
        } else {
            first >> 2 == 0b01_1011 || (first, second) == (0x68, 0x4f)
        };
        reader.flags = reader.flags & !FAILED_BEFORE | if failed { FAILED_BEFORE } else { 0 };
        failed
    } else {
        false
    };
    reader.flags |= if failed { FAILED } else { 0 };
}
