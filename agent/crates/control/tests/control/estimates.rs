use proptest::collection::vec;
use proptest::prelude::*;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use trimtab_abi::Counters;
use trimtab_control::estimate::{LowPass, Measurement, QueueModel, fuzzy};
use trimtab_control::{Cores, Histogram};

const COST: f64 = 0.002;
const TRANSIT: f64 = 0.003;
const IDLE: f64 = 0.01;

/// One window of a single server with Poisson arrivals and exponential work.
fn window(random: &mut SmallRng, rate: f64, cost: f64, seconds: f64) -> Measurement {
    let mut draw = |mean: f64| -mean * (1.0 - random.random::<f64>()).ln();
    let (requests, mut wait, mut work, mut waited) = ((rate * seconds).round(), 0.0, 0.0, 0.0);
    for _ in 0..requests as u32 {
        let own = draw(cost);
        (work, waited) = (work + own, waited + wait + own);
        wait = (wait + own - draw(1.0 / rate)).max(0.0);
    }
    Measurement {
        seconds,
        requests,
        used: Cores(IDLE + work / seconds),
        latency: Some(TRANSIT + waited / requests),
    }
}

#[test]
fn the_model_predicts_the_next_window_within_five_percent() {
    let mut random = SmallRng::seed_from_u64(1);
    let mut model = QueueModel::new(&window(&mut random, 100.0, COST, 30.0), true);
    let mut errors = Vec::new();
    for _ in 0..300 {
        let rate = random.random_range(50.0..300.0);
        let (predicted, measured) = (model.latency(rate), window(&mut random, rate, COST, 30.0));
        errors.extend(measured.latency.map(|latency| (predicted / latency - 1.0).abs()));
        model.update(&measured);
    }
    let error = errors[20..].iter().sum::<f64>() / errors[20..].len() as f64;
    println!("mean error {error:.4}, cost {:.5}", model.cost());
    assert!(error < 0.05 && (model.cost() / COST - 1.0).abs() < 0.05);
}

#[test]
fn a_slow_dependency_is_not_learned_as_cpu_and_dearer_requests_are() {
    let mut random = SmallRng::seed_from_u64(2);
    let mut model = QueueModel::new(&window(&mut random, 100.0, COST, 1.0), true);
    let mut run = |cost, delay, seconds| {
        for _ in 0..seconds {
            let measured = window(&mut random, 100.0, cost, 1.0);
            model.update(&Measurement {
                latency: measured.latency.map(|latency| latency + delay),
                ..measured
            });
        }
        model.demand(100.0).0 / (IDLE + 100.0 * cost)
    };
    for ratio in [run(COST, 0.0, 60), run(COST, 0.5, 5), run(2.0 * COST, 0.5, 5)] {
        assert!((ratio - 1.0).abs() < 0.15, "{ratio}");
    }
}

#[test]
fn the_fuzzy_rules_go_the_way_of_the_paper_s_table() {
    let directions = |mean, variance| {
        let factors = fuzzy::infer(mean, variance);
        (factors.process.total_cmp(&1.0) as i8, factors.measurement.total_cmp(&1.0) as i8)
    };
    assert_eq!(
        [directions(0.0, 0.0), directions(0.7, 1.0), directions(0.0, 5.0), directions(3.0, 9.0)],
        [(1, -1), (0, 0), (-1, 1), (1, 1)]
    );
}

proptest! {
    #[test]
    fn the_fuzzy_factors_are_positive_and_bounded(mean in 0.0..1e6, variance in 0.0..1e6) {
        let factors = fuzzy::infer(mean, variance);
        prop_assert!([factors.process, factors.measurement].iter().all(|factor| (0.25..=16.0).contains(factor)));
    }

    #[test]
    fn the_low_pass_stays_between_its_inputs_and_ends_at_a_steady_one(inputs in vec((-1e3..1e3, 0.001..5.0), 1..40)) {
        let mut filter = LowPass::new(2.0);
        for (input, seconds) in inputs {
            let before: f64 = filter.value().unwrap_or(input);
            prop_assert!((before.min(input) - 1e-9..=before.max(input) + 1e-9).contains(&filter.update(input, seconds)));
        }
        prop_assert!(((0..60).map(|_| filter.update(7.0, 1.0)).fold(0.0, |_, last| last) - 7.0_f64).abs() < 1e-3);
    }

    #[test]
    fn the_model_stays_finite_on_any_measurements(windows in vec((0.5..10.0, 0..1_000_000_u32, 0..20_u32, 0.0..64.0, prop::option::of(1e-6..100.0)), 2..60)) {
        let mut all = windows.into_iter().map(|(seconds, requests, shift, used, latency)| Measurement { seconds, requests: (requests >> shift).into(), used: Cores(used), latency });
        let mut model = QueueModel::new(&all.next().unwrap(), true);
        for measured in all {
            model.update(&measured);
            prop_assert!(model.cost() > 0.0 && model.demand(100.0).0.is_finite() && model.latency(100.0).is_finite());
        }
    }

    #[test]
    fn a_percentile_is_within_a_bucket_of_the_truth(mut times in vec(1..10_000_000_u32, 1..300), percent in 1.0..99.9_f64, start: u32) {
        let before = Counters { latency: [start; _], ..Counters::default() };
        let mut after = before;
        times.iter().for_each(|us| after.record_latency(*us));
        times.sort_unstable();
        let truth = f64::from(times[(times.len() as f64 * percent / 100.0).ceil() as usize - 1]);
        let found = Histogram::between(&before.latency, &after.latency).percentile(percent).unwrap().0 * 1e3;
        prop_assert!((found - truth).abs() <= (truth / 16.0).max(1.0) + 1e-6);
    }
}
