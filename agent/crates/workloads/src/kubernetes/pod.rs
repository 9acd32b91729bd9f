//! The little that is kept of a pod.

use super::quantity::{Millicores, value};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;
use trimtab_control::{Amount, Bandwidth, Bytes, Cores, Declared};

/// What our annotations begin with.
pub const PREFIX: &str = "trimtab/";
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
/// The kubelet's own mark on the API's copy of a static pod.
const MIRROR: &str = "kubernetes.io/config.mirror";
/// A Deployment, and an Argo Rollout, name each ReplicaSet after themselves and this label.
const TEMPLATE_HASHES: [(&str, &str); 2] =
    [("pod-template-hash", "Deployment"), ("rollouts-pod-template-hash", "Rollout")];
const REVISIONS: [&str; 2] = [TEMPLATE_HASHES[0].0, "controller-revision-hash"];

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PodId {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl fmt::Display for PodId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// What a pod is a replica of. A pod that nothing controls is its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Workload {
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub id: PodId,
    pub version: String,
    pub workload: Workload,
    /// Tells which of its workload's templates it came from.
    pub revision: Option<String>,
    /// The UID in the name of its cgroup, which for a static pod is not the API's.
    pub cgroup_uid: String,
    /// Ours alone.
    pub annotations: BTreeMap<String, String>,
    /// The default one first. Init containers are left out, but for sidecars.
    pub containers: Vec<Container>,
    /// It is being deleted, evicted or preempted.
    pub terminating: bool,
    pub guaranteed: bool,
    pub on_host_network: bool,
    /// It declares resources for the pod as a whole.
    pub pooled: bool,
    /// Why the kubelet has not taken on the last resize.
    pub pending: Option<Resize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resize {
    Deferred,
    Infeasible,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Container {
    pub name: String,
    pub sidecar: bool,
    /// The runtime's id, while it runs.
    pub id: Option<String>,
    /// Its startup and readiness probes pass.
    pub ready: bool,
    /// What the spec asks for, and what the kubelet has put in force.
    pub wanted: Resources,
    pub actual: Resources,
    pub restarts_on_resize: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    pub request: Option<Millicores>,
    pub limit: Option<Millicores>,
    pub memory_request: Option<Bytes>,
    pub memory_limit: Option<Bytes>,
}

impl Resources {
    fn of(given: Option<&core::ResourceRequirements>) -> Self {
        let (requests, limits) = given.map_or((&None, &None), |it| (&it.requests, &it.limits));
        let read = |list: &Option<BTreeMap<String, _>>, name: &str| {
            value(list.as_ref()?.get(name)?).filter(|amount| *amount > 0.0)
        };
        let cpu = |list| read(list, "cpu").map(Cores).map(Millicores::at_least);
        // "1.1Gi" is not a whole number of bytes, and the kubelet reports it rounded up.
        let memory = |list| read(list, "memory").map(|bytes| Bytes((bytes - 1e-3).ceil() as u64));
        let (memory_request, memory_limit) = (memory(requests), memory(limits));
        Self { request: cpu(requests), limit: cpu(limits), memory_request, memory_limit }
    }

    /// A status can report what the container never declared: the runtime's least weight as a
    /// request, or the whole pod's limit as its own.
    fn within(self, wanted: Self) -> Self {
        Self {
            request: wanted.request.and(self.request),
            limit: wanted.limit.and(self.limit),
            memory_request: wanted.memory_request.and(self.memory_request),
            memory_limit: wanted.memory_limit.and(self.memory_limit),
        }
    }

    pub fn declared(&self) -> Declared {
        let period = Bandwidth::UNLIMITED.period();
        let quota = |limit: Millicores| Bandwidth::new(limit.cores(), period, Duration::ZERO);
        Declared {
            bandwidth: self.limit.map_or(Bandwidth::UNLIMITED, quota),
            weight: self.request.unwrap_or_default().0,
            memory_high: Amount::Unlimited,
            memory_low: Amount::At(0),
        }
    }
}

impl Container {
    /// The list in its pod's spec that holds it.
    pub fn list(&self) -> &'static str {
        if self.sidecar { "initContainers" } else { "containers" }
    }
}

impl Pod {
    /// Whether the kubelet is about to write its cgroups, or is writing them.
    pub fn is_resizing(&self) -> bool {
        self.pending.is_none() && self.containers.iter().any(|it| it.wanted != it.actual)
    }

    pub fn container(&self, name: &str) -> Option<&Container> {
        self.containers.iter().find(|container| container.name == name)
    }
}

impl From<core::Pod> for Pod {
    fn from(pod: core::Pod) -> Self {
        let (spec, status) = (pod.spec.unwrap_or_default(), pod.status.unwrap_or_default());
        let (meta, text) = (pod.metadata, |text: &Option<String>| text.clone().unwrap_or_default());
        let id = PodId {
            namespace: text(&meta.namespace),
            name: text(&meta.name),
            uid: text(&meta.uid),
        };
        let workload = workload(&meta, &id);
        let mut annotations = meta.annotations.unwrap_or_default();
        let mut containers = containers(&spec, &status);
        containers.sort_by_key(|it| Some(&it.name) != annotations.get(DEFAULT_CONTAINER));
        let cgroup_uid = annotations.remove(MIRROR).unwrap_or_else(|| id.uid.clone());
        annotations.retain(|key, _| key.starts_with(PREFIX));
        let holds = |name: &str| {
            status.conditions.iter().flatten().find(|it| it.type_ == name && it.status == "True")
        };
        // An answer to an earlier spec says nothing of this one.
        let pending = holds("PodResizePending")
            .filter(|it| it.observed_generation.is_none_or(|seen| Some(seen) >= meta.generation));
        let revision = REVISIONS.iter().find_map(|it| meta.labels.as_ref()?.get(*it)).cloned();
        Self {
            id,
            version: text(&meta.resource_version),
            workload,
            revision,
            cgroup_uid,
            annotations,
            containers,
            terminating: meta.deletion_timestamp.is_some() || holds("DisruptionTarget").is_some(),
            on_host_network: spec.host_network == Some(true),
            guaranteed: status.qos_class.as_deref() == Some("Guaranteed"),
            pooled: spec.resources.is_some_and(|it| it != Default::default()),
            pending: pending.map(|it| match it.reason.as_deref() {
                Some("Infeasible") => Resize::Infeasible,
                _ => Resize::Deferred,
            }),
        }
    }
}

fn containers(spec: &core::PodSpec, status: &core::PodStatus) -> Vec<Container> {
    let is_sidecar = |it: &&core::Container| it.restart_policy.as_deref() == Some("Always");
    let sidecars = spec.init_containers.iter().flatten().filter(is_sidecar);
    let all = spec.containers.iter().map(|it| (it, false)).chain(sidecars.map(|it| (it, true)));
    let statuses =
        status.container_statuses.iter().chain(&status.init_container_statuses).flatten();
    let describe = |(declared, sidecar): (&core::Container, bool)| {
        let runs =
            |it: &&core::ContainerStatus| it.state.as_ref().is_some_and(|it| it.running.is_some());
        let status = statuses.clone().find(|it| it.name == declared.name).filter(runs);
        let id = status.and_then(|it| it.container_id.as_deref()?.split_once("://"));
        let actual = status.and_then(|it| it.resources.as_ref()).or(declared.resources.as_ref());
        let mut policies = declared.resize_policy.iter().flatten();
        let wanted = Resources::of(declared.resources.as_ref());
        Container {
            name: declared.name.clone(),
            sidecar,
            id: id.map(|(_runtime, id)| id.into()),
            ready: status.is_some_and(|it| it.ready),
            wanted,
            actual: Resources::of(actual).within(wanted),
            restarts_on_resize: policies
                .any(|it| it.resource_name == "cpu" && it.restart_policy != "NotRequired"),
        }
    };
    all.map(describe).collect()
}

fn workload(meta: &ObjectMeta, id: &PodId) -> Workload {
    let owner = meta.owner_references.iter().flatten().find(|it| it.controller == Some(true));
    let (kind, name) = owner.map_or(("Pod", id.name.as_str()), |it| (&it.kind, &it.name));
    let above = TEMPLATE_HASHES.iter().find_map(|(label, above)| {
        let hash = meta.labels.as_ref()?.get(*label).filter(|_| kind == "ReplicaSet")?;
        Some((*above, name.strip_suffix(hash.as_str())?.strip_suffix('-')?))
    });
    let (kind, name) = above.unwrap_or((kind, name));
    Workload { namespace: id.namespace.clone(), kind: kind.into(), name: name.into() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn pod(wanted: Value, actual: Value, conditions: Value) -> serde_json::Result<Pod> {
        let status = json!({
            "name": "app", "image": "", "imageID": "", "ready": true, "restartCount": 0,
            "state": {"running": {}}, "resources": {"limits": actual},
        });
        let pod = serde_json::from_value::<core::Pod>(json!({
            "metadata": {"generation": 3},
            "spec": {"containers": [{"name": "app", "resources": {"limits": wanted}}]},
            "status": {"containerStatuses": [status], "conditions": conditions},
        }));
        pod.map(Pod::from)
    }

    #[test]
    fn the_kubelets_way_of_reporting_is_not_taken_for_a_resize() -> serde_json::Result<()> {
        let resizing = |wanted, actual| pod(wanted, actual, json!([])).map(|it| it.is_resizing());
        assert!(!resizing(json!({"memory": "1181116006400m"}), json!({"memory": "1181116007"}))?);
        assert!(!resizing(json!({"memory": "1Gi"}), json!({"memory": "1Gi", "cpu": "2"}))?);
        assert!(resizing(json!({"cpu": "1"}), json!({"cpu": "2"}))?);
        Ok(())
    }

    #[test]
    fn an_old_answer_is_ignored_and_an_eviction_is_a_termination() -> serde_json::Result<()> {
        let with = |name: &str, seen: u8| {
            let condition = json!({"type": name, "status": "True", "observedGeneration": seen});
            pod(json!({}), json!({}), json!([condition]))
        };
        assert_eq!(with("PodResizePending", 3)?.pending, Some(Resize::Deferred));
        assert_eq!(with("PodResizePending", 2)?.pending, None);
        assert!(with("DisruptionTarget", 3)?.terminating && !with("Ready", 3)?.terminating);
        Ok(())
    }
}
