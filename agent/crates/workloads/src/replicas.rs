//! Starts and stops a unit or a container. Each call ends when its manager has finished.
//!
//! Either is harmless to repeat. The caller sets the time limit.

use crate::engine::Engines;
use crate::systemd::{Signal, Systemd};
use crate::{Error, Result};
use bollard::Docker;
use bollard::errors::Error::DockerResponseServerError as Refused;
use futures::StreamExt;
use std::future::ready;
use std::pin::pin;
use std::time::Duration;
use zbus::OwnedObjectPath;

/// An engine answers a stop only once the container has ended.
const ENGINE_PATIENCE: Duration = Duration::from_secs(3600);

pub async fn start_unit(name: &str) -> Result<()> {
    let systemd = Systemd::connect().await?;
    let start = async { Ok(Some(systemd.call("StartUnit", &(name, "replace")).await?)) };
    run_job(&systemd, start).await?;
    let runs = systemd.find(&[name.into()]).await?.into_values().all(|found| found.is_ok());
    let failed = || Error::Systemd(format!("{name} did not start; see `journalctl -u {name}`"));
    runs.ok_or_else(failed)
}

pub async fn stop_unit(name: &str) -> Result<()> {
    let systemd = Systemd::connect().await?;
    run_job(&systemd, systemd.stop(name)).await
}

/// A job that this one replaces ends first, for the same unit, so only its path tells it apart.
async fn run_job(
    systemd: &Systemd,
    queue: impl Future<Output = Result<Option<OwnedObjectPath>>>,
) -> Result<()> {
    let mut ended = pin!(systemd.signals().await?.filter_map(|signal| match signal {
        Signal::Job { path, .. } => ready(Some(path)),
        Signal::Reloaded => ready(None),
    }));
    // The connection stops once its queue of signals is full, so they are read meanwhile.
    let (mut queue, mut early) = (pin!(queue), Vec::new());
    let job = loop {
        tokio::select! {
            job = &mut queue => break job?,
            Some(path) = ended.next() => early.push(path),
        }
    };
    let Some(job) = job.filter(|job| !early.contains(job)) else { return Ok(()) };
    let seen = ended.any(|path| ready(path == job)).await;
    seen.ok_or_else(|| Error::NoBus("the connection closed".into()))
}

/// The container must exist, so all that it may do is the operator's choice.
pub async fn start_container(name: &str) -> Result<()> {
    let missing = || Error::Engine(format!("it has no {name}; make it with `docker create`"));
    Ok(holder(name).await?.ok_or_else(missing)?.start_container(name, None).await.map(drop)?)
}

pub async fn stop_container(name: &str) -> Result<()> {
    let Some(engine) = holder(name).await? else { return Ok(()) };
    Ok(engine.stop_container(name, None).await.map(drop)?)
}

/// The first engine that has such a container.
async fn holder(name: &str) -> Result<Option<Docker>> {
    for (_, engine) in Engines::connect().await?.engines {
        match engine.inspect_container(name, None).await {
            Err(Refused { status_code: 404, .. }) => {}
            found => return Ok(found.map(|_| Some(engine.with_timeout(ENGINE_PATIENCE)))?),
        }
    }
    Ok(None)
}
