//! Seeded schedules of faults, with the safety rules as invariants.
//!
//! `Node::step`, `Claim`, `Journal` and `Peer` are the real ones. The kernel, the disk, the
//! network and the daemon's wiring are models. `FAULT_SCHEDULES` sets how many schedules run, and
//! `FAULT_SEED` replays one, event by event.

mod agent;
mod calls;
mod cases;
mod dice;
mod kernel;
mod load;
mod outside;
mod peers;
mod rules;
mod schedule;
mod setup;
mod theirs;
mod world;

use dice::Dice;
use std::panic::catch_unwind;

const SCHEDULES: u64 = 5000;
/// A schedule among peers costs as much as this many on one node.
const PEERS_COST: u64 = 10;

#[test]
fn no_schedule_on_one_node_breaks_a_rule() {
    run("one_node", 1, schedule::play);
}

#[test]
fn no_schedule_among_peers_breaks_a_rule() {
    run("among_peers", PEERS_COST, peers::play);
}

fn run(test: &str, cost: u64, play: fn(Dice)) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    if let Some(seed) = number("FAULT_SEED") {
        return play(Dice::new(seed, true));
    }
    let count = number("FAULT_SCHEDULES").unwrap_or(SCHEDULES) / cost;
    let fails = |seed: &u64| catch_unwind(|| play(Dice::new(*seed, false))).is_err();
    let replay = |seed| {
        format!("FAULT_SEED={seed} cargo test --release --test faults {test} -- --nocapture")
    };
    let failed: Vec<_> = (0..count).filter(fails).take(10).map(replay).collect();
    assert!(failed.is_empty(), "replay each with:\n{}", failed.join("\n"));
    println!("{count} schedules broke no rule");
}
