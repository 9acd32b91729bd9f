//! The scale subresource, the Lease that says who may write it, and where the other agents are.

use super::{MANAGER, Pod, Result, Server, Workload, call};
use k8s_openapi::api::autoscaling::v1 as autoscaling;
use k8s_openapi::api::coordination::v1::{self as coordination, LeaseSpec};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, PostParams};
use std::net::IpAddr;
use std::time::Duration;

/// client-go's usual duration.
pub const LEASE: Duration = Duration::from_secs(15);
const AGENTS: &str = "app.kubernetes.io/name=trimtab";
/// Gossip finds the rest.
const SEEDS: u32 = 16;

pub struct Scale(autoscaling::Scale);

impl Scale {
    pub fn wanted(&self) -> u32 {
        self.0.spec.as_ref().and_then(|it| it.replicas).unwrap_or(0).unsigned_abs()
    }

    /// During a rolling update there are more than are wanted.
    pub fn present(&self) -> u32 {
        self.0.status.as_ref().map_or(0, |it| it.replicas.unsigned_abs())
    }
}

/// It need not exist yet.
pub struct Lease(coordination::Lease);

impl Lease {
    pub fn holder(&self) -> Option<&str> {
        self.0.spec.as_ref()?.holder_identity.as_deref()
    }

    /// It changes with each renewal.
    pub fn version(&self) -> Option<String> {
        self.0.metadata.resource_version.clone()
    }
}

impl Server {
    pub async fn scale(&self, workload: &Workload) -> Result<Scale> {
        call(self.workloads(workload).get_scale(&workload.name)).await.map(Scale)
    }

    /// Fails if the workload has changed since `scale` was read.
    pub async fn rescale(
        &self,
        workload: &Workload,
        Scale(mut scale): Scale,
        count: u32,
    ) -> Result<()> {
        scale.spec = Some(autoscaling::ScaleSpec { replicas: Some(count.cast_signed()) });
        let params = PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
        call(self.workloads(workload).replace_scale(&workload.name, &params, &scale))
            .await
            .map(drop)
    }

    /// The workload's pods, on every node.
    pub async fn replicas(&self, workload: &Workload, Scale(scale): &Scale) -> Result<Vec<Pod>> {
        let selector = scale.status.as_ref().and_then(|it| it.selector.as_deref());
        // Failed pods linger, under the revision that they had.
        let params = ListParams::default()
            .labels(selector.unwrap_or_default())
            .fields("status.phase!=Failed");
        let pods = Api::<core::Pod>::namespaced(self.0.clone(), &workload.namespace);
        let pods = call(pods.list(&params)).await?.into_iter().map(Pod::from);
        Ok(pods.filter(|pod| pod.workload == *workload).collect())
    }

    pub async fn lease(&self, name: &str) -> Result<Lease> {
        let mut lease = call(self.leases().get_opt(name)).await?.unwrap_or_default();
        lease.metadata.name = Some(name.into());
        Ok(Lease(lease))
    }

    /// Takes it or renews it, unless someone else has done either since it was read.
    pub async fn hold(&self, Lease(mut lease): Lease, holder: &str) -> Result<()> {
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(holder.into()),
            lease_duration_seconds: Some(LEASE.as_secs() as i32),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        });
        let (leases, params) = (self.leases(), PostParams::default());
        let held = match (&lease.metadata.name, &lease.metadata.resource_version) {
            (Some(name), Some(_)) => call(leases.replace(name, &params, &lease)).await,
            _ => call(leases.create(&params, &lease)).await,
        };
        held.map(drop)
    }

    /// The addresses of a few agents. Every agent gets the same few.
    pub async fn seeds(&self) -> Result<Vec<IpAddr>> {
        let params =
            ListParams::default().labels(AGENTS).fields("status.phase=Running").limit(SEEDS);
        let pods = call(Api::<core::Pod>::default_namespaced(self.0.clone()).list(&params)).await?;
        Ok(pods.into_iter().filter_map(|pod| pod.status?.pod_ip?.parse().ok()).collect())
    }

    fn workloads(&self, Workload { namespace, kind, .. }: &Workload) -> Api<DynamicObject> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("apps", "v1", kind));
        Api::namespaced_with(self.0.clone(), namespace, &resource)
    }

    fn leases(&self) -> Api<coordination::Lease> {
        Api::default_namespaced(self.0.clone())
    }
}
