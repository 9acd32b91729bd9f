use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use trimtab_sim::autoscalers::{NAMES, Reading, named};

/// The target for each demand and supply, 30 s apart from `start`.
fn play(name: &str, start: u64, readings: impl IntoIterator<Item = (u64, u64)>) -> Vec<u64> {
    let mut autoscaler = named(name).expect("a known autoscaler");
    let readings = (start + 30..).step_by(30).zip(readings);
    readings
        .map(|(seconds, (demand, supply))| autoscaler.target(Reading { seconds, demand, supply }))
        .collect()
}

#[test]
fn react_grows_past_demand_and_shrinks_below_it() {
    assert_eq!(play("react", 0, [(70, 70), (68, 70), (60, 70), (1, 70)]), [72, 70, 58, 0]);
}

#[test]
fn reg_follows_a_parabola_exactly_even_after_a_year() {
    let demands: Vec<u64> = (0..100).map(|step| 10_000 - step * step).collect();
    for start in [0, 365 * 86_400] {
        assert_eq!(play("reg", start, demands.iter().map(|demand| (*demand, 20_000))), demands);
    }
}

#[test]
fn reg_asks_for_nothing_when_its_fit_is_above_supply() {
    let readings = std::iter::repeat_n((100, 100), 30).chain([(10, 20)]);
    assert_eq!(play("reg", 0, readings).pop(), Some(0));
}

#[test]
fn adapt_uses_its_change_as_the_target() {
    // The second gathers 70 × 130 × 60 / 71 / 30 = 256, and the third has no supply to gather on.
    assert_eq!(play("adapt", 0, [(70, 70), (200, 70), (9, 0), (10, 140)]), [2, 256, 11, 0]);
}

#[test]
fn hist_adds_demand_again_on_the_third_shortfall() {
    assert_eq!(play("hist", 0, [(10, 5); 4]), [10, 10, 22, 10]);
}

#[test]
fn hist_remembers_the_same_hour_of_the_day_before() {
    let readings = (1..=2880).map(|step| (if step < 120 { 50 } else { 7 }, 100));
    assert_eq!(play("hist", 0, readings)[2878..], [7, 50]);
}

#[test]
fn conpaas_expects_a_return_to_the_mean() {
    let (mut random, mut level) = (SmallRng::seed_from_u64(1), 0.0);
    let wander = std::iter::repeat_with(|| {
        level = 0.6 * level + random.random_range(-100.0..100.0);
        ((1000.0 + level) as u64, 5000)
    });
    let readings: Vec<_> = wander.take(400).collect();
    let targets = play("conpaas", 0, readings.clone());
    assert!(targets.iter().zip(&readings).take(20).all(|(target, (demand, _))| target == demand));
    assert!(targets[200..].iter().all(|target| (960..1040).contains(target)), "{targets:?}");
}

#[test]
fn conpaas_holds_its_supply_when_the_fit_fails_but_not_at_nothing() {
    let readings = std::iter::repeat_n((9, 70), 21).chain([(9, 0), (1, 70)]);
    assert_eq!(play("conpaas", 0, readings)[20..], [70, 9, 1]);
}

#[test]
fn each_stays_within_reason_for_three_days() {
    for name in NAMES {
        let mut random = SmallRng::seed_from_u64(2);
        let readings = std::iter::repeat_with(|| (random.random_range(0..500), 700));
        let targets = play(name, 0, readings.take(3 * 2880));
        assert!(targets.iter().all(|target| *target <= 1400), "{name}");
    }
}
