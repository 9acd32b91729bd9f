//! The safety rules bind any policy, however wild.

use proptest::collection::vec;
use proptest::prelude::*;
use std::time::Duration;
use trimtab_abi::Count;
use trimtab_control::policy::{CALM, Decision, Policy, Proposal, View};
use trimtab_control::*;

/// Asks for each of these in turn, as a limit and as a weight.
struct Wild(Vec<f64>);

impl Policy for Wild {
    fn decide(&mut self, _: &View) -> Decision {
        self.0.rotate_left(1);
        let proposal = Proposal {
            cores: Cores(self.0[0]),
            period: CALM / 4,
            burst: CALM,
            motive: Motive::Throttled,
        };
        Decision { boost: Some(self.0[0] * 100.0), ..Decision::new(Some(proposal), CALM) }
    }
}

struct Bench {
    node: Node,
    id: ServiceId,
    reading: Reading,
    now: Duration,
    outcome: Option<Outcome>,
}

fn one_core() -> CpuSetting {
    CpuSetting {
        bandwidth: Bandwidth::new(Cores(1.0), CALM / 10, Duration::ZERO),
        ..CpuSetting::default()
    }
}

impl Bench {
    fn new(mode: Mode, max: Option<f64>, wishes: Vec<f64>) -> Self {
        let mut node = Node::new(Cores(8.0));
        let spec =
            Spec { max: max.map(Cores), ..Spec::new("web", "p99 < 10ms".parse().ok(), mode) };
        let id = node.add(spec, move || Box::new(Wild(wishes.clone())));
        let conditions =
            Conditions { can_burst: true, most_weight: 10_000, ..Conditions::default() };
        Self {
            node,
            id,
            reading: Reading { setting: one_core(), conditions, ..Reading::default() },
            now: Duration::ZERO,
            outcome: None,
        }
    }

    /// A second with 200 fast requests, and ten of `trouble`. Writes succeed if `accepts`.
    fn second(&mut self, trouble: Option<Count>, accepts: bool) -> Vec<Action> {
        let counters = &mut self.reading.counters;
        (0..200).for_each(|_| counters.record_latency(1000));
        [Count::Arrivals, Count::Settled]
            .into_iter()
            .for_each(|count| counters.counts.add(count, 200));
        trouble.into_iter().for_each(|count| counters.counts.add(count, 50));
        self.reading.cpu.used += CALM / 5;
        self.now += CALM;
        let observation = Observation {
            service: self.id,
            reading: Ok(self.reading.clone()),
            alarm: None,
            outcome: self.outcome.take(),
        };
        let commands =
            self.node.step(&Input { now: self.now, observations: &[observation] }).commands;
        for command in &commands {
            // With nothing of ours in place, a release writes nothing and so cannot fail.
            let idle = command.action == Action::Release && self.reading.setting == one_core();
            self.outcome = Some(if accepts || idle {
                Outcome::Done
            } else {
                Outcome::Failed("Invalid argument".into())
            });
            if let (Action::Set(setting), true) = (command.action, accepts) {
                self.reading.setting = setting;
            }
        }
        commands.iter().map(|command| command.action).collect()
    }

    fn limit(&self) -> Limit {
        self.reading.setting.bandwidth.limit()
    }
}

fn wishes() -> impl Strategy<Value = Vec<f64>> {
    vec(
        prop_oneof![8 => 0.0..3.0, 1 => Just(f64::NAN), 1 => Just(f64::INFINITY), 1 => Just(-1.0)],
        1..20,
    )
}

proptest! {
    #[test]
    fn modes_floors_and_ceilings_hold(mode in prop::sample::select(vec![Mode::Observe, Mode::GrowOnly, Mode::Enforce]), max in prop::option::of(1.0..2.0), wishes in wishes()) {
        let mut bench = Bench::new(mode, max, wishes);
        for second in 0..40 {
            prop_assert!(bench.second(None, true).is_empty() || mode != Mode::Observe);
            let floor = if mode == Mode::Enforce && second >= 8 { 0.00999 } else { 1.0 };
            prop_assert!((Limit::At(Cores(floor))..=Limit::At(Cores(max.unwrap_or(1.0) + 1e-5))).contains(&bench.limit()));
            prop_assert!(matches!(bench.reading.setting.weight, Weight::Share(100..=6400)));
        }
    }

    #[test]
    fn nothing_shrinks_while_in_doubt(trouble in prop::sample::select(vec![Count::Errors, Count::Aborts, Count::Lost, Count::Untimed]), wishes in wishes()) {
        let mut bench = Bench::new(Mode::Enforce, Some(2.0), wishes);
        for _ in 0..40 {
            bench.second(Some(trouble), true);
            prop_assert!(bench.limit() >= Limit::At(Cores(1.0)));
        }
    }
}

#[test]
fn a_write_that_keeps_failing_is_not_retried_for_ever() {
    let mut bench = Bench::new(Mode::Enforce, None, vec![0.5, 0.6]);
    let actions: Vec<_> = (0..100).flat_map(|_| bench.second(None, false)).collect();
    std::assert_matches!(
        actions[..],
        [Action::Set(_), Action::Set(_), Action::Set(_), Action::Release]
    );
    assert_eq!(
        bench.node.report(bench.id).map(|report| report.reason),
        Some("refused: Invalid argument".into())
    );
}

#[test]
fn a_release_that_fails_is_retried_and_the_original_is_not_forgotten() {
    let mut bench = Bench::new(Mode::Enforce, None, vec![0.5]);
    (0..12).for_each(|_| drop(bench.second(None, true)));
    bench.node.set_paused(bench.id, true);
    assert!(
        (0..20)
            .flat_map(|_| bench.second(None, false))
            .filter(|action| *action == Action::Release)
            .count()
            > 2
    );
    let report = bench.node.report(bench.id).unwrap();
    assert!(
        report.reason.starts_with("cannot restore")
            && report.cpu.original_cores == Some(Cores(1.0)),
        "{report:?}"
    );
}

#[test]
fn a_refusal_that_clears_starts_from_the_limit_in_force() {
    let mut bench = Bench::new(Mode::Enforce, None, vec![0.5]);
    bench.reading.conditions.refusal = Some("shared".into());
    assert!((0..20).all(|_| bench.second(None, true).is_empty()));
    bench.reading.conditions.refusal = None;
    bench.second(Some(Count::Errors), true);
    assert_eq!(bench.limit(), Limit::At(Cores(1.0)));
}

#[test]
fn an_outside_write_ends_all_writing_until_a_reload() {
    let mut bench = Bench::new(Mode::Enforce, None, vec![0.5, 0.6]);
    (0..12).for_each(|_| drop(bench.second(None, true)));
    bench.reading.setting.bandwidth.quota = Quota::Micros(750_000);
    assert_eq!(
        (0..20).flat_map(|_| bench.second(None, true)).collect::<Vec<_>>(),
        [Action::Release]
    );
    assert_eq!(bench.node.state(bench.id), Some(State::Overridden));
    bench.node.renew(bench.id, Spec::new("web", None, Mode::Enforce));
    bench.second(None, true);
    assert_eq!(
        bench.node.report(bench.id).and_then(|report| report.cpu.original_cores),
        Some(Cores(3.0))
    );
}

#[test]
fn a_cut_made_just_before_failures_show_is_taken_back() {
    let mut bench = Bench::new(Mode::Enforce, None, vec![0.5]);
    while bench.second(None, true).is_empty() {}
    bench.second(Some(Count::Errors), true);
    assert_eq!(bench.reading.setting.bandwidth, one_core().bandwidth);
}

#[test]
fn a_limit_that_was_only_proposed_is_not_taken_for_one_that_was_healthy() {
    let mut bench = Bench::new(Mode::Observe, None, vec![0.2, 1.0]);
    (0..12).for_each(|_| drop(bench.second(None, true)));
    while bench.node.report(bench.id).unwrap().cpu.proposed_cores != Some(Cores(1.0)) {
        bench.second(None, true);
    }
    bench.node.renew(bench.id, Spec::new("web", "p99 < 10ms".parse().ok(), Mode::Enforce));
    for _ in 0..4 {
        bench.second(Some(Count::Lost), true);
        assert_eq!(bench.limit(), Limit::At(Cores(1.0)));
    }
}
