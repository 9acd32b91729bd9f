use proptest::prelude::*;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use std::time::Duration;
use trimtab_forecast::load::{Hints, Load};
use trimtab_forecast::{Backtest, Forecaster, Horizon, Predictor, Series, SeriesError, Trial};

const MINUTE: Duration = Duration::from_secs(60);
const EVERY: [Option<Predictor>; 8] = {
    let [a, b, c, d, e, f, g] = Predictor::ALL;
    [None, Some(a), Some(b), Some(c), Some(d), Some(e), Some(f), Some(g)]
};

/// A daily swell that halves at weekends, with noise, in quarters of an hour.
fn days(count: usize) -> Series {
    let mut random = SmallRng::seed_from_u64(3);
    let load = |step: usize| {
        let swell = 100.0 + 70.0 * (step as f64 / 96.0 * std::f64::consts::TAU).sin();
        Some(swell * if step / 96 % 7 > 4 { 0.5 } else { 1.0 } * random.random_range(0.85..1.15))
    };
    Series { start: 0.0, step: 15 * MINUTE, width: 4, loads: (0..96 * count).map(load).collect() }
}

fn read(rows: impl Iterator<Item = (u64, f64)>) -> Result<Series, SeriesError> {
    let text: String = rows.map(|(at, load)| format!("{at},{load}\n")).collect();
    Series::new(&Load::parse(&text, &Hints::default()).expect("two columns"), None)
}

#[test]
fn no_predictor_sees_the_future() {
    let series = days(8);
    let changed_from = |window: usize| {
        let mut other = series.clone();
        other.loads[4 * window..].iter_mut().flatten().for_each(|load| *load = 900.0 - *load);
        other
    };
    let said = |trial: &Trial| (EVERY.map(|each| trial.said(each)), trial.forecast.upper);
    let lstm = Backtest::train(&series).unwrap();
    let before = Backtest::run(&series, lstm.as_ref()).unwrap().trials;
    assert!(said(&before[0]).0.iter().all(Option::is_some));
    // This one is trained on a history whose whole second half differs.
    let lstm = Backtest::train(&changed_from(96)).unwrap();
    for window in [96, 97, 130, 160] {
        let after = Backtest::run(&changed_from(window), lstm.as_ref()).unwrap().trials;
        let place = window - 96;
        assert_ne!(before[place].actual, after[place].actual);
        assert!(before[..=place].iter().map(said).eq(after[..=place].iter().map(said)), "{window}");
        // A day later every one has noticed, so none passes by ignoring its input.
        let (was, is) = (said(&before[place + 25]).0, said(&after[place + 25]).0);
        assert!(was.iter().zip(is).all(|(was, is)| *was != is), "{was:?} {is:?}");
    }
}

#[test]
fn the_default_is_about_as_good_as_the_best_and_its_bound_holds() {
    let backtest = Backtest::run(&days(42), None).unwrap();
    let error = |predictor| backtest.score(predictor).map_or(f64::MAX, |score| score.error);
    let best = EVERY[1..].iter().map(|each| error(*each)).fold(f64::MAX, f64::min);
    assert!(error(None) < 1.05 * best && error(None) < 0.5 * error(Some(Predictor::Last)));
    assert!((0.92..0.98).contains(&backtest.coverage().unwrap()), "{:?}", backtest.coverage());
}

#[test]
fn press_and_peak_are_the_mean_and_the_most_of_seven_days() {
    let mut forecaster = Forecaster::new(MINUTE, Horizon::next(60 * MINUTE));
    (0..10 * 1440).for_each(|minute| forecaster.observe(Some(f64::from(minute / 1440))));
    let opinions =
        [Predictor::Press, Predictor::Peak, Predictor::Last].map(|each| forecaster.opinion(each));
    assert_eq!(opinions, [Some(6.0), Some(9.0), Some(9.0)]);
}

#[test]
fn an_hour_is_enough_to_follow_a_ramp_and_to_see_through_noise() {
    let horizon = Horizon { lead: MINUTE, width: MINUTE };
    let mut random = SmallRng::seed_from_u64(1);
    let [mut ramp, mut noise] = [(); 2].map(|()| Forecaster::new(MINUTE / 4, horizon));
    for step in 0..240 {
        ramp.observe(Some(100.0 + f64::from(step)));
        noise.observe(Some(random.random_range(50.0..150.0)));
    }
    // The last value would be 8 short.
    assert!((ramp.forecast().unwrap().mean - 345.5).abs() < 4.0, "{:?}", ramp.forecast());
    (0..4).for_each(|_| noise.observe(Some(140.0)));
    assert!(noise.forecast().unwrap().mean < 120.0, "{:?}", noise.forecast());
}

#[test]
fn gaps_are_unknown_and_not_zero() {
    let hours = (0..100).filter(|hour| !(60..70).contains(hour));
    let series = read(hours.map(|hour| (3600 * hour, 5.0))).unwrap();
    assert_eq!(series.means().filter(Option::is_none).count(), 10);
    let score = Backtest::run(&series, None).unwrap().score(None).unwrap();
    assert!(score.error < 1e-6 && score.windows == 45, "{score:?}");
}

#[test]
fn a_history_too_short_or_too_long_says_so() {
    std::assert_matches!(
        read((0..3600).map(|at| (at, 1.0))),
        Err(SeriesError::Short { found: 1, .. })
    );
    let stray = (0..100).map(|hour| 3600 * hour).chain([9_000_000_000]);
    std::assert_matches!(read(stray.map(|at| (at, 1.0))), Err(SeriesError::Long(_)));
    assert_eq!(read((0..30).map(|day| (86_400 * day, 1.0))).unwrap().window(), 1440 * MINUTE);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]

    #[test]
    fn any_load_at_any_step_gives_a_finite_forecast(
        loads in prop::collection::vec(prop::option::of(prop_oneof![Just(0.0), 0.0..1e3, any::<f64>()]), 1..300),
        step in prop_oneof![1..100_u64, 100..200_000_u64],
        (lead, width) in (0..20_u32, 0..20_u32),
    ) {
        let step = Duration::from_secs(step);
        let mut forecaster = Forecaster::new(step, Horizon { lead: lead * step, width: width * step });
        for load in [Some(1.0)].into_iter().chain(loads) {
            forecaster.observe(load);
            let forecast = forecaster.forecast().unwrap();
            prop_assert!(0.0 <= forecast.mean && forecast.mean <= forecast.upper && forecast.upper.is_finite(), "{forecast:?}");
        }
    }
}
