//! The real agent on the real API server, with the test in the kubelet's part.

mod refusals;
mod replicas;
mod stage;

use crate::cluster::{Cluster, text};
use crate::objects::{cpu, idler, pod};
use anyhow::{Result, ensure};
use serde_json::{Value, json};
use stage::{Played, Stage};
use trimtab_control::State;
use trimtab_rig::Load;
use trimtab_rig::service::{self, Work};
use trimtab_tests::{built, ms, pause, steady};

/// Starts the built-in service in each of these pods, on the stage's node.
fn play(
    cluster: &Cluster,
    stage: &Stage,
    mut pods: Vec<Value>,
) -> Result<Vec<(Played, std::net::SocketAddr)>> {
    pods.iter_mut().for_each(|pod| pod["spec"]["nodeName"] = stage.name.as_str().into());
    cluster.add_node(&stage.name)?;
    cluster.create(&pods)?;
    let (mut played, mut statuses) = (Vec::new(), Vec::new());
    for pod in cluster.list("pods")? {
        let mut one = stage.admit(&pod, 1.0)?;
        let address = service::start(&mut one.container, &built("trimtab")?)?;
        statuses.push(one.running(&pod));
        played.push((one, address));
    }
    cluster.set_statuses(statuses).map(|()| played)
}

fn annotated(name: &str, text: &str) -> Value {
    pod(name, json!({"trimtab/service": text}), idler("app", cpu("400m", "1")))
}

#[test]
#[ignore = "needs a control plane"]
fn a_calm_node_of_110_pods_makes_under_one_write_a_second() -> Result<()> {
    const SECONDS: usize = 60;
    let cluster = Cluster::find()?;
    cluster.install("allow.resize=true")?;
    let stage = Stage::start(&cluster, "one", "resize = true")?;
    let asks = "slo = 'p90 < 2s'\nmode = 'enforce'\nresize = true";
    let played =
        play(&cluster, &stage, (0..110).map(|at| annotated(&format!("p{at}"), asks)).collect())?;
    let load = |(_, address): &(_, _)| {
        Load::start(*address, Work::cpu(ms(0)).dialect(), steady(8.0, 400.0))
    };
    let _loads: Vec<_> = played.iter().map(load).collect();
    cluster.until("110 pods are steered", || {
        let reports = stage.agent.status()?.services;
        let steered = reports.iter().filter(|it| it.cpu.limit_cores < it.cpu.original_cores);
        Ok((steered.count() == 110).then_some(()))
    })?;
    let [before, asked] = [cluster.writes()?.len(), cluster.audit()?.len()];
    pause(SECONDS as f64);
    let (writes, all) = (cluster.writes()?.len() - before, cluster.audit()?.len() - asked);
    cluster.note(&format!(
        "{writes} writes and {} reads in {SECONDS} s, after {before} writes",
        all - writes
    ));
    ensure!(writes < SECONDS);

    // A restarted API server has no watch cache, so the agent has to list afresh.
    cluster.run("stop-api-server")?;
    cluster.until("the agent says so", || {
        Ok(stage.agent.log().contains("stay as they were").then_some(()))
    })?;
    ensure!(stage.agent.status()?.services.len() == 110);
    cluster.run("start-api-server")?;
    cluster.run("kubectl annotate pod p7 trimtab/service-")?;
    let released = || Ok((stage.agent.status()?.services.len() == 109).then_some(()));
    cluster.until("the watch goes on after an outage", released)
}

#[test]
#[ignore = "needs a control plane"]
fn resizing_yields_to_an_hpa_and_copes_with_the_kubelets_refusals() -> Result<()> {
    let cluster = Cluster::find()?;
    cluster.install("allow.resize=true")?;
    cluster.create(&[json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "theirs"},
        "spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "scaled"}, "maxReplicas": 2},
    })])?;
    let stage = Stage::start(&cluster, "one", "resize = true\nsettle_seconds = 10")?;
    let mut pods = ["deferred", "infeasible", "scaled", "unready"]
        .map(|name| annotated(name, "mode = 'enforce'\nresize = true"));
    // The owner's kind is unknown to the garbage collector, which so leaves the pod alone.
    pods[2]["metadata"]["ownerReferences"] = json!([
        {"apiVersion": "example.org/v1", "kind": "StatefulSet", "name": "scaled", "uid": "1", "controller": true}
    ]);
    let played = play(&cluster, &stage, pods.into())?;
    let await_request = |name: &str, wanted: &str| {
        cluster.until(&format!("{name} requests {wanted}"), || {
            let pod = cluster.get(&format!("pod {name}"))?;
            Ok((text(&pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]) == wanted)
                .then_some(pod))
        })
    };
    for ((pod, _), reason) in played.iter().zip(["Deferred", "Infeasible"]) {
        let mut lowered = pod.running(&await_request(&pod.name, "200m")?);
        cluster.set_statuses(vec![lowered.clone()])?;
        let floor = json!({"metadata": {"annotations": {"trimtab/service": "mode='enforce'\nresize=true\ncpu.min='300m'"}}});
        cluster.run(&format!("kubectl patch pod {} -p {floor}", pod.name))?;
        await_request(&pod.name, "300m")?;
        lowered["status"]["conditions"] =
            json!([{"type": "PodResizePending", "status": "True", "reason": reason}]);
        cluster.set_statuses(vec![lowered])?;
    }
    cluster.await_event("deferred", "Warning ResizeDeferred")?;
    await_request("infeasible", "200m")?;
    await_request("deferred", "300m")?;
    let mut unready = played[3].0.running(&await_request("unready", "200m")?);
    unready["status"]["containerStatuses"][0]["ready"] = false.into();
    cluster.set_statuses(vec![unready])?;
    await_request("unready", "400m")?;
    cluster.await_event("scaled", "StandingBack CPU requests: HorizontalPodAutoscaler theirs")?;
    await_request("scaled", "400m")?;
    ensure!(stage.agent.status()?.services.iter().all(|it| it.state != State::Overridden));
    Ok(())
}

#[test]
#[ignore = "needs a control plane"]
fn under_crun_the_leaf_is_steered_and_an_annotation_past_its_limit_is_refused() -> Result<()> {
    let cluster = Cluster::find()?;
    cluster.install("allow.resize=false")?;
    let stage = Stage::start(&cluster, "one", "")?;
    let pods = [annotated("crun", "mode = 'enforce'"), annotated("huge", &"#".repeat(200_000))];
    let played = play(&cluster, &stage, pods.into())?;
    let (crun, address) = &played[0];
    let _load = Load::start(*address, Work::cpu(ms(1)).dialect(), steady(20.0, 120.0));
    let declared = crun.above[0].bandwidth()?;
    let is_cut = || Ok((crun.container.bandwidth()?.limit() < declared.limit()).then_some(()));
    cluster.until("the leaf is cut", is_cut)?;
    ensure!(crun.above[0].bandwidth()? == declared);
    cluster.await_event("huge", "over the limit of 4096 bytes").map(drop)
}
