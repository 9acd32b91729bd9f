//! Kills an agent at a random moment, and checks that the exact originals return.

use super::Limits;
use crate::{
    Agent, PATIENCE, SmallDisk, eventually, hog, ms, output, pause, scratch, service, within,
};
use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rand::RngExt;
use rand::seq::IndexedRandom;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};
use trimtab_linux::priority::{Rank, hurry};
use trimtab_rig::Scratch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Moment {
    Starting,
    FirstWrites,
    /// While it raises limits and lowers weights.
    Steering,
    SteeringOnAFullDisk,
    /// Once it has learned enough to cut.
    Squeezing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blow {
    Kill,
    Term,
    Stop,
    /// SIGTERM, and SIGKILL while it restores.
    KillWhileItRestores,
    /// The agent, and its guardian while that restores. Then `trimtab restore`.
    KillTheGuardianWhileItRestores,
    /// Both. Then `trimtab restore`, which is killed too, and then another.
    KillBothThenRestore,
    KillBothThenStart,
}

/// How often each is drawn.
const MOMENTS: [(Moment, u32); 5] = [
    (Moment::Starting, 10),
    (Moment::FirstWrites, 35),
    (Moment::Steering, 42),
    (Moment::SteeringOnAFullDisk, 10),
    (Moment::Squeezing, 3),
];
const BLOWS: [(Blow, u32); 7] = [
    (Blow::Kill, 25),
    (Blow::Term, 12),
    (Blow::Stop, 6),
    (Blow::KillWhileItRestores, 17),
    (Blow::KillTheGuardianWhileItRestores, 17),
    (Blow::KillBothThenRestore, 15),
    (Blow::KillBothThenStart, 8),
];

#[derive(Clone, Copy, Debug)]
pub struct Kill {
    pub moment: Moment,
    pub blow: Blow,
    /// Whether some cgroup was seen to differ from its original.
    pub changed: bool,
    /// Whether a restore that was killed had put back some cgroups and not others.
    pub cut_short: bool,
    /// From the first signal until all were back.
    pub took: Duration,
}

/// An agent, with services that it raises at once, best-effort work, and services that it cuts.
pub struct Victim {
    disk: SmallDisk,
    agent: Agent,
    cgroups: Vec<(Scratch, Limits)>,
}

impl Victim {
    pub fn new() -> Result<Self> {
        let (mut cgroups, mut tables) = (Vec::new(), String::new());
        for kind in [0, 1, 2].repeat(4) {
            let mut cgroup = scratch()?;
            match kind {
                0 => hog(&mut cgroup, None)?,
                _ => drop(cgroup.spawn(cgroup.command("sleep").arg("infinity"))?),
            }
            eventually("a process to join", || {
                Ok(!std::fs::read(cgroup.cpu_folder().join("cgroup.procs"))?.is_empty())
            })?;
            tables += &match kind {
                0 => service(&cgroup, "", "mode = \"enforce\"\ncpu = { max = \"25m\" }"),
                1 => format!("[[best_effort]]\ncgroup = {:?}\n", cgroup.name),
                _ => service(&cgroup, "", "mode = \"enforce\""),
            };
            let limits = Limits::set(&cgroup, if kind == 0 { 1001 } else { 110_001 })?;
            cgroups.push((cgroup, limits));
        }
        let agent = Agent::prepare(&tables)?;
        Ok(Self { disk: SmallDisk::mount(agent.state_dir(), "80m")?, agent, cgroups })
    }

    pub fn kill_at_random(&mut self, random: &mut impl RngExt) -> Result<Kill> {
        let moment = MOMENTS.choose_weighted(random, |it| it.1)?.0;
        let mut blow = BLOWS.choose_weighted(random, |it| it.1)?.0;
        if moment == Moment::Starting && blow != Blow::Term {
            // It may have no guardian yet.
            blow = Blow::Kill;
        }
        let kill = self.kill(moment, blow, random.random());
        kill.with_context(|| {
            let log = self.agent.log();
            let last = log.rmatch_indices('\n').nth(40).map_or(&*log, |(at, _)| &log[at..]);
            format!("{blow:?} at {moment:?}:{last}")
        })
    }

    /// The two shares, from 0 to 1, say how far into the moment and how far into a restore.
    pub fn kill(&mut self, moment: Moment, blow: Blow, shares: [f64; 2]) -> Result<Kill> {
        // At an ordinary priority, it would seldom see a real-time agent in mid-work.
        let hurried = || {
            hurry(Rank::Guardian).ok();
            self.kill_and_check(moment, blow, shares)
        };
        let killed = std::thread::scope(|scope| scope.spawn(hurried).join());
        killed.ok().context("the killer panicked")?
    }

    fn kill_and_check(
        &mut self,
        moment: Moment,
        blow: Blow,
        [into_moment, into_restore]: [f64; 2],
    ) -> Result<Kill> {
        self.signal_services(Signal::SIGCONT)?;
        let guardian = self.reach(moment, into_moment)?;
        let _filler =
            (moment == Moment::SteeringOnAFullDisk).then(|| self.disk.fill()).transpose()?;
        let start = Instant::now();
        let mut kill =
            Kill { moment, blow, changed: self.changed() > 0, cut_short: false, took: ms(0) };
        self.strike(&mut kill, guardian, into_restore)?;
        within(PATIENCE, "the agent and its guardian to end", || {
            Ok(self.agent.ended().map_or(true, |it| it.is_some())
                && guardian.map_or_else(|| !is_guarded(&self.agent), has_ended))
        })?;
        kill.took = start.elapsed();
        for (cgroup, original) in &self.cgroups {
            let (found, mark) =
                (Limits::of(cgroup), xattr::get(&cgroup.folder, "trusted.trimtab")?);
            ensure!(found == *original, "{} has {found:?}, and had {original:?}", cgroup.name);
            ensure!(mark.is_none(), "{} still has a copy of its entry", cgroup.name);
        }
        let left = self.entries();
        ensure!(left.is_empty(), "the journal still has {left:?}");
        self.signal_services(Signal::SIGSTOP).map(|()| kill)
    }

    /// Starts the agent, and returns at that moment with its guardian.
    fn reach(&mut self, moment: Moment, share: f64) -> Result<Option<Pid>> {
        self.agent.spawn()?;
        if moment == Moment::Starting {
            pause(0.8 * share);
            return Ok(None);
        }
        self.agent.await_start()?;
        let guardian = self.agent.guardian()?;
        watch("the first entry", || !self.entries().is_empty())?;
        match moment {
            Moment::FirstWrites => pause(0.004 * share),
            Moment::Squeezing => {
                eventually("every cut", || Ok(self.changed() == self.cgroups.len()))?;
                pause(0.3 * share);
            }
            _ => {
                eventually("a write", || Ok(self.changed() > 0))?;
                pause(0.6 * share);
            }
        }
        Ok(Some(guardian))
    }

    fn strike(&mut self, record: &mut Kill, guardian: Option<Pid>, share: f64) -> Result<()> {
        let guardian = || guardian.context("it has no guardian");
        let (entries, changed) = (self.entries().len(), self.changed());
        // A restore takes about a millisecond, so the blow is aimed by its progress.
        let await_progress = |victim: &Self| {
            let start = Instant::now();
            let left = (share * entries as f64) as usize + 1;
            while victim.entries().len() >= entries.min(left).max(1) && start.elapsed() < ms(200) {}
        };
        let is_part_done = |victim: &Self| (1..changed).contains(&victim.changed());
        match record.blow {
            Blow::Kill => self.agent.signal(Signal::SIGKILL)?,
            Blow::Term => self.agent.signal(Signal::SIGTERM)?,
            Blow::Stop => self.agent.signal(Signal::SIGSTOP)?,
            Blow::KillWhileItRestores => {
                // It is held back for long enough to see what the agent left.
                kill(guardian()?, Signal::SIGSTOP)?;
                self.agent.signal(Signal::SIGTERM)?;
                await_progress(self);
                self.agent.signal(Signal::SIGKILL)?;
                record.cut_short = is_part_done(self);
                kill(guardian()?, Signal::SIGCONT).ok();
            }
            Blow::KillTheGuardianWhileItRestores => {
                self.agent.signal(Signal::SIGKILL)?;
                await_progress(self);
                kill(guardian()?, Signal::SIGKILL).ok();
                self.agent.stop(Signal::SIGKILL)?;
                watch("the guardian to end", || guardian().is_ok_and(has_ended))?;
                record.cut_short = is_part_done(self);
                output(&mut self.agent.command("restore")?)?;
            }
            Blow::KillBothThenRestore => {
                self.agent.crash()?;
                let mut restore = self.agent.command("restore")?.stdout(Stdio::null()).spawn()?;
                await_progress(self);
                restore.kill().and_then(|()| restore.wait())?;
                record.cut_short = is_part_done(self);
                output(&mut self.agent.command("restore")?)?;
            }
            Blow::KillBothThenStart => {
                self.agent.crash()?;
                self.agent.spawn()?;
                self.agent.await_start()?;
                self.agent.stop(Signal::SIGTERM)?;
            }
        }
        Ok(())
    }

    /// A kill can leave the draft of one too, which nothing reads.
    fn entries(&self) -> Vec<PathBuf> {
        let files = self.agent.journal().into_iter();
        files.filter(|path| path.extension().is_some_and(|it| it != "new")).collect()
    }

    fn changed(&self) -> usize {
        self.cgroups.iter().filter(|(cgroup, original)| Limits::of(cgroup) != *original).count()
    }

    fn signal_services(&self, signal: Signal) -> Result<()> {
        Ok(self.cgroups.iter().try_for_each(|(cgroup, _)| cgroup.signal(signal))?)
    }
}

/// Like [`eventually`], but to a fraction of a millisecond.
fn watch(what: &str, holds: impl Fn() -> bool) -> Result<()> {
    let start = Instant::now();
    while !holds() {
        ensure!(start.elapsed() < PATIENCE, "waited {PATIENCE:?} for {what}");
        pause(0.0003);
    }
    Ok(())
}

/// For a guardian whose id was never seen.
fn is_guarded(agent: &Agent) -> bool {
    let wanted = format!("guardian\0{}\0", agent.state_dir().display());
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let mut lines = processes.flat_map(|it| std::fs::read_to_string(it.path().join("cmdline")));
    lines.any(|line| line.ends_with(&wanted))
}

/// An orphan stays a zombie until PID 1 comes to it.
fn has_ended(pid: Pid) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}
