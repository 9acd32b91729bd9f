//! From a pod's annotations to the containers that are followed.

use super::caps::cap;
use crate::config::{Annotation, Kubernetes, Service};
use crate::daemon::roster::Member;
use trimtab_control::{Mode, Selector};
use trimtab_workloads::kubernetes::{Container, Notice, PREFIX, Pod, Workload};
use trimtab_workloads::{Instance, LEAF, Owner};

/// After the prefix. Alone it is for the default container, and with `.NAME` for that one.
const KEY: &str = "service";
/// So that one pod cannot take the probes' room from the rest.
const MAX_CONTAINERS: usize = 8;

/// A container's cgroup, as it was first found.
#[derive(Clone)]
pub struct Home {
    pub cgroup: String,
    /// It has no CPU quota.
    pub unlimited: bool,
}

/// A container that has opted in.
#[derive(Clone)]
pub struct Tenant {
    pub container: Container,
    pub service: Service,
    pub resize: bool,
}

/// A pod, with what its annotations come to.
#[derive(Clone)]
pub struct Admitted {
    pub pod: Pod,
    pub tenants: Vec<Tenant>,
    pub warnings: Vec<Notice>,
}

impl Admitted {
    /// A bad annotation leaves out its own container alone.
    pub fn new(pod: Pod, node: &Kubernetes) -> Self {
        let (mut tenants, mut warnings) = (Vec::<Tenant>::new(), Vec::new());
        // Backwards, so that one that names its container comes before the default.
        for (key, text) in pod.annotations.iter().rev() {
            let mut warn = |reason, note| {
                let (pod, subject) = (pod.id.clone(), key.clone());
                warnings.push(Notice { pod, warning: true, reason, subject, note });
            };
            let asked =
                container(&pod, key, &tenants).and_then(|it| Ok((it, Annotation::parse(text)?)));
            let (container, mut asked) = match asked {
                Ok(asked) => asked,
                Err(fault) => {
                    warn("BadAnnotation", fault);
                    continue;
                }
            };
            let cuts = cap(&mut asked, &pod, container, node);
            if !cuts.is_empty() {
                warn("AnnotationCapped", cuts.join("; "));
            }
            tenants.push(Tenant::new(asked, &pod, container, node));
        }
        tenants.reverse();
        Self { pod, tenants, warnings }
    }

    /// Those that run. `locate` gives the cgroup of a container's id.
    pub fn members(
        &self,
        node: &Kubernetes,
        mut locate: impl FnMut(&str) -> Option<Home>,
    ) -> Vec<Member> {
        // Weight counts among siblings, so against other pods it is the pod's. One container sets it.
        let weighs = |it: &&Tenant| node.weights && it.service.spec.slo.is_some();
        let weigher = self.tenants.iter().find(weighs).map(|it| &it.container.name);
        let hands_off = self.pod.terminating || self.pod.is_resizing();
        let member = |Tenant { container, service, .. }: &Tenant| {
            let (mut service, home) = (service.clone(), locate(container.id.as_ref()?));
            let mut declared = container.actual;
            // The kubelet leaves out the quota of a container with CPUs of its own, and every quota
            // where they are turned off. One of ours would free nothing there.
            if declared.limit.take_if(|_| home.as_ref().is_some_and(|it| it.unlimited)).is_some() {
                (service.spec.limit, service.spec.min, service.spec.max) = (false, None, None);
            }
            let cgroup = home.map(|it| it.cgroup);
            if hands_off || !container.ready {
                service.spec.mode = Mode::Observe;
            }
            // crun's leaf has no siblings, so its weight is its scope's.
            let scope = cgroup.as_deref().and_then(|cgroup| cgroup.strip_suffix(LEAF));
            let above = scope.or(cgroup.as_deref()).and_then(|cgroup| cgroup.rsplit_once('/'));
            let above = above.filter(|_| weigher == Some(&container.name));
            service.target.weight_at = above.map(|(pod, _)| pod).or(scope).map(Into::into);
            let (selector, owner) = (service.spec.selector.clone(), Some(Owner::Pod(declared)));
            let instance = cgroup.map(|cgroup| Instance { selector, cgroup, owner });
            let absence = || "its container has no cgroup in the kubelet's tree".into();
            Some(Member { service, instance: Some(instance.ok_or_else(absence)) })
        };
        self.tenants.iter().filter_map(member).collect()
    }
}

impl Tenant {
    fn new(asked: Annotation, pod: &Pod, container: &Container, node: &Kubernetes) -> Self {
        let Annotation { mut service, resize } = asked;
        let Workload { namespace, kind, name } = &pod.workload;
        let selector = Selector::Pod(format!(
            "{namespace}/{kind}/{name}/{}/{}",
            container.list(),
            container.name
        ));
        (service.spec.selector, service.target.selector) = (selector.clone(), selector);
        (service.spec.name, service.spec.prices) =
            (format!("{}/{}", pod.id, container.name), node.prices);
        Self { container: container.clone(), service, resize }
    }
}

/// The container that an annotation's key stands for.
fn container<'a>(pod: &'a Pod, key: &str, taken: &[Tenant]) -> Result<&'a Container, String> {
    let rest = key.strip_prefix(PREFIX).and_then(|key| key.strip_prefix(KEY));
    let found = match (rest, rest.and_then(|rest| rest.strip_prefix('.'))) {
        (Some(""), _) => pod.containers.first(),
        (_, Some(name)) => pod.container(name),
        _ => {
            return Err(format!(
                "there is no such annotation; put keys in {PREFIX}{KEY}, as in slo = \"p99 < 20ms\""
            ));
        }
    };
    let names = || pod.containers.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ");
    let found =
        found.ok_or_else(|| format!("the pod has no such container; use one of: {}", names()))?;
    match taken.iter().any(|tenant| tenant.container.name == found.name) {
        true => Err(format!("{PREFIX}{KEY}.{} is for the same container; keep one", found.name)),
        false if taken.len() == MAX_CONTAINERS => {
            Err(format!("over {MAX_CONTAINERS} containers of this pod are annotated"))
        }
        false => Ok(found),
    }
}
