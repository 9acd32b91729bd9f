//! The HPAs and VPAs that already manage a workload.

use super::{Error, Result, Server, Workload, call};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use serde_json::Value;

const HORIZONTAL: (&str, &str, &str) = ("autoscaling", "v2", "HorizontalPodAutoscaler");
const VERTICAL: (&str, &str, &str) = ("autoscaling.k8s.io", "v1", "VerticalPodAutoscaler");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Steers {
    Replicas,
    /// Replicas, by CPU use as a share of the request.
    ReplicasByRequest,
    Requests,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Autoscaler {
    /// With its kind.
    pub name: String,
    pub target: Workload,
    pub steers: Steers,
}

impl Server {
    /// Those that write anything. A cluster need not know what a VPA is.
    pub async fn autoscalers(&self, namespace: &str) -> Result<Vec<Autoscaler>> {
        let mut all = Vec::new();
        for (group, version, kind) in [HORIZONTAL, VERTICAL] {
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
            let api = Api::<DynamicObject>::namespaced_with(self.0.clone(), namespace, &resource);
            let listed = match call(api.list(&ListParams::default())).await {
                Err(Error::Gone) => continue,
                listed => listed?,
            };
            all.extend(listed.into_iter().filter_map(|object| {
                let (target, steers) = read(&object.data["spec"])?;
                let [kind_of, name] =
                    ["kind", "name"].map(|key| target[key].as_str().map(Into::into));
                let target = Workload { namespace: namespace.into(), kind: kind_of?, name: name? };
                Some(Autoscaler {
                    name: format!("{kind} {}", object.metadata.name?),
                    target,
                    steers,
                })
            }));
        }
        Ok(all)
    }
}

fn read(spec: &Value) -> Option<(&Value, Steers)> {
    let Some(target) = spec.get("scaleTargetRef") else {
        let writes = spec["updatePolicy"]["updateMode"] != "Off";
        return spec.get("targetRef").filter(|_| writes).map(|target| (target, Steers::Requests));
    };
    let metrics = spec["metrics"].as_array().into_iter().flatten();
    let mut resources = metrics.flat_map(|it| [&it["resource"], &it["containerResource"]]);
    let by_request =
        resources.any(|it| it["name"] == "cpu" && it["target"]["type"] == "Utilization");
    Some((target, if by_request { Steers::ReplicasByRequest } else { Steers::Replicas }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_utilization_depends_on_the_request_and_a_vpa_that_is_off_steers_nothing() {
        let steers = |spec| read(&spec).map(|(_, steers)| steers);
        let hpa = |key: &str, kind| json!({"scaleTargetRef": {}, "metrics": [{key: {"name": "cpu", "target": {"type": kind}}}]});
        assert_eq!(steers(hpa("resource", "Utilization")), Some(Steers::ReplicasByRequest));
        assert_eq!(
            steers(hpa("containerResource", "Utilization")),
            Some(Steers::ReplicasByRequest)
        );
        assert_eq!(steers(hpa("resource", "AverageValue")), Some(Steers::Replicas));
        assert_eq!(steers(json!({"targetRef": {}})), Some(Steers::Requests));
        assert_eq!(steers(json!({"targetRef": {}, "updatePolicy": {"updateMode": "Off"}})), None);
    }
}
