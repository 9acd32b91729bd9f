//! memcached's text, meta and binary protocols. In text, `reader.count` counts down to the field
//! that gives the size of a data block.

use crate::reader::{Class, Context, Event, Grammar, Reader};
use crate::word::Words;

const FIRST_BYTE: u8 = 0;
const BINARY: u8 = 1;
const COMMAND: u8 = 2;
const FIELD: u8 = 3;

/// A request that has no reply, or a line that is not the last of its reply.
const UNCOUNTED: u8 = 1;
const FAILED: u8 = 2;
const META: u8 = 4;

/// Opcodes that are answered only sometimes, as a bit set.
const QUIET: u64 = 1 << 0x09 | 1 << 0x0d | 0x3ff << 0x11 | 1 << 0x1e | 1 << 0x24;
const QUIT: u8 = 0x07;
const VERSION: u8 = 0x0b;
const STAT: u8 = 0x10;

pub struct Memcached<const REPLY: bool>;

impl<const REPLY: bool> Grammar for Memcached<REPLY> {
    const STEPS: u32 = 12;

    #[inline(always)]
    fn begin(reader: &mut Reader) {
        reader.bytes(1, FIRST_BYTE);
    }

    #[inline(always)]
    fn token(reader: &mut Reader, _: &Context) -> Event {
        match reader.phase {
            FIRST_BYTE => return first_byte::<REPLY>(reader),
            BINARY => return Self::binary(reader),
            COMMAND if REPLY => reply(reader),
            COMMAND => request(reader),
            _ => {
                if field::<REPLY>(reader) == Event::Lost {
                    return Event::Lost;
                }
            }
        }
        if reader.last != b'\n' {
            reader.field(FIELD);
            return Event::None;
        }
        reader.finish::<Self>(reader.size, outcome(reader))
    }
}

impl<const REPLY: bool> Memcached<REPLY> {
    /// The 23 bytes of a binary header that follow its magic byte.
    #[inline(always)]
    fn binary(reader: &mut Reader) -> Event {
        let (opcode, key_size) = (reader.head[0], reader.head.big_endian(1, 2));
        if QUIET >> (opcode & 63) & 1 == 1 || REPLY && opcode == STAT && key_size > 0 {
            reader.flags |= UNCOUNTED;
        }
        // Lower statuses are a miss or the client's mistake.
        if REPLY && reader.head.big_endian(5, 2) >= 0x81 {
            reader.flags |= FAILED;
        }
        reader.class = match opcode {
            VERSION => Class::HealthCheck,
            QUIT => Class::Excluded,
            _ => Class::Timed,
        };
        reader.finish::<Self>(reader.head.big_endian(7, 4).into(), outcome(reader))
    }
}

#[inline(always)]
fn outcome(reader: &Reader) -> Event {
    match reader.flags {
        flags if flags & UNCOUNTED != 0 => Event::None,
        flags if flags & FAILED != 0 => Event::Failure,
        _ => Event::Message,
    }
}

/// The rest of a text command's name is the next token, so `reader.count` carries its initial.
#[inline(always)]
fn first_byte<const REPLY: bool>(reader: &mut Reader) -> Event {
    let byte = reader.head[0];
    (reader.flags, reader.size, reader.class) = (0, 0, Class::Timed);
    if byte == 0x80 | u8::from(REPLY) {
        reader.bytes(23, BINARY);
    } else if byte.is_ascii_alphanumeric() {
        reader.count = byte.into();
        reader.field(COMMAND);
    } else {
        return Event::Lost;
    }
    Event::None
}

#[inline(always)]
fn name(reader: &mut Reader) -> [u8; 8] {
    let initial = core::mem::take(&mut reader.count);
    (reader.head.word(0) << 8 | u64::from(initial as u8)).to_le_bytes()
}

#[inline(always)]
fn request(reader: &mut Reader) {
    let name = name(reader);
    if name.starts(b"set ")
        || name.starts(b"add ")
        || name.starts(b"cas ")
        || name.starts(b"replace ")
        || name.starts(b"append ")
        || name.starts(b"prepend ")
    {
        reader.count = 4;
    } else if name[0] == b'm' {
        reader.flags = META;
        reader.count = if name[1] == b's' { 2 } else { 0 };
    } else if name.starts(b"version") {
        reader.class = Class::HealthCheck;
    } else if name.starts(b"quit") {
        reader.flags = UNCOUNTED;
    }
}

#[inline(always)]
fn reply(reader: &mut Reader) {
    let name = name(reader);
    if name.starts(b"VALUE ") {
        (reader.count, reader.flags) = (3, UNCOUNTED);
    } else if name.starts(b"VA ") {
        reader.count = 1;
    } else if name.starts(b"STAT ") || name.starts(b"ITEM ") {
        reader.flags = UNCOUNTED;
    } else if name.starts(b"SERVER_E") {
        reader.flags = FAILED;
    }
}

#[inline(always)]
fn field<const REPLY: bool>(reader: &mut Reader) -> Event {
    if reader.count == 1 {
        let (size, true) = reader.head.number(0) else { return Event::Lost };
        reader.size = size + 2;
    }
    reader.count = reader.count.saturating_sub(1);
    if !REPLY && reader.head.starts(b"noreply\r") {
        reader.flags |= UNCOUNTED;
    }
    // A quiet meta command is answered only sometimes, and nothing pairs it with its reply.
    let quiet = reader.has(META) && (reader.head.starts(b"q ") || reader.head.starts(b"q\r"));
    if quiet { Event::Lost } else { Event::None }
}
