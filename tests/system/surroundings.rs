//! A host on which a probe does not work, or on which others get in the way.

use crate::Loaded;
use anyhow::Result;
use nix::sys::signal::Signal;
use trimtab_control::State;
use trimtab_tests::servers::Server;
use trimtab_tests::*;

/// A ceiling below the original, which is written at once.
const CAPPED: &str = "mode = \"enforce\"\ncpu = { max = 0.5 }";

#[test]
#[ignore = "needs root"]
fn nothing_is_written_unless_the_self_test_passes() -> Result<()> {
    let (loaded, network) = (Loaded::start()?, trimtab_rig::Network::new()?);
    network.shell("ip link set lo down")?;
    let agent = network.inside(|| Agent::start(&service(&loaded.scratch, "", CAPPED)))??;
    agent.await_state(State::Paused, "self-test failed")?;
    agent.settled()?;
    assert!(!agent.status()?.probes[0].active);
    assert!(loaded.is_original()? && agent.journal().is_empty());
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn without_btf_the_scheduler_probe_fails_alone() -> Result<()> {
    let _hidden = SmallDisk::mount("/sys/kernel/btf".into(), "4k")?;
    let loaded = Loaded::start()?;
    let agent = Agent::start(&service(&loaded.scratch, "", CAPPED))?;
    agent.await_limit()?;
    let report = agent.await_report("latency", |report| report.latency_ms.is_some())?;
    let active: Vec<_> = agent.status()?.probes.iter().map(|probe| probe.active).collect();
    assert_eq!((&active[..], agent.warnings("no BTF")), (&[true, false][..], 1));
    assert!(report.run_queue_ms.is_none() && !loaded.is_original()?);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn another_user_s_lock_on_the_cgroup_stops_neither_a_start_nor_a_restore() -> Result<()> {
    // In a user namespace of its own, it has every capability.
    for wrapper in ["setpriv --reuid=65534 --regid=65534 --clear-groups", "unshare -r"] {
        let (loaded, mut stranger) = (Loaded::start()?, Server::prepare()?);
        let folder = &loaded.scratch.folder;
        stranger.spawn(&format!("{wrapper} flock {} sleep 600", folder.display()))?;
        eventually("its lock", || Ok(std::fs::File::open(folder)?.try_lock().is_err()))?;
        let mut agent = Agent::start(&service(&loaded.scratch, "", CAPPED))?;
        agent.await_limit()?;
        agent.stop(Signal::SIGKILL)?;
        eventually("the originals", || loaded.is_original())?;
    }
    Ok(())
}
