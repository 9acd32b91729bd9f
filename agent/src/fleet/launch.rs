//! Starts and stops a replica, by what this node's own config says of its port.

use crate::config::Scaling;
use anyhow::{Context, Result, bail, ensure};
use std::process::Stdio;
use tokio::process::Command;
use tokio::time::timeout;
use trimtab_cluster::{Job, Task};
use trimtab_control::Selector;
use trimtab_workloads::replicas;

pub async fn carry_out(job: &Job, scaling: &Scaling) -> Result<()> {
    let limit = scaling.start_timeout;
    let late = || format!("that took over {} s, which start_timeout can raise", limit.as_secs());
    timeout(limit, attempt(job, scaling)).await.with_context(late)?
}

async fn attempt(job: &Job, scaling: &Scaling) -> Result<()> {
    if let Some([start, stop]) = &scaling.commands {
        let words = if job.task == Task::Start { start } else { stop };
        let filled = words.iter().map(|word| word.replace("{port}", &job.port.to_string()));
        return run(&filled.collect::<Vec<_>>()).await;
    }
    let slot = scaling.slots.iter().find(|(port, _)| *port == job.port);
    Ok(match (slot.map(|(_, selector)| selector), job.task) {
        (Some(Selector::Unit(name)), Task::Start) => replicas::start_unit(name).await,
        (Some(Selector::Unit(name)), Task::Stop) => replicas::stop_unit(name).await,
        (Some(Selector::Container(name)), Task::Start) => replicas::start_container(name).await,
        (Some(Selector::Container(name)), Task::Stop) => replicas::stop_container(name).await,
        _ => bail!("the config has no replica on port {}", job.port),
    }?)
}

/// Runs an operator's program, with no shell. What it writes to standard error goes to the log.
pub async fn run(words: &[String]) -> Result<()> {
    let (program, arguments) = words.split_first().context("the command is empty")?;
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::null());
    // Ctrl-C at the agent must not reach a replica, nor may a replica speak for it to systemd.
    command.process_group(0).env_remove("NOTIFY_SOCKET").kill_on_drop(true);
    command.env_remove(trimtab_linux::priority::THREADS_VARIABLE);
    let status = command.status().await.with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} ended with {status}");
    Ok(())
}
