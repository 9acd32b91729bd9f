//! Replicas under load, and what holds them back.

mod faults;

use anyhow::Result;
use std::time::{Duration, Instant};
use trimtab_cluster::Trouble;
use trimtab_rig::Pace;
use trimtab_sim::Trace;
use trimtab_tests::fleet::{FRONT, FULL_RATE, Haproxy, Lab, load};
use trimtab_tests::*;

/// Checks again and again, for so many seconds.
#[track_caller]
fn throughout(lab: &Lab, seconds: u64, holds: impl Fn(&Lab) -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while start.elapsed().as_secs() < seconds {
        assert!(holds(lab)?, "after {:?}, with {:?}", start.elapsed(), lab.counts());
        pause(0.2);
    }
    Ok(())
}

fn behind_haproxy(size: usize, replicas: &str, balance: &str) -> Result<(Lab, Haproxy)> {
    let mut lab = Lab::new(size, replicas)?;
    let haproxy = Haproxy::start(&mut lab, balance)?;
    lab.launch()?;
    lab.wait("a replica to serve", |_| Ok(haproxy.serving()? > 0))?;
    Ok((lab, haproxy))
}

#[test]
#[ignore = "needs root"]
fn replicas_follow_three_times_the_ceiling_up_and_down() -> Result<()> {
    let (lab, _haproxy) = behind_haproxy(3, "max = 6\nper_node = 2", "roundrobin")?;
    let steps = [(10.0, 0.4), (10.0, 1.5), (25.0, 3.0), (200.0, 0.3)];
    let trace = Trace(steps.map(|(seconds, times)| (seconds, times * FULL_RATE)).into());
    let traffic = load(&lab.hub, FRONT, Pace::Open(trace.arrivals(1)))?;
    pause(44.0);
    assert!(lab.total() >= 4, "{:?}", lab.counts());
    let peak = traffic.exchanges(Duration::from_secs(32));
    let slow = peak.iter().filter(|it| it.done - it.due > ms(400)).count();
    assert!(peak.len() > 1500 && slow < peak.len() / 10, "{slow} of {}", peak.len());
    lab.await_replicas(1)?;
    assert!(!traffic.is_finished(), "a request failed");
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_replica_moves_off_a_cramped_node_and_no_request_fails() -> Result<()> {
    let (mut lab, _haproxy) = behind_haproxy(3, "max = 1", "roundrobin")?;
    let traffic = load(&lab.hub, FRONT, steady(0.6 * FULL_RATE, 200.0))?;
    let from = lab.actions()[0].node;
    lab.nodes[from].cpu = 0.03;
    lab.reload(from)?;
    lab.wait("it to move", |lab| Ok(lab.counts()[from] == 0))?;
    pause(3.0);
    let actions: Vec<_> = lab.actions().iter().map(|it| (it.starts, it.node == from)).collect();
    assert_eq!(actions, [(true, true), (true, false), (false, true)]);
    assert!(!traffic.is_finished() && traffic.exchanges(ms(0)).len() > 100, "a request failed");
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn pinned_clients_get_one_useless_step_and_a_report() -> Result<()> {
    let (lab, _haproxy) = behind_haproxy(3, "max = 6\nper_node = 2", "first")?;
    let _traffic = load(&lab.hub, FRONT, steady(1.15 * FULL_RATE, 200.0))?;
    lab.wait("a report", |lab| Ok(matches!(lab.summary()?.trouble, Some(Trouble::Uneven { .. }))))?;
    pause(25.0);
    let actions = lab.actions();
    let apart = actions[actions.len() - 1].at.duration_since(actions[1].at)?;
    assert!(actions.iter().all(|it| it.starts) && apart < ms(500), "{actions:?}");
    assert!(lab.nodes[1].ask("status", &[])?.contains("clients may be pinned"));
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn nothing_starts_in_observe_or_while_paused_and_a_lost_balancer_state_is_put_back() -> Result<()> {
    let mut lab = Lab::new(2, "min = 2\nmax = 2")?;
    let (haproxy, enforced) =
        (Haproxy::start(&mut lab, "first")?, std::mem::take(&mut lab.service));
    lab.launch()?;
    let explain = |lab: &Lab| lab.nodes[1].ask("explain", &["web"]).unwrap_or_default();
    lab.wait("what it would do", |lab| Ok(explain(lab).contains("would go from 0 to 1")))?;
    lab.nodes[1].ask("pause", &["web"])?;
    assert!(lab.actions().is_empty());
    lab.service = enforced;
    lab.reload_all()?;
    lab.await_replicas(1)?;
    pause(5.0);
    assert_eq!(lab.counts(), [1, 0]);
    lab.nodes[1].ask("resume", &[])?;
    lab.wait("both to serve", |_| Ok(haproxy.serving()? == 2))?;
    haproxy.ask("set server web/trimtab1 state maint; set server web/trimtab2 state maint")?;
    lab.wait("both to serve again", |_| Ok(haproxy.serving()? == 2))?;

    // While paused, what an operator sets by hand stays.
    lab.nodes[0].ask("pause", &[])?;
    pause(1.0);
    haproxy.ask("set server web/trimtab1 state maint")?;
    throughout(&lab, 3, |_| Ok(haproxy.serving()? == 1))
}

#[test]
#[ignore = "needs root"]
fn a_replica_whose_cgroup_another_table_names_still_counts() -> Result<()> {
    let mut lab = Lab::new(1, "max = 1\nper_node = 2")?;
    let cgroup = lab.nodes[0].slot_name(0);
    lab.nodes[0].replicas = format!("[[service]]\nname = \"own\"\ncgroup = {cgroup:?}");
    lab.launch()?;
    lab.await_replicas(1)?;
    throughout(&lab, 8, |lab| Ok(lab.actions().len() == 1))
}

#[test]
#[ignore = "needs root"]
fn a_replica_that_is_never_ready_is_given_up_and_backed_off_from() -> Result<()> {
    let mut lab = Lab::new(1, "max = 1\nstart_timeout = \"1s\"")?;
    lab.start = 600.0;
    lab.launch()?;
    lab.wait("a third try", |lab| Ok(lab.actions().len() == 6))?;
    let actions = lab.actions();
    let rests = [1, 3].map(|at| actions[at + 1].at.duration_since(actions[at].at));
    assert!(rests[0].clone()? > ms(1800) && rests[1].clone()? > ms(3800), "{rests:?}");
    let warns = |lab: &Lab| Ok(lab.nodes[0].ask("status", &[])?.contains("none starts here"));
    lab.wait("a warning", warns)?;
    Ok(())
}
