//! How runtimes name a container's cgroup, under the systemd driver and under cgroupfs.

const ID_BYTES: usize = 64;

/// The id of the container whose own cgroup this is.
pub fn container_of(cgroup: &str) -> Option<&str> {
    let name = cgroup.rsplit('/').next()?;
    let name = name.trim_suffix(".scope");
    // CRI-O keeps its monitor beside the container, under the same id.
    let id = name.rsplit('-').next().filter(|_| !name.contains("conmon"))?;
    (id.len() == ID_BYTES).then_some(id)
}

/// Whether the cgroup lies directly in this pod's, which lies directly in the kubelet's tree. One
/// that a tenant makes inside its own container does not, whatever its name.
pub fn is_of_pod(cgroup: &str, uid: &str) -> bool {
    let mut above = cgroup.rsplit('/').skip(1);
    let pod = above.next().unwrap_or_default();
    let by_systemd = format!("-pod{}.slice", uid.replace('-', "_"));
    let named = pod.strip_prefix("pod") == Some(uid) || pod.ends_with(&by_systemd);
    let above: Vec<_> = above.take_while(|name| !name.contains("kubepods")).collect();
    let pods = cgroup.split('/').filter(|name| is_pod(name)).count();
    named && above.len() <= 1 && cgroup.contains("kubepods") && pods == 1
}

fn is_pod(name: &str) -> bool {
    let by_systemd = name.strip_suffix(".slice").and_then(|name| name.rsplit('-').next());
    by_systemd.unwrap_or(name).strip_prefix("pod").is_some_and(|uid| uid.len() >= 32)
}

#[cfg(test)]
mod tests {
    use super::*;

    const UID: &str = "0b1c2d3e-1111-2222-3333-444455556666";

    #[test]
    fn a_container_is_found_under_either_driver_and_any_runtime() {
        let (id, slice) = ("a".repeat(ID_BYTES), UID.replace('-', "_"));
        let burstable =
            format!("/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{slice}.slice");
        for cgroup in [
            format!("{burstable}/cri-containerd-{id}.scope"),
            format!("{burstable}/crio-{id}.scope"),
            format!("/kubepods.slice/kubepods-pod{slice}.slice/docker-{id}.scope"),
            format!("/kubepods/burstable/pod{UID}/{id}"),
            format!("/kubepods/pod{UID}/crio-{id}"),
        ] {
            assert_eq!(container_of(&cgroup), Some(id.as_str()));
            assert!(is_of_pod(&cgroup, UID) && !is_of_pod(&cgroup, "another"), "{cgroup}");
        }
        assert_eq!(container_of(&format!("{burstable}/crio-conmon-{id}.scope")), None);
    }

    #[test]
    fn a_cgroup_inside_a_container_cannot_pass_for_a_pods() {
        let inside = format!("/kubepods/pod{}/{}", "9".repeat(36), "b".repeat(ID_BYTES));
        assert!(!is_of_pod(&format!("{inside}/kubepods/pod{UID}/{}", "a".repeat(ID_BYTES)), UID));
    }
}
