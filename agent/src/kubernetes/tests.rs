use super::need::{Need, Spell};
use super::outbox::Outbox;
use super::tenant::{Admitted, Home};
use crate::config::Kubernetes;
use proptest::prelude::*;
use std::time::Duration;
use trimtab_control::{Bytes, Cause, Cores, Mode, State};
use trimtab_workloads::kubernetes::{Container, Millicores, Notice, Pod, PodId, Resources};

const MINUTE: Duration = Duration::from_mins(1);

fn pod(annotations: &[(&str, &str)]) -> Pod {
    let (request, limit) = (Some(Millicores(500)), Some(Millicores(1000)));
    let wanted =
        Resources { request, limit, memory_request: None, memory_limit: Some(Bytes(64 << 20)) };
    let container = |name: &str| Container {
        name: name.into(),
        id: Some(name.into()),
        ready: true,
        wanted,
        actual: wanted,
        ..Container::default()
    };
    let annotations =
        annotations.iter().map(|(key, text)| (key.to_string(), text.to_string())).collect();
    Pod { annotations, containers: vec![container("app"), container("proxy")], ..Pod::default() }
}

fn admit(text: &str, node: &Kubernetes) -> Admitted {
    Admitted::new(pod(&[("trimtab/service", text)]), node)
}

fn home(unlimited: bool) -> impl Fn(&str) -> Option<Home> {
    move |id| Some(Home { cgroup: format!("/pod/{id}"), unlimited })
}

fn generous() -> Kubernetes {
    Kubernetes {
        memory: true,
        bandwidth: true,
        resize: true,
        weights: true,
        ..Kubernetes::default()
    }
}

#[test]
fn a_fault_is_named_and_leaves_the_other_container_alone() {
    for (key, text, fault) in [
        ("trimtab/service", "mode = 'enforce'\nslo = 'p99 < 20'", "line 2: slo:"),
        ("trimtab/service", "sol = 'p99 < 20ms'", "did you mean \"slo\"?"),
        ("trimtab/service", "slo: p99 < 20ms", "line 1:"),
        ("trimtab/service", "cgroup = '/system.slice'", "unknown key \"cgroup\""),
        ("trimtab/service", "cpu.weight_at = '/kubepods'", "cannot name a cgroup"),
        ("trimtab/service", &" ".repeat(5000), "over the limit"),
        ("trimtab/service", "replicas = { max = 2, start = ['sh'] }", "unknown key \"start\""),
        ("trimtab/service.ap", "", "use one of: app, proxy"),
        ("trimtab/slo", "p99 < 20ms", "no such annotation"),
    ] {
        let admitted =
            Admitted::new(pod(&[(key, text), ("trimtab/service.proxy", "")]), &generous());
        let [warning] = &admitted.warnings[..] else { panic!("{text}: {:?}", admitted.warnings) };
        assert!(warning.subject == key && warning.note.contains(fault), "{warning:?}");
        assert_eq!(Vec::from_iter(admitted.tenants.iter().map(|it| &it.container.name)), ["proxy"]);
    }
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    let spec = |text| admit(text, &generous()).tenants.remove(0).service.spec;
    assert_eq!(
        spec("\u{feff}slo = 'p99 < 20ms'\r\nmode = 'enforce'\r\n"),
        spec("slo='p99 < 20ms'\nmode='enforce'")
    );
}

#[test]
fn a_tenant_cannot_raise_its_ceiling_or_its_priority() {
    let greedy = "mode = 'enforce'\npriority = 9\ncpu = { min = 3, max = 4 }\nmemory.max = '1Gi'\nbandwidth = {}";
    let spec = admit(greedy, &generous()).tenants.remove(0).service.spec;
    assert_eq!((spec.priority, spec.min, spec.max), (0, Some(Cores(1.0)), Some(Cores(1.0))));
    assert_eq!(spec.memory.and_then(|it| it.max), Some(Bytes(64 << 20)));
    let mut strict = admit(greedy, &Kubernetes { mode: Mode::GrowOnly, ..Kubernetes::default() });
    let spec = strict.tenants.remove(0).service.spec;
    assert_eq!((spec.mode, spec.memory, spec.bandwidth), (Mode::GrowOnly, None, None));
    assert!(strict.warnings[0].note.contains("priority is held at 0"));
}

#[test]
fn a_resize_that_would_restart_or_reclassify_is_left_out() {
    let resizes = |change: fn(&mut Pod), node: &Kubernetes| {
        let mut pod = pod(&[("trimtab/service", "mode = 'enforce'\nresize = true")]);
        change(&mut pod);
        Admitted::new(pod, node).tenants[0].resize
    };
    assert!(resizes(|_| (), &generous()) && !resizes(|_| (), &Kubernetes::default()));
    assert!(!resizes(|pod| pod.guaranteed = true, &generous()));
    assert!(!resizes(|pod| pod.containers[0].restarts_on_resize = true, &generous()));
    assert!(!resizes(|pod| pod.containers[0].wanted.request = None, &generous()));
}

#[test]
fn hands_are_off_while_a_pod_starts_resizes_or_terminates() {
    let member = |change: fn(&mut Pod), node: &Kubernetes| {
        let mut pod = pod(&[("trimtab/service", "mode = 'enforce'\nslo = 'p99 < 20ms'")]);
        change(&mut pod);
        Admitted::new(pod, node).members(node, home(false)).remove(0).service
    };
    let changes: [fn(&mut Pod); 3] = [
        |it| it.containers[0].ready = false,
        |it| it.containers[1].wanted.limit = None,
        |it| it.terminating = true,
    ];
    assert!(changes.iter().all(|change| member(*change, &generous()).spec.mode == Mode::Observe));
    let [allowed, usual] = [generous(), Kubernetes::default()].map(|node| member(|_| (), &node));
    assert_eq!((allowed.spec.mode, allowed.target.weight_at), (Mode::Enforce, Some("/pod".into())));
    assert_eq!(usual.target.weight_at, None);
}

#[test]
fn a_limit_that_the_kubelet_does_not_enforce_gets_no_quota() {
    let limits = |unlimited| {
        let members = admit("mode = 'enforce'", &generous()).members(&generous(), home(unlimited));
        members[0].service.spec.limit
    };
    assert!(limits(false) && !limits(true));
}

#[test]
fn a_pod_cannot_shape_the_hosts_network_or_fill_the_probes() {
    let mut shared = pod(&[("trimtab/service", "bandwidth = {}")]);
    shared.on_host_network = true;
    assert_eq!(Admitted::new(shared, &generous()).tenants[0].service.spec.bandwidth, None);
    let mut crowded = pod(&[]);
    for name in (0..20).map(|at| format!("c{at}")) {
        crowded.annotations.insert(format!("trimtab/service.{name}"), String::new());
        crowded.containers.push(Container { name, ..Container::default() });
    }
    let admitted = Admitted::new(crowded, &generous());
    assert_eq!((admitted.tenants.len(), admitted.warnings.len()), (8, 12));
}

/// The request after a minute of each spell, with ten minutes to settle and an original of 1000m.
fn request(now: u64, spells: &[(f64, State, Option<Cause>)]) -> Option<u64> {
    let mut need = Need::default();
    for (used, state, cause) in spells {
        need.add(&Spell { span: MINUTE, used: Cores(*used), state: *state, cause: cause.as_ref() });
    }
    need.request(Millicores(now), None, Millicores(1000), 10 * MINUTE).map(|it| it.0)
}

#[test]
fn a_request_falls_slowly_on_health_alone_and_rises_at_once() {
    let calm = |minutes| vec![(0.1, State::Meeting, None); minutes];
    assert_eq!([request(1000, &calm(9)), request(1000, &calm(10))], [None, Some(500)]);
    assert_eq!([request(200, &calm(10)), request(140, &calm(10))], [Some(130), None]);
    assert_eq!(request(1000, &vec![(0.1, State::Unknown, None); 60]), None);
    assert_eq!(
        request(1000, &[calm(9), vec![(0.1, State::Breaching, None)], calm(9)].concat()),
        None
    );
    assert_eq!(request(130, &[(0.5, State::Meeting, None)]), Some(650));
    assert_eq!(request(130, &[(0.1, State::Breaching, Some(Cause::Contention))]), Some(260));
}

#[test]
fn replicas_rise_at_once_fall_after_a_wait_and_ignore_a_rolling_updates_surge() {
    let (mut writer, bounds) = (
        super::replicas::Writer::default(),
        trimtab_control::Replicas { min: 2, max: 6, per_node: 1 },
    );
    let mut count = |declared, replicas, wanted, minute| {
        let fleet = trimtab_cluster::Summary { replicas, wanted, ..Default::default() };
        writer.count(declared, &fleet, bounds, 5 * MINUTE, minute * MINUTE)
    };
    assert_eq!([count(3, 3, 9, 0), count(3, 4, 4, 0), count(0, 1, 2, 0)], [Some(6), None, None]);
    assert_eq!([count(5, 5, 2, 1), count(5, 5, 3, 2), count(5, 5, 2, 6)], [None, None, Some(3)]);
}

fn notice(pod: usize, reason: &'static str) -> Notice {
    let pod = PodId { uid: pod.to_string(), ..PodId::default() };
    Notice { pod, warning: false, reason, subject: "app".into(), note: String::new() }
}

#[test]
fn a_storm_of_news_stays_within_the_rate_and_holds_up_no_warning() {
    let (mut outbox, mut sent) = (Outbox::default(), 0);
    for second in (0..1200).map(Duration::from_secs) {
        (0..110).for_each(|pod| outbox.post(notice(pod, "LimitChanged")));
        sent += std::iter::from_fn(|| outbox.next(second)).count();
        if second.as_secs() % 300 == 1 {
            outbox.post(notice(0, "BadAnnotation"));
            assert_eq!(outbox.next(second).map(|it| it.reason), Some("BadAnnotation"));
        }
    }
    assert!((400..=625).contains(&sent), "{sent}");
}

#[test]
fn one_pod_has_a_burst_and_then_one_event_in_five_minutes() {
    let mut outbox = Outbox::default();
    let mut goes = |second| {
        outbox.post(notice(0, "Overridden"));
        outbox.next(Duration::from_secs(second)).is_some()
    };
    assert_eq!((0..=900).filter(|second| goes(*second)).count(), 13);
}

proptest! {
    #[test]
    fn no_text_upsets_the_parser(text in r#"(slo|cpu|mode|[\[\]{}=.,'"\n ]|\PC){0,40}"#) {
        let admitted = admit(&text, &generous());
        prop_assert!(admitted.tenants.len() + admitted.warnings.len() >= 1);
    }

    #[test]
    fn a_request_stays_within_its_original_and_above_its_use(now in 10..=1000_u64, used in 0.0..2.0) {
        if let Some(to) = request(now, &vec![(used, State::Meeting, None); 10]) {
            prop_assert!((now / 2).max(10) <= to && to <= 1000);
            prop_assert!(to == 1000 || to as f64 >= 1299.0 * used);
        }
    }
}
