//! A protected service beside other work that wants the same memory, or the same disk.

use super::memory::STEERED;
use super::shell;
use anyhow::Result;
use nix::sys::signal::Signal;
use std::path::Path;
use trimtab_control::State;
use trimtab_rig::service::Work;
use trimtab_rig::{Load, Scratch};
use trimtab_tests::wired::{Cached, MIB, counted, shown, uncached_file};
use trimtab_tests::*;

fn parent() -> Result<Scratch> {
    shell("true")?;
    let parent = scratch()?;
    std::fs::write(parent.folder.join("cgroup.subtree_control"), "+memory +io")?;
    Ok(parent)
}

/// An emulated guest has no CPU to spare for loading the probes while the batch runs.
fn start_beside(batch: &Scratch, config: &str) -> Result<Agent> {
    batch.signal(Signal::SIGSTOP)?;
    let agent = Agent::start(config)?;
    Ok(batch.signal(Signal::SIGCONT).map(|()| agent)?)
}

fn refaults(scratch: &Scratch, seconds: f64) -> Result<u64> {
    let count = || counted(scratch, "memory.stat", "workingset_refault_file");
    let before = count()?;
    pause(seconds);
    Ok(count()? - before)
}

fn read_for_ever(scratch: &mut Scratch, file: &Path, options: &str) -> Result<()> {
    let (mut command, file) = (scratch.command("sh"), file.display());
    let line = format!("while dd if={file} of=/dev/null status=none {options}; do :; done");
    Ok(scratch.spawn(command.args(["-c", &line])).map(drop)?)
}

#[test]
#[ignore = "needs the guest"]
fn a_service_that_loses_memory_is_protected_and_best_effort_work_gives_way() -> Result<()> {
    let (parent, file) = (parent()?, uncached_file(90)?);
    std::fs::write(parent.folder.join("memory.max"), (120 * MIB).to_string())?;
    let (web, mut batch) = (Cached::start(parent.child("web")?, 60)?, parent.child("batch")?);
    let reads = Work { reads: 60 * MIB, ..Work::default() };
    let _load = Load::start(web.address, reads.dialect(), steady(25.0, 300.0));
    read_for_ever(&mut batch, file.path(), "bs=1M")?;
    pause(10.0);
    let alone = refaults(&web.scratch, 5.0)?;
    let batch_table = format!("[[best_effort]]\ncgroup = {:?}", batch.name);
    let mut agent =
        start_beside(&batch, &(service(&web.scratch, "p90 < 5ms", STEERED) + &batch_table))?;
    let both = eventually("protection and a limit", || {
        Ok(counted(&web.scratch, "memory.low", "")? > 0 && shown(&batch, "memory.high")? != "max")
    });
    pause(10.0);
    let protected = refaults(&web.scratch, 5.0)?;
    eprintln!("refaults in 5 s: {alone} without, {protected} with");
    assert!(both.is_ok() && alone > 1000 && protected < alone / 10, "{}", agent.log());
    agent.stop(Signal::SIGKILL)?;
    within(ms(5000), "the originals", || {
        Ok(shown(&web.scratch, "memory.low")? == "0" && shown(&batch, "memory.high")? == "max")
    })?;
    assert_eq!(counted(&parent, "memory.events", "oom_kill")?, 0);
    Ok(())
}

#[test]
#[ignore = "needs the guest"]
fn protection_holds_against_a_shortage_above_the_service_s_own_slice() -> Result<()> {
    let (node, file) = (parent()?, uncached_file(90)?);
    std::fs::write(node.folder.join("memory.max"), (120 * MIB).to_string())?;
    let (slice, mut rival) = (node.child("slice")?, node.child("rival")?);
    std::fs::write(slice.folder.join("cgroup.subtree_control"), "+memory")?;
    let web = Cached::start(slice.child("web")?, 60)?;
    let reads = Work { reads: 60 * MIB, ..Work::default() };
    let _load = Load::start(web.address, reads.dialect(), steady(25.0, 300.0));
    read_for_ever(&mut rival, file.path(), "bs=1M")?;
    pause(10.0);
    let alone = refaults(&web.scratch, 5.0)?;
    let mut agent = start_beside(&rival, &service(&web.scratch, "p90 < 5ms", STEERED))?;
    let raised = eventually("protection", || Ok(counted(&slice, "memory.low", "")? >= 60 * MIB));
    pause(10.0);
    let protected = refaults(&web.scratch, 5.0)?;
    eprintln!("refaults in 5 s: {alone} without, {protected} with");
    assert!(raised.is_ok() && alone > 1000 && protected < alone / 10, "{}", agent.log());
    agent.stop(Signal::SIGKILL)?;
    within(ms(5000), "the originals", || {
        Ok([shown(&slice, "memory.low")?, shown(&node, "memory.low")?] == ["0"; 2])
    })
}

#[test]
#[ignore = "needs the guest"]
fn best_effort_work_gives_way_on_a_disk_and_gets_it_back() -> Result<()> {
    let (parent, file) = (parent()?, uncached_file(40)?);
    let (web, mut batch) = (Cached::start(parent.child("web")?, 100)?, parent.child("batch")?);
    // Its data does not fit, so each request goes to the disk.
    std::fs::write(web.scratch.folder.join("memory.high"), (20 * MIB).to_string())?;
    let reads = Work { reads: 100 * MIB, ..Work::default() };
    let _load = Load::start(web.address, reads.dialect(), steady(10.0, 300.0));
    (0..2).try_for_each(|_| read_for_ever(&mut batch, file.path(), "bs=4M iflag=direct"))?;
    let steered = "mode = \"enforce\"\ncpu = { limit = false }";
    let config = service(&web.scratch, "p90 < 5ms", steered)
        + &format!("[[best_effort]]\ncgroup = {:?}", batch.name);
    let limited = |agent: &Agent| {
        let waited = eventually("a limit", || Ok(shown(&batch, "io.max")?.contains("rbps")));
        assert!(waited.is_ok(), "{:?}\n{}", agent.report(), agent.log());
    };
    let mut agent = start_beside(&batch, &config)?;
    limited(&agent);
    agent.stop(Signal::SIGKILL)?;
    within(ms(5000), "the original", || Ok(shown(&batch, "io.max")?.is_empty()))?;

    let mut agent = start_beside(&batch, &config)?;
    limited(&agent);
    let disk = shown(&batch, "io.max")?.split(' ').next().unwrap_or_default().to_owned();
    std::fs::write(batch.folder.join("io.max"), format!("{disk} riops=77"))?;
    eventually("an override", || Ok(agent.status()?.services[1].state == State::Overridden))?;
    agent.stop(Signal::SIGTERM)?;
    assert!(shown(&batch, "io.max")?.contains("rbps=max wbps=max riops=77"));
    Ok(())
}
