//! An annotated Deployment with a sidecar, under steady load.

use super::node::Running;
use crate::cluster::Cluster;
use crate::objects::{self, cpu, idler, pod, server};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::time::Duration;
use trimtab_control::State;
use trimtab_rig::Load;
use trimtab_tests::pause;

const TARGET: Duration = Duration::from_millis(200);
const RATE: f64 = 20.0;
/// Well below the declared limits.
const SQUEEZED: f64 = 0.6;

/// `more` is added to the app's annotation.
pub fn deployment(more: &str) -> Value {
    let annotations = json!({
        "trimtab/service": format!("slo = 'p90 < {TARGET:?}'\nmode = 'enforce'\n{more}"),
        "trimtab/service.sidecar": "mode = 'enforce'",
    });
    let mut pod = pod("web", annotations, server(cpu("800m", "1500m")));
    pod["spec"]["initContainers"] = json!([idler("sidecar", cpu("0", "500m"))]);
    pod["spec"]["initContainers"][0]["restartPolicy"] = json!("Always");
    objects::deployment(&pod)
}

pub struct Web {
    pub app: Running,
    pub sidecar: Running,
    pub load: Load,
}

impl Web {
    pub fn start(cluster: &Cluster) -> Result<Self> {
        let (app, sidecar) = (
            Running::find(cluster, "-l app=web", "app")?,
            Running::find(cluster, "-l app=web", "sidecar")?,
        );
        let probed = || Ok(app.report().filter(|it| it.traffic.health_checks_total >= 2));
        let report = cluster.until("the kubelet's probes are seen", probed)?;
        ensure!(report.requests_total == 0, "probes counted as traffic: {report:?}");
        ensure!(sidecar.report().is_some(), "the sidecar is not followed");
        Ok(Self { load: app.load(RATE)?, app, sidecar })
    }

    pub fn await_squeezed(&self, cluster: &Cluster) -> Result<f64> {
        let squeezed = || {
            let meeting = self.app.report().filter(|it| it.state == State::Meeting);
            Ok(meeting.and_then(|it| it.cpu.limit_cores).map(|it| it.0).filter(|it| *it < SQUEEZED))
        };
        let limit = cluster.until("web meets its target under a lower limit", squeezed);
        limit.with_context(|| format!("{:?}", self.app.report()))
    }

    /// Waits for a lower limit, and then holds the client's latency against the target.
    pub fn await_held(&self, cluster: &Cluster) -> Result<()> {
        self.await_squeezed(cluster)?;
        self.served_through(cluster, "20 s of steering", || {
            pause(20.0);
            Ok(())
        })
    }

    /// A resize would begin the count again.
    pub fn check_count(&self, cluster: &Cluster) -> Result<()> {
        let report = self.app.report().context("it is not followed")?;
        let (seen, sent) =
            (report.requests_total, self.load.exchanges(Duration::ZERO).len() as u64);
        cluster.note(&format!("the agent counted {seen} of {sent}: {}", report.reason));
        // Its count is up to a second old.
        ensure!(seen.abs_diff(sent) < 3 * RATE as u64);
        Ok(())
    }

    pub fn served_through(
        &self,
        cluster: &Cluster,
        what: &str,
        upheaval: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let since = self.load.start.elapsed();
        upheaval()?;
        let mut latencies: Vec<_> =
            self.load.exchanges(since).iter().map(|it| it.done - it.due).collect();
        latencies.sort();
        let (served, due) =
            (latencies.len(), RATE * (self.load.start.elapsed() - since).as_secs_f64());
        ensure!(
            served as f64 > 0.7 * due,
            "through {what}, {served} requests of about {due:.0} were served"
        );
        let (p90, quota) = (latencies[served * 9 / 10], self.app.read("cpu.max")?);
        cluster
            .note(&format!("through {what}: p90 {p90:.0?} of {served} requests; cpu.max {quota}"));
        ensure!(p90 < TARGET, "the target was missed");
        Ok(())
    }
}
