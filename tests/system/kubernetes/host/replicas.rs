//! Three agents and a real Deployment controller. The test schedules the pods, runs them, and
//! spreads the load over them.

use super::stage::{Played, Stage};
use crate::cluster::{Cluster, text};
use crate::objects::{cpu, deployment, idler, pod};
use anyhow::{Result, ensure};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::net::SocketAddr;
use trimtab_rig::Load;
use trimtab_rig::service::{self, Work};
use trimtab_tests::{built, free_address, ms, pause, steady};

struct Fleet {
    loads: Vec<Load>,
    pods: BTreeMap<String, (Played, SocketAddr)>,
    stages: Vec<Stage>,
    /// So many of the first stages take pods.
    living: usize,
    /// Requests a second over all pods, of 2 ms each.
    rate: f64,
    counts: BTreeSet<u64>,
}

impl Fleet {
    /// Runs new pods, ends those that are gone, and returns the declared count.
    fn tend(&mut self, cluster: &Cluster, rate: f64) -> Result<u64> {
        let (listed, before) = (cluster.list("pods")?, Vec::from_iter(self.pods.keys().cloned()));
        self.pods.retain(|name, _| listed.iter().any(|it| it["metadata"]["name"] == **name));
        for pod in listed.iter().filter(|it| it["spec"]["nodeName"].is_null()) {
            let (name, stage) =
                (&pod["metadata"]["name"], &self.stages[self.pods.len() % self.living]);
            let target = json!({"kind": "Node", "name": stage.name});
            cluster.create(&[json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": target})])?;
            let mut played = stage.admit(pod, 0.1)?;
            let address = service::start(&mut played.container, &built("trimtab")?)?;
            cluster.set_statuses(vec![played.running(pod)])?;
            self.pods.insert(text(name).into(), (played, address));
        }
        if std::mem::replace(&mut self.rate, rate) != rate || !self.pods.keys().eq(&before) {
            let (dialect, each) = (Work::cpu(ms(2)).dialect(), rate / self.pods.len() as f64);
            let load =
                |(_, address): &(_, _)| Load::start(*address, dialect.clone(), steady(each, 300.0));
            self.loads = self.pods.values().map(load).collect();
        }
        let count = cluster.get("deployment web")?["spec"]["replicas"].as_u64().unwrap_or(0);
        self.counts.insert(count);
        Ok(count)
    }

    fn follow(
        &mut self,
        cluster: &Cluster,
        rate: f64,
        wanted: std::ops::RangeInclusive<u64>,
    ) -> Result<()> {
        let reached = || Ok(Some(self.tend(cluster, rate)?).filter(|count| wanted.contains(count)));
        cluster.until(&format!("{rate} requests a second get {wanted:?} replicas"), reached)?;
        (0..5).try_for_each(|_| self.tend(cluster, rate).map(|_| pause(1.0)))
    }
}

#[test]
#[ignore = "needs a control plane"]
fn replicas_follow_the_load_and_one_of_three_agents_writes_them() -> Result<()> {
    let (cluster, mut key) = (Cluster::find()?, tempfile::NamedTempFile::new()?);
    cluster.install("allow.max_replicas=10")?;
    writeln!(key, "{}=", "A".repeat(43))?;
    let gossip =
        format!("gossip = {{ port = {}, key_file = {:?} }}", free_address()?.port(), key.path());
    let config = format!("max_replicas = 10\nsettle_seconds = 10\n{gossip}");
    let stages = (2..5).map(|at| start_agent(&cluster, at, &config)).collect::<Result<Vec<_>>>()?;
    let joined = || Ok(stages.iter().all(|it| it.agent.log().contains("members=3")).then_some(()));
    cluster.until("the agents find each other", joined)?;

    let asks = "slo = 'p90 < 500ms'\nmode = 'enforce'\nreplicas = { min = 2, max = 5 }";
    let mut web = pod("web", json!({"trimtab/service": asks}), idler("app", cpu("100m", "100m")));
    (web["spec"]["schedulerName"], web["spec"]["terminationGracePeriodSeconds"]) =
        ("test".into(), 0.into());
    cluster.create(&[deployment(&web)])?;
    let (loads, pods, counts) = Default::default();
    let mut fleet = Fleet { loads, pods, stages, living: 3, rate: 0.0, counts };
    [(20.0, 2..=2), (110.0, 3..=5), (260.0, 5..=5), (20.0, 2..=2)]
        .into_iter()
        .try_for_each(|(rate, wanted)| fleet.follow(&cluster, rate, wanted))?;
    ensure!(fleet.counts.last() == Some(&5), "{:?}", fleet.counts);
    let writers = fleet.stages.iter().filter(|it| it.agent.log().contains("scaled from")).count();
    let mut writes = cluster.writes()?;
    writes.retain(|it| it["objectRef"]["subresource"] == "scale");
    let tokens: BTreeSet<_> = writes.iter().map(|it| it["user"]["extra"].to_string()).collect();
    cluster.note(&format!(
        "counts {:?}; {} writes by {} agent",
        fleet.counts,
        writes.len(),
        tokens.len()
    ));
    ensure!((writers, tokens.len()) == (1, 1));

    // The writer's node dies with its pods, and another agent takes the Lease.
    fleet.stages.sort_by_key(|it| it.agent.log().contains("scaled from"));
    fleet.living = 2;
    fleet.stages[2].agent.stop(nix::sys::signal::SIGKILL)?;
    let dead = &fleet.stages[2].name;
    cluster.run(&format!("kubectl delete pods --field-selector spec.nodeName={dead}"))?;
    fleet.follow(&cluster, 180.0, 3..=5)
}

/// With a pod to stand for it, by which the others find it.
fn start_agent(cluster: &Cluster, at: u8, config: &str) -> Result<Stage> {
    let (name, address) = (format!("node-{at}"), format!("127.0.0.{at}"));
    let mut own = pod(&name, json!({}), idler("agent", json!({})));
    own["metadata"] = json!({"name": name, "namespace": "trimtab", "labels": {"app.kubernetes.io/name": "trimtab"}});
    (own["spec"]["nodeName"], own["spec"]["serviceAccountName"]) =
        (name.as_str().into(), "trimtab".into());
    cluster.add_node(&name)?;
    cluster.create(std::slice::from_ref(&own))?;
    own["status"] = json!({"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]});
    cluster.set_statuses(vec![own])?;
    Stage::start_at(cluster, &name, &address, config)
}
