//! Recognises a protocol from a segment that starts one of the client's messages.

use crate::word::{self, Words};
use trimtab_abi::Protocol;

/// The start of the message.
pub type Bytes = [u8; 32];

/// Past `len`, the window holds leftovers. So each test needs a length that covers what it reads.
#[inline(always)]
pub fn sniff(window: &Bytes, len: u32) -> Protocol {
    if len < 5 {
        Protocol::Plain
    } else if matches!(window[0], 22 | 23) && window[1] == 3 && window[2] <= 3 {
        Protocol::Tls
    } else if len >= 9 && is_http2(window, len) {
        Protocol::Http2
    } else if is_http1(window) {
        Protocol::Http1
    } else if is_redis(window) {
        Protocol::Redis
    } else if is_memcached(window, len) {
        Protocol::Memcached
    } else if len >= 6 && is_postgres(window, len) {
        Protocol::Postgres
    } else if is_mysql(window, len) {
        Protocol::Mysql
    } else {
        Protocol::Plain
    }
}

#[inline(always)]
fn is_http1(bytes: &Bytes) -> bool {
    bytes.starts(b"GET /")
        || bytes.starts(b"POST /")
        || bytes.starts(b"PUT /")
        || bytes.starts(b"HEAD /")
        || bytes.starts(b"DELETE /")
        || bytes.starts(b"PATCH /")
        || bytes.starts(b"OPTIONS ")
        || bytes.starts(b"CONNECT ")
        || bytes.starts(b"GET http://")
        || bytes.starts(b"POST http://")
}

/// The preface; or, further on, whole headers on one of the client's streams, a ping or a
/// window update.
#[inline(always)]
fn is_http2(bytes: &Bytes, len: u32) -> bool {
    let (size, flags, stream) = (bytes.big_endian(0, 3), bytes[4], bytes.big_endian(5, 4));
    bytes.starts(b"PRI * HT")
        || size + 9 <= len
            && match bytes[3] {
                1 => size > 0 && flags & !0x29 == 4 && stream & 0x8000_0001 == 1,
                6 => size == 8 && flags <= 1 && stream == 0,
                8 => size == 4 && flags == 0,
                _ => false,
            }
}

#[inline(always)]
fn is_redis(bytes: &Bytes) -> bool {
    let (_, digits) = word::decimal(bytes.word(1));
    let after = bytes.word(1).wrapping_shr(8 * digits as u32);
    bytes[0] == b'*' && digits > 0 && word::agrees(after, b"\r\n$", 0) || bytes.starts(b"PING\r\n")
}

#[inline(always)]
fn is_memcached(bytes: &Bytes, len: u32) -> bool {
    let binary = bytes[0] == 0x80 && len >= 24 && bytes[1] <= 0x24 && bytes[5] == 0;
    binary && bytes.big_endian(8, 4) >= bytes.big_endian(2, 2)
        || bytes.starts(b"get ")
        || bytes.starts(b"gets ")
        || bytes.starts(b"set ")
        || bytes.starts(b"add ")
        || bytes.starts(b"delete ")
        || bytes.starts(b"incr ")
        || bytes.starts(b"mg ")
        || bytes.starts(b"ms ")
        || bytes.starts(b"version\r")
}

/// A start-up message, a request for encryption, or a whole `Query`, `Parse` or `Bind`.
#[inline(always)]
fn is_postgres(bytes: &Bytes, len: u32) -> bool {
    bytes.big_endian(0, 4) == len && matches!(bytes.big_endian(4, 2), 3 | 1234)
        || matches!(bytes[0], b'Q' | b'P' | b'B') && (5..len).contains(&bytes.big_endian(1, 4))
}

/// A login, which may have a TLS hello behind it; or exactly one query, execution or ping.
#[inline(always)]
fn is_mysql(bytes: &Bytes, len: u32) -> bool {
    let size = bytes.word(0) as u32 & 0xff_ffff;
    match bytes[3] {
        // A login has 19 bytes of zeros in it.
        1 => size >= 32 && size + 4 <= len && bytes.word(13) == 0 && bytes.word(21) == 0,
        0 => size + 4 == len && matches!(bytes[4], 0x03 | 0x0e | 0x16 | 0x17),
        _ => false,
    }
}
