//! The daemon's loop: timers, alarms, signals and the control socket around an [`Agent`].

mod agent;
pub mod feed;
mod found;
pub mod guardian;
pub mod host;
mod manager;
mod pauses;
pub mod roster;
mod running;
mod scribe;
mod self_test;
pub mod socket;
mod status;
mod tracked;

pub use crate::fleet::Cluster;
pub use agent::{Agent, Pauses, ProbeReport};
pub use pauses::Paused;
pub use status::Status;

use crate::config::Config;
use crate::kubernetes::Pods;
use anyhow::{Context, Result, bail};
use guardian::Guardian;
use manager::Manager;
use nix::unistd::{SysconfVar, sysconf};
use running::Daemon;
use std::fs::{DirBuilder, File};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;
use tokio::net::unix::pipe::Receiver;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{MissedTickBehavior, interval_at, sleep_until};
use tracing::info;
use trimtab_cluster::Planners;
use trimtab_control::Cores;
use trimtab_linux::cgroup::Tree;
use trimtab_linux::priority::{Rank, hurry};

pub fn run(path: &Path, planners: Planners) -> Result<()> {
    let config = Config::load(path)?;
    trimtab_linux::privileges::check()?;
    config.check_cgroups(&Tree::discover()?)?;
    let _lock = lock_state_dir(&config.state_dir)?;
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(serve(path, config, planners))
}

async fn serve(path: &Path, config: Config, planners: Planners) -> Result<()> {
    let [stop, interrupt, reload] =
        [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()].map(signal);
    let (mut stop, mut interrupt, mut reload) = (stop?, interrupt?, reload?);
    // Declared first, so that it outlives the agent's own restoring.
    let mut guardian;
    let state_dir = config.state_dir.clone();
    let mut daemon = Daemon::start(path, config, planners)?;
    guardian = Guardian::start(&state_dir)?;
    let mut server = socket::Server::bind(&state_dir)?;
    let wakeup = Wakeup::new(daemon.agent.descriptor())?;
    let paces = [crate::history::PERIOD, guardian::HEARTBEAT, crate::fleet::PULSE];
    let [mut period, mut heartbeat, mut pulse] = paces.map(|every| {
        let mut timer = interval_at(daemon.agent.started_at().into(), every);
        timer.set_missed_tick_behavior(MissedTickBehavior::Skip);
        timer
    });
    if let Err(why) = hurry(Rank::Loop) {
        info!(
            "the loop has no real-time priority, so on a saturated node it needs a high CPU weight: {why}"
        );
    }
    trimtab_linux::resident::keep_trim()?;
    trimtab_linux::resident::settle();
    let mut manager = Manager::ready();
    loop {
        tokio::select! {
            _ = stop.recv() => break,
            _ = interrupt.recv() => break,
            _ = heartbeat.tick() => guardian.beat().map(|()| manager.beat())?,
            () = sleep_until(daemon.agent.next_due().into()) => daemon.agent.tick(),
            woken = wakeup.wait() => woken.map(|()| daemon.agent.tick())?,
            pods = Pods::changed(&mut daemon.pods) => daemon.agent.set_pods(pods?),
            _ = period.tick() => daemon.end_period(),
            _ = pulse.tick(), if daemon.has_replicas() => daemon.pulse(),
            // A refusal is logged, and shown in the status.
            _ = reload.recv() => drop(daemon.reload()),
            Some((request, reply)) = server.requests.recv() => daemon.answer(&request, reply),
        }
        daemon.pass_on_events();
    }
    info!("stopping, and restoring the originals");
    daemon.end_period();
    Ok(())
}

/// A descriptor's readiness. tokio's pipe is its one safe way to watch a descriptor of any kind.
struct Wakeup(Receiver);

impl Wakeup {
    fn new(descriptor: BorrowedFd) -> io::Result<Self> {
        Receiver::from_owned_fd_unchecked(descriptor.try_clone_to_owned()?).map(Self)
    }

    /// The caller then takes all that there is.
    async fn wait(&self) -> io::Result<()> {
        self.0.readable().await?;
        self.0.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into())).ok();
        Ok(())
    }
}

/// Those that are online, whatever this process itself is confined to.
pub fn cpus() -> Cores {
    Cores(sysconf(SysconfVar::_NPROCESSORS_ONLN).ok().flatten().unwrap_or(1) as f64)
}

/// The journal tells root what to write where, so nobody else may be able to change it.
pub fn lock_state_dir(folder: &Path) -> Result<File> {
    let shown = folder.display();
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .with_context(|| format!("cannot make state_dir {shown}"))?;
    check_private(folder)?;
    let lock = File::open(folder)?;
    if lock.try_lock().is_err() {
        bail!("another agent is using {shown}; stop it, or give this one its own state_dir");
    }
    Ok(lock)
}

pub fn check_private(folder: &Path) -> Result<()> {
    match folder.metadata() {
        Ok(found) if found.mode() & 0o022 != 0 || !is_trusted(found.uid()) => {
            bail!(
                "others can write to state_dir {}; use a folder of its own, owned by root with mode 700",
                folder.display()
            )
        }
        _ => Ok(()),
    }
}

/// Root, or whoever runs this process.
pub(crate) fn is_trusted(user: u32) -> bool {
    user == 0 || user == nix::unistd::geteuid().as_raw()
}
