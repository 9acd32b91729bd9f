//! `trimtab kubernetes`, and the way out of a container's cgroup namespace.

use super::{restore, runtime};
use crate::cli::Context;
use crate::daemon::guardian;
use anyhow::{Context as _, Result};
use nix::sched::{CloneFlags, setns};
use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;

/// Names the host's cgroup namespace, as in `/proc/1/ns/cgroup`.
const NAMESPACE: &str = "TRIMTAB_CGROUP_NAMESPACE";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give every pod in the cluster its declared CPU requests again, and name those that no
    /// longer fit. Remove the agents first.
    Restore,
    #[command(hide = true)]
    Guardian { state_dir: PathBuf },
}

impl Command {
    pub fn run(&self, context: &Context) -> Result<ExitCode> {
        match self {
            Self::Restore => context.show(&runtime()?.block_on(restore::run())?),
            Self::Guardian { state_dir } => {
                runtime()?.block_on(guardian::attend(state_dir)).map(|()| ExitCode::SUCCESS)
            }
        }
    }
}

/// A runtime leaves only privileged containers in the host's cgroup namespace, and a pod cannot
/// ask for it otherwise. Call this before any thread starts.
pub fn enter_host() -> Result<()> {
    let Some(path) = std::env::var_os(NAMESPACE) else { return Ok(()) };
    let entered = File::open(&path).and_then(|file| Ok(setns(file, CloneFlags::CLONE_NEWCGROUP)?));
    entered.with_context(|| {
        format!("cannot enter {}; it needs hostPID, SYS_ADMIN and SYS_PTRACE", path.display())
    })
}
