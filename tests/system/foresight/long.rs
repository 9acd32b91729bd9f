//! Forecasts over minutes.

use super::{CALM, COST, Calm, load, store_history};
use crate::EASY;
use anyhow::{Context, Result};
use std::fs;
use std::path::PathBuf;
use trimtab::history;
use trimtab_control::State;
use trimtab_tests::*;

/// The folder of the slow layer's thread.
fn thread(agent: &Agent) -> Result<PathBuf> {
    let mut tasks =
        fs::read_dir(format!("/proc/{}/task", agent.pid()?))?.flatten().map(|task| task.path());
    let named = |task: &PathBuf| {
        fs::read_to_string(task.join("comm")).is_ok_and(|name| name == "foresight\n")
    };
    tasks.find(named).context("no such thread")
}

#[test]
#[ignore = "needs root"]
fn a_limit_rises_minutes_ahead_of_its_load_and_a_calm_one_does_not() -> Result<()> {
    let (rising, calm) = (Calm::start()?, Calm::start()?);
    let mut agent = Agent::prepare(&(rising.table() + &calm.table()))?;
    // Early in a minute, with the rise just further off than is looked at.
    pause((62 - history::now() % 60) as f64);
    let rise = history::now() / 60 * 60 + 240;
    store_history(
        &agent,
        1,
        rise,
        &[(&rising.scratch.name, 6.0 * CALM), (&calm.scratch.name, CALM)],
    )?;
    agent.launch()?;
    let (mut limits, mut calm_highest) = (Vec::new(), 0.0_f64);
    pause(30.0);
    while history::now() < rise {
        limits.push((rise - history::now(), rising.limit()?));
        calm_highest = calm_highest.max(calm.limit()?);
        assert_eq!(calm.await_outlook(&agent, "an outlook", |_, _| true)?.reserve_cores, None);
        pause(10.0);
    }
    eprintln!("seconds to the rise, and the limit: {limits:.2?}; calm, at most {calm_highest:.2}");
    assert!(limits[0].1 < 2.0 * CALM * COST && calm_highest < 3.0 * CALM * COST);
    assert!(limits.iter().all(|(ahead, limit)| *ahead > 60 || *limit > 3.0 * CALM * COST));
    let nice = fs::read_to_string(thread(&agent)?.join("stat"))?;
    assert_eq!(nice.split(' ').nth(18), Some("19"));
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_start_is_timed_until_the_first_reply() -> Result<()> {
    let parent = scratch()?;
    let first = parent.child("web")?;
    let mut agent = Agent::prepare(&service(&first, EASY, ""))?;
    store_history(&agent, 2, 0, &[(&first.name, CALM)])?;
    agent.launch()?;
    drop(first);
    agent.await_state(State::Missing, "")?;
    pause(6.0);
    let second = parent.child("web")?;
    pause(12.0);
    let (_second, address) = built_in(second)?;
    let _load = load(address, CALM);
    let start = |report: &trimtab_control::Report| report.forecast.as_ref()?.start_seconds;
    let report = agent.await_report("a start time", |report| start(report).is_some())?;
    eprintln!("{:?}", report.forecast);
    assert!((10.0..20.0).contains(&start(&report).context("no start time")?));
    Ok(())
}
