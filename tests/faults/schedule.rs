//! One node's schedule: a few minutes of samples, with faults among them.

use crate::dice::Dice;
use crate::kernel::{Call, Group};
use crate::setup::{self, Brain};
use crate::world::World;
use std::time::Duration;
use trimtab_control::{Amount, Bytes, Cores, Mode};

const STEPS: u32 = 120;

type Event = fn(&mut World, &mut Dice);

/// Each with its weight.
const EVENTS: &[(u64, &str, Event)] = &[
    (8, "the load changes", |world, dice| world.load.change(dice)),
    (2, "counters reset", |world, dice| world.reset_counters(dice.chance(0.5))),
    (2, "the clock jumps", jump),
    (2, "samples are missed", |world, dice| {
        world.due += Duration::from_millis(dice.within(0..9000))
    }),
    (4, "calls begin to fail", fail),
    (5, "calls work again", |world, _| world.kernel().failing = None),
    (4, "a crash is coming", |world, dice| world.kernel().life = Some(dice.within(0..14))),
    (2, "the agent is stopped", stop),
    (3, "an operator writes", |world, _| world.kernel().operate_at_random()),
    (1, "an operator waits for a sync", |world, _| world.kernel().intruder = true),
    (4, "the manager writes", manage),
    (3, "the config is reloaded", reload),
    (2, "a pause begins or ends", |world, dice| world.agent.pause(dice.chance(0.5))),
    (1, "the service restarts", |world, _| world.agent.start_afresh()),
    (1, "the cgroup is made again", recreate),
    (1, "the machine reboots", reboot),
    (1, "a second agent starts", |world, _| world.meet_rivals()),
    (2, "the peers' plan changes", reserve),
];

pub fn play(mut dice: Dice) {
    let (host, best_effort) = (setup::host(&mut dice), dice.chance(0.12));
    let (group, spec) = (setup::group(1, host, &mut dice), setup::spec(best_effort, &mut dice));
    let mut world = World::new(host, group, spec, Brain::new(&mut dice), dice.split());
    if dice.chance(0.2) {
        world.load.near_wrap();
    }
    let (pace, mut observed) = (dice.pick(&[0.04, 0.1, 0.3]), true);
    for _ in 0..STEPS {
        while dice.chance(pace) {
            happen(&mut world, &mut dice);
            observed &= world.agent.spec.mode == Mode::Observe;
        }
        observed &= world.agent.spec.mode == Mode::Observe;
        let before = world.kernel().writes;
        world.step();
        assert!(!observed || world.kernel().writes == before, "observe writes nothing at all");
        if dice.chance(0.05) {
            world.check_report();
        }
        if world.kernel().is_dead() {
            world.kill();
            come_back(&mut world, &mut dice);
        }
    }
    if dice.chance(0.5) {
        world.kill()
    } else {
        world.stop()
    }
    world.kernel().failing = None;
    world.restore();
}

fn happen(world: &mut World, dice: &mut Dice) {
    let mut draw = dice.within(0..EVENTS.iter().map(|(weight, ..)| weight).sum());
    for (weight, name, event) in EVENTS {
        match draw.checked_sub(*weight) {
            Some(rest) => draw = rest,
            None => {
                dice.tell(format_args!("* {name}"));
                return event(world, dice);
            }
        }
    }
}

fn jump(world: &mut World, dice: &mut Dice) {
    let by = Duration::from_secs(dice.pick(&[5, 60, 3600, 400 * 86_400]));
    let back = world.now.checked_sub(Duration::from_secs(31)).unwrap_or(world.now + by);
    world.jump(if dice.chance(0.8) { world.now + by } else { back });
}

/// With no marks, a journal that cannot be updated and a crash together leave nothing to go by.
fn fail(world: &mut World, dice: &mut Dice) {
    let disk = if world.kernel().host.can_mark { Call::Disk } else { Call::Allocate };
    let call = dice.pick(&[Call::Read, Call::Write, Call::Write, Call::Allocate, disk, Call::Mark]);
    world.kernel().failing = Some((call, dice.pick(&[0.05, 0.3, 1.0])));
}

fn stop(world: &mut World, dice: &mut Dice) {
    world.kernel().life = dice.chance(0.7).then(|| dice.within(0..8));
    world.stop();
    come_back(world, dice);
}

/// What happens between the end of one agent and the start of the next.
fn come_back(world: &mut World, dice: &mut Dice) {
    dice.tell(format_args!("* the agent has ended"));
    match dice.within(0..12) {
        0 => world.kernel().operate_at_random(),
        1 => manage(world, dice),
        2 => recreate(world, dice),
        3 => damage(world, dice),
        _ => {}
    }
    while dice.chance(0.6) {
        world.kernel().life = dice.chance(0.5).then(|| dice.within(0..7));
        dice.tell(format_args!("* a restore begins"));
        world.restore();
    }
    dice.tell(format_args!("* another agent starts"));
    world.start();
}

/// The journal is lost or cut short, so that only the mark is left.
fn damage(world: &mut World, dice: &mut Dice) {
    let mut kernel = world.kernel();
    if kernel.group.mark.is_some() && kernel.failing.is_none() {
        dice.tell(format_args!("* the journal is damaged"));
        kernel.disk.values().for_each(|file| file.borrow_mut().bytes.truncate(40));
        kernel.disk.retain(|_, _| dice.chance(0.5));
    }
}

fn manage(world: &mut World, dice: &mut Dice) {
    let mut kernel = world.kernel();
    let memory_high = dice.pick(&[Amount::Unlimited, Amount::At(280 * Bytes::MIB + 8192)]);
    match kernel.host.managed {
        true if dice.chance(0.6) => kernel.reset(),
        true => kernel.declare(10 * dice.within(1..28) + 3, memory_high),
        false => {}
    }
}

fn reload(world: &mut World, dice: &mut Dice) {
    let spec = setup::spec(world.agent.spec.best_effort, dice);
    dice.tell(format_args!("{spec:?}"));
    world.agent.reload(spec);
}

/// A new cgroup may well be given just what the agent once wrote in the old one.
fn next_group(world: &World, id: u64, dice: &mut Dice) -> Group {
    let kernel = world.kernel();
    let fresh = setup::group(id, kernel.host, dice);
    let group = if dice.chance(0.3) { Group { cpu: kernel.group.cpu, ..fresh } } else { fresh };
    dice.tell(format_args!("{group:?}"));
    group
}

fn recreate(world: &mut World, dice: &mut Dice) {
    let id = world.kernel().group.id + 1;
    world.replace_group(next_group(world, id, dice));
}

/// Inodes are used again, and what was not synced may be torn.
fn reboot(world: &mut World, dice: &mut Dice) {
    world.kill();
    let id = world.kernel().group.id;
    world.replace_group(next_group(world, id, dice));
    world.kernel().boot += 1;
    for file in world.kernel().disk.values().filter(|_| dice.chance(0.3)) {
        file.borrow_mut().bytes.truncate(200);
    }
    (world.now, world.due) = Default::default();
    world.start();
}

fn reserve(world: &mut World, dice: &mut Dice) {
    let cores = dice.pick(&[None, Some(0.4), Some(9.0)]).map(Cores);
    world.agent.node.reserve(world.agent.id, cores);
}
