//! What the system tests and the live benchmarks share: the real binary, and real servers.

mod agent;
pub mod clients;
mod disk;
pub mod fleet;
pub mod servers;
pub mod soak;
mod usage;
pub mod wired;

pub use agent::{Agent, service};
pub use disk::SmallDisk;
pub use trimtab::record;
pub use usage::{Usage, proc_field};

use anyhow::{Context, Result, bail, ensure};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};
use trimtab_control::{Bandwidth, Cores};
use trimtab_linux::cgroup::Tree;
use trimtab_rig::{Pace, Scratch};
use trimtab_sim::Trace;

/// How long anything may take that should happen soon. It is generous, for an emulated guest.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// An executable from the same build. Cargo puts them some folders above the tests.
pub fn built(name: &str) -> Result<PathBuf> {
    let own = std::env::current_exe()?;
    let mut beside = own.ancestors().skip(1).map(|folder| folder.join(name));
    beside
        .find(|path| path.is_file())
        .with_context(|| format!("{name} is not built; use `cargo xtask test`"))
}

pub fn in_guest() -> bool {
    std::env::var_os("TRIMTAB_GUEST").is_some()
}

pub fn scratch() -> Result<Scratch> {
    let tree = Tree::discover()?;
    Ok(Scratch::new(&tree.unified, tree.v1_cpu.as_deref())?)
}

/// The known-cost service, in a cgroup of its own.
pub fn built_in(mut scratch: Scratch) -> Result<(Scratch, SocketAddr)> {
    let address = trimtab_rig::service::start(&mut scratch, &built("trimtab")?)?;
    Ok((scratch, address))
}

/// Starts a process that wants a whole CPU for ever.
pub fn hog(scratch: &mut Scratch, cpu: Option<usize>) -> Result<()> {
    let mut command = scratch.command("sh");
    scratch.spawn(command.args(["-c", "while :; do :; done"]))?;
    cpu.map_or(Ok(()), |cpu| pin(scratch, cpu))
}

/// Keeps a cgroup's threads, and those that they start, on one CPU.
pub fn pin(scratch: &Scratch, cpu: usize) -> Result<()> {
    let members = || Ok(std::fs::read_to_string(scratch.folder.join("cgroup.procs"))?);
    eventually("a process to join", || Ok(!members()?.is_empty()))?;
    let pids: Result<String> = members();
    pids?.lines().try_for_each(|pid| {
        output(Command::new("taskset").args(["-apc", &cpu.to_string(), pid])).map(drop)
    })
}

pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn pause(seconds: f64) {
    std::thread::sleep(Duration::from_secs_f64(seconds));
}

/// Poisson arrivals.
pub fn steady(rate: f64, seconds: f64) -> Pace {
    Pace::Open(Trace(vec![(seconds, rate)]).arrivals(7))
}

/// A limit with the kernel's default period, and no burst.
pub fn cores(cores: f64) -> Bandwidth {
    Bandwidth::new(Cores(cores), ms(100), Duration::ZERO)
}

pub fn eventually(what: &str, holds: impl FnMut() -> Result<bool>) -> Result<()> {
    within(PATIENCE, what, holds)
}

pub fn within(limit: Duration, what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !holds()? {
        if start.elapsed() > limit {
            bail!("waited {limit:?} for {what}");
        }
        pause(0.02);
    }
    Ok(())
}

/// What a command printed. It must succeed.
pub fn output(command: &mut Command) -> Result<String> {
    let output =
        command.output().with_context(|| format!("cannot start {:?}", command.get_program()))?;
    let [out, errors] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{command:?} failed: {errors}{out}");
    Ok(out.into())
}
