//! The Kubernetes API: a node's pods, and the few things that are written about them.
//!
//! kube-rs resumes a watch from its last version, lists afresh when that has expired, and retries
//! 429, 503 and 504 after the server's `Retry-After`. Each write names the version that it read.

mod autoscalers;
mod cgroups;
mod events;
mod ledger;
mod pod;
mod quantity;
mod scale;

pub use autoscalers::{Autoscaler, Steers};
pub use cgroups::{container_of, is_of_pod};
pub use events::Notice;
pub use ledger::Ledger;
pub use pod::{Container, PREFIX, Pod, PodId, Resize, Resources, Workload};
pub use quantity::Millicores;
pub use scale::{LEASE, Lease, Scale};

use futures::{Stream, StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1 as core;
use kube::api::{Patch, PatchParams};
use kube::runtime::watcher::Event;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use serde_json::json;
use std::collections::BTreeMap;
use std::future::ready;
use std::time::Duration;

const MANAGER: &str = "trimtab";
/// How long one call may take, with its retries.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("cannot find the Kubernetes API ({0}); run in a pod, or set KUBECONFIG")]
    NoConfig(String),
    #[error("the API server does not answer: {0}")]
    Outage(String),
    #[error("it changed meanwhile")]
    Conflict,
    #[error("it is gone")]
    Gone,
    #[error("the API server refused: {0}")]
    Refused(String),
    #[error("cannot read the ConfigMap {0}: {1}")]
    Ledger(String, String),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => match status.code {
                404 => Self::Gone,
                409 => Self::Conflict,
                429 | 500.. => Self::Outage(status.message),
                _ => Self::Refused(status.message),
            },
            other => Self::Outage(other.to_string()),
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// A node's pods, by UID.
pub type Pods = BTreeMap<String, Pod>;

#[derive(Clone)]
pub struct Server(Client);

impl Server {
    /// Reads a kubeconfig, or else the pod's service account. It sends nothing yet.
    pub async fn find() -> Result<Self> {
        let client = Client::try_default().await;
        client.map(Self).map_err(|error| Error::NoConfig(error.to_string()))
    }

    /// Every pod of the node, again after each change. A list that is under way shows only once it
    /// is whole. After an error it backs off, and goes on.
    pub fn watch_node(&self, node: &str) -> impl Stream<Item = Result<Pods>> + use<> {
        let config = watcher::Config::default().fields(&format!("spec.nodeName={node}"));
        // `Init` comes before each try at a list, and would pass for a success that ends the backoff.
        let events = watcher(Api::<core::Pod>::all(self.0.clone()), config)
            .try_filter(|event| ready(!matches!(event, Event::Init)))
            .default_backoff();
        let (mut pods, mut listed) = (Pods::new(), Pods::new());
        let put = |pods: &mut Pods, pod: Pod| drop(pods.insert(pod.id.uid.clone(), pod));
        let mut take = move |event| {
            match event {
                Err(error) => {
                    listed.clear();
                    return Some(Err(Error::Outage(watcher::Error::to_string(&error))));
                }
                Ok(Event::Init) => return None,
                Ok(Event::InitApply(pod)) => {
                    put(&mut listed, Pod::from(pod));
                    return None;
                }
                Ok(Event::InitDone) => pods = std::mem::take(&mut listed),
                Ok(Event::Apply(pod)) => put(&mut pods, Pod::from(pod)),
                Ok(Event::Delete(pod)) => drop(pods.remove(&Pod::from(pod).id.uid)),
            }
            Some(Ok(pods.clone()))
        };
        events.filter_map(move |event: watcher::Result<Event<core::Pod>>| ready(take(event)))
    }

    /// Another pod of the same name is not this one.
    pub async fn pod(&self, id: &PodId) -> Result<Pod> {
        let pod = Pod::from(call(self.pods(id).get(&id.name)).await?);
        (pod.id == *id).then_some(pod).ok_or(Error::Gone)
    }

    /// Sets containers' CPU requests in place, unless the pod has changed since it was read.
    pub async fn resize(&self, pod: &Pod, requests: &[(&Container, Millicores)]) -> Result<()> {
        let mut spec = BTreeMap::<_, Vec<_>>::new();
        for (container, cpu) in requests {
            let resources = json!({"requests": {"cpu": cpu.to_string()}});
            spec.entry(container.list())
                .or_default()
                .push(json!({"name": container.name, "resources": resources}));
        }
        let patch = json!({"metadata": {"resourceVersion": pod.version}, "spec": spec});
        let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        let pods = self.pods(&pod.id);
        call(pods.patch_resize(&pod.id.name, &params, &Patch::Strategic(patch))).await.map(drop)
    }

    fn pods(&self, id: &PodId) -> Api<core::Pod> {
        Api::namespaced(self.0.clone(), &id.namespace)
    }
}

async fn call<T>(answer: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(PATIENCE, answer).await;
    Ok(answer.map_err(|_| Error::Outage(format!("nothing came in {PATIENCE:?}")))??)
}
