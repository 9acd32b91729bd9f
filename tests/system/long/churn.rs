//! Cgroups by the thousand.

use crate::{EASY, Loaded};
use anyhow::{Context, Result};
use std::time::Duration;
use trimtab_control::State;
use trimtab_rig::Scratch;
use trimtab_tests::soak::{ensure_flat, growth};
use trimtab_tests::*;

const AT_ONCE: usize = 250;
const ROUNDS: usize = 40;

#[test]
#[ignore = "needs root"]
fn ten_thousand_cgroups_come_and_go_in_flat_memory_and_what_is_dropped_is_counted() -> Result<()> {
    let (parent, Loaded { load, scratch: bystander, .. }) = (scratch()?, Loaded::start()?);
    let mut tables = service(&bystander, EASY, "mode = \"enforce\"");
    for number in 0..AT_ONCE {
        let cgroup = format!("{}/{number}", parent.name);
        tables +=
            &format!("[[service]]\nname = \"{number}\"\ncgroup = {cgroup:?}\nslo = {EASY:?}\n");
        tables += "mode = \"enforce\"\noptional = true\n";
    }
    let mut agent = Agent::prepare(&tables)?;
    let disk = SmallDisk::mount(agent.state_dir(), "100m")?;
    agent.launch()?;
    let counts = || {
        let (seen, sent) = (agent.settled()?, load.exchanges(Duration::ZERO).len());
        Ok::<_, anyhow::Error>((seen.requests_total + seen.traffic.lost_total, sent as u64))
    };
    let (mut samples, first) = (Vec::new(), counts()?);
    for round in 1..=ROUNDS {
        let cgroups = come(&parent)?;
        await_missing(&agent, 0)?;
        drop(cgroups);
        await_missing(&agent, AT_ONCE)?;
        if round.is_multiple_of(ROUNDS / 4) {
            // Freed memory is returned only so often, and swings by 2 MB in between.
            pause(31.0);
            samples.push(Usage::of(agent.pid()?)?);
        }
    }
    let [early, late] = [samples[0], samples[3]];
    println!("it grew by {:.2} MB: from {early:.2?} to {late:.2?}", growth(&samples));
    ensure_flat(&samples)?;
    assert!(late.descriptors <= early.descriptors + 16 && late.maps < early.maps + 0.5);
    // A report is up to a second behind the client's 40 requests a second.
    let last = counts()?;
    assert!((last.0 - first.0).abs_diff(last.1 - first.1) < 80, "{first:?}, then {last:?}");

    assert_eq!(agent.status()?.history_trouble, None);
    let _filler = disk.fill()?;
    eventually("a count of the samples that the history dropped", || {
        pause(0.5);
        Ok(agent.status()?.history_trouble.is_some_and(|it| it.contains("records were dropped")))
    })
}

/// A few have a process, and so are locked for steering.
fn come(parent: &Scratch) -> Result<Vec<Scratch>> {
    let mut all =
        (0..AT_ONCE).map(|it| parent.child(&it.to_string())).collect::<Result<Vec<_>, _>>()?;
    for cgroup in &mut all[..10] {
        cgroup.spawn(cgroup.command("sleep").arg("infinity"))?;
    }
    Ok(all)
}

fn await_missing(agent: &Agent, count: usize) -> Result<()> {
    let waited = eventually("the agent to notice", || {
        pause(0.3);
        Ok(agent.status()?.services.iter().filter(|it| it.state == State::Missing).count() == count)
    });
    waited.with_context(|| format!("{count} should be missing"))
}
