use trimtab_control::policy::mfac::{Law, Mfac, Tuning};

/// Two resources in series, which are equally useful. The target is 1. Returns the allocations
/// and the latency that it settles on.
fn settle(law: Law, prices: [f64; 2]) -> ([f64; 2], f64) {
    let latency = |[a, b]: [f64; 2]| 1.0 / a + 1.0 / b;
    let mut mfac = Mfac::new(Tuning { law, damping: 1.0, inertia: 0.01, first_slope: -0.5 });
    let (mut amounts, mut last) = ([8.0_f64, 8.0], Vec::new());
    for step in 0..600 {
        // Slopes can be told apart only if the inputs sometimes move apart.
        let dither = if step % 2 == 0 { [1.03, 1.0] } else { [1.0, 1.03] };
        let tried = [0, 1].map(|at| amounts[at] * dither[at]);
        let costs = [0, 1].map(|at| 0.02 * prices[at] * amounts[at]);
        let change = mfac.step(tried.map(f64::ln), latency(tried).ln(), 0.0, costs);
        amounts = [0, 1].map(|at| amounts[at] * change[at].exp());
        last.push(latency(tried));
    }
    let tail = &last[550..];
    assert!(
        tail.iter().all(|each| (each / tail[0] - 1.0).abs() < 0.03),
        "it still swings: {tail:?}"
    );
    (amounts, tail.iter().sum::<f64>() / tail.len() as f64)
}

#[test]
fn it_settles_on_the_target_with_more_of_the_cheaper_resource() {
    for prices in [[1.0, 4.0], [4.0, 1.0], [1.0, 1.0]] {
        let (amounts, latency) = settle(Law::Exact, prices);
        // The cheapest mix has amounts in the inverse ratio of the prices' square roots.
        let best_ratio = (prices[1] / prices[0]).sqrt();
        assert!((latency - 1.0).abs() < 0.01, "{latency}");
        assert!(
            (amounts[0] / amounts[1] / best_ratio - 1.0).abs() < 0.15,
            "{amounts:?} at {prices:?}"
        );
    }
}

#[test]
fn the_published_law_settles_above_the_target() {
    assert!(settle(Law::Published, [1.0, 4.0]).1 > 1.03);
}
