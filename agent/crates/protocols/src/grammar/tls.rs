//! TLS records (RFC 8446, section 5). Only their types and sizes are read, and which application
//! protocols the client offers. `reader.size` is the last record's size.

use crate::reader::{Context, Event, Grammar, Reader, piece};
use crate::word::Words;

const RECORD: u8 = 0;
const SESSION: u8 = 1;
const SUITES: u8 = 2;
const COMPRESSION: u8 = 3;
const EXTENSION: u8 = 4;
const PROTOCOLS: u8 = 5;

const CHANGE_CIPHER: u8 = 20;
const HANDSHAKE: u8 = 22;
const DATA: u8 = 23;
const ALPN: u32 = 16;
/// A TLS 1.3 alert passes for data, but always has this size.
const ALERT_BYTES: u32 = 19;

/// The low bits count the client's records that may still belong to a TLS 1.3 handshake.
const FINISHING: u8 = 3;
/// The client offered HTTP/2 first, or nothing else.
pub const OFFERS_HTTP2: u8 = 4;
pub const ONLY_HTTP2: u8 = 8;
/// The handshake was TLS 1.3, whose session tickets pass for data.
pub const TICKETS: u8 = 16;

pub struct Tls<const REPLY: bool>;

impl<const REPLY: bool> Grammar for Tls<REPLY> {
    const STEPS: u32 = 6;

    #[inline(always)]
    fn begin(reader: &mut Reader) {
        reader.bytes(6, RECORD);
    }

    #[inline(always)]
    fn token(reader: &mut Reader, _: &Context) -> Event {
        if REPLY || reader.phase == RECORD { Self::record(reader) } else { Self::hello(reader) }
    }
}

impl<const REPLY: bool> Tls<REPLY> {
    #[inline(always)]
    fn record(reader: &mut Reader) -> Event {
        let (kind, size) = (reader.head[0], reader.head.big_endian(3, 2));
        if !(CHANGE_CIPHER..=DATA).contains(&kind) || reader.head[1] != 3 || size == 0 {
            return Event::Lost;
        }
        (reader.skip, reader.size) = ((size - 1).into(), size.into());
        if !REPLY && kind == HANDSHAKE {
            // An encrypted `Finished` can start with any byte, but is shorter than any hello.
            if reader.head[5] == 1 && size > 96 {
                (reader.count, reader.flags) = (reader.next.wrapping_add(size - 1), FINISHING);
                reader.skip = 3 + 2 + 32;
                reader.bytes(1, SESSION);
            } else {
                reader.flags &= !FINISHING;
            }
        }
        if kind != DATA || size == ALERT_BYTES {
            return Event::None;
        }
        if !REPLY && reader.has(FINISHING) {
            // `Finished` holds a SHA-256 or SHA-384 hash. A certificate may come before it.
            let finished = matches!(size, 53 | 69 | 85);
            reader.flags = if finished { reader.flags & !FINISHING } else { reader.flags - 1 };
            reader.flags |= TICKETS;
            return Event::None;
        }
        piece(size.into())
    }

    /// Walks a `ClientHello`, whose record ends at sequence number `reader.count`.
    #[inline(always)]
    fn hello(reader: &mut Reader) -> Event {
        let head = &reader.head;
        let (skip, bytes, phase) = match reader.phase {
            SESSION => (head[0].into(), 2, SUITES),
            SUITES => (head.big_endian(0, 2), 1, COMPRESSION),
            COMPRESSION => (u32::from(head[0]) + 2, 4, EXTENSION),
            EXTENSION if head.big_endian(0, 2) == ALPN => (0, 5, PROTOCOLS),
            EXTENSION => (head.big_endian(2, 2), 4, EXTENSION),
            _ => {
                let first = head.word(2).to_le_bytes();
                if first.starts(b"\x02h2") || first.starts(b"\x08gr") {
                    let only = head.big_endian(0, 2) == 3;
                    reader.flags |= OFFERS_HTTP2 | if only { ONLY_HTTP2 } else { 0 };
                }
                (u32::from(u16::MAX), 1, RECORD)
            }
        };
        let left = reader.count.wrapping_sub(reader.next);
        if skip + u32::from(bytes) > left {
            return reader.finish::<Self>(left.into(), Event::Hello);
        }
        reader.skip = skip.into();
        reader.bytes(bytes, phase);
        Event::None
    }
}
