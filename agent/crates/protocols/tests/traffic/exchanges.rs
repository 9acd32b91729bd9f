//! Valid exchanges in each protocol, written from its specification.

use trimtab_abi::Protocol;

pub const PROTOCOLS: [Protocol; 8] = [
    Protocol::Http1,
    Protocol::Http2,
    Protocol::Grpc,
    Protocol::Redis,
    Protocol::Memcached,
    Protocol::Postgres,
    Protocol::Mysql,
    Protocol::Tls,
];

pub struct Exchange {
    pub request: Vec<u8>,
    pub reply: Vec<u8>,
    pub fails: bool,
}

/// The `index`th exchange on a connection. `form` picks its shape, and `body` is any bytes.
pub fn exchange(protocol: Protocol, index: u32, form: u8, body: &[u8]) -> Exchange {
    let (form, size) = (form % 4, body.len());
    let framed = |before: String, after: &str| [before.as_bytes(), body, after.as_bytes()].concat();
    let text = |text: &str| text.as_bytes().to_vec();
    let (request, reply) = match (protocol, form) {
        (Protocol::Http1, 0) => (
            framed(
                format!(
                    "POST /a HTTP/1.1\r\ncontent-LENGTH:{size}\r\nCookie: {}\r\n\r\n",
                    "c".repeat(size)
                ),
                "",
            ),
            framed(
                format!(
                    "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length:  {size:010}\r\n\r\n"
                ),
                "",
            ),
        ),
        (Protocol::Http1, 1) => {
            let chunks = |head: &str| {
                framed(
                    format!("{head}\r\nTransfer-Encoding: chunked\r\n\r\n{:X};x=y\r\n.", size + 1),
                    "\r\n0\r\nA: b\r\n\r\n",
                )
            };
            (chunks("PUT /b HTTP/1.1"), chunks("HTTP/1.1 404 Not Found"))
        }
        (Protocol::Http1, 2) => (
            text("HEAD /c HTTP/1.1\r\n\r\n"),
            text("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n"),
        ),
        (Protocol::Http1, _) => {
            (text("GET / HTTP/1.0\n\n"), text("HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n"))
        }
        (Protocol::Http2 | Protocol::Grpc, _) => {
            http2(protocol == Protocol::Grpc, 2 * index + 1, form, body)
        }
        (Protocol::Redis, _) => {
            let reply = match form {
                0 => framed(format!("${size}\r\n"), "\r\n"),
                1 => framed(format!("*4\r\n$-1\r\n*0\r\n%1\r\n+k\r\n_\r\n${size}\r\n"), "\r\n"),
                2 => text(">2\r\n+invalidate\r\n*1\r\n$1\r\nk\r\n:12\r\n"),
                _ => text("-ERR no\r\n"),
            };
            (framed(format!("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n${size}\r\n"), "\r\n"), reply)
        }
        (Protocol::Memcached, 0) => (
            [framed(format!("set k 0 0 {size} noreply\r\n"), "\r\n"), text("get k l\r\n")].concat(),
            framed(format!("VALUE {} 0 {size}\r\n", "k".repeat(200)), "\r\nEND\r\n"),
        ),
        (Protocol::Memcached, 1) => (
            framed(format!("ms k {size} T0\r\n"), "\r\n"),
            framed(format!("VA {size} c1\r\n"), "\r\n"),
        ),
        (Protocol::Memcached, 2) => [0x80, 0x81]
            .map(|magic| {
                [&[magic, 1, 0, 0, 0, 0, 0, 0][..], &(size as u32).to_be_bytes(), &[0; 12], body]
                    .concat()
            })
            .into(),
        (Protocol::Memcached, _) => (text("incr k 1\r\n"), text("SERVER_ERROR out of memory\r\n")),
        (Protocol::Postgres, _) => {
            let message = |kind: u8, body: &[u8]| {
                [&[kind][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
            };
            let extended = [
                message(b'P', b"\0select 1\0\0\0"),
                message(b'B', body),
                message(b'E', &[0; 5]),
                message(b'S', b""),
            ];
            let rows = message(if form == 3 { b'E' } else { b'D' }, body).repeat(3);
            (
                if form == 0 { message(b'Q', b"select 1\0") } else { extended.concat() },
                [rows, message(b'Z', b"I")].concat(),
            )
        }
        (Protocol::Mysql, _) => {
            let packet = |sequence: u8, first: u8, body: &[u8]| {
                [&(body.len() as u32 + 1).to_le_bytes()[..3], &[sequence, first], body].concat()
            };
            let rows = [
                packet(1, 1, b""),
                packet(2, 3, body),
                packet(3, 1, body),
                packet(4, 0xfe, &[0; 6]),
            ]
            .concat();
            (packet(0, 3, body), if form == 3 { packet(1, 0xff, body) } else { rows })
        }
        _ => (
            record(23, &[body, &[0; 100]].concat()),
            record(23, &[body, &[0; 100]].concat()).repeat(usize::from(form) + 1),
        ),
    };
    Exchange { request, reply, fails: form == 3 && protocol != Protocol::Tls }
}

pub fn record(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind, 3, 3][..], &(body.len() as u16).to_be_bytes(), body].concat()
}

fn http2(grpc: bool, stream: u32, form: u8, body: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let frame = |kind: u8, flags: u8, stream: u32, body: &[u8]| {
        [&(body.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), body]
            .concat()
    };
    let (headers, data) = (
        |end: u8, block: &[u8]| frame(1, 4 | end, stream, block),
        |end, body: &[u8]| frame(0, end, stream, body),
    );
    let ping = frame(6, 0, 0, &[0; 8]);
    let preface = if stream == 1 {
        [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &frame(4, 0, 0, b"")].concat()
    } else {
        Vec::new()
    };
    let message = [&[0][..], &(body.len() as u32).to_be_bytes(), body].concat();
    let request =
        if grpc { [headers(0, b"\x83"), data(1, &message)].concat() } else { headers(1, b"\x82") };
    let reply = match (grpc, form) {
        (true, 3) => headers(1, b"\x88\xbe"),
        (true, _) => [headers(0, b"\x88"), data(0, &message), headers(1, b"\xbe")].concat(),
        // A literal status, as text or in the Huffman code.
        (false, 3) => headers(
            1,
            [&b"\x48\x03503"[..], b"\x20\x48\x83\x6c\x0c\xff", b"\x48\x83\x68\x4f\xff"]
                [body.len() % 3],
        ),
        (false, 2) => headers(1, b"\x48\x82\x64\x01"),
        (false, _) => [headers(0, b"\x88"), ping.clone(), data(0, body), data(1, b"")].concat(),
    };
    ([preface, request, ping.clone()].concat(), [ping, reply].concat())
}
