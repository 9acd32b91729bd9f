use crate::SECOND;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use trimtab_control::Cores;
use trimtab_control::plan::{Curve, ResourceModel};

/// Loads from 100 to 1,000 a second, with 2% noise in the use.
fn learn(mut model: ResourceModel, cores: impl Fn(u32, f64) -> f64) -> (ResourceModel, Curve) {
    let mut random = SmallRng::seed_from_u64(1);
    for nth in 0..120 {
        let rate = random.random_range(100.0..1000.0);
        model.observe(SECOND, rate, Cores(cores(nth, rate) * random.random_range(0.98..1.02)));
    }
    let curve = model.curve().unwrap_or_else(|| panic!("no curve"));
    (model, curve)
}

fn near(value: f64, truth: f64) -> bool {
    (value / truth - 1.0).abs() < 0.05
}

#[test]
fn outliers_do_not_bend_the_line() {
    let spiked =
        |nth, rate| 0.1 + rate / 1e3 + if nth % 15 == 0 { f64::from(nth) / 30.0 } else { 0.0 };
    let (_, curve) = learn(ResourceModel::new(SECOND), spiked);
    assert!(
        near(curve.slope, 1e-3) && near(curve.idle.0, 0.1) && curve.knee.is_none(),
        "{curve:?}"
    );
}

#[test]
fn it_finds_the_knee() {
    let (_, curve) = learn(ResourceModel::new(SECOND), |_, rate| 0.1 + rate.min(600.0) / 1e3);
    assert!(curve.knee.is_some_and(|knee| near(knee, 600.0)), "{curve:?}");
    assert!(near(curve.cores(300.0).0, 0.4) && near(curve.cores(5000.0).0, 0.7), "{curve:?}");
}

#[test]
fn it_follows_a_release_that_costs_more() {
    let (model, _) = learn(ResourceModel::new(SECOND), |_, rate| rate / 1e3);
    assert!(near(learn(model, |_, rate| rate / 500.0).1.slope, 2e-3));
}

#[test]
fn a_load_that_never_varied_is_scaled_in_proportion() {
    let mut model = ResourceModel::new(SECOND);
    model.observe(SECOND, 0.0, Cores(0.0));
    assert_eq!(model.curve(), None);
    (0..200).for_each(|nth| model.observe(SECOND, 200.0 + f64::from(nth % 3), Cores(0.3)));
    assert!(model.curve().is_some_and(|curve| near(curve.cores(400.0).0, 0.6)));
}

#[test]
fn a_quiet_night_leaves_what_the_day_taught() {
    let (mut model, _) = learn(ResourceModel::new(SECOND), |_, rate| 0.1 + rate / 1e3);
    (0..1000).for_each(|nth| model.observe(SECOND, f64::from(nth % 2), Cores(0.1)));
    assert!(model.curve().is_some_and(|curve| near(curve.slope, 1e-3)));
}
