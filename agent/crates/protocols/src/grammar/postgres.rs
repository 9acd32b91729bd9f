//! PostgreSQL's protocol 3. A request ends at `Query` or `Sync`, and its reply at `ReadyForQuery`.

use crate::reader::{Class, Context, Event, Grammar, Reader};
use crate::word::Words;

const MESSAGE: u8 = 0;
const STARTUP: u8 = 1;
const FAILED: u8 = 1;

pub struct Postgres<const REPLY: bool>;

impl<const REPLY: bool> Grammar for Postgres<REPLY> {
    const STEPS: u32 = 32;

    #[inline(always)]
    fn begin(reader: &mut Reader) {
        reader.bytes(5, MESSAGE);
    }

    #[inline(always)]
    fn token(reader: &mut Reader, _: &Context) -> Event {
        let kind = reader.head[0];
        if !REPLY && reader.phase == STARTUP {
            // A first byte of 4 is a request for TLS or GSS, whose answer is one bare byte.
            let event = if reader.count == 4 { Event::Switch } else { Event::None };
            return reader.finish::<Self>(reader.size, event);
        }
        if !REPLY && kind == 0 {
            // The first message has a length and a version, and no type.
            let Some(size) = reader.head.big_endian(0, 4).checked_sub(8) else {
                return Event::Lost;
            };
            (reader.size, reader.count) = (size.into(), reader.head[4].into());
            reader.bytes(3, STARTUP);
            return Event::None;
        }
        let size = reader.head.big_endian(1, 4).wrapping_sub(4);
        if size >= 1 << 30 || !(b'1'..=b'z').contains(&kind) {
            return Event::Lost;
        }
        reader.skip = size.into();
        if REPLY { reply(reader, kind) } else { request(reader, kind, size) }
    }
}

#[inline(always)]
fn request(reader: &mut Reader, kind: u8, size: u32) -> Event {
    // Pools test a connection with an empty query, or a lone semicolon.
    reader.class = if kind == b'Q' && size <= 2 { Class::HealthCheck } else { Class::Timed };
    if matches!(kind, b'Q' | b'S' | b'F') { Event::Message } else { Event::None }
}

#[inline(always)]
fn reply(reader: &mut Reader, kind: u8) -> Event {
    match kind {
        b'Z' if core::mem::take(&mut reader.flags) == FAILED => Event::Failure,
        b'Z' => Event::Message,
        b'E' => {
            reader.flags = FAILED;
            Event::None
        }
        // Replication copies both ways for ever.
        b'W' => Event::Upgrade,
        // During a copy from the client the server ignores `Sync`, so the pairing starts afresh.
        b'G' => Event::Lost,
        _ => Event::None,
    }
}
