//! A node without a kubelet: the real agent under the chart's account, and pods whose cgroups,
//! processes and status the test makes.

use crate::cluster::{Cluster, text};
use anyhow::Result;
use serde_json::{Value, json};
use std::fs;
use trimtab_rig::Scratch;
use trimtab_tests::{Agent, cores, scratch};

/// Fields drop in order, and a cgroup has to go before its parent.
pub struct Stage {
    pub agent: Agent,
    pub name: String,
    kubepods: Scratch,
    _top: Scratch,
}

pub struct Played {
    pub container: Scratch,
    /// From the nearest up to the pod's.
    pub above: Vec<Scratch>,
    pub name: String,
    id: String,
}

impl Stage {
    /// `config` goes into the `[kubernetes]` table.
    pub fn start(cluster: &Cluster, name: &str, config: &str) -> Result<Self> {
        Self::start_at(cluster, name, "127.0.0.1", config)
    }

    pub fn start_at(cluster: &Cluster, name: &str, address: &str, config: &str) -> Result<Self> {
        let mut agent = Agent::prepare(&format!("[kubernetes]\n{config}"))?;
        let (mut access, path) =
            (cluster.kubeconfig()?, agent.config().with_file_name("kubeconfig"));
        access["users"][0]["user"]["token"] =
            cluster.run("kubectl create token trimtab -n trimtab")?.trim().into();
        access["contexts"][0]["context"]["namespace"] = "trimtab".into();
        fs::write(&path, access.to_string())?;
        agent.environment = vec![
            ("KUBECONFIG", path.into()),
            ("NODE_NAME", name.into()),
            ("POD_IP", address.into()),
        ];
        agent.launch()?;
        let top = scratch()?;
        Ok(Self { agent, name: name.into(), kubepods: top.child("kubepods")?, _top: top })
    }

    /// Makes the cgroups of a pod with one container, named as under the cgroupfs driver. One
    /// that is called `crun` gets a scope and a leaf, as that runtime makes under systemd.
    pub fn admit(&self, pod: &Value, limit: f64) -> Result<Played> {
        let uid = text(&pod["metadata"]["uid"]);
        let (own, id) =
            (self.kubepods.child(&format!("pod{uid}"))?, uid.replace('-', "").repeat(2));
        let (name, mut above) = (text(&pod["metadata"]["name"]).to_owned(), vec![own]);
        if name == "crun" {
            above.insert(0, above[0].child(&format!("crio-{id}.scope"))?);
            above[0].set_bandwidth(cores(limit))?;
        }
        let container = above[0].child(if name == "crun" { "container" } else { &id })?;
        container.set_bandwidth(cores(limit))?;
        Ok(Played { container, above, name, id })
    }
}

impl Played {
    /// The pod with the status that a kubelet would give it, once it runs as its spec says.
    pub fn running(&self, pod: &Value) -> Value {
        let (mut pod, spec) = (pod.clone(), &pod["spec"]["containers"][0]);
        pod["status"]["phase"] = "Running".into();
        pod["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
        pod["status"]["containerStatuses"] = json!([{
            "name": spec["name"], "image": spec["image"], "imageID": "", "restartCount": 0, "ready": true,
            "containerID": format!("containerd://{}", self.id), "state": {"running": {}}, "resources": spec["resources"],
        }]);
        pod["metadata"] = json!({"name": self.name});
        pod
    }
}

impl Cluster {
    pub fn set_statuses(&self, pods: Vec<Value>) -> Result<()> {
        let status = |pod: &Value| json!({"apiVersion": "v1", "kind": "Pod", "metadata": pod["metadata"], "status": pod["status"]});
        let list = json!({"apiVersion": "v1", "kind": "List", "items": pods.iter().map(status).collect::<Vec<_>>()});
        let apply = "kubectl apply --server-side --force-conflicts --subresource=status --validate=false -f -";
        self.feed(apply, &list.to_string()).map(drop)
    }

    /// So that the controller manager does not collect its pods.
    pub fn add_node(&self, name: &str) -> Result<()> {
        self.create(&[json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})])
    }

    /// What the agents have changed, or tried to.
    pub fn writes(&self) -> Result<Vec<Value>> {
        let mut all = self.audit()?;
        all.retain(|it| !["get", "list", "watch"].contains(&text(&it["verb"])));
        Ok(all)
    }
}
