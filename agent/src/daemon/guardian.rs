//! A small process that restores the originals when the agent's heartbeats stop.
//!
//! It is the agent's child. In a pod it is a container of its own, since a runtime kills a
//! container's processes together, and the agent reaches it by a socket in the state folder.

use super::host::{log_restored, restore_everything};
use anyhow::{Context, Result, ensure};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::{Pid, getppid};
use std::fs::DirBuilder;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use tokio::signal::unix::{SignalKind, signal};
use tracing::{error, warn};
use trimtab_linux::cgroup::Tree;
use trimtab_linux::{Error, Journal, priority};

pub const HEARTBEAT: Duration = Duration::from_millis(500);
/// Counted as separate waits, so that a pause of the whole machine is not taken for a hang.
const MISSED_BEATS: u32 = 6;
/// A dying agent's locks can outlast its end of the line by a moment.
const LOCK_GRACE: Duration = Duration::from_secs(1);
/// Set where the guardian is another container.
const APART: &str = "TRIMTAB_GUARDIAN_APART";
const SOCKET: &str = "guardian.sock";
/// How long the agent goes on while that container restarts.
const ABSENCE: Duration = Duration::from_secs(60);

/// The agent's end.
pub struct Guardian {
    state_dir: PathBuf,
    child: Option<Child>,
    line: Option<UnixStream>,
    heard: Instant,
}

impl Guardian {
    pub fn start(state_dir: &Path) -> Result<Self> {
        let state_dir = state_dir.into();
        let mut guardian = Self { state_dir, child: None, line: None, heard: Instant::now() };
        guardian.summon().map(|()| guardian)
    }

    fn summon(&mut self) -> Result<()> {
        self.line = match std::env::var_os(APART) {
            Some(_) => UnixStream::connect(self.state_dir.join(SOCKET)).ok(),
            None => Some(self.spawn()?),
        };
        ensure!(
            self.line.is_some() || self.heard.elapsed() < ABSENCE,
            "the guardian's container has been away for {ABSENCE:?}"
        );
        Ok(self.line.iter().try_for_each(|line| line.set_nonblocking(true))?)
    }

    fn spawn(&mut self) -> Result<UnixStream> {
        if let Some(mut gone) = self.child.take() {
            gone.kill().and_then(|()| gone.wait()).ok();
        }
        let (line, theirs) = UnixStream::pair()?;
        // This path works even after an upgrade has replaced the file.
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0("trimtab")
            .arg("guardian")
            .arg(&self.state_dir)
            .stdin(OwnedFd::from(theirs))
            .process_group(0);
        self.child = Some(command.spawn().context("cannot start the guardian")?);
        Ok(line)
    }

    /// Fails only if there is no guardian and none can be had.
    pub fn beat(&mut self) -> Result<()> {
        match self.line.as_mut().map(|line| line.write_all(b".")) {
            Some(Ok(())) => {
                self.heard = Instant::now();
                return Ok(());
            }
            Some(Err(_)) => warn!("the guardian is gone; starting another"),
            None => {}
        }
        self.summon()
    }
}

impl Drop for Guardian {
    fn drop(&mut self) {
        self.line.take().map(|line| line.shutdown(std::net::Shutdown::Both));
        self.child.as_mut().map(Child::wait);
    }
}

/// The guardian as a child. It ends only after the agent has, whatever signals the two are sent.
pub fn guard(state_dir: &Path) -> Result<()> {
    SigSet::from_iter([
        Signal::SIGTERM,
        Signal::SIGINT,
        Signal::SIGHUP,
        Signal::SIGQUIT,
        Signal::SIGTTOU,
    ])
    .thread_block()?;
    let line = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    let agent = getppid();
    Duty::new(state_dir)?.watch(line, agent, || getppid() == agent)
}

/// The guardian as a container. It guards one agent after another, and stops only between them.
pub async fn attend(state_dir: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(state_dir)?;
    super::check_private(state_dir)?;
    let (duty, path) = (Duty::new(state_dir)?, state_dir.join(SOCKET));
    let mut stop = signal(SignalKind::terminate())?;
    std::fs::remove_file(&path).ok();
    let listener = tokio::net::UnixListener::bind(&path)?;
    // An agent may have died while no guardian was there. One that lives holds its locks.
    let mut left = restore_everything(&duty.tree, &duty.journal);
    left.retain(|result| !matches!(result, Err(Error::Locked(_))));
    log_restored(left);
    loop {
        let (line, _) = tokio::select! {
            biased;
            accepted = listener.accept() => accepted?,
            _ = stop.recv() => return Ok(()),
        };
        let pid = line.peer_cred()?.pid().filter(|pid| *pid > 0);
        let agent = Pid::from_raw(pid.context("the agent's process is hidden; set hostPID")?);
        duty.watch(line.into_std()?, agent, || kill(agent, None).is_ok())?;
    }
}

struct Duty {
    tree: Tree,
    journal: Journal,
}

impl Duty {
    fn new(state_dir: &Path) -> Result<Self> {
        // Under a name of its own, it survives `pkill -9 -x trimtab`.
        nix::sys::prctl::set_name(c"trimtab-guard")?;
        // The agent logs why this fails, if it does.
        priority::hurry(priority::Rank::Guardian).ok();
        trimtab_linux::resident::settle();
        Ok(Self { tree: Tree::discover()?, journal: Journal::new(state_dir)? })
    }

    /// Returns once the agent has ended, and the originals are back.
    fn watch(&self, mut line: UnixStream, agent: Pid, lives: impl Fn() -> bool) -> Result<()> {
        line.set_nonblocking(false)?;
        line.set_read_timeout(Some(HEARTBEAT))?;
        let mut missed = 0;
        while missed < MISSED_BEATS {
            match line.read(&mut [0; 64]) {
                Ok(1..) => missed = 0,
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    missed += 1
                }
                _ => break,
            }
        }
        let hung = missed == MISSED_BEATS && lives();
        if hung {
            kill(agent, Signal::SIGKILL)?;
        }
        let (start, mut results) = (Instant::now(), Vec::new());
        loop {
            let (locked, ended): (Vec<_>, _) = restore_everything(&self.tree, &self.journal)
                .into_iter()
                .partition(|result| matches!(result, Err(Error::Locked(_))));
            results.extend(ended);
            // A lock that outlasts the agent is a new agent's, which has restored for itself.
            if locked.is_empty() || start.elapsed() > LOCK_GRACE && !(hung && lives()) {
                break;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        // Only now, since a full log pipe may be what hung the agent.
        if hung {
            error!("the agent hung, and was killed");
        }
        log_restored(results);
        Ok(())
    }
}
