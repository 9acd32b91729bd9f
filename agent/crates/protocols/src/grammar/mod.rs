//! A grammar for each protocol. `REPLY` picks the direction.

pub mod http1;
pub mod http2;
pub mod memcached;
pub mod mysql;
pub mod postgres;
pub mod redis;
pub mod tls;

use crate::reader::{Context, Event, Reader, Window, piece};
use trimtab_abi::Protocol;

#[inline(always)]
pub fn read<const REPLY: bool>(
    protocol: Protocol,
    reader: &mut Reader,
    window: &Window,
    end: u32,
    context: &Context,
) -> Event {
    match protocol {
        Protocol::Http1 => reader.read::<http1::Http1<REPLY>>(window, end, context),
        Protocol::Http2 | Protocol::Grpc => {
            reader.read::<http2::Http2<REPLY>>(window, end, context)
        }
        Protocol::Redis => reader.read::<redis::Redis<REPLY>>(window, end, context),
        Protocol::Memcached => reader.read::<memcached::Memcached<REPLY>>(window, end, context),
        Protocol::Postgres => reader.read::<postgres::Postgres<REPLY>>(window, end, context),
        Protocol::Mysql => reader.read::<mysql::Mysql<REPLY>>(window, end, context),
        Protocol::Tls => reader.read::<tls::Tls<REPLY>>(window, end, context),
        Protocol::Plain | Protocol::MultiplexedTls | Protocol::Undecided => unframed(reader, end),
    }
}

/// With no framing, the rest of the segment is one piece.
#[inline(always)]
pub fn unframed(reader: &mut Reader, end: u32) -> Event {
    let bytes = end.wrapping_sub(reader.next);
    reader.next = end;
    piece(bytes.into())
}
