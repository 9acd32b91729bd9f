//! RESP 2 and 3. `reader.count` is the number of values that the message still owes.

use crate::reader::{Class, Context, Event, Grammar, Reader};
use crate::word::Words;

const START: u8 = 0;
const VALUE: u8 = 1;
const NAME_SIZE: u8 = 2;
const NAME: u8 = 3;

const FAILED: u8 = 1;
/// The server sent this of its own accord.
const PUSH: u8 = 2;

pub struct Redis<const REPLY: bool>;

impl<const REPLY: bool> Grammar for Redis<REPLY> {
    const STEPS: u32 = 16;

    #[inline(always)]
    fn begin(reader: &mut Reader) {
        reader.line(START);
    }

    #[inline(always)]
    fn token(reader: &mut Reader, _: &Context) -> Event {
        if REPLY { reply(reader) } else { request(reader) }
    }
}

#[inline(always)]
fn request(reader: &mut Reader) -> Event {
    let kind = reader.head[0];
    match reader.phase {
        VALUE if kind == b'$' => {
            let (size, true) = reader.head.number(1) else { return Event::Lost };
            reader.skip = size + 2;
        }
        START if kind == b'*' => {
            let (count @ 1.., true) = reader.head.number(1) else { return Event::Lost };
            reader.count = count as u32;
            reader.line(NAME_SIZE);
            return Event::None;
        }
        NAME_SIZE if kind == b'$' => {
            reader.line(NAME);
            return Event::None;
        }
        START if reader.len <= 2 => return Event::None,
        START | NAME if kind.is_ascii_alphabetic() => {
            if reader.phase == START {
                reader.count = 1;
            }
            if command(reader) == Event::Upgrade {
                return Event::Upgrade;
            }
        }
        _ => return Event::Lost,
    }
    next_value(reader, Event::Message)
}

#[inline(always)]
fn command(reader: &mut Reader) -> Event {
    let name = &reader.head;
    reader.class = Class::Timed;
    match name[0] | 0x20 {
        b'p' if name.names(b"ping") => reader.class = Class::HealthCheck,
        b'b' if name.names(b"bl") || name.names(b"br") || name.names(b"bz") => {
            reader.class = Class::Excluded;
        }
        b'x' if name.names(b"xread") => reader.class = Class::Excluded,
        b'w' if name.names(b"wait") => reader.class = Class::Excluded,
        b's' if name.names(b"subscr") || name.names(b"ssubscr") || name.names(b"sync") => {
            return Event::Upgrade;
        }
        b'p' if name.names(b"psubscr") || name.names(b"psync") => return Event::Upgrade,
        b'm' if name.names(b"monitor") => return Event::Upgrade,
        // A replica's acknowledgements have no reply.
        b'r' if name.names(b"replconf") => return Event::Upgrade,
        _ => {}
    }
    Event::None
}

#[inline(always)]
fn reply(reader: &mut Reader) -> Event {
    let kind = reader.head[0];
    if reader.phase == START {
        reader.count = 1;
        reader.flags = match kind {
            b'-' | b'!' => FAILED,
            b'>' => PUSH,
            _ => 0,
        };
    }
    if kind != b'+' {
        // A null has a size of -1, which is no number here.
        let (size, sized) = reader.head.number(1);
        let values = size as u32;
        match kind {
            b'$' | b'=' | b'!' => reader.skip = size + 2 * u64::from(sized),
            b'*' | b'~' | b'>' => reader.count = reader.count.wrapping_add(values),
            b'%' => reader.count = reader.count.wrapping_add(values << 1),
            // Attributes come before a value, and are not one.
            b'|' => reader.count = reader.count.wrapping_add(values << 1 | 1),
            b'-' | b':' | b'_' | b',' | b'#' | b'(' => {}
            _ => return Event::Lost,
        }
    }
    let whole = if reader.has(FAILED) { Event::Failure } else { Event::Message };
    next_value(reader, if reader.has(PUSH) { Event::None } else { whole })
}

#[inline(always)]
fn next_value(reader: &mut Reader, at_end: Event) -> Event {
    reader.count = reader.count.wrapping_sub(1);
    let done = reader.count == 0;
    reader.line(if done { START } else { VALUE });
    if done { at_end } else { Event::None }
}
