//! The safety rules that bind each command. Those on single writes are in `calls`, and what must
//! be left at the end is in `theirs`.

use crate::agent::Agent;
use crate::kernel::Kernel;
use crate::theirs::cores;
use std::time::Duration;
use trimtab_control::*;

/// A quota is a whole number of microseconds.
const ROUNDING: f64 = 1.002;
/// `memory.high` is written in whole blocks, and as a brake stays at this share of `memory.max`.
const BLOCK: f64 = 65_536.0;
const BRAKE: f64 = 0.85;

/// What the rules remember of one start of the service, under one run of the agent.
#[derive(Default)]
pub struct Rules {
    pub instance: Option<u64>,
    /// The least limit that has stood while latency could be trusted, or that a ceiling has forced.
    least_trusted: f64,
    /// The agent's limit is in force, so that it has to yield to an outside write.
    pub holds: bool,
    /// No cut may rest on a sample that spans a jump or a reset, until then at least.
    pub shaken_until: Duration,
}

impl Rules {
    pub fn new(instance: u64) -> Self {
        Self { instance: Some(instance), least_trusted: f64::INFINITY, ..Self::default() }
    }

    /// `misleads` says that the samples are no sign of health, whatever the agent makes of them.
    pub fn check(
        &mut self,
        actions: &[Action],
        agent: &Agent,
        kernel: &mut Kernel,
        misleads: bool,
    ) {
        let (spec, state) = (&agent.spec, agent.node.state(agent.id));
        let overridden = state == Some(State::Overridden);
        let is_excused = kernel.outside.operated || spec.mode == Mode::Observe;
        assert!(is_excused || !overridden, "only an operator overrides");
        kernel.outside.overriding &= self.holds;
        let (trusted, found) = (state == Some(State::Meeting) && !misleads, kernel.group.cpu);
        let forced = spec.max.map_or(f64::INFINITY, |max| max.0);
        let original = kernel.theirs.range().0;
        self.least_trusted = self.least_trusted.min(forced).min(original);
        self.least_trusted = self.least_trusted.min(cores(found.bandwidth.limit()));
        for action in actions {
            let restores = matches!(action, Action::Release | Action::Return(_));
            let hands_off = spec.mode == Mode::Observe || agent.paused || overridden;
            assert!(restores || !hands_off, "observe, a pause and an override write nothing");
            match *action {
                Action::Set(setting) => {
                    assert!(!kernel.outside.overriding, "an override is left in place");
                    check_limit(setting.bandwidth, spec, kernel);
                    check_weight(setting.weight, spec, kernel);
                    let limit = cores(setting.bandwidth.limit());
                    let shrinks = limit * ROUNDING < self.least_trusted;
                    assert!(trusted || !shrinks, "unknown is not fast: {limit} in {state:?}");
                    self.least_trusted = self.least_trusted.min(limit);
                }
                Action::Turn(knob, amount) => check_knob(knob, amount, spec, kernel),
                Action::Reclaim(_) => {
                    assert!(
                        spec.memory.is_some() && spec.mode == Mode::Enforce,
                        "reclaim is opt-in"
                    );
                }
                Action::Release | Action::Return(_) => {}
            }
        }
    }
}

fn check_limit(bandwidth: Bandwidth, spec: &Spec, kernel: &Kernel) {
    let (limit, (least, most)) = (cores(bandwidth.limit()), kernel.theirs.range());
    let is_original = kernel.theirs.has_limit(bandwidth);
    assert!(is_original || spec.limit, "limit = false leaves the quota alone: {bandwidth:?}");
    let max = spec.max.map(|max| max.0);
    let (floor, ceiling) = match spec.mode {
        Mode::GrowOnly => (least, most.max(max.unwrap_or(0.0))),
        _ => (spec.min.map_or(0.01, |min| min.0).min(least), max.unwrap_or(most)),
    };
    assert!(is_original || limit <= ceiling * ROUNDING, "above the ceiling: {limit} > {ceiling}");
    assert!(is_original || limit * ROUNDING >= floor, "below the floor: {limit} < {floor}");
}

fn check_weight(weight: Weight, spec: &Spec, kernel: &Kernel) {
    let within = |original: &Weight| match (*original, weight) {
        (Weight::Share(original), Weight::Share(share)) => {
            (original..=64 * original).contains(&share)
        }
        (original, weight) => original == weight,
    };
    let bounded = spec.best_effort || kernel.theirs.weight.now.iter().any(within);
    assert!(bounded, "weight stays within its bounds: {weight:?}");
}

fn check_knob(knob: Knob, amount: Amount, spec: &Spec, kernel: &Kernel) {
    let gives_way = spec.best_effort && matches!(knob, Knob::MemoryHigh | Knob::Io);
    assert!(gives_way || spec.memory.is_some() && knob != Knob::Io, "{knob:?} is opt-in");
    let (span, originals) = (spec.memory.unwrap_or_default(), &kernel.theirs.knobs[knob].now);
    let [least, most] = [originals.iter().min(), originals.iter().max()]
        .map(|original| original.map_or(0.0, |original| original.float()));
    let ceiling = most.max(span.max.unwrap_or_default().0 as f64);
    let brake = BRAKE * kernel.group.knobs[Knob::MemoryMax].map_or(0.0, Amount::float);
    let floor = match knob {
        Knob::MemoryHigh | Knob::Io if spec.mode == Mode::Enforce => {
            (span.min.unwrap_or_default().0 as f64).min(least).min(brake)
        }
        _ => least,
    };
    let under = knob == Knob::MemoryLow || amount.float() <= ceiling;
    assert!(under, "{knob:?} is above its ceiling: {amount:?} > {ceiling}");
    assert!(amount.float() + BLOCK >= floor, "{knob:?} is below its floor: {amount:?} < {floor}");
}

/// All that is shown of a service must be a number that could be true.
pub fn check_report(report: &Report) {
    let text = format!("{report:?}");
    let odd = ["NaN", "inf)", "inf,", "inf ", ": -", "(-"].iter().any(|odd| text.contains(odd));
    assert!(!odd && report.traffic.requests_per_second < 1e6, "not a sound number: {text}");
}
