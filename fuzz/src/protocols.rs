//! One connection's segments, in any order, with gaps and retransmissions.

#[allow(dead_code, reason = "the crate's own tests use the rest")]
#[path = "../../agent/crates/protocols/tests/traffic/exchanges.rs"]
mod exchanges;
#[allow(dead_code, reason = "the crate's own tests use the rest")]
#[path = "../../agent/crates/protocols/tests/traffic/wire.rs"]
mod wire;

use crate::script;
use exchanges::{PROTOCOLS, exchange, record};
use trimtab_abi::{Count, Prefix, Protocol};
use wire::Wire;

const REPLY: u8 = 1;
const LOST: u8 = 2;
const REPEATED: u8 = 4;
const FIN: u8 = 8;

/// The first step names the protocol that the config pins, and a path that it excludes. In each
/// of the others, the upper flags give the wait before it.
pub fn run(input: &[u8]) -> bool {
    let mut steps = script::steps(input);
    let (pinned, path) = steps.next().unwrap_or_default();
    let pinned = Protocol::NAMED.get(usize::from(pinned));
    let mut wire = Wire::new(pinned.map_or(Protocol::Undecided, |(protocol, _)| *protocol));
    if (1..=trimtab_abi::MAX_PATH_BYTES).contains(&path.len()) {
        wire.kernel.rules.paths = [Prefix::new(path, 8 * path.len())].into_iter().collect();
    }
    for (flags, bytes) in steps {
        let reply = flags & REPLY != 0;
        wire.wait(1 << (2 * (flags >> 4)));
        if flags & LOST == 0 {
            wire.deliver(reply, bytes, flags & FIN != 0);
        }
        if flags & REPEATED == 0 {
            wire.lose(reply, bytes);
        }
    }
    wire.deliver(true, b"", true);
    // A request that stayed in flight would count as slow for ever.
    assert_eq!(wire.count(Count::Arrivals), wire.count(Count::Settled));
    assert!(wire.samples() <= wire.count(Count::Arrivals));
    wire.samples() > 0
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut all = Vec::new();
    for protocol in PROTOCOLS {
        let each = (0..4).map(|form| exchange(protocol, form.into(), form, b"some body"));
        let turns = Vec::from_iter(each.map(|it| [it.request, it.reply]));
        let pinned = Protocol::NAMED.iter().position(|(named, _)| *named == protocol);
        all.extend([pinned, None].map(|pinned| conversation(pinned, &turns)));
    }
    let text = |turn: [&str; 2]| turn.map(|text| text.as_bytes().to_vec());
    let ok = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
    let plain = text(["GET / HTTP/1.1\r\n\r\n", ok]);
    let odd = [
        ["GET /healthz HTTP/1.1\r\nUser-Agent: kube-probe/1\r\n\r\n", ok],
        ["GET /poll HTTP/1.1\r\n\r\n", ok],
        ["PUT / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n", ok],
        ["GET / HTTP/1.1\r\nUpgrade: websocket\r\n\r\n", "HTTP/1.1 101 Switching\r\n\r\n"],
        ["GET / HTTP/1.1\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"],
    ];
    all.extend(odd.map(|turn| conversation(None, &[plain.clone(), text(turn)])));
    let commands = [
        ["*2\r\n$3\r\nGET\r\n$1\r\nk\r\n", "_\r\n"],
        ["*1\r\n$4\r\nPING\r\n", "+PONG\r\n"],
        ["*3\r\n$5\r\nBLPOP\r\n$1\r\nk\r\n$1\r\n0\r\n", "*-1\r\n"],
        ["*2\r\n$9\r\nSUBSCRIBE\r\n$1\r\nk\r\n", ":1\r\n"],
    ];
    all.push(conversation(None, &commands.map(text)));
    let check = b"\0\0\x10\x01\x04\0\0\0\x01\x83\x86\x45\x95\x62\x6b\x2b\x22\xf3\x94\x74\x26\x75\xfb\x85\x7c";
    let check = [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], check].concat();
    let call = exchange(Protocol::Grpc, 1, 0, b"");
    all.push(conversation(None, &[[check, Vec::new()], [call.request, call.reply]]));
    let handshake = [record(22, b"\x01\0\0\x09\0\x10\0\x05\0\x03\x02h1"), record(22, &[2; 40])];
    let data = [record(23, &[0; 120]), record(23, &[0; 700])];
    all.push(conversation(None, &[handshake, data.clone(), data]));
    all
}

fn conversation(pinned: Option<usize>, turns: &[[Vec<u8>; 2]]) -> Vec<u8> {
    let first = (pinned.map_or(u8::MAX, |at| at as u8), b"/poll".to_vec());
    let segments = turns.iter().flat_map(|turn| [0x40, 0x40 | REPLY].into_iter().zip(turn.clone()));
    script::write([first].into_iter().chain(segments))
}
