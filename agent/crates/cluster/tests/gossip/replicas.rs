use crate::*;
use std::cell::Cell;
use std::rc::Rc;
use trimtab_cluster::network::CAPACITY;
use trimtab_cluster::{Duty, Role, Trouble};
use trimtab_control::Cores;

/// Gives one machine another config, as a reload does.
fn reload(network: &mut Network, at: usize, change: impl Fn(&mut Duty)) {
    let mut duty = Duty { host: address(at).ip(), publishes: at == 0, ..network.duty.clone() };
    change(&mut duty);
    network.act(at, |peer, _| peer.serve(vec![duty]));
}

/// A machine with a replica that is not the owner.
fn host(network: &Network) -> usize {
    let (counts, owner) = (counts(network), owner(network));
    (0..counts.len()).rfind(|at| counts[*at] > 0 && *at != owner).unwrap_or_default()
}

#[test]
fn replicas_follow_the_load_whatever_the_clocks_say() {
    let mut network = prepare(3, 1);
    network.machines[1].skew = seconds(400 * 86_400);
    network.machines[2].skew = seconds(3600);
    network.load = 0.5 * CAPACITY;
    let mut network = launch(network);
    network.load = 3.0 * CAPACITY;
    assert!(network.until(seconds(1), |network| total(network) >= 4).is_some());
    run(&mut network, 30);
    assert_eq!(network.machines[0].routes.len(), total(&network));
    let (_, note) = network.notes.last().unwrap();
    assert!(note.node.as_ref().unwrap().ends_with(&address(owner(&network)).to_string()));
    network.load = 0.3 * CAPACITY;
    assert!(network.until(seconds(120), |network| total(network) == 1).is_some());
}

#[test]
fn the_fleet_s_percentile_is_that_of_all_its_requests() {
    let mut network = prepare(3, 2);
    (network.duty.terms.min, network.load) = (3, 300.0);
    network.machines[1].latency = Duration::from_millis(40);
    let mut network = launch(network);
    run(&mut network, 3);
    // A mean of the three p99s would be 15 ms.
    let summary = summary(&network);
    assert!((38.0..42.0).contains(&summary.latency_ms.unwrap().0), "{summary:?}");
    assert_eq!(summary.requests_per_second, 300.0);
}

#[test]
fn a_dead_node_s_replicas_are_replaced_even_if_it_was_the_owner() {
    for dead in 0..5 {
        let mut network = prepare(5, dead as u64);
        (network.duty.terms.min, network.loss) = (5, 0.05);
        let mut network = launch(network);
        run(&mut network, 5);
        network.machines[dead].peer = None;
        network.machines[dead].replicas.clear();
        assert!(network.until(seconds(18), |network| total(network) == 5).is_some(), "{dead}");
    }
}

#[test]
fn an_owner_that_dies_at_any_moment_of_a_decision_doubles_nothing() {
    // In the last two, a member reports late, and one misses the news of the death.
    for seed in (0..100).chain([105, 573]) {
        let mut network = prepare(5, seed);
        (network.duty.terms.max, network.load) = (8, 0.1 * CAPACITY);
        let mut network = launch(network);
        let owner = owner(&network);
        network.loss = 0.3;
        (0..5).for_each(|at| reload(&mut network, at, |duty| duty.terms.min = 4));
        (0..seed % 15).for_each(|_| network.step());
        let lost = std::mem::take(&mut network.machines[owner].replicas).len();
        (network.machines[owner].peer, network.loss) = (None, 0.1);
        run(&mut network, 40);
        let done = [Task::Start, Task::Stop].map(|task| done(&network, task));
        assert_eq!(done, [4 + lost, 0], "seed {seed}: {:?}", network.notes);
    }
}

#[test]
fn silence_never_scales_in_and_its_report_expires() {
    let mut network = prepare(5, 3);
    network.load = 2.0 * CAPACITY;
    let mut network = launch(network);
    run(&mut network, 30);
    let (before, quiet, owner) = (total(&network), host(&network), owner(&network));
    network.cut = Box::new(move |from, to| (from, to) == (quiet, owner));
    network.load = 0.1 * CAPACITY;
    run(&mut network, 120);
    assert!(network.is_converged());
    assert_eq!(summary(&network).trouble, Some(Trouble::Silent { replicas: 1 }));
    assert!(summary(&network).requests_per_second < 0.11 * CAPACITY);
    assert_eq!((total(&network), network.machines[0].routes.len()), (before, before));
    network.cut = Box::new(|_, _| false);
    assert!(network.until(seconds(60), |network| total(network) == 1).is_some());
}

#[test]
fn pinned_clients_get_one_step_and_a_report() {
    let mut network = prepare(5, 4);
    network.pinned = true;
    let mut network = launch(network);
    network.load = 1.3 * CAPACITY;
    run(&mut network, 120);
    assert_eq!((total(&network), network.jobs.len()), (2, 2));
    std::assert_matches!(summary(&network).trouble, Some(Trouble::Uneven { least: 0.0, .. }));
}

#[test]
fn a_cramped_replica_moves_and_the_new_one_serves_first() {
    let mut network = prepare(3, 5);
    (network.duty.terms.max, network.load) = (1, 0.6 * CAPACITY);
    let mut network = launch(network);
    let from = network.jobs[0].0;
    network.act(from, |peer, _| peer.room.spare_cores = Cores(0.0));
    let unserved = |network: &Network| network.machines[0].routes.is_empty();
    assert_eq!(network.until(seconds(60), unserved), None);
    let tasks: Vec<_> = network.jobs.iter().map(|(at, job)| (*at == from, job.task)).collect();
    assert_eq!(tasks, [(true, Task::Start), (false, Task::Start), (true, Task::Stop)]);
}

#[test]
fn a_replica_that_keeps_failing_is_tried_ever_less_and_then_elsewhere() {
    let mut network = prepare(2, 6);
    network.machines.iter_mut().for_each(|machine| machine.starts_fail = true);
    let mut network = launch(network);
    run(&mut network, 120);
    assert!((10..=14).contains(&done(&network, Task::Start)), "{:?}", network.notes);
    network.machines[1].starts_fail = false;
    assert!(network.until(seconds(300), |network| counts(network) == [0, 1]).is_some());
}

#[test]
fn nothing_starts_in_observe_or_while_paused_or_past_a_node_s_own_limit() {
    let mut network = prepare(3, 7);
    (network.duty.role, network.duty.terms.min) = (Role::Observe, 5);
    let mut network = launch(network);
    run(&mut network, 30);
    assert_eq!((network.jobs.len(), network.notes.len()), (0, 3), "{:?}", network.notes);
    assert!(network.notes.iter().all(|(_, note)| !note.enforced));

    reload(&mut network, 1, |duty| duty.role = Role::Paused);
    reload(&mut network, 2, |duty| (duty.role, duty.ports) = (Role::Enforce, vec![8001]));
    run(&mut network, 30);
    assert_eq!((counts(&network), network.jobs.len()), (vec![0, 0, 1], 1));
}

#[test]
fn grow_only_keeps_the_replicas_that_it_found() {
    let mut network = prepare(2, 8);
    network.duty.role = Role::GrowOnly;
    network.machines[0].replicas = [(8001, seconds(0)), (8002, seconds(0))].into();
    let mut network = launch(network);
    network.load = 2.5 * CAPACITY;
    assert!(network.until(seconds(10), |network| total(network) == 4).is_some());
    network.load = 0.0;
    run(&mut network, 200);
    assert_eq!(counts(&network), [2, 0]);
}

#[test]
fn a_node_whose_config_drops_the_service_is_not_waited_for() {
    let mut network = prepare(3, 9);
    network.duty.terms.min = 3;
    let mut network = launch(network);
    let at = host(&network);
    network.act(at, |peer, _| peer.serve(Vec::new()));
    run(&mut network, 20);
    assert_eq!((summary(&network).ready, summary(&network).trouble), (3, None));
    assert_eq!((total(&network), done(&network, Task::Stop)), (4, 0));
}

#[test]
fn the_last_endpoints_stand_when_the_only_replica_loses_its_agent() {
    let mut network = prepare(3, 10);
    network.machines[2].replicas = [(8001, seconds(0))].into();
    let mut network = launch(network);
    network.machines[2].peer = None;
    let unserved = |network: &Network| network.machines[0].routes.is_empty();
    assert_eq!(network.until(seconds(40), unserved), None);
    assert_eq!(total(&network), 2);
}

#[test]
fn a_replica_drains_until_a_silent_balancer_has_confirmed() {
    let mut network = prepare(5, 11);
    network.load = CAPACITY;
    (1..3).for_each(|at| network.machines[at].replicas = [(8001, seconds(0))].into());
    let mut network = launch(network);
    let owner = owner(&network);
    assert!(owner != 0 && total(&network) == 2);
    network.load = 0.0;
    network.cut = Box::new(move |from, to| (from, to) == (0, owner));
    assert!(network.until(seconds(90), |network| summary(network).replicas == 1).is_some());
    run(&mut network, 20);
    assert_eq!(total(&network), 2);
    network.cut = Box::new(|_, _| false);
    assert!(network.until(seconds(5), |network| total(network) == 1).is_some());
}

#[test]
fn a_node_that_observes_has_no_say_in_what_others_run() {
    let mut network = launch(prepare(3, 12));
    reload(&mut network, 0, |duty| (duty.role, duty.terms.min) = (Role::Observe, 4));
    run(&mut network, 30);
    assert_eq!(total(&network), 1);
}

#[test]
fn a_replica_that_ends_by_itself_is_replaced_and_gets_no_stop() {
    let mut network = launch(prepare(3, 13));
    network.machines.iter_mut().for_each(|machine| machine.replicas.clear());
    run(&mut network, 15);
    assert_eq!((total(&network), done(&network, Task::Stop)), (1, 0));
}

#[test]
fn a_pause_does_not_count_against_a_replica_that_is_starting() {
    let mut network = prepare(1, 14);
    network.duty.role = Role::Paused;
    network.machines[0].replicas = [(8001, seconds(1000))].into();
    let mut network = launch(network);
    run(&mut network, 100);
    reload(&mut network, 0, |duty| duty.role = Role::Enforce);
    let given_up = network.until(seconds(100), |network| done(network, Task::Stop) > 0);
    assert!(given_up.is_some_and(|after| after > seconds(55)), "{given_up:?}");
}

#[test]
fn a_stop_is_put_down_to_the_fall_in_load() {
    let mut network = prepare(3, 15);
    network.load = 3.0 * CAPACITY;
    let mut network = launch(network);
    run(&mut network, 30);
    network.load = 0.3 * CAPACITY;
    assert!(network.until(seconds(120), |network| total(network) == 1).is_some());
    let stops = network.notes.iter().filter(|(_, note)| note.what.contains("stop"));
    let whys: Vec<_> = stops.map(|(_, note)| &note.why).collect();
    assert!(whys.iter().any(|why| why.contains("its load has fallen")), "{whys:?}");
}

#[test]
fn few_of_those_that_have_joined_greet_a_seed_that_is_away() {
    let (mut network, greetings) = (prepare(200, 16), Rc::new(Cell::new(0)));
    (1..=20).for_each(|at| network.start(at));
    assert!(network.until(seconds(20), Network::is_converged).is_some());
    let counted = Rc::clone(&greetings);
    network.cut = Box::new(move |_, to| {
        counted.set(counted.get() + u32::from(to == 0));
        false
    });
    run(&mut network, 20);
    // If each greeted it every second, there would be 400.
    assert!((1..60).contains(&greetings.get()), "{greetings:?}");
}
