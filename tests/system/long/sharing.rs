//! Weights, when a service competes for a CPU.

use anyhow::Result;
use nix::sys::signal::Signal;
use trimtab_control::{Bandwidth, State};
use trimtab_rig::service::Work;
use trimtab_rig::{Load, Pace};
use trimtab_tests::*;

const WEIGHTS_ONLY: &str = "mode = \"enforce\"\ncpu = { limit = false }";

#[test]
#[ignore = "needs root"]
fn the_level_where_a_rival_is_met_is_named_and_then_used() -> Result<()> {
    let (slice, mut rivals) = (scratch()?, [scratch()?, scratch()?]);
    let (web, address) = built_in(slice.child("web")?)?;
    pin(&web, 0)?;
    rivals.iter_mut().try_for_each(|rival| hog(rival, Some(0)))?;
    let (usual, slo) = (slice.weight()?, "p50 < 15ms");
    let mut agent = Agent::start(&service(&web, slo, WEIGHTS_ONLY))?;
    let _load = Load::start(address, Work::cpu(ms(10)).dialect(), steady(15.0, 90.0));
    agent.await_state(State::Breaching, &format!("the siblings of {};", slice.name))?;
    assert_eq!(slice.weight()?, usual);

    agent.configure(&service(
        &web,
        slo,
        &WEIGHTS_ONLY.replace("false", &format!("false, weight_at = {:?}", slice.name)),
    ))?;
    agent.signal(Signal::SIGHUP)?;
    agent.await_state(State::Meeting, "")?;
    assert!(
        slice.weight()? > usual
            && web.weight()? == usual
            && web.bandwidth()? == Bandwidth::UNLIMITED
    );
    agent.stop(Signal::SIGKILL)?;
    within(ms(5000), "the original weight", || Ok(slice.weight()? == usual))
}

#[test]
#[ignore = "needs root"]
fn the_lower_priority_suffers_and_status_says_so() -> Result<()> {
    let both = [built_in(scratch()?)?, built_in(scratch()?)?];
    both.iter().try_for_each(|(scratch, _)| pin(scratch, 0))?;
    let [(lesser, _), (greater, _)] = &both;
    let agent = Agent::start(
        &(service(lesser, "p50 < 13ms", WEIGHTS_ONLY)
            + &service(greater, "p50 < 16ms", &format!("priority = 1\n{WEIGHTS_ONLY}"))),
    )?;
    let paces = [Pace::Closed(vec![(2, ms(60_000))]), steady(30.0, 60.0)];
    let _loads: Vec<_> = both
        .iter()
        .zip(paces)
        .map(|((_, address), pace)| Load::start(*address, Work::cpu(ms(10)).dialect(), pace))
        .collect();
    eventually("the higher priority to win", || {
        Ok(agent.status()?.services[1].state == State::Meeting)
    })?;
    assert!(greater.weight()? > lesser.weight()?);
    agent.await_state(State::Breaching, &format!("gives way to {}", greater.name)).map(drop)
}

#[test]
#[ignore = "needs root"]
fn best_effort_work_is_made_idle_and_restored() -> Result<()> {
    let mut batch = scratch()?;
    hog(&mut batch, Some(0))?;
    let usual = batch.weight()?;
    let mut agent = Agent::start(&format!("[[best_effort]]\ncgroup = {:?}", batch.name))?;
    eventually("the least weight", || Ok(batch.weight()? <= 3))?;
    agent.stop(Signal::SIGKILL)?;
    within(ms(5000), "the original weight", || Ok(batch.weight()? == usual))
}
