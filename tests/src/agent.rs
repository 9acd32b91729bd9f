//! The real daemon, as a child process with a folder of its own.

use crate::{built, eventually, output, pause};
use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use tempfile::TempDir;
use trimtab::daemon::Status;
use trimtab::daemon::socket::{Request, ask};
use trimtab_control::{Report, State};
use trimtab_rig::Scratch;

/// A `[[service]]` table that is named after its cgroup.
pub fn service(scratch: &Scratch, slo: &str, more: &str) -> String {
    let (name, slo) =
        (&scratch.name, if slo.is_empty() { String::new() } else { format!("slo = {slo:?}") });
    format!("[[service]]\nname = {name:?}\ncgroup = {name:?}\n{slo}\n{more}\n")
}

/// Stopped on drop.
pub struct Agent {
    folder: TempDir,
    child: Option<Child>,
    /// Another executable than this build's.
    pub program: Option<PathBuf>,
    /// For the daemon.
    pub environment: Vec<(&'static str, std::ffi::OsString)>,
}

impl Agent {
    /// Writes the config, and starts nothing.
    pub fn prepare(services: &str) -> Result<Self> {
        let (child, program, environment) = Default::default();
        let agent = Self { folder: tempfile::tempdir()?, child, program, environment };
        agent.configure(services)?;
        Ok(agent)
    }

    pub fn start(services: &str) -> Result<Self> {
        let mut agent = Self::prepare(services)?;
        agent.launch()?;
        Ok(agent)
    }

    pub fn observe(scratch: &Scratch, slo: &str) -> Result<Self> {
        Self::start(&service(scratch, slo, ""))
    }

    pub fn enforce(scratch: &Scratch, slo: &str, more: &str) -> Result<Self> {
        Self::start(&service(scratch, slo, &format!("mode = \"enforce\"\n{more}")))
    }

    pub fn config(&self) -> PathBuf {
        self.folder.path().join("trimtab.toml")
    }

    pub fn state_dir(&self) -> PathBuf {
        self.folder.path().join("state")
    }

    pub fn configure(&self, services: &str) -> Result<()> {
        Ok(fs::write(self.config(), format!("state_dir = {:?}\n{services}", self.state_dir()))?)
    }

    /// `trimtab SUBCOMMAND` with this agent's config.
    pub fn command(&self, subcommand: &str) -> Result<Command> {
        let mut command = Command::new(self.program.clone().map_or_else(|| built("trimtab"), Ok)?);
        command.args([subcommand, "--config"]).arg(self.config()).stdin(Stdio::null());
        command.envs(self.environment.clone());
        Ok(command)
    }

    /// Returns once it has taken its first sample.
    pub fn launch(&mut self) -> Result<()> {
        self.spawn()?;
        self.await_start().map(|()| pause(0.2))
    }

    pub fn spawn(&mut self) -> Result<()> {
        let log = File::options().create(true).append(true).open(self.folder.path().join("log"))?;
        self.child = Some(self.command("run")?.arg("--verbose").stderr(log).spawn()?);
        Ok(())
    }

    /// Returns once it answers.
    pub fn await_start(&mut self) -> Result<()> {
        eventually("the agent to start", || {
            if let Some(status) = self.ended()? {
                bail!("the agent ended with {status}: {}", self.log());
            }
            Ok(ask(&self.state_dir(), Request::Status).is_ok_and(|status| status.is_some()))
        })
    }

    pub fn ended(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.as_mut().context("not started")?.try_wait()?)
    }

    pub fn pid(&self) -> Result<Pid> {
        Ok(Pid::from_raw(self.child.as_ref().context("not started")?.id().cast_signed()))
    }

    pub fn guardian(&self) -> Result<Pid> {
        let children = output(Command::new("sh").args([
            "-c",
            &format!("grep -l '^PPid:.{}$' /proc/[0-9]*/status; true", self.pid()?),
        ]))?;
        Ok(Pid::from_raw(children.split('/').nth(2).context("it has no child")?.parse()?))
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(self.pid()?, signal)?)
    }

    pub fn stop(&mut self, signal: Signal) -> Result<ExitStatus> {
        self.signal(signal)?;
        Ok(self.child.take().context("not started")?.wait()?)
    }

    /// Kills it and its guardian, so that nothing is restored.
    pub fn crash(&mut self) -> Result<()> {
        let guardian = self.guardian()?;
        self.signal(Signal::SIGSTOP)?;
        kill(guardian, Signal::SIGKILL)?;
        self.stop(Signal::SIGKILL).map(drop)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    /// How many of its warnings have these words in them.
    pub fn warnings(&self, words: &str) -> usize {
        self.log().lines().filter(|line| line.contains("WARN") && line.contains(words)).count()
    }

    pub fn journal(&self) -> Vec<PathBuf> {
        files(&self.state_dir().join("journal"))
    }

    pub fn model_file(&self, service: &str) -> PathBuf {
        let mut sum = flate2::Crc::new();
        sum.update(service.as_bytes());
        let plain = service.replace(|each: char| !each.is_ascii_alphanumeric(), "_");
        self.state_dir().join(format!("models/{plain}-{:08x}.load", sum.sum()))
    }

    pub fn status(&self) -> Result<Status> {
        ask(&self.state_dir(), Request::Status)?.context("the agent is not running")
    }

    /// The first service's.
    pub fn report(&self) -> Result<Report> {
        self.status()?.services.into_iter().next().context("there is no service")
    }

    /// The first service's, once all that has happened has been sampled.
    pub fn settled(&self) -> Result<Report> {
        pause(1.3);
        self.report()
    }

    pub fn await_report(&self, what: &str, holds: impl Fn(&Report) -> bool) -> Result<Report> {
        let mut report = self.report()?;
        let waited = eventually(what, || {
            report = self.report()?;
            Ok(holds(&report))
        });
        waited.with_context(|| format!("{report:#?}\n{}", self.log())).map(|()| report)
    }

    /// Waits for a state whose reason has these words in it.
    pub fn await_state(&self, state: State, words: &str) -> Result<Report> {
        self.await_report(&format!("{state}: {words}"), |report| {
            report.state == state && report.reason.contains(words)
        })
    }

    /// Waits for a limit other than the original.
    pub fn await_limit(&self) -> Result<Report> {
        self.await_report("a limit", |report| report.cpu.limit_cores != report.cpu.original_cores)
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if std::thread::panicking() || std::env::var_os("TRIMTAB_LOG").is_some() {
            eprintln!("{}", self.log());
        }
        if matches!(self.ended(), Ok(None)) {
            self.signal(Signal::SIGCONT).and_then(|()| self.stop(Signal::SIGTERM)).ok();
        }
    }
}

fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
