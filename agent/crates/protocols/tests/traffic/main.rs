//! Each protocol's state machine, fed valid traffic cut anywhere, and random bytes.

mod exchanges;
mod wire;

use exchanges::{PROTOCOLS, exchange, record};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use trimtab_abi::{Count, Protocol};
use wire::Wire;

const GET: &[u8] = b"GET / HTTP/1.1\r\n\r\n";
const OK: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

fn forms() -> impl Strategy<Value = Vec<(u8, Vec<u8>)>> {
    vec((any::<u8>(), vec(any::<u8>(), 0..700)), 1..10)
}

/// Sends `bytes` in pieces of the given sizes in turn. Every other piece is retransmitted.
fn send_cut(wire: &mut Wire, reply: bool, mut bytes: &[u8], sizes: &[usize]) {
    for (turn, size) in sizes.iter().cycle().enumerate() {
        let Some(piece) =
            bytes.split_off(..bytes.len().min(*size)).filter(|piece| !piece.is_empty())
        else {
            return;
        };
        if turn % 2 == 1 {
            wire.deliver(reply, piece, false);
        }
        wire.send(reply, piece);
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn valid_traffic_is_timed_exactly_wherever_it_is_cut(
        protocol in select(&PROTOCOLS), forms in forms(), depth in 1..6_usize,
        sizes in vec(prop_oneof![1..10_usize, 1..2000_usize], 1..6),
    ) {
        let (mut wire, mut all) = (Wire::new(protocol), Vec::new());
        all.extend((0..).zip(&forms).map(|(index, (form, body))| exchange(protocol, index, *form, body)));
        for (number, batch) in all.chunks(if protocol.timed_by_turn() { 1 } else { depth }).enumerate() {
            let requests: Vec<u8> = batch.iter().flat_map(|each| each.request.clone()).collect();
            // TLS is always recognised from its bytes, so its first record's header comes whole.
            let (opening, rest) = requests.split_at(if protocol == Protocol::Tls && number == 0 { 5 } else { 0 });
            wire.send(false, opening);
            send_cut(&mut wire, false, rest, &sizes);
            wire.wait(1000);
            send_cut(&mut wire, true, &batch.iter().flat_map(|each| each.reply.clone()).collect::<Vec<_>>(), &sizes);
            wire.wait(77_000);
        }
        wire.deliver(true, b"", true);
        let (sent, failed) = (all.len() as u64, all.iter().filter(|each| each.fails).count() as u64);
        let counts = [Count::Arrivals, Count::Settled, Count::Errors, Count::LatencyUs, Count::Lost, Count::Aborts].map(|count| wire.count(count));
        prop_assert_eq!((counts, wire.samples()), ([sent, sent, failed, 1000 * (sent - failed), 0, 0], sent - failed));
    }

    #[test]
    fn each_protocol_is_recognised_at_the_start_or_in_mid_connection(
        protocol in select(&PROTOCOLS), form: u8, body in vec(any::<u8>(), 8..200), index in 0..3_u32,
    ) {
        let (mut wire, sample) = (Wire::new(Protocol::Undecided), exchange(protocol, index, form, &body));
        wire.send(false, &sample.request);
        // gRPC shows itself only after its first headers.
        prop_assert_eq!(wire.kernel.counters.counts.seen(if protocol == Protocol::Grpc { Protocol::Http2 } else { protocol }), 1);
    }

    #[test]
    fn random_bytes_break_nothing_and_leave_nothing_in_flight(
        protocol in select([&PROTOCOLS[..], &[Protocol::Undecided, Protocol::Plain]].concat()), forms in forms(),
        damage in vec((any::<prop::sample::Index>(), any::<u8>()), 0..8), noise in vec((any::<bool>(), vec(any::<u8>(), 1..300)), 0..8),
    ) {
        let mut wire = Wire::new(protocol);
        let valid = (0..).zip(&forms).map(|(index, (form, body))| exchange(protocol, index, *form, body));
        let mut segments: Vec<_> = valid.flat_map(|each| [(false, each.request), (true, each.reply)]).collect();
        for (turn, (at, byte)) in damage.iter().enumerate() {
            let count = segments.len();
            *at.get_mut(&mut segments[turn % count].1) = *byte;
        }
        for (reply, bytes) in segments.iter().chain(&noise) {
            wire.send(*reply, bytes);
            wire.wait(10);
        }
        wire.deliver(true, b"", true);
        prop_assert_eq!(wire.count(Count::Arrivals), wire.count(Count::Settled));
        prop_assert!(wire.samples() <= wire.count(Count::Arrivals));
    }
}

#[test]
fn a_deep_pipeline_keeps_its_times_through_a_stall() {
    let mut wire = Wire::new(Protocol::Undecided);
    for _ in 0..5000 {
        wire.send(false, GET);
        wire.wait(20);
    }
    wire.send(true, &OK.repeat(5000));
    assert_eq!((wire.samples(), wire.count(Count::Lost)), (5000, 0));
    assert!((wire.count(Count::LatencyUs) / 5000).abs_diff(50_000) < 500);
}

#[test]
fn a_gap_is_harmless_in_a_body_and_counted_anywhere_else() {
    let mut wire = Wire::new(Protocol::Undecided);
    wire.send(false, b"POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\n123");
    wire.lose(false, b"456");
    wire.send(false, b"789");
    wire.send(true, OK);
    assert_eq!((wire.samples(), wire.count(Count::Lost)), (1, 0));
    wire.lose(false, b"GET / HT");
    for (reply, bytes) in [(false, &b"TP/1.1\r\n\r\n"[..]), (true, OK), (false, GET), (true, OK)] {
        wire.send(reply, bytes);
    }
    assert_eq!((wire.samples(), wire.count(Count::Lost)), (2, 1));
}

#[test]
fn a_reply_with_no_length_ends_with_its_connection() {
    let mut wire = Wire::new(Protocol::Undecided);
    wire.send(false, GET);
    wire.send(true, b"HTTP/1.0 200 OK\r\n\r\nsome");
    wire.wait(900);
    wire.deliver(true, b"more", true);
    assert_eq!(
        [wire.samples(), wire.count(Count::LatencyUs), wire.count(Count::Aborts)],
        [1, 900, 0]
    );
}

#[test]
fn a_flood_of_health_checks_is_load() {
    let mut wire = Wire::new(Protocol::Undecided);
    wire.wait(6000);
    for _ in 0..1000 {
        wire.send(false, b"*1\r\n$4\r\nPING\r\n");
        wire.send(true, b"+PONG\r\n");
        wire.wait(100);
    }
    assert_eq!([wire.count(Count::HealthChecks), wire.samples()], [100, 900]);
}

#[test]
fn a_grpc_health_check_is_not_a_request() {
    let seen = |path: &[u8]| {
        let block = [b"\x83\x86\x45", &[0x80 | path.len() as u8][..], path].concat();
        let headers = [&[0, 0, block.len() as u8, 1, 4, 0, 0, 0, 1][..], &block].concat();
        let mut wire = Wire::new(Protocol::Undecided);
        wire.send(false, &[b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", &headers[..]].concat());
        wire.send(true, b"\0\0\x01\x01\x05\0\0\0\x01\x88");
        [wire.count(Count::HealthChecks), wire.count(Count::Arrivals), wire.samples()]
    };
    // `/grpc.health.v1.Health/Check` in the Huffman code, and another path as long.
    let check =
        b"\x62\x6b\x2b\x22\xf3\x94\x74\x26\x75\xfb\x85\x7c\x65\x1d\x09\x9d\x8b\xd3\x94\x9d\x7f";
    assert_eq!([seen(check), seen(&[0x62; 21])], [[1, 0, 0], [0, 1, 1]]);
}

#[test]
fn a_session_ticket_never_shows_as_a_fast_sample() {
    let mut wire = Wire::new(Protocol::Undecided);
    wire.send(false, &record(22, &[&[1][..], &[0; 200]].concat()));
    wire.send(true, &[record(22, &[2; 90]), record(23, &[0; 900])].concat());
    wire.send(false, &[record(20, &[1]), record(23, &[0; 69]), record(23, &[0; 120])].concat());
    wire.send(true, &record(23, &[0; 250]).repeat(2));
    assert_eq!(wire.samples(), 0);
    wire.wait(40_000);
    wire.send(true, &record(23, &[0; 2000]));
    assert_eq!([wire.samples(), wire.count(Count::LatencyUs)], [1, 40_000]);
}
