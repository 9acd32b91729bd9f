//! Tests that take long, need more servers, or judge timing. `cargo xtask test --full` runs them.

mod accuracy;
mod churn;
mod control;
mod http;
mod placement;
mod policies;
mod protocols;
mod runtimes;
mod sharing;

use anyhow::{Context, Result};
use std::time::Duration;
use trimtab_control::{Latencies, Millis, Report};

fn latency(report: &Report) -> Result<Latencies> {
    report.latency_ms.with_context(|| format!("no latency in {report:#?}"))
}

fn mean(latencies: &[Duration]) -> Millis {
    (latencies.iter().sum::<Duration>() / latencies.len() as u32).into()
}

/// Within 10%, or 100 µs.
fn close(probe: Millis, client: Millis) -> bool {
    (probe.0 - client.0).abs() <= (0.1 * client.0).max(0.1)
}

/// Every one of the client's requests was timed, and to the same mean.
#[track_caller]
fn assert_agrees(report: &Report, client: &[Duration]) -> Result<()> {
    let probe = latency(report)?;
    assert_eq!(probe.samples, client.len() as u64, "{report:#?}");
    assert!(close(probe.mean, mean(client)), "the client's mean is {}: {report:#?}", mean(client));
    Ok(())
}
