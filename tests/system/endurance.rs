//! A disk that stalls, a node that is busy, and kills at the worst moments.

use crate::Loaded;
use anyhow::Result;
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use trimtab_tests::soak::{Blow, Moment, Victim};
use trimtab_tests::*;

#[test]
#[ignore = "needs root"]
fn a_stalled_disk_holds_up_only_the_first_write() -> Result<()> {
    let loaded = Loaded::start()?;
    let mut agent =
        Agent::prepare(&format!("[[best_effort]]\ncgroup = {:?}\n", loaded.scratch.name))?;
    // Creating the entry waits, as on a stalled disk, until someone opens this.
    let journal = agent.state_dir().join("journal");
    let draft = journal.join(format!("{}.new", loaded.scratch.folder.metadata()?.ino()));
    DirBuilder::new().recursive(true).mode(0o700).create(journal)?;
    mkfifo(&draft, Mode::S_IRWXU)?;
    let weight = loaded.scratch.weight()?;
    agent.launch()?;
    // Longer than the guardian waits.
    pause(4.5);
    assert_eq!(agent.report()?.cpu.weight, weight);
    assert_eq!((agent.ended()?, loaded.scratch.weight()?), (None, weight));
    let _reader = File::open(&draft)?;
    eventually("the first write", || Ok(loaded.scratch.weight()? != weight))
}

#[test]
#[ignore = "needs root"]
fn only_the_loop_its_helpers_and_the_guardian_have_a_raised_priority() -> Result<()> {
    let agent = Agent::start("")?;
    let mut threads = Vec::new();
    for pid in [agent.pid()?, agent.guardian()?] {
        threads.extend(fs::read_dir(format!("/proc/{pid}/task"))?.flatten().map(|it| it.path()));
    }
    // Field 18 is under 20 for a negative nice, and under 0 for real time.
    let raised = |stat: String| {
        let (name, fields) = stat.split_once('(')?.1.split_once(") ")?;
        (fields.split(' ').nth(15)?.parse::<i32>().ok()? < 20).then(|| name.to_owned())
    };
    let names = || {
        let stats = threads.iter().flat_map(|thread| fs::read_to_string(thread.join("stat")));
        stats.filter_map(raised).collect::<Vec<_>>()
    };
    let is_ready = |names: Vec<String>| names.len() >= 4 && names.contains(&"trim".into());
    eventually("four threads to be raised", || Ok(is_ready(names())))?;
    assert_eq!(names(), ["trimtab", "scribe", "trim", "trimtab-guard"]);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn originals_return_after_kills_amid_first_writes_and_restores() -> Result<()> {
    let mut victim = Victim::new()?;
    for (moment, blow) in [
        (Moment::FirstWrites, Blow::Kill),
        (Moment::Steering, Blow::KillWhileItRestores),
        (Moment::SteeringOnAFullDisk, Blow::KillTheGuardianWhileItRestores),
        (Moment::Steering, Blow::KillBothThenRestore),
    ] {
        let kill = victim.kill(moment, blow, [0.5, 0.5])?;
        assert!(kill.changed || moment == Moment::FirstWrites, "{kill:?}");
    }
    Ok(())
}
