use proptest::prelude::*;
use trimtab_abi::{Bank, Prefix, Prefixes, Tripwire, buckets};

proptest! {
    #[test]
    fn a_time_lies_within_its_narrow_bucket(raw: u32, shift in 5..32_u32) {
        let us = raw >> shift;
        let index = buckets::index(us);
        let (start, end) = (buckets::start_us(index), buckets::start_us(index + 1));
        prop_assert!(index < buckets::COUNT && (start..end).contains(&us));
        prop_assert!(end - start <= (start / 16).max(1));
    }

    #[test]
    fn a_prefix_matches_on_its_leading_bits_alone(bytes: [u8; 32], bits in 0..=256_usize, flipped in 0..256_usize) {
        let set: Prefixes = [Prefix::new(&bytes, bits)].into_iter().collect();
        let mut other = bytes;
        other[flipped / 8] ^= 0x80 >> (flipped % 8);
        prop_assert_eq!(set.contains(&bytemuck::cast(other)), flipped >= bits);
    }
}

#[test]
fn the_longest_time_has_the_last_bucket() {
    assert_eq!(buckets::index(u32::MAX), buckets::COUNT - 1);
}

#[test]
fn only_a_surge_raises_alarms_and_they_are_rate_limited() {
    let tripwire = Tripwire { interval_ns: 1_000_000, depth_ns: 5_000_000 };
    let alarms_in_a_second = |gap_ns: u64| {
        let mut bank = Bank::default();
        (0..1_000_000_000 / gap_ns)
            .filter_map(|at| bank.arrive(&tripwire, 1, Bank::QUIET_NS[0] + at * gap_ns))
            .count() as u64
    };
    assert_eq!(alarms_in_a_second(1_001_000), 0);
    assert!((50..=1_000_000_000 / Bank::QUIET_NS[0]).contains(&alarms_in_a_second(10_000)));
}
