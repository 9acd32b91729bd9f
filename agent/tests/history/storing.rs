//! Rolling up, and the bounds.

use crate::{DAY, decision, total};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::tempdir;
use trimtab::history::{
    Budget, Distribution, Entry, Error, FILE_NAME, Kind, Reader, Step, Store, Sums,
};
use trimtab_control::{Cores, Statistic};

const START: i64 = 20_000 * DAY;

fn seeded(cases: u32) -> ProptestConfig {
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(6), None);
    ProptestConfig { cases, rng_seed, failure_persistence, ..ProptestConfig::default() }
}

fn requests(count: i64, latency_us: u32) -> Sums {
    let mut sums = Sums::steady(5.0, count as f64, Cores(0.2));
    sums.latency.add(latency_us, count);
    sums
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_distribution_survives_its_bytes(counts in prop::collection::vec((0u32..27, any::<i64>()), 0..20)) {
        let mut all = Distribution::default();
        counts.iter().for_each(|(power, count)| all.add(1 << power, *count));
        prop_assert_eq!(Distribution::from_bytes(&all.to_bytes()), Some(all));
    }

    #[test]
    fn any_bytes_give_a_distribution_or_none(bytes in prop::collection::vec(any::<u8>(), 0..500)) {
        let median = Distribution::from_bytes(&bytes).and_then(|all| all.percentile(50.0));
        prop_assert!(median.is_none_or(f64::is_finite));
    }
}

proptest! {
    #![proptest_config(seeded(10))]

    #[test]
    fn every_sample_counts_once_whatever_the_clock_does(
        jumps in prop::collection::vec(prop_oneof![4 => 0i64..70, 2 => -2000i64..2000, 1 => -400 * DAY..400 * DAY], 1..60),
    ) {
        let (folder, mut at, mut expected) = (tempdir().unwrap(), START, Sums::default());
        let mut store = Store::open(folder.path()).unwrap();
        for (count, jump) in (1..).zip(jumps) {
            at += jump;
            let sums = requests(count, 100 * count as u32);
            expected.merge(&sums);
            store.add_samples(Step::FiveSeconds, at, &[("web", sums)]).unwrap();
        }
        for step in Step::ALL {
            prop_assert_eq!(&total(folder.path(), "web", step), &expected);
        }
    }
}

#[test]
fn a_long_percentile_is_of_the_requests_and_not_of_percentiles() {
    let folder = tempdir().unwrap();
    let mut store = Store::open(folder.path()).unwrap();
    // One busy hour holds 2% of the requests, and they pass what 32 bits can count.
    for hour in 0..100 {
        let sums = if hour == 7 { requests(2 << 30, 500_000) } else { requests(1 << 30, 1000) };
        store.add_samples(Step::FiveSeconds, START + 3600 * hour, &[("web", sums)]).unwrap();
    }
    let all = total(folder.path(), "web", Step::ThreeHours);
    let [p50, p99] = [50.0, 99.0].map(|it| all.statistic(Statistic::Percentile(it)).unwrap().0);
    assert!((p50 - 1.0).abs() < 0.04 && (p99 - 500.0).abs() < 20.0, "{p50} {p99}");
}

#[test]
fn old_samples_are_only_at_coarser_steps() {
    let folder = tempdir().unwrap();
    let mut store = Store::open(folder.path()).unwrap();
    let end = START + 2 * 3600 + 35;
    for at in (START + 20..end).step_by(5) {
        store.add_samples(Step::FiveSeconds, at, &[("web", requests(10, 1000))]).unwrap();
    }
    let reader = Reader::open(folder.path()).unwrap();
    assert_eq!(reader.finest_step(end - 3600).unwrap(), Step::FiveSeconds);
    assert_eq!(reader.finest_step(0).unwrap(), Step::Minute);
    let points = reader.finest_arrivals(&reader.services().unwrap()[0], 0).unwrap();
    assert_eq!(points.iter().map(|it| it.requests as i64).sum::<i64>(), 2 * (end - START - 20));
    assert_eq!([&points[1], &points[points.len() - 1]].map(|it| it.seconds), [60.0, 5.0]);
}

#[test]
fn a_thousand_services_keep_to_the_budget_and_keep_the_longest_step() {
    let (folder, budget) = (tempdir().unwrap(), Budget { bytes: 2_000_000, events: 5000 });
    let mut store = Store::with_budget(folder.path(), budget).unwrap();
    let names: Vec<String> = (0..1000).map(|number| format!("web-{number}")).collect();
    for at in (START..).step_by(1000).take(30) {
        let samples: Vec<_> = names.iter().map(|name| (&**name, requests(10, 1000))).collect();
        let entries: Vec<_> = names.iter().map(|name| (&**name, decision(at, "raise"))).collect();
        store.add_samples(Step::FiveSeconds, at, &samples).unwrap();
        store.add_entries(&entries).unwrap();
    }
    store.close().unwrap();
    let bytes = folder.path().join(FILE_NAME).metadata().unwrap().len();
    // Unbounded it would be 9 MB. One write and its roll-ups may pass the budget.
    assert!(bytes < 2_400_000, "{bytes}");
    assert_eq!(total(folder.path(), "web-999", Step::ThreeHours).requests, 300);
}

#[test]
fn a_busy_service_pushes_out_only_its_own_decisions() {
    let folder = tempdir().unwrap();
    let budget = Budget { events: 100, ..Budget::default() };
    let mut store = Store::with_budget(folder.path(), budget).unwrap();
    let state = Entry { kind: Kind::State, resource: None, ..decision(START, "breaching") };
    store.add_entries(&[("quiet", decision(START, "lower")), ("busy", state.clone())]).unwrap();
    let flood: Vec<_> = (0..1000).map(|at| ("busy", decision(START + at, "raise"))).collect();
    store.add_entries(&flood).unwrap();
    let reader = Reader::open(folder.path()).unwrap();
    let [busy, quiet] = ["busy", "quiet"]
        .map(|name| reader.entries(&reader.service(name).unwrap().unwrap(), 0, 9999).unwrap());
    assert_eq!((busy.len(), quiet.len()), (99, 1));
    assert_eq!((&busy[0], &busy[98]), (&state, &flood[999].1));
}

#[test]
fn a_reader_that_never_lets_go_stops_no_write_until_the_log_is_full() {
    let folder = tempdir().unwrap();
    let mut store = Store::open(folder.path()).unwrap();
    let other = rusqlite::Connection::open(folder.path().join(FILE_NAME)).unwrap();
    other.execute_batch("BEGIN; CREATE TEMP TABLE seen AS SELECT * FROM events").unwrap();
    let batch = vec![("web", decision(START, &"x".repeat(1000))); 1000];
    let written = (0..30).take_while(|_| store.add_entries(&batch).is_ok()).count();
    assert!((8..15).contains(&written), "{written}");
    std::assert_matches!(store.add_entries(&batch), Err(Error::Held));
    drop(other);
    store.add_entries(&batch).unwrap();
}
