//! MySQL and MariaDB. Where a result ends depends on options that a connection older than the
//! agent has already agreed. So the client's commands open turns, and any packet that could be a
//! reply's last one extends the turn.

use crate::reader::{Class, Context, Event, Grammar, Reader};
use crate::word::Words;

const HEADER: u8 = 0;
const FIRST_BYTE: u8 = 1;

const QUIT: u8 = 0x01;
const PING: u8 = 0x0e;
const BINLOG_DUMP: u8 = 0x12;
const SEND_LONG_DATA: u8 = 0x18;
const CLOSE_STATEMENT: u8 = 0x19;
const BINLOG_DUMP_GTID: u8 = 0x1e;
const EOF: u8 = 0xfe;
const ERROR: u8 = 0xff;
/// A login this short only asks for TLS.
const TLS_REQUEST_BYTES: u64 = 32;

pub struct Mysql<const REPLY: bool>;

impl<const REPLY: bool> Grammar for Mysql<REPLY> {
    const STEPS: u32 = 32;

    #[inline(always)]
    fn begin(reader: &mut Reader) {
        reader.bytes(4, HEADER);
    }

    #[inline(always)]
    fn token(reader: &mut Reader, _: &Context) -> Event {
        if reader.phase == HEADER {
            (reader.size, reader.count) = (reader.head.word(0) & 0xff_ffff, reader.head[3].into());
            if reader.size > 0 {
                reader.bytes(1, FIRST_BYTE);
            }
            return Event::None;
        }
        let event = if REPLY { reply(reader) } else { request(reader) };
        reader.finish::<Self>(reader.size.wrapping_sub(1), event)
    }
}

#[inline(always)]
fn request(reader: &mut Reader) -> Event {
    let (sequence, command) = (reader.count, reader.head[0]);
    reader.class = if command == PING { Class::HealthCheck } else { Class::Timed };
    match (sequence, command) {
        (1, _) if reader.size == TLS_REQUEST_BYTES => Event::Switch,
        (1.., _) | (0, QUIT | SEND_LONG_DATA | CLOSE_STATEMENT) => Event::None,
        (0, BINLOG_DUMP | BINLOG_DUMP_GTID) => Event::Upgrade,
        (0, _) => Event::Message,
    }
}

#[inline(always)]
fn reply(reader: &Reader) -> Event {
    match (reader.count, reader.head[0]) {
        (_, ERROR) => Event::Failure,
        (1, _) | (_, EOF) => Event::Bulk,
        _ => Event::None,
    }
}
