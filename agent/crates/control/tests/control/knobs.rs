//! The safety rules for memory and bandwidth bind any policy, however wild.

use proptest::collection::vec;
use proptest::prelude::*;
use std::time::Duration;
use trimtab_control::policy::{CALM, Decision, Policy, Trimtab, View};
use trimtab_control::*;

const MIB: u64 = Bytes::MIB;

/// Asks for each of these mebibytes in turn, on every knob.
struct Wild(Vec<u64>);

impl Policy for Wild {
    fn decide(&mut self, _: &View) -> Decision {
        self.0.rotate_left(1);
        let (mut decision, amount) = (Decision::new(None, CALM), Amount::At(self.0[0] * MIB));
        Knob::ALL.into_iter().for_each(|knob| decision.turn(knob, amount, Motive::Queueing));
        Decision { reclaim: Bytes(self.0[0] * MIB), ..decision }
    }
}

/// Asks once for the least `memory.high` that it may have.
struct Once(bool);

impl Policy for Once {
    fn decide(&mut self, view: &View) -> Decision {
        let mut decision = Decision::new(None, CALM);
        if view.now > 10 * CALM && std::mem::take(&mut self.0) {
            decision.turn(Knob::MemoryHigh, Amount::ZERO, Motive::Queueing);
        }
        decision
    }
}

struct Bench {
    node: Node,
    id: ServiceId,
    reading: Reading,
    now: Duration,
    /// In mebibytes.
    cache: u64,
    dirty: u64,
}

impl Bench {
    /// A service with no target and a `memory.max` of 400 MiB, which the config may raise to `most`.
    fn new(mode: Mode, most: Option<u64>, wishes: Vec<u64>) -> Self {
        let memory = Some(Span { min: None, max: most.map(|most| Bytes(most * MIB)) });
        let bandwidth = Some(Span { min: Some(BitRate(8 * MIB)), max: Some(BitRate(80 * MIB)) });
        let spec = Spec { memory, bandwidth, ..Spec::new("it", None, mode) };
        Self::steered(spec, move || Box::new(Wild(wishes.clone())))
    }

    fn steered(spec: Spec, policy: impl Fn() -> Box<dyn Policy> + Send + 'static) -> Self {
        let mut node = Node::new(Cores(2.0));
        let id = node.add(Spec { memory: spec.memory.or(Some(Span::default())), ..spec }, policy);
        let mut reading =
            Reading { knobs: Knobs::from_fn(|_| Some(Amount::Unlimited)), ..Reading::default() };
        reading.conditions.can_reclaim = true;
        reading.knobs[Knob::MemoryMax] = Some(Amount::At(400 * MIB));
        reading.knobs[Knob::MemoryLow] = Some(Amount::ZERO);
        Self { node, id, reading, now: Duration::ZERO, cache: 20, dirty: 0 }
    }

    fn knob(&self, knob: Knob) -> Amount {
        self.reading.knobs[knob].unwrap_or(Amount::ZERO)
    }

    /// A second at the end of which so many mebibytes cannot be reclaimed.
    fn second(&mut self, pinned: u64) -> Vec<Action> {
        let (used, inactive) = (Bytes((pinned + self.cache) * MIB), Bytes(MIB));
        let dirty = Bytes(self.dirty * MIB);
        self.reading.meters[Meter::AtLimit] +=
            u64::from(Amount::At(used.0) >= self.knob(Knob::MemoryHigh));
        self.reading.memory =
            Some(MemoryUse { used, pinned: Bytes(pinned * MIB), inactive, dirty });
        self.now += CALM;
        let seen = Observation {
            service: self.id,
            reading: Ok(self.reading.clone()),
            alarm: None,
            outcome: None,
        };
        let commands = self.node.step(&Input { now: self.now, observations: &[seen] }).commands;
        for command in &commands {
            match command.action {
                Action::Turn(knob, amount) => self.reading.knobs[knob] = Some(amount),
                Action::Set(setting) => self.reading.setting = setting,
                _ => {}
            }
        }
        commands.iter().map(|command| command.action).collect()
    }

    fn squeezed() -> Self {
        let mut bench = Self::new(Mode::Enforce, None, vec![100]);
        (0..12).for_each(|_| drop(bench.second(50)));
        assert_eq!(bench.knob(Knob::MemoryHigh), Amount::At(100 * MIB));
        bench
    }
}

proptest! {
    #[test]
    fn memory_that_cannot_be_reclaimed_is_never_held_back_and_max_never_falls(
        wishes in vec(0..1000_u64, 1..9),
        pinned in vec(1..390_u64, 30),
        most in prop::option::of(50..2000_u64),
    ) {
        let mut bench = Bench::new(Mode::Enforce, most, wishes);
        bench.second(1);
        for pinned in pinned {
            let before = bench.knob(Knob::MemoryMax);
            // A raise of memory.max takes one step, and the brake follows it in the next.
            let actions = [bench.second(pinned), bench.second(pinned)].concat();
            let [high, max] = [Knob::MemoryHigh, Knob::MemoryMax].map(|knob| bench.knob(knob));
            prop_assert!(high > Amount::At(pinned * MIB), "{high:?} {actions:?}");
            prop_assert!(max >= before && max <= Amount::At(most.unwrap_or(0).max(400) * MIB));
            let rate = bench.knob(Knob::Bandwidth).float() / MIB as f64;
            prop_assert!((7.99..=80.0).contains(&rate));
            let deep = |action: &Action| matches!(action, Action::Reclaim(bytes) if bytes.0 > 20 * MIB);
            prop_assert!(!actions.iter().any(deep));
        }
    }

    #[test]
    fn observe_writes_nothing_and_grow_only_takes_nothing(wishes in vec(0..1000_u64, 1..9)) {
        let [mut observed, mut growing] =
            [Mode::Observe, Mode::GrowOnly].map(|mode| Bench::new(mode, Some(900), wishes.clone()));
        for _ in 0..20 {
            prop_assert_eq!(observed.second(350), []);
            let reclaims = growing.second(350).iter().any(|it| matches!(it, Action::Reclaim(_)));
            let limits = [Knob::MemoryHigh, Knob::Bandwidth].map(|knob| growing.knob(knob));
            prop_assert!(!reclaims && limits == [Amount::Unlimited; 2]);
        }
    }
}

#[test]
fn a_surge_lifts_memory_high_and_keeps_it_lifted() {
    let mut bench = Bench::squeezed();
    for pinned in [85, 50, 50, 50] {
        bench.second(pinned);
        assert_eq!(bench.knob(Knob::MemoryHigh), Amount::Unlimited);
    }
}

#[test]
fn a_manager_s_reset_is_repaired_and_any_other_write_is_an_override() {
    let (bandwidth, memory_high, memory_low) =
        (Bandwidth::UNLIMITED, Amount::Unlimited, Amount::ZERO);
    let declares = Manager::Declares(Declared { bandwidth, weight: 0, memory_high, memory_low });
    let after = |manager, found| {
        let mut bench = Bench::squeezed();
        (bench.reading.manager, bench.reading.knobs[Knob::MemoryHigh]) = (manager, Some(found));
        bench.second(50);
        (bench.knob(Knob::MemoryHigh), bench.node.state(bench.id) == Some(State::Overridden))
    };
    let other = Amount::At(300 * MIB);
    assert_eq!(after(declares, memory_high), (Amount::At(100 * MIB), false));
    assert_eq!(after(Manager::Asked, memory_high), (memory_high, false));
    assert_eq!(after(declares, other), (other, true));
    assert_eq!(after(Manager::None, memory_high), (memory_high, true));
}

#[test]
fn sizes_and_rates_mean_what_users_expect() {
    let sizes =
        ["64Mi", "64 MiB", "64M", "0.064GB", "67108864"].map(|it| it.parse().map(|it: Bytes| it.0));
    assert_eq!(sizes, [64 * MIB, 64 * MIB, 64_000_000, 64_000_000, 64 * MIB].map(Ok));
    for text in ["20Mbit", "20mbit", "20 Mbit/s", "0.02Gbit", "20000kbit"] {
        assert_eq!(text.parse(), Ok(BitRate(20_000_000)), "{text}");
    }
    assert!(["64", "64m", "64Mbit", "-1Gi", ""].iter().all(|it| it.parse::<Bytes>().is_err()));
    assert!(
        ["20", "20M", "20MB", "20mbps", "1bit"].iter().all(|it| it.parse::<BitRate>().is_err())
    );
}

#[test]
fn a_floor_that_creeps_up_is_not_followed_by_a_write_at_each_sample() {
    let mut bench = Bench::steered(Spec::new("it", None, Mode::Enforce), || Box::new(Once(true)));
    let writes = |bench: &mut Bench, pinned| {
        let is_high = |it: &&Action| matches!(it, Action::Turn(Knob::MemoryHigh, _));
        bench.second(pinned).iter().filter(is_high).count()
    };
    assert_eq!((0..12).map(|_| writes(&mut bench, 200)).sum::<usize>(), 1);
    let mut count = 0;
    bench.cache = 0;
    for pinned in 201..=220 {
        count += writes(&mut bench, pinned);
        assert!(bench.knob(Knob::MemoryHigh) > Amount::of(1.05 * (pinned * MIB) as f64));
    }
    assert!((1..=5).contains(&count), "{count} writes in 20 samples");
}

#[test]
fn a_writer_that_waits_for_room_for_dirty_pages_gets_more() {
    let raised = |dirty: u64, stall_us: u64| {
        let spec = Spec::new("it", None, Mode::Enforce);
        let mut bench = Bench::steered(spec, || Box::new(Trimtab::default()));
        (0..15).for_each(|_| drop(bench.second(50)));
        let before = bench.knob(Knob::MemoryHigh);
        assert!(before < Amount::At(80 * MIB), "{before:?}");
        bench.dirty = dirty;
        bench.reading.meters[Meter::IoStallUs] += stall_us;
        bench.second(50);
        bench.knob(Knob::MemoryHigh).float() > 1.3 * before.float()
    };
    // Neither dirty pages that hold nobody up, nor a slow disk alone, is a lack of memory.
    assert_eq!([raised(8, 300_000), raised(8, 0), raised(1, 300_000)], [true, false, false]);
}

#[test]
fn grow_only_reclaims_nothing_even_from_above_its_original() {
    let mut bench = Bench::new(Mode::GrowOnly, None, vec![90]);
    bench.reading.knobs[Knob::MemoryHigh] = Some(Amount::At(100 * MIB));
    let actions: Vec<_> = (0..12).flat_map(|_| bench.second(90)).collect();
    assert!(!actions.iter().any(|it| matches!(it, Action::Reclaim(_))), "{actions:?}");
}

#[test]
fn reclaim_by_memory_high_does_not_raise_it_above_its_ceiling() {
    let mut bench = Bench::new(Mode::Enforce, None, vec![10]);
    bench.reading.conditions.can_reclaim = false;
    bench.reading.knobs[Knob::MemoryHigh] = Some(Amount::At(100 * MIB));
    for _ in 0..12 {
        bench.second(150);
        assert!(bench.knob(Knob::MemoryHigh) <= Amount::At(100 * MIB));
    }
}
