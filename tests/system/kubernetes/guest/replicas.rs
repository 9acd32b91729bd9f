//! A StatefulSet whose pods the kubelet runs. The test spreads the load over those that are ready.

use super::node::Running;
use super::on_node;
use crate::cluster::{Cluster, text};
use crate::objects::{cpu, deployment, pod, server};
use anyhow::{Result, ensure};
use serde_json::{Value, json};
use std::ops::RangeInclusive;
use trimtab_rig::Load;

/// Keeps `rate` requests a second on the pods until as many are ready as are wanted.
fn follow(cluster: &Cluster, rate: f64, wanted: RangeInclusive<usize>) -> Result<Vec<Load>> {
    let (mut served, mut loads) = (Vec::new(), Vec::new());
    cluster.until(&format!("{rate} requests a second get {wanted:?} replicas"), || {
        let pods = cluster.list("pods")?;
        ensure!(pods.len() <= 3, "the count is above its max");
        let serves = |it: &&Value| {
            it["status"]["containerStatuses"][0]["ready"] == true
                && it["metadata"]["deletionTimestamp"].is_null()
        };
        let name = |it: &Value| text(&it["metadata"]["name"]).to_owned();
        let ready: Vec<_> = pods.iter().filter(serves).map(name).collect();
        if ready != served {
            let load = |name| {
                let selector = format!("--field-selector metadata.name={name}");
                Running::find(cluster, &selector, "app")?.load(rate / ready.len() as f64)
            };
            loads = ready.iter().map(load).collect::<Result<_>>()?;
            served = ready;
        }
        Ok((wanted.contains(&served.len()) && served.len() == pods.len()).then_some(()))
    })?;
    Ok(loads)
}

#[test]
#[ignore = "needs a control plane"]
fn a_stateful_set_follows_its_load_within_its_bounds() -> Result<()> {
    on_node("systemd", "allow.max_replicas=5,allow.settle_seconds=20", |cluster| {
        let asks = "slo = 'p90 < 500ms'\nmode = 'enforce'\nreplicas = { min = 1, max = 3 }";
        let mut set =
            deployment(&pod("set", json!({"trimtab/service": asks}), server(cpu("100m", "200m"))));
        set["kind"] = "StatefulSet".into();
        cluster.create(&[set])?;
        let first = Running::find(cluster, "-l app=set", "app")?;
        let calm = follow(cluster, 8.0, 1..=1)?;
        let learned = || Ok(first.report().filter(|it| it.requests_total > 150));
        cluster.until("it has been measured", learned)?;
        ensure!(cluster.get("statefulset set")?["spec"]["replicas"] == 1);
        drop(calm);
        follow(cluster, 70.0, 3..=3)?;
        follow(cluster, 8.0, 1..=2)?;
        follow(cluster, 8.0, 1..=1)?;
        cluster.await_event("set-0", "Scaled StatefulSet set: scaled from 1 to").map(drop)
    })
}
