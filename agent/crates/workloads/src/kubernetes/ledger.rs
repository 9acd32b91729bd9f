//! The requests that pods had before they were lowered, in one ConfigMap for each node.
//!
//! An annotation on the pod would need the right to patch every pod in the cluster, and a tenant
//! could forge it. The ConfigMaps are in the agent's own namespace.

use super::{Container, Error, MANAGER, Millicores, PodId, Result, Server, call};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const VERSION: u32 = 1;
const KEY: &str = "requests.json";
const LABEL: &str = "trimtab/ledger";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    /// By UID.
    pub pods: BTreeMap<String, Lowered>,
    name: String,
    /// Absent until it has been stored.
    version: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lowered {
    pub pod: PodId,
    containers: BTreeMap<String, Request>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Request {
    original: Millicores,
    /// What it was last seen to request, and then each value that has been tried since. A try is
    /// recorded first, and any one of them may have landed with its answer lost.
    ours: Vec<Millicores>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    pods: BTreeMap<String, Lowered>,
}

impl Ledger {
    /// What a container first requested, unless someone else has set its request since.
    pub fn original(&self, pod: &PodId, container: &Container) -> Option<Millicores> {
        let request = self.pods.get(&pod.uid)?.containers.get(&container.name)?;
        request.ours.contains(&container.wanted.request?).then_some(request.original)
    }

    /// Notes that a container's request is about to be set to `to`.
    pub fn intend(&mut self, pod: &PodId, container: &Container, to: Millicores) {
        let Some(now) = container.wanted.request else { return };
        let original = self.original(pod, container).unwrap_or(now);
        let fresh = || Lowered { pod: pod.clone(), ..Lowered::default() };
        let containers = &mut self.pods.entry(pod.uid.clone()).or_insert_with(fresh).containers;
        let tries = containers.remove(&container.name).map(|it| it.ours);
        let mut ours = tries.filter(|it| it.first() == Some(&now)).unwrap_or(vec![now]);
        ours.extend(Some(to).filter(|to| !ours.contains(to)));
        containers.insert(container.name.clone(), Request { original, ours });
    }

    fn read(map: ConfigMap) -> Result<Self> {
        let name = map.metadata.name.unwrap_or_default();
        let text = map.data.unwrap_or_default().remove(KEY).unwrap_or_default();
        match serde_json::from_str(&text) {
            Ok(Stored { version: ..=VERSION, pods }) => {
                Ok(Self { pods, name, version: map.metadata.resource_version })
            }
            Ok(_) => Err(Error::Ledger(name, "a later version of trimtab wrote it".into())),
            Err(error) => Err(Error::Ledger(name, error.to_string())),
        }
    }
}

impl Server {
    pub async fn ledger(&self, node: &str) -> Result<Ledger> {
        let name = format!("{MANAGER}-requests-{node}");
        let found = call(self.config_maps().get_opt(&name)).await?;
        found.map_or(Ok(Ledger { name, ..Ledger::default() }), Ledger::read)
    }

    /// Those of every node.
    pub async fn ledgers(&self) -> Result<Vec<Result<Ledger>>> {
        let maps = call(self.config_maps().list(&ListParams::default().labels(LABEL))).await?;
        Ok(maps.into_iter().map(Ledger::read).collect())
    }

    /// Fails if someone else has stored it since it was read.
    pub async fn store(&self, ledger: &mut Ledger) -> Result<()> {
        let stored = serde_json::json!(Stored { version: VERSION, pods: ledger.pods.clone() });
        let map = ConfigMap {
            metadata: ObjectMeta {
                name: Some(ledger.name.clone()),
                labels: Some([(LABEL.into(), "requests".into())].into()),
                resource_version: ledger.version.clone(),
                ..ObjectMeta::default()
            },
            data: Some([(KEY.into(), stored.to_string())].into()),
            ..ConfigMap::default()
        };
        let (maps, params) = (self.config_maps(), PostParams::default());
        let stored = match ledger.version {
            Some(_) => call(maps.replace(&ledger.name, &params, &map)).await?,
            None => call(maps.create(&params, &map)).await?,
        };
        ledger.version = stored.metadata.resource_version;
        Ok(())
    }

    pub async fn discard(&self, ledger: &Ledger) -> Result<()> {
        call(self.config_maps().delete(&ledger.name, &DeleteParams::default())).await.map(drop)
    }

    fn config_maps(&self) -> Api<ConfigMap> {
        Api::default_namespaced(self.0.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Ledger> {
        let data = Some([(KEY.into(), text.into())].into());
        Ledger::read(ConfigMap { data, ..ConfigMap::default() })
    }

    #[test]
    fn format_1_opens_and_gives_an_original_only_while_the_request_is_ours() -> Result<()> {
        let ledger = read(
            r#"{"version":1,"pods":{"u":{"pod":{"namespace":"n","name":"p","uid":"u"},
                "containers":{"app":{"original":800,"ours":[400,200]}}}}}"#,
        )?;
        let original =
            |request| ledger.original(&ledger.pods["u"].pod, &requesting(request)).map(|it| it.0);
        assert_eq!([400, 200, 300].map(original), [Some(800), Some(800), None]);
        assert!(read(r#"{"version":2,"pods":{}}"#).is_err());
        Ok(())
    }

    #[test]
    fn a_resize_whose_answer_was_lost_does_not_become_the_original() {
        let (mut ledger, pod) = (Ledger::default(), PodId::default());
        [200, 210].iter().for_each(|to| ledger.intend(&pod, &requesting(400), Millicores(*to)));
        assert_eq!(ledger.original(&pod, &requesting(200)), Some(Millicores(400)));
        ledger.intend(&pod, &requesting(200), Millicores(100));
        assert_eq!(ledger.original(&pod, &requesting(100)), Some(Millicores(400)));
        assert_eq!(ledger.original(&pod, &requesting(210)), None);
    }

    fn requesting(millicores: u64) -> Container {
        let mut container = Container { name: "app".into(), ..Container::default() };
        container.wanted.request = Some(Millicores(millicores));
        container
    }
}
