//! Fixed schedules, most of them for a fault that a seeded one found. Every step checks the rules too.

use crate::dice::Dice;
use crate::kernel::{Call, Group, Host};
use crate::load::Mood;
use crate::outside::Write;
use crate::setup::Brain;
use crate::theirs::cores;
use crate::world::World;
use std::time::Duration;
use trimtab_control::*;

const V2: Host = Host {
    hybrid: false,
    can_burst: true,
    divides_burst: false,
    can_mark: true,
    cap: None,
    managed: false,
};
const HYBRID: Host = Host { hybrid: true, ..V2 };
const MANAGED: Host = Host { managed: true, ..V2 };

/// A service with a limit of 2.5 cores and 200 requests a second, once the agent has cut it.
fn squeezed(host: Host) -> World {
    let bandwidth = Bandwidth::new(Cores(2.5), Duration::from_millis(100), Duration::ZERO);
    let knobs = Knobs::from_fn(|knob| match knob {
        Knob::MemoryLow => Some(Amount::ZERO),
        _ => (!host.hybrid && knob != Knob::Bandwidth).then_some(Amount::Unlimited),
    });
    let cpu = CpuSetting { bandwidth, ..CpuSetting::default() };
    let group = Group { cpu, knobs, ..Group::default() };
    let memory = Some(Span::default());
    let spec = Spec { memory, ..Spec::new("web", "p99 < 20ms".parse().ok(), Mode::Enforce) };
    let mut world = World::new(host, group, spec, Brain::Default, Dice::new(0, true));
    run(&mut world, 20);
    let now = held(&world);
    assert!(now.limit() < Limit::At(Cores(0.25)) && now.period_us > 100_000, "{now:?}");
    world
}

fn run(world: &mut World, steps: u32) -> Vec<Action> {
    (0..steps).flat_map(|_| world.step()).collect()
}

fn held(world: &World) -> Bandwidth {
    world.kernel().group.cpu.bandwidth
}

fn ends_restored(mut world: World) {
    world.kill();
    world.kernel().failing = None;
    world.restore();
}

#[test]
fn a_quota_written_alone_gets_the_period_that_it_was_meant_for() {
    for (host, write) in [V2, HYBRID].into_iter().flat_map(|host| {
        [Write::BlindQuota(150), Write::CarefulQuota(150)].map(|write| (host, write))
    }) {
        let mut world = squeezed(host);
        world.kernel().operate(write);
        run(&mut world, 2);
        assert_eq!(held(&world).limit(), Limit::At(Cores(1.5)), "{write:?}");
        let reason = world.agent.node.report(world.agent.id).unwrap().reason;
        assert!(reason.contains("set its CPU to 1.50 cores"), "{reason}");
    }
}

#[test]
fn a_quota_keeps_our_period_where_an_ancestor_would_refuse_the_original() {
    let mut world = squeezed(Host { cap: Some(Cores(3.0)), ..HYBRID });
    let period_us = held(&world).period_us;
    world.kernel().operate(Write::BlindQuota(350));
    run(&mut world, 3);
    assert_eq!(held(&world), Bandwidth { quota: Quota::Micros(350_000), period_us, burst_us: 0 });
}

#[test]
fn nothing_is_cut_after_a_pause_of_the_machine_or_a_reset_of_counters() {
    let faults: [fn(&mut World); 3] = [
        |world| world.jump(world.now + Duration::from_secs(600)),
        |world| world.reset_counters(true),
        |world| world.reset_counters(false),
    ];
    for fault in faults {
        let mut world = squeezed(V2);
        let before = held(&world).limit();
        fault(&mut world);
        for _ in 0..10 {
            world.step();
            world.check_report();
            assert!(held(&world).limit() >= before && world.state() == Some(State::Unknown));
        }
        run(&mut world, 40);
        assert_eq!(world.state(), Some(State::Meeting));
    }
}

#[test]
fn a_mark_that_cannot_be_updated_is_not_trusted_over_the_file() {
    let mut world = squeezed(V2);
    let before = held(&world);
    (world.kernel().failing, world.load.rate) = (Some((Call::Mark, 1.0)), 400.0);
    run(&mut world, 5);
    assert_ne!(held(&world), before);
    ends_restored(world);
}

#[test]
fn a_knob_that_cannot_be_read_stays_in_the_journal() {
    let mut world = squeezed(V2);
    world.kernel().failing = Some((Call::Read, 1.0));
    world.stop();
    assert_ne!(world.kernel().group.knobs[Knob::MemoryHigh], Some(Amount::Unlimited));
    ends_restored(world);
}

#[test]
fn a_knob_that_could_not_be_given_back_is_tried_again() {
    let mut world = squeezed(V2);
    world.kernel().failing = Some((Call::Write, 1.0));
    world.agent.pause(true);
    run(&mut world, 2);
    world.kernel().failing = None;
    run(&mut world, 10);
    assert_eq!(world.kernel().group.knobs[Knob::MemoryHigh], Some(Amount::Unlimited));
}

#[test]
fn a_manager_s_period_beside_our_quota_is_restored() {
    let world = squeezed(Host { managed: true, ..HYBRID });
    let quota = held(&world).quota;
    world.kernel().declare(1, Amount::Unlimited);
    assert_eq!((held(&world).quota, held(&world).period_us), (quota, 100_000));
    ends_restored(world);
}

#[test]
fn a_crash_in_a_restore_beside_an_override_loses_neither() {
    for life in 0..10 {
        let mut world = squeezed(Host { cap: Some(Cores(3.0)), ..HYBRID });
        world.kernel().operate(Write::Weight(Weight::Share(7)));
        world.kernel().life = Some(life);
        world.stop();
        ends_restored(world);
    }
}

#[test]
fn an_override_just_after_a_new_declaration_stays() {
    let mut world = squeezed(MANAGED);
    world.kernel().declare(200, Amount::Unlimited);
    world.kernel().operate(Write::Limit(Quota::Micros(70_000), 100_000));
    run(&mut world, 6);
    assert_eq!(held(&world).limit(), Limit::At(Cores(0.7)));
}

#[test]
fn a_burst_that_the_kernel_divides_is_still_ours() {
    let mut world = squeezed(Host { divides_burst: true, ..MANAGED });
    let before = held(&world);
    world.kernel().reset();
    run(&mut world, 6);
    assert_eq!(held(&world), before);
    world.kernel().reset();
    ends_restored(world);
}

#[test]
fn a_change_that_stops_with_no_quota_is_brought_back_under_the_ceiling() {
    let mut world = squeezed(Host { cap: Some(Cores(3.0)), ..HYBRID });
    // Under an ancestor's limit, a change of period passes through no quota at all.
    while held(&world).quota != Quota::Unlimited {
        assert!(world.now.as_secs() < 3600, "no change has failed half way");
        world.load.rate = if world.now.as_secs() % 40 < 20 { 25.0 } else { 1500.0 };
        world.kernel().failing = Some((Call::Write, 0.3));
        world.agent.reload(world.agent.spec.clone());
        world.step();
    }
    world.kernel().failing = None;
    world.load.mood = Mood::Blind;
    run(&mut world, 20);
    assert_eq!(held(&world).limit(), Limit::At(Cores(2.5)));
}

#[test]
fn a_level_that_a_steady_load_outran_is_avoided_for_two_minutes() {
    let mut world = squeezed(V2);
    let (failed, start) = (cores(held(&world).limit()), world.now);
    world.load.reading.cpu.throttled_periods += 1;
    let mut least = f64::INFINITY;
    while world.now < start + Duration::from_secs(115) {
        world.step();
        least = least.min(cores(held(&world).limit()));
    }
    assert!((1.039 * failed..1.2 * failed).contains(&least), "{least} after {failed}");
}

#[test]
fn what_an_earlier_run_learned_shortens_learning_only_if_it_is_still_true() {
    let first_cut = |cost: Option<f64>| {
        let mut world = squeezed(V2);
        world.kill();
        world.start();
        world.agent.node.recall(world.agent.id, Learned { cost, ..Learned::default() });
        let start = world.now;
        while !world.step().iter().any(|action| matches!(action, Action::Set(_))) {}
        (world.now - start).as_secs()
    };
    let [whole, missing, wrong] = [Some(0.001), None, Some(0.0001)].map(first_cut);
    assert!((3..6).contains(&whole) && missing >= 8 && wrong >= 8, "{whole} {missing} {wrong}");
}
