//! Holds what a container asks for within what it declares, and what its node allows.

use crate::config::{Annotation, Kubernetes};
use trimtab_control::{Mode, Spec};
use trimtab_workloads::kubernetes::{Container, Pod};

/// A report has to fit in one packet.
const MAX_NAME_BYTES: usize = 140;

/// Takes out all that is over a cap, and says what and why.
pub fn cap(
    asked: &mut Annotation,
    pod: &Pod,
    container: &Container,
    node: &Kubernetes,
) -> Vec<String> {
    let (spec, declared, mut cuts) = (&mut asked.service.spec, container.actual, Vec::new());
    let boldness =
        |mode| [Mode::Observe, Mode::GrowOnly].iter().take_while(|it| **it != mode).count();
    if boldness(spec.mode) > boldness(node.mode) {
        spec.mode = node.mode;
        cuts.push(format!(
            "mode is held at {:?}, the most that this node allows",
            node.mode.name()
        ));
    }
    if spec.priority > node.max_priority {
        spec.priority = node.max_priority;
        cuts.push(format!("priority is held at {}, the most that this node allows", spec.priority));
    }
    for (key, bound) in [("cpu.min", &mut spec.min), ("cpu.max", &mut spec.max)] {
        if let Some(limit) = declared.limit.filter(|limit| *bound > Some(limit.cores())) {
            *bound = Some(limit.cores());
            cuts.push(format!("{key} is held at the container's limit of {limit}"));
        }
    }
    let taken = [
        ("memory", spec.memory.take_if(|_| !node.memory).is_some()),
        ("bandwidth", spec.bandwidth.take_if(|_| !node.bandwidth).is_some()),
        ("resize", asked.resize && !node.resize),
    ];
    let taken = taken.into_iter().filter(|(_, taken)| *taken);
    cuts.extend(
        taken.map(|(key, _)| format!("{key} is left out, since this node has it turned off")),
    );
    if spec.bandwidth.take_if(|_| pod.on_host_network).is_some() {
        cuts.push("bandwidth is left out, since the host's interfaces are not the pod's".into());
    }
    if let Some(span) = &mut spec.memory {
        for (key, bound) in [("memory.min", &mut span.min), ("memory.max", &mut span.max)] {
            if let Some(limit) = declared.memory_limit.filter(|limit| *bound > Some(*limit)) {
                *bound = Some(limit);
                cuts.push(format!("{key} is held at the container's limit of {limit}"));
            }
        }
    }
    cuts.extend(cap_replicas(spec, pod, node));
    asked.resize &= node.resize;
    if let Some(why) = unresizable(spec.mode, pod, container).filter(|_| asked.resize) {
        asked.resize = false;
        cuts.push(format!("resize is left out, since {why}"));
    }
    cuts
}

fn cap_replicas(spec: &mut Spec, pod: &Pod, node: &Kubernetes) -> Option<String> {
    let (bounds, most) = (spec.replicas.as_mut()?, node.max_replicas);
    let obstacles = [
        (most == 0 || node.gossip.is_none(), "this node has them turned off"),
        (spec.mode != Mode::Enforce, "they need mode = \"enforce\""),
        (
            !["Deployment", "StatefulSet"].contains(&pod.workload.kind.as_str()),
            "the pod is not a Deployment's or a StatefulSet's",
        ),
        (
            super::replicas::name(&pod.workload).len() > MAX_NAME_BYTES,
            "the workload's name is too long",
        ),
        (bounds.min > most, "their min is above the most that this node allows"),
    ];
    if let Some((_, why)) = obstacles.into_iter().find(|(holds, _)| *holds) {
        spec.replicas = None;
        return Some(format!("replicas are left out, since {why}"));
    }
    let asked = bounds.max;
    bounds.max = asked.min(most);
    (asked > most)
        .then(|| format!("replicas.max is held at {most}, the most that this node allows"))
}

fn unresizable(mode: Mode, pod: &Pod, container: &Container) -> Option<&'static str> {
    let obstacles = [
        (mode != Mode::Enforce, "it needs mode = \"enforce\""),
        (container.wanted.request.is_none(), "the container requests no CPU"),
        (pod.guaranteed, "the pod is Guaranteed, and a lower request would change its QoS class"),
        (pod.pooled, "the pod declares resources as a whole"),
        (container.restarts_on_resize, "its resizePolicy would restart the container"),
        (pod.cgroup_uid != pod.id.uid, "a static pod cannot be resized"),
    ];
    obstacles.into_iter().find(|(holds, _)| *holds).map(|(_, why)| why)
}
