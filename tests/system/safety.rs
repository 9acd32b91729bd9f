//! Writing limits, and putting them back.

use crate::{EASY, Loaded};
use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use std::fs;
use trimtab_control::{Bandwidth, Cores, Limit, Quota, State};
use trimtab_rig::Load;
use trimtab_rig::service::Work;
use trimtab_tests::*;

fn restored_in_time(loaded: &Loaded) -> Result<()> {
    within(ms(5000), "the originals", || loaded.is_original())
}

#[test]
#[ignore = "needs root"]
fn originals_return_after_a_stop_a_kill_and_a_hang() -> Result<()> {
    for signal in [Signal::SIGTERM, Signal::SIGKILL, Signal::SIGSTOP] {
        let (loaded, mut agent) = Loaded::squeezed()?;
        let start = std::time::Instant::now();
        agent.signal(signal)?;
        restored_in_time(&loaded)?;
        println!("{signal}: restored in {:?}", start.elapsed());
        eventually("the agent to end", || {
            Ok(agent.ended()?.is_some() && agent.journal().is_empty())
        })?;
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_killed_guardian_is_replaced() -> Result<()> {
    let (loaded, mut agent) = Loaded::squeezed()?;
    let first = agent.guardian()?;
    kill(first, Signal::SIGKILL)?;
    eventually("another guardian", || Ok(agent.guardian().is_ok_and(|pid| pid != first)))?;
    agent.stop(Signal::SIGKILL)?;
    restored_in_time(&loaded)
}

#[test]
#[ignore = "needs root"]
fn restore_needs_neither_a_daemon_nor_a_guardian() -> Result<()> {
    let (loaded, mut agent) = Loaded::squeezed()?;
    agent.crash()?;
    assert!(!loaded.is_original()?);
    assert!(output(&mut agent.command("restore")?)?.contains("is back to"));
    assert!(loaded.is_original()? && agent.journal().is_empty());
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_restart_never_takes_a_squeezed_value_for_the_original() -> Result<()> {
    let (loaded, mut agent) = Loaded::squeezed()?;
    let damages: [fn(&Agent) -> std::io::Result<()>; 3] = [
        |_| Ok(()),
        |agent| fs::File::options().write(true).open(&agent.journal()[0])?.set_len(40),
        |agent| fs::remove_dir_all(agent.state_dir()),
    ];
    for damage in damages {
        agent.await_limit()?;
        agent.crash()?;
        assert!(!loaded.is_original()?);
        damage(&agent)?;
        agent.launch()?;
        let report = agent.report()?;
        assert_eq!(
            (report.state, report.cpu.original_cores),
            (State::Learning, loaded.original.limit().cores())
        );
        assert!(loaded.is_original()?, "nothing shrinks on thin history");
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_journal_of_version_1_is_restored() -> Result<()> {
    let (loaded, mut agent) = Loaded::squeezed()?;
    agent.crash()?;
    let path = agent.journal().remove(0);
    let now: serde_json::Value = serde_json::from_slice(&fs::read(&path)?)?;
    let Loaded { scratch, original, .. } = &loaded;
    let setting = |it: Bandwidth| {
        let (Quota::Micros(quota), weight) = (it.quota, scratch.weight()?) else {
            anyhow::bail!("no quota")
        };
        Ok(serde_json::json!({
            "quota": {"micros": quota}, "period_us": it.period_us, "burst_us": it.burst_us,
            "weight": {"share": weight},
        }))
    };
    let [cgroup, files] = [&now["cgroup"], &now["files"]];
    let old = serde_json::json!({
        "version": 1, "boot": now["boot"],
        "cgroup": {"name": cgroup["name"], "folder": cgroup["folder"], "id": cgroup["id"]},
        "files": {
            "v2": files["v2"], "root": files["root"], "folder": files["folder"], "id": files["id"],
            "weighed": files["weighed"],
        },
        "original": setting(*original)?, "ours": [setting(scratch.bandwidth()?)?],
    });
    fs::write(&path, old.to_string())?;
    xattr::set(&scratch.folder, "trusted.trimtab", old.to_string().as_bytes())?;
    output(&mut agent.command("restore")?)?;
    assert!(loaded.is_original()? && agent.journal().is_empty());
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_journal_from_another_boot_writes_nothing() -> Result<()> {
    let (loaded, mut agent) = Loaded::squeezed()?;
    agent.crash()?;
    let (path, squeezed) = (agent.journal().remove(0), loaded.scratch.bandwidth()?);
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    let stale = fs::read_to_string(&path)?.replace(boot.trim(), "an-earlier-boot");
    // After a reboot the cgroup has no mark, and may well hold what we once wrote.
    output(&mut agent.command("restore")?)?;
    loaded.scratch.set_bandwidth(squeezed)?;
    fs::write(&path, stale)?;
    assert!(output(&mut agent.command("restore")?)?.contains("nothing to restore"));
    assert_eq!((loaded.scratch.bandwidth()?, agent.journal().len()), (squeezed, 0));
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_second_agent_is_refused_but_may_observe() -> Result<()> {
    let loaded = Loaded::start()?;
    let _first = Agent::enforce(&loaded.scratch, EASY, "")?;
    let refusal = Agent::enforce(&loaded.scratch, EASY, "").err().map(|error| error.to_string());
    assert!(
        refusal.as_ref().is_some_and(|text| text.contains("another agent steers")),
        "{refusal:?}"
    );
    Agent::observe(&loaded.scratch, EASY)?
        .await_report("requests", |report| report.requests_total > 10)
        .map(drop)
}

#[test]
#[ignore = "needs root"]
fn an_operator_s_write_is_left_in_place() -> Result<()> {
    for quota in [Quota::Micros(1_460_000), Quota::Unlimited] {
        let (mut loaded, mut agent) = Loaded::squeezed()?;
        loaded.scratch.set_quota(quota)?;
        agent.await_state(State::Overridden, "someone else")?;
        // It outlasts a restart of the service.
        loaded.scratch.signal(Signal::SIGKILL)?;
        trimtab_rig::service::start(&mut loaded.scratch, &built("trimtab")?)?;
        assert_eq!(agent.settled()?.state, State::Overridden);
        agent.stop(Signal::SIGTERM)?;
        // The quota was written alone, with the original period in mind.
        assert_eq!(loaded.scratch.bandwidth()?, Bandwidth { quota, ..loaded.original });
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn leaving_the_config_restores_and_a_bad_reload_changes_nothing() -> Result<()> {
    let (loaded, agent) = Loaded::squeezed()?;
    agent.configure("[[service]]\nnmae = \"web\"")?;
    agent.signal(Signal::SIGHUP)?;
    eventually("the complaint", || Ok(agent.log().contains("last good config")))?;
    assert!(!loaded.is_original()?);
    agent.configure("")?;
    agent.signal(Signal::SIGHUP)?;
    restored_in_time(&loaded)?;
    assert!(agent.status()?.services.is_empty() && agent.journal().is_empty());
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn restore_pauses_a_running_agent_until_a_reload() -> Result<()> {
    let (loaded, agent) = Loaded::squeezed()?;
    assert!(output(&mut agent.command("restore")?)?.contains("paused"));
    assert!(loaded.is_original()?);
    assert_eq!(agent.settled()?.state, State::Paused);
    assert!(loaded.is_original()?);
    agent.signal(Signal::SIGHUP)?;
    agent.await_limit().map(drop)
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_stops_the_first_write_and_never_a_restore() -> Result<()> {
    let loaded = Loaded::start()?;
    let mut agent = Agent::prepare(&service(&loaded.scratch, EASY, "mode = \"enforce\""))?;
    let disk = SmallDisk::mount(agent.state_dir(), "64k")?;
    let filler = agent.state_dir().join("filler");
    agent.launch()?;
    assert!(fs::write(&filler, vec![0; 1 << 20]).is_err());
    agent.await_state(State::Paused, "No space left")?;
    assert!(loaded.is_original()?);

    fs::remove_file(&filler)?;
    agent.signal(Signal::SIGHUP)?;
    let first = agent.await_limit()?.cpu.limit_cores;
    assert!(fs::write(&filler, vec![0; 1 << 20]).is_err());
    let _more = Load::start(loaded.address, Work::cpu(ms(2)).dialect(), steady(80.0, 30.0));
    agent.await_report("a raise on a full disk", |report| report.cpu.limit_cores > first)?;
    agent.stop(Signal::SIGKILL)?;
    restored_in_time(&loaded)?;
    drop(disk);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_tiny_quota_under_the_old_burst_is_clamped_and_written_in_order() -> Result<()> {
    let (scratch, _) = built_in(scratch()?)?;
    let original =
        Bandwidth::new(Cores(1.0), ms(10), if scratch.can_burst() { ms(10) } else { ms(0) });
    scratch.set_bandwidth(original)?;
    let mut agent = Agent::enforce(&scratch, "", "cpu = { min = \"1m\", max = \"2m\" }")?;
    agent.await_limit()?;
    let written = scratch.bandwidth()?;
    assert!(
        written.limit() <= Limit::At(Cores(0.00201)) && written.quota >= Quota::Micros(1000),
        "{written:?}"
    );
    agent.stop(Signal::SIGTERM)?;
    assert!(!agent.log().contains("ERROR"), "{}", agent.log());
    assert_eq!(scratch.bandwidth()?, original);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_capping_ancestor_is_named_and_not_outgrown() -> Result<()> {
    let parent = scratch()?;
    let (child, address) = built_in(parent.child("service")?)?;
    parent.set_bandwidth(cores(0.1))?;
    child.set_bandwidth(cores(0.05))?;
    let agent = Agent::enforce(&child, "p90 < 20ms", "cpu = { max = 2 }")?;
    let _load = Load::start(
        address,
        Work::cpu(ms(4)).dialect(),
        trimtab_rig::Pace::Closed(vec![(4, ms(90_000))]),
    );
    agent.await_state(State::Breaching, &format!("ancestor {}", parent.name))?;
    pause(2.0);
    assert!(child.bandwidth()?.limit() <= Limit::At(Cores(0.1001)));
    assert!(!agent.log().contains("ERROR"), "{}", agent.log());
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn observe_and_grow_only_never_cut_and_only_the_config_raises_the_ceiling() -> Result<()> {
    let all = [Loaded::start()?, Loaded::start()?, Loaded::start()?, Loaded::start()?];
    let [observed, ample, starved, capped] = all.each_ref().map(|loaded| &loaded.scratch);
    starved.set_bandwidth(cores(0.05))?;
    capped.set_bandwidth(cores(0.05))?;
    let grow_only = "mode = \"grow-only\"\ncpu = { max = 1.8 }";
    let tables = [
        service(observed, EASY, ""),
        service(ample, EASY, grow_only),
        service(starved, EASY, grow_only),
        service(capped, EASY, "mode = \"enforce\""),
    ];
    let agent = Agent::start(&tables.concat())?;
    agent
        .await_report("a proposal", |report| report.cpu.proposed_cores < report.cpu.limit_cores)?;
    pause(2.0);
    assert!(all[0].is_original()? && all[1].is_original()?);
    assert!(starved.bandwidth()?.limit() > Limit::At(Cores(0.08)));
    assert_eq!(capped.bandwidth()?, cores(0.05));
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn the_agent_refuses_its_own_cgroup() -> Result<()> {
    let (scratch, _) = built_in(scratch()?)?;
    let agent = Agent::prepare(&service(&scratch, EASY, "mode = \"enforce\""))?;
    let refusal =
        output(scratch.command(built("trimtab")?).args(["run", "--config"]).arg(agent.config()));
    assert!(refusal.is_err_and(|error| error.to_string().contains("holds the agent itself")));
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_restarted_service_starts_under_its_original_limits() -> Result<()> {
    let (mut loaded, agent) = Loaded::squeezed()?;
    loaded.scratch.signal(Signal::SIGKILL)?;
    eventually("the load to end", || Ok(loaded.load.is_finished()))?;
    trimtab_rig::service::start(&mut loaded.scratch, &built("trimtab")?)?;
    restored_in_time(&loaded)?;
    drop(loaded);
    agent.await_state(State::Missing, "there is no cgroup").map(drop)
}
