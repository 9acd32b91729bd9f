use super::model::Model;
use super::shelf::Shelf;
use super::starts::Starts;
use super::tutor::Tutor;
use super::*;
use crate::history::{Arrivals, Step, Store, Sums};
use std::fs;
use std::path::PathBuf;
use trimtab_control::Cores;

const DAY: i64 = 86_400;
const MIDNIGHT: i64 = 20_000 * DAY;

/// Four days as the history keeps them, with half an hour of six times the load from `rise` daily.
fn history(now: i64, rise: i64) -> Vec<Arrivals> {
    let rate = |at: i64| if (at - rise).rem_euclid(DAY) < 1800 { 240.0 } else { 38.0 } + (at / 60 * 7 % 5) as f64;
    let point = |at: i64, seconds: i64| {
        let requests = (at..at + seconds).step_by(60).map(|at| 60.0 * rate(at)).sum();
        Arrivals { at, seconds: seconds as f64, requests }
    };
    let fine = Step::QuarterHour.floor(now - Step::Minute.kept());
    let old = (fine - 3 * DAY..fine).step_by(900).map(|at| point(at, 900));
    old.chain((fine..now).step_by(60).map(|at| point(at, 60))).collect()
}

fn learned(now: i64, rise: i64) -> Model {
    let mut model = Model::new(Starts::default());
    model.catch_up(&history(now, rise), now);
    model.record(now, 40.0, 5.0);
    model
}

fn soon(model: &Model) -> f64 {
    model.expected().unwrap()[0].requests_per_second
}

fn only_file(state_dir: &Path) -> PathBuf {
    let mut files = Vec::from_iter(fs::read_dir(state_dir.join("models")).unwrap().flatten());
    assert_eq!(files.len(), 1, "{files:?}");
    files.remove(0).path()
}

#[test]
fn a_daily_rise_is_foreseen_at_any_minute_and_not_an_hour_early() {
    for rise in (0..15).map(|minute| MIDNIGHT + 60 * minute) {
        let (ahead, early) = (soon(&learned(rise - 120, rise)), soon(&learned(rise - 3600, rise)));
        assert!(ahead > 90.0 && (36.0..44.0).contains(&early), "{rise}: {ahead}, {early}");
    }
}

#[test]
fn a_model_is_made_anew_when_the_clock_jumps() {
    let model = learned(MIDNIGHT, 0);
    assert!(model.fits(MIDNIGHT - 600) && model.fits(MIDNIGHT + DAY));
    assert!(!model.fits(MIDNIGHT - DAY) && !model.fits(MIDNIGHT + 365 * DAY));
}

#[test]
fn a_slow_start_makes_it_look_further_ahead() {
    let mut model = learned(MIDNIGHT - 600, MIDNIGHT);
    assert!(soon(&model) < 44.0);
    model.started(Duration::from_secs(590));
    assert_eq!(model.expected().unwrap()[0].after_seconds, 600);
    assert!(soon(&model) > 150.0, "{}", soon(&model));
}

#[test]
fn a_model_comes_back_as_it_was_saved_under_any_name() {
    let (folder, model) = (tempfile::tempdir().unwrap(), learned(MIDNIGHT - 120, MIDNIGHT));
    let (mut shelf, name) = (Shelf::new(folder.path()), "../é/".repeat(100));
    shelf.save(&name, &model);
    only_file(folder.path());
    assert!((soon(&shelf.load(&name).unwrap()) / soon(&model) - 1.0).abs() < 1e-9);
    assert!(shelf.load::<Model>(&name.replace('é', "è")).is_none());
}

#[test]
fn a_file_of_format_1_still_opens() {
    let folder = tempfile::tempdir().unwrap();
    let mut shelf = Shelf::new(folder.path());
    shelf.save("web", &Model::new(Starts::default()));
    fs::write(only_file(folder.path()), include_bytes!("format-1.load")).unwrap();
    assert!((36.0..44.0).contains(&soon(&shelf.load("web").unwrap())));
}

#[test]
fn a_damaged_file_is_set_aside_and_a_newer_one_is_left_alone() {
    let (folder, model) = (tempfile::tempdir().unwrap(), learned(MIDNIGHT, 0));
    let mut shelf = Shelf::new(folder.path());
    shelf.save("web", &model);
    let path = only_file(folder.path());
    let sound = fs::read(&path).unwrap();
    let mut flipped = sound.clone();
    flipped[sound.len() / 2] ^= 1;
    for damaged in [&flipped, &sound[..sound.len() - 1], &[]] {
        fs::write(&path, damaged).unwrap();
        assert!(shelf.load::<Model>("web").is_none());
        assert_eq!(fs::read(only_file(folder.path())).unwrap(), damaged);
        assert!(!path.exists());
    }
    let newer = "trimtab-model 2\nanything";
    fs::write(&path, newer).unwrap();
    assert!(shelf.load::<Model>("web").is_none());
    shelf.save("web", &model);
    fs::File::open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    shelf.sweep();
    assert_eq!(fs::read_to_string(&path).unwrap(), newer);
}

#[test]
fn an_lstm_is_trained_from_the_history_and_a_restart_finds_it() {
    let folder = tempfile::tempdir().unwrap();
    let rate = |at: i64| 100.0 + 60.0 * (at as f64 / DAY as f64 * std::f64::consts::TAU).sin();
    let mut store = Store::open(folder.path()).unwrap();
    for at in (MIDNIGHT - 4 * DAY..MIDNIGHT).step_by(900) {
        let sums = Sums::steady(900.0, 900.0 * rate(at + 450), Cores(0.1));
        store.add_samples(Step::QuarterHour, at, &[("web", sums)]).unwrap();
    }
    let mut shelf = Shelf::new(folder.path());
    for pieces in [500..600, 1..2] {
        let mut tutor = Tutor::new(folder.path());
        tutor.enrol("web");
        let done = (0..).take_while(|_| tutor.work(&mut shelf, MIDNIGHT)).count();
        assert!(pieces.contains(&done), "{done}");
        let advice = tutor.advice("web", MIDNIGHT + 3000).unwrap();
        assert!((advice - rate(MIDNIGHT + 4800)).abs() < 5.0, "{advice}");
        assert_eq!(tutor.advice("web", MIDNIGHT + 7200), None);
    }
}

#[test]
fn an_outlook_lapses_when_no_other_follows_and_a_late_one_is_not_taken() {
    let ((rounds, _), (outbox, answers)) = (sync_channel(1), sync_channel(1));
    let (stopwatches, started) = Default::default();
    let mut foresight = Foresight { rounds, answers, latest: None, stopwatches, started };
    let at = Instant::now();
    let answer = || Answer { at, outlooks: [("web".into(), Outlook::default())].into() };
    outbox.send(answer()).unwrap();
    assert!(foresight.outlooks(at).is_some() && foresight.outlooks(at + LAPSE).is_some());
    assert!(foresight.outlooks(at + 2 * LAPSE).is_none());
    outbox.send(answer()).unwrap();
    assert!(foresight.outlooks(at + 2 * LAPSE).is_none());
}
