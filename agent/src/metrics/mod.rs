//! Prometheus metrics and the health endpoints.
//!
//! The loop only adds up each period and publishes a snapshot. Another thread renders and serves
//! it, so no scrape can delay control, and a service that has gone takes its series with it.

mod families;
mod page;
mod server;
mod totals;

use crate::daemon::ProbeReport;
use crate::daemon::feed::{Event, Period};
use anyhow::{Context, Result};
use hyper::body::Bytes;
use server::Server;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Instant;
use tokio::sync::watch;
use totals::Totals;
use trimtab_control::Report;

/// The agent's own state.
pub struct Health {
    pub probes: Vec<ProbeReport>,
    /// Whether the last reload, if any, was taken.
    pub reloaded: bool,
    /// Whether the history is being kept.
    pub recording: bool,
    pub cluster: crate::fleet::Cluster,
}

struct Snapshot {
    at: Instant,
    health: Health,
    services: Vec<(Report, Totals)>,
    /// Rendered at the first scrape, however many follow.
    page: OnceLock<Bytes>,
}

/// The daemon's end. It does nothing until it is told where to listen.
#[derive(Default)]
pub struct Exporter {
    server: Option<Server>,
    totals: BTreeMap<String, Totals>,
    latest: watch::Sender<Option<Arc<Snapshot>>>,
}

impl Exporter {
    pub fn listen(&mut self, address: Option<SocketAddr>) -> Result<()> {
        if self.server.as_ref().map(|server| server.address) == address {
            return Ok(());
        }
        // The old one goes first, since the new may need its port.
        self.server = None;
        let Some(address) = address else {
            *self = Self::default();
            return Ok(());
        };
        let server = Server::start(address, self.latest.subscribe());
        self.server = Some(server.with_context(|| format!("metrics: cannot listen on {address}"))?);
        Ok(())
    }

    pub fn events(&mut self, events: &[Event]) {
        for event in events.iter().filter(|_| self.server.is_some()) {
            self.totals.entry(event.service.clone()).or_default().note(&event.what);
        }
    }

    pub fn periods(&mut self, periods: &[Period], health: Health) {
        if self.server.is_none() {
            return;
        }
        let mut before = std::mem::take(&mut self.totals);
        let add = |Period { report, tally, .. }: &Period| {
            let mut totals = before.remove(&report.name).unwrap_or_default();
            totals.add(tally);
            let slo = report.slo.as_ref().and_then(|slo| slo.parse().ok());
            totals.compliance = slo.and_then(|slo| tally.sample.over_target(slo));
            self.totals.insert(report.name.clone(), totals.clone());
            (report.clone(), totals)
        };
        let services = periods.iter().map(add).collect();
        let snapshot = Snapshot { at: Instant::now(), health, services, page: OnceLock::new() };
        self.latest.send_replace(Some(Arc::new(snapshot)));
    }
}
