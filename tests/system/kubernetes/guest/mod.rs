//! The chart on a real kubelet. A boot is slow, so each test is one long story.

mod node;
mod replicas;
mod upheavals;
mod web;

use crate::cluster::{Cluster, text};
use crate::objects::{cpu, idler, pod};
use anyhow::{Result, ensure};
use node::{Running, log, shell};
use serde_json::json;
use web::Web;

/// Runs a story on a fresh node. If it fails, shows what the agent and the cluster had to say.
fn on_node(driver: &str, values: &str, story: fn(&Cluster) -> Result<()>) -> Result<()> {
    let cluster = Cluster::find()?;
    let told = cluster.install(values).and_then(|()| node::join(&cluster, driver));
    let told = told.and_then(|()| story(&cluster));
    if told.is_err() {
        println!("{}", log("trimtab_*/*"));
        println!("{}", cluster.run("kubectl get pods,events -A").unwrap_or_default());
        println!("{}", shell("journalctl -u kubelet -n 20 -o cat").unwrap_or_default());
    }
    told
}

#[test]
#[ignore = "needs a control plane"]
fn a_deployment_is_held_resized_and_restored_under_the_systemd_driver() -> Result<()> {
    on_node("systemd", "allow.resize=true,allow.settle_seconds=20", |cluster| {
        let asks = |text: &str| json!({"trimtab/service": text});
        let small =
            pod("small", asks("mode = 'enforce'\nresize = true"), idler("app", cpu("200m", "1")));
        let bad =
            pod("bad", asks("slo = 'p99 < 20'\nmode = 'enforce'"), idler("app", cpu("0", "500m")));
        let filler = pod("filler", json!({}), idler("app", cpu("1200m", "1200m")));
        cluster.create(&[small, bad, web::deployment("resize = true")])?;
        let placed =
            || Ok(cluster.run("kubectl wait --for=condition=PodScheduled pods -l app=web").ok());
        cluster.until("web is scheduled", placed)?;
        cluster.create(&[filler])?;
        cluster.await_pending("filler")?;

        let web = Web::start(cluster)?;
        web.await_held(cluster)?;
        let agent = Running::find(cluster, "-n trimtab", "agent")?;
        ensure!(agent.exec("trimtab status")?.contains(&web.app.pod));
        ensure!(agent.exec("trimtab recommend")?.contains("default/Deployment/web/containers/app"));
        cluster.await_event("bad", "Warning BadAnnotation trimtab/service: line 1: slo:")?;
        ensure!(Running::find(cluster, "-l app=bad", "app")?.has_limit(500)?);

        cluster
            .await_event(&web.app.pod, "RequestChanged app: changed the CPU request from 800m")?;
        Running::find(cluster, "-l app=filler", "app")?;
        web.await_held(cluster)?;
        let status = cluster.get(&format!("pod {}", web.app.pod))?["status"].take();
        ensure!(
            status["qosClass"] == "Burstable"
                && status["containerStatuses"][0]["restartCount"] == 0
        );
        ensure!(status["containerStatuses"][0]["resources"]["limits"]["cpu"] == "1500m");
        uninstall(cluster, &web)
    })
}

#[test]
#[ignore = "needs a control plane"]
fn no_upheaval_starves_a_container_under_the_cgroupfs_driver() -> Result<()> {
    on_node("cgroupfs", "metrics.port=9477", |cluster| {
        cluster.create(&[web::deployment("memory = {}\nbandwidth = { max = '100Mbit' }")])?;
        let web = Web::start(cluster)?;
        cluster.await_event(
            &web.app.pod,
            "Warning AnnotationCapped trimtab/service: memory is left out",
        )?;
        web.await_held(cluster)?;
        web.check_count(cluster)?;
        upheavals::outage_and_kubelet_restart(cluster, &web)?;
        upheavals::agent_update(cluster, &web)?;
        let web = upheavals::workload_update(cluster, web)?;
        upheavals::lower_limit(cluster, &web)?;
        upheavals::agent_hang(cluster, &web)
    })
}

/// The filler has taken the room that web gave up, but there is room for small's request.
fn uninstall(cluster: &Cluster, web: &Web) -> Result<()> {
    cluster.await_event("small", "RequestChanged")?;
    cluster.run("helm uninstall trimtab -n trimtab --timeout 5m")?;
    let gone =
        || Ok(cluster.list("pods -n trimtab -l app.kubernetes.io/name")?.is_empty().then_some(()));
    cluster.until("the agent is gone", gone)?;
    let small = Running::find(cluster, "-l app=small", "app")?;
    ensure!(web.app.has_limit(1500)? && web.sidecar.has_limit(500)? && small.has_limit(1000)?);
    let status = cluster.get("pod small")?["status"]["containerStatuses"][0].take();
    ensure!(text(&status["resources"]["requests"]["cpu"]) == "200m", "{status}");
    cluster.await_event(&web.app.pod, "Warning RequestNotRestored")?;
    let said = log("trimtab_trimtab-restore-*/restore");
    print!("{said}");
    ensure!(said.contains(&format!("default/{}: cannot restore 800m for app", web.app.pod)));
    ensure!(cluster.list("configmaps -n trimtab -l trimtab/ledger")?.is_empty());
    Ok(())
}

impl Cluster {
    fn await_pending(&self, pod: &str) -> Result<()> {
        self.until(&format!("{pod} is Pending for lack of CPU"), || {
            let status = self.get(&format!("pod {pod}"))?["status"].to_string();
            Ok(status.contains("Insufficient cpu").then_some(()))
        })
    }
}
