use crate::*;
use proptest::prelude::*;
use trimtab_cluster::{Dropped, KeyError, MAX_PACKET};

/// A packet that is on its way to a node, and that node.
fn intercept(network: &mut Network) -> (usize, Vec<u8>) {
    network.until(seconds(60), |network| !network.in_flight.is_empty());
    network.in_flight.pop().map_or_default(|(_, to, packet)| (to, packet))
}

/// What is counted, and whether anything is done in answer.
fn deliver(network: &mut Network, to: usize, packet: &[u8]) -> (Vec<&'static str>, bool) {
    let mut result = (Vec::new(), false);
    network.act(to, |peer, now| {
        let before = peer.dropped();
        peer.receive(now, packet);
        let pairs = Dropped::by_cause(&peer.dropped()).into_iter().zip(before.by_cause());
        let risen = pairs.filter(|(after, before)| after != before).map(|(after, _)| after.0);
        result = (risen.collect(), !peer.take_outputs().is_empty());
    });
    result
}

#[test]
fn a_packet_is_good_once_and_for_one_run_of_one_node() {
    let mut network = launch(prepare(3, 1));
    let (to, packet) = intercept(&mut network);
    assert_eq!(deliver(&mut network, (to + 1) % 3, &packet), (vec!["misdirected"], false));
    assert_eq!(deliver(&mut network, to, &packet).0, [""; 0]);
    assert_eq!(deliver(&mut network, to, &packet), (vec!["replayed"], false));
    network.start(to);
    assert_eq!(deliver(&mut network, to, &packet), (vec!["misdirected"], false));
}

#[test]
fn a_change_to_any_byte_or_to_the_length_is_counted_and_does_nothing() {
    let mut network = launch(prepare(3, 2));
    let (to, packet) = intercept(&mut network);
    for at in 0..packet.len() {
        let mut changed = packet.clone();
        changed[at] ^= 0x10;
        let cause = if at == 0 { "other_version" } else { "unauthenticated" };
        assert_eq!(deliver(&mut network, to, &changed), (vec![cause], false));
        let cause = if at <= 41 { "malformed" } else { "unauthenticated" };
        assert_eq!(deliver(&mut network, to, &packet[..at]), (vec![cause], false));
    }
    assert_eq!(deliver(&mut network, to, &[1; MAX_PACKET + 1]), (vec!["oversized"], false));
    assert_eq!(deliver(&mut network, to, &packet).0, [""; 0]);
}

#[test]
fn a_key_file_may_be_saved_any_usual_way_and_a_mistake_names_its_line() {
    let key = Keys::encode(&[7; 32]);
    assert!(Keys::parse(&format!("\u{feff}# new\r\n  {key} \r\n\r\n{key}")).is_ok());
    let mistake = |text: &str| Keys::parse(text).err();
    assert_eq!(mistake("# none\n"), Some(KeyError::Empty));
    assert_eq!(mistake(&format!("{key}\nc2hvcnQ=")), Some(KeyError::Line(2)));
    assert_eq!(mistake(&format!("{key}\n").repeat(5)), Some(KeyError::TooMany));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn noise_is_counted_and_does_nothing(noise in prop::collection::vec(any::<u8>(), 0..2000)) {
        let mut network = prepare(1, 1);
        network.start(0);
        let (counted, answered) = deliver(&mut network, 0, &noise);
        prop_assert_eq!((counted.len(), answered), (1, false));
    }
}
