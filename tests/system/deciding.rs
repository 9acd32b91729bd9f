//! When latency is high for other reasons, or cannot be known.

use crate::{EASY, Loaded};
use anyhow::{Context, Result};
use trimtab_control::{Cores, State};
use trimtab_rig::service::Work;
use trimtab_rig::{Load, Pace};
use trimtab_tests::*;

#[test]
#[ignore = "needs root"]
fn slowness_that_cpu_cannot_mend_is_a_breach_and_no_runaway() -> Result<()> {
    let (_dependency, downstream) = built_in(scratch()?)?;
    let work = Work::cpu(ms(1));
    let cases = [
        (
            Work { sleep: ms(500), calls: Some(downstream.port()), ..work },
            "p90 < 200ms",
            "waiting on a dependency",
        ),
        (
            Work { sleep: ms(22), locked: true, ..work },
            "p90 < 20ms",
            "not explained by local resources",
        ),
        (Work { sleep: ms(5), ..work }, "p90 < 1ms", "not explained by local resources"),
    ];
    for (work, slo, words) in cases {
        let (scratch, address) = built_in(scratch()?)?;
        scratch.set_bandwidth(cores(0.2))?;
        let agent = Agent::enforce(&scratch, slo, "cpu = { max = 2 }")?;
        let _load = Load::start(address, work.dialect(), steady(30.0, 60.0));
        agent.await_state(State::Breaching, words)?;
        pause(10.0);
        let report = agent.await_state(State::Breaching, words)?;
        assert!(report.cpu.limit_cores.is_some_and(|limit| limit <= Cores(0.3)), "{report:#?}");
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn five_samples_claim_no_p99_and_cut_nothing() -> Result<()> {
    let (scratch, address) = built_in(scratch()?)?;
    let agent = Agent::enforce(&scratch, "p99 < 1s", "")?;
    clients::timed(
        address,
        Work::cpu(ms(1)).dialect(),
        Pace::Open((0..5).map(|at| ms(100 * at)).collect()),
    )?;
    let report = agent.await_state(State::Unknown, "only 5 of the 100 samples")?;
    assert_eq!(report.latency_ms.context("no latency")?.p99, None);
    assert_eq!(agent.settled()?.cpu.limit_cores, None);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_server_that_starts_failing_fast_keeps_its_limit() -> Result<()> {
    let (Loaded { load, scratch, address, .. }, agent) = Loaded::squeezed()?;
    let before = scratch.bandwidth()?.limit();
    let _failing =
        Load::start(address, Work { fails: true, ..Work::default() }.dialect(), steady(40.0, 60.0));
    drop(load);
    agent.await_state(State::Unknown, "requests fail")?;
    let held = scratch.bandwidth()?.limit();
    pause(8.0);
    assert!(held.cores().zip(before.cores()).is_some_and(|(held, before)| held.0 > 0.6 * before.0));
    assert_eq!(scratch.bandwidth()?.limit(), held);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_shared_v1_group_or_a_missing_controller_is_refused_with_the_fix() -> Result<()> {
    let parent = scratch()?;
    // It has a cgroup of its own in the v2 tree, and no CPU controls of its own.
    let (inner, _) = built_in(trimtab_rig::Scratch::below(&parent.name, &parent.folder)?)?;
    let agent = Agent::enforce(&inner, EASY, "")?;
    agent.await_state(
        State::Paused,
        if parent.is_hybrid() { "give it its own" } else { "enable the cpu controller" },
    )?;
    assert!(
        output(&mut agent.command("check")?)
            .is_err_and(|error| error.to_string().contains("trimtab.toml:4"))
    );
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_busy_service_that_shows_no_requests_is_never_idle() -> Result<()> {
    let (mut scratch, _) = built_in(scratch()?)?;
    scratch.set_bandwidth(cores(0.3))?;
    hog(&mut scratch, None)?;
    let agent = Agent::enforce(&scratch, EASY, "")?;
    agent.await_state(State::Unknown, "no TCP requests are seen")?;
    assert_eq!((agent.settled()?.state, scratch.bandwidth()?), (State::Unknown, cores(0.3)));
    Ok(())
}
