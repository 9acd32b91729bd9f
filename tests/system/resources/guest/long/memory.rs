//! A service's own memory.

use super::shell;
use crate::EASY;
use anyhow::Result;
use nix::sys::signal::Signal;
use std::time::Instant;
use trimtab_control::State;
use trimtab_rig::service::Work;
use trimtab_rig::{Load, Scratch};
use trimtab_tests::wired::{Cached, MIB, counted, shown, uncached_file};
use trimtab_tests::*;

pub const STEERED: &str = "mode = \"enforce\"\ncpu = { limit = false }\nmemory = {}";

fn high(scratch: &Scratch) -> Result<u64> {
    counted(scratch, "memory.high", "")
}

/// A service with cold cache, which an agent has begun to shrink.
fn shrinking(more: &str) -> Result<(Cached, Load, Agent)> {
    shell("true")?;
    let cached = Cached::start(scratch()?, 60)?;
    cached.fill()?;
    let load = Load::start(cached.address, Work::default().dialect(), steady(20.0, 300.0));
    let agent = Agent::start(&(service(&cached.scratch, EASY, STEERED) + more))?;
    eventually("a limit", || Ok(high(&cached.scratch)? < 60 * MIB))?;
    Ok((cached, load, agent))
}

#[test]
#[ignore = "needs the guest"]
fn a_jump_of_500_mb_in_mid_shrink_is_let_through_within_a_second() -> Result<()> {
    let (other, address) = built_in(scratch()?)?;
    let _other_load = Load::start(address, Work::default().dialect(), steady(20.0, 300.0));
    let (cached, _load, agent) = shrinking(&service(&other, EASY, ""))?;
    std::fs::write(cached.scratch.folder.join("memory.max"), (700 * MIB).to_string())?;
    let jump = Work { allocates: 500_000_000, ..Work::default() }.dialect();
    let before = counted(&cached.scratch, "memory.events", "high")?;
    let load = Load::start(cached.address, jump, trimtab_rig::Pace::Open(vec![ms(0)]));
    eventually("the limit to be reached", || {
        Ok(counted(&cached.scratch, "memory.events", "high")? > before)
    })?;
    let reached = Instant::now();
    within(ms(1000), "the lift", || Ok(high(&cached.scratch)? == u64::MAX))?;
    eprintln!("lifted in {:.0?}", reached.elapsed());
    load.finish()?;
    assert!(counted(&cached.scratch, "memory.current", "")? > 500_000_000);
    assert_eq!(counted(&cached.scratch, "memory.events", "oom_kill")?, 0);
    let beside = agent.status()?.services.remove(1);
    assert!(beside.state != State::Breaching && beside.traffic.requests_per_second > 0.0);
    Ok(())
}

#[test]
#[ignore = "needs the guest"]
fn hot_cache_stays_and_a_cold_stream_drives_no_growth() -> Result<()> {
    shell("true")?;
    let (hot, (mut stream, address)) = (Cached::start(scratch()?, 40)?, built_in(scratch()?)?);
    let (reads, cold) = (Work { reads: 40 * MIB, ..Work::default() }, uncached_file(150)?);
    hot.fill()?;
    let _loads = [(hot.address, reads), (address, Work::default())]
        .map(|(address, work)| Load::start(address, work.dialect(), steady(40.0, 300.0)));
    let tables = [&hot.scratch, &stream].map(|scratch| service(scratch, EASY, STEERED));
    let agent = Agent::start(&tables.concat())?;
    eventually("limits", || Ok(high(&stream)?.max(high(&hot.scratch)?) < u64::MAX))?;
    let (first, mut command) = (high(&stream)?, stream.command("sh"));
    let pass = format!("dd if={} of=/dev/null bs=64k status=none", cold.path().display());
    stream.spawn(command.args(["-c", &format!("while {pass}; do :; done")]))?;
    pause(30.0);
    let refaults = |scratch| counted(scratch, "memory.stat", "workingset_refault_file");
    let (earlier, streamed) =
        (refaults(&hot.scratch)?, counted(&stream, "memory.stat", "pgsteal")?);
    pause(10.0);
    let (kept, limit) = (counted(&hot.scratch, "memory.stat", "\nfile ")?, high(&stream)?);
    eprintln!("hot: {kept} cached; stream: limit {first} then {limit}, {streamed} pages through");
    assert!(kept >= 40 * MIB && refaults(&hot.scratch)? - earlier < 256, "{}", agent.log());
    assert!(streamed > 150 * 256 && limit < first + 16 * MIB, "{}", agent.log());
    Ok(())
}

#[test]
#[ignore = "needs the guest"]
fn a_working_set_that_grows_gets_its_memory() -> Result<()> {
    let (cached, _load, agent) = shrinking("")?;
    eventually("a tight limit", || Ok(high(&cached.scratch)? < 40 * MIB))?;
    let reads = Work { reads: 60 * MIB, ..Work::default() };
    let _reading = Load::start(cached.address, reads.dialect(), steady(60.0, 300.0));
    let cached_all = || Ok(counted(&cached.scratch, "memory.stat", "\nfile ")? >= 60 * MIB);
    assert!(within(ms(30_000), "room", cached_all).is_ok(), "{}", agent.log());
    Ok(())
}

#[test]
#[ignore = "needs the guest"]
fn memory_originals_return_and_an_operator_s_value_stays() -> Result<()> {
    let (cached, _load, mut agent) = shrinking("")?;
    let (scratch, original) = (&cached.scratch, 900 * MIB + 4096);
    std::fs::write(scratch.folder.join("memory.high"), original.to_string())?;
    agent.await_state(State::Overridden, "memory.high to 900 MiB")?;
    agent.stop(Signal::SIGTERM)?;
    assert_eq!(high(scratch)?, original);

    let endings: [fn(&mut Agent) -> Result<()>; 5] = [
        |agent| agent.signal(Signal::SIGTERM),
        |agent| agent.signal(Signal::SIGKILL),
        |agent| agent.signal(Signal::SIGSTOP),
        |agent| agent.configure("").and_then(|()| agent.signal(Signal::SIGHUP)),
        |agent| agent.crash().and_then(|()| output(&mut agent.command("restore")?).map(drop)),
    ];
    for end in endings {
        let mut agent = Agent::start(&service(scratch, "", STEERED))?;
        eventually("a limit", || Ok(high(scratch)? < original))?;
        end(&mut agent)?;
        within(ms(5000), "the original", || Ok(high(scratch)? == original))?;
        assert_eq!([shown(scratch, "memory.max")?, shown(scratch, "memory.low")?], ["max", "0"]);
    }
    Ok(())
}
