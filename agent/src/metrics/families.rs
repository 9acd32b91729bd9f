//! Every metric: its name, its help and where its value comes from. `docs/metrics.md` lists them.

use super::page::{Page, label};
use super::totals::Totals;
use super::{Health, Snapshot};
use crate::fleet::Cluster;
use trimtab_cluster::Standing;
use trimtab_control::{Report, State};

/// A metric with one series for each service.
type Each<From, Value> = (&'static str, &'static str, fn(&From) -> Value);

#[rustfmt::skip]
const GAUGES: &[Each<Report, Option<f64>>] = &[
    ("trimtab_latency_target_seconds", "The latency target.",
        |it| Some(it.target_ms?.0 / 1e3)),
    ("trimtab_cpu_limit_cores", "The CPU limit in force.",
        |it| Some(it.cpu.limit_cores?.0)),
    ("trimtab_cpu_original_limit_cores", "The CPU limit that a restore puts back.",
        |it| Some(it.cpu.original_cores?.0)),
    ("trimtab_cpu_proposed_limit_cores", "The CPU limit that the policy wants, enforced or not.",
        |it| Some(it.cpu.proposed_cores?.0)),
    ("trimtab_cpu_weight", "The CPU weight in force; 0 is cpu.idle.",
        |it| Some(it.cpu.weight as f64)),
    ("trimtab_memory_usage_bytes", "Memory charged to the service, with its cache.",
        |it| Some(it.memory.as_ref()?.used_bytes.0 as f64)),
    ("trimtab_memory_working_set_bytes", "Memory that the service has been seen to need.",
        |it| Some(it.memory.as_ref()?.working_set_bytes.0 as f64)),
    ("trimtab_memory_high_bytes", "The memory.high in force.",
        |it| Some(it.memory.as_ref()?.high_bytes?.0 as f64)),
    ("trimtab_memory_stalled_ratio", "The share of time stalled on memory.",
        |it| Some(it.memory.as_ref()?.stalled_share)),
    ("trimtab_bandwidth_sent_bytes_per_second", "What a shaped service sends.",
        |it| Some(it.bandwidth.as_ref()?.sent_bits_per_second.bytes() as f64)),
    ("trimtab_bandwidth_limit_bytes_per_second", "The bandwidth limit in force.",
        |it| Some(it.bandwidth.as_ref()?.limit_bits_per_second?.bytes() as f64)),
    ("trimtab_bandwidth_queue_delay_seconds", "How long a packet waits in the shaper.",
        |it| Some(it.bandwidth.as_ref()?.queue_ms.0 / 1e3)),
];

#[rustfmt::skip]
const COUNTERS: &[Each<Totals, u64>] = &[
    ("trimtab_requests_total", "Requests, less health checks and excluded ones.",
        |it| it.requests.whole()),
    ("trimtab_request_errors_total", "Replies that report a failure of the server.",
        |it| it.errors.whole()),
    ("trimtab_request_aborts_total", "Requests whose connection ended before their reply.",
        |it| it.aborts.whole()),
    ("trimtab_untimed_turns_total", "Turns of traffic that cannot be timed.",
        |it| it.untimed.whole()),
    ("trimtab_lost_samples_total", "Samples that the probes lost.",
        |it| it.lost.whole()),
    ("trimtab_write_failures_total", "Changes that the kernel refused.",
        |it| it.failed_writes),
    ("trimtab_repairs_total", "Limits written again after the service's manager reset them.",
        |it| it.repairs),
];

#[rustfmt::skip]
const SECONDS: &[Each<Totals, f64>] = &[
    ("trimtab_watched_seconds_total", "Time for which the service was there to watch.",
        |it| it.watched_seconds),
    ("trimtab_breaching_seconds_total", "Time over the latency target.",
        |it| it.breaching_seconds),
    ("trimtab_cpu_usage_seconds_total", "CPU time used.",
        |it| it.used_seconds),
    ("trimtab_cpu_granted_seconds_total", "CPU time that the limit allowed, or in observe would have.",
        |it| it.granted_seconds),
    ("trimtab_cpu_throttled_seconds_total", "Time throttled by the CPU limit.",
        |it| it.throttled_seconds),
];

const STATES: [State; 8] = {
    use State::*;
    [Learning, Idle, Meeting, Breaching, Unknown, Paused, Overridden, Missing]
};

pub fn render(snapshot: &Snapshot) -> String {
    let mut page = Page::new();
    let each = || {
        let services = snapshot.services.iter();
        services.map(|(report, totals)| (vec![label("service", &report.name)], report, totals))
    };
    for &(name, help, read) in GAUGES {
        page.gauge((name, help), each().filter_map(|(labels, it, _)| Some((labels, read(it)?))));
    }
    for &(name, help, read) in COUNTERS {
        page.counter((name, help), each().map(|(labels, _, it)| (labels, read(it))));
    }
    for &(name, help, read) in SECONDS {
        page.seconds((name, help), each().map(|(labels, _, it)| (labels, read(it))));
    }
    page.gauge(
        ("trimtab_compliance_ratio", "The target's statistic, as a multiple of the target."),
        each().filter_map(|(labels, _, it)| Some((labels, it.compliance?))),
    );
    page.histogram(
        ("trimtab_request_duration_seconds", "Time from a request at the socket to its reply."),
        each().map(|(labels, _, it)| (labels, &it.latency)),
    );
    page.histogram(
        ("trimtab_run_queue_delay_seconds", "Time that a thread waited for a CPU."),
        each().map(|(labels, _, it)| (labels, &it.run_queue)),
    );
    snapshot.services.iter().for_each(|(report, totals)| labelled(&page, report, totals));
    agent(&page, &snapshot.health);
    cluster(&page, &snapshot.health.cluster);
    page.finish()
}

/// Those with more labels than the service's name.
fn labelled(page: &Page, report: &Report, totals: &Totals) {
    let service = || label("service", &report.name);
    let slo = report.slo.as_deref().unwrap_or_default();
    page.gauge(
        ("trimtab_service_info", "The service's mode and target."),
        [(vec![service(), label("mode", report.mode.name()), label("slo", slo)], 1.0)],
    );
    page.gauge(
        ("trimtab_service_state", "1 for the state that the service is in."),
        STATES
            .map(|state| (vec![service(), label("state", state)], (state == report.state).into())),
    );
    page.counter(
        ("trimtab_decisions_total", "Changes decided on, whether enforced or only observed."),
        totals.decisions.iter().map(|((resource, enforced), count)| {
            (
                vec![service(), label("resource", resource.name()), label("enforced", enforced)],
                *count,
            )
        }),
    );
}

fn agent(page: &Page, health: &Health) {
    page.gauge(
        ("trimtab_build_info", "The agent's version."),
        [(vec![label("version", env!("CARGO_PKG_VERSION"))], 1.0)],
    );
    page.gauge(
        ("trimtab_probe_active", "Whether the probe works."),
        health.probes.iter().map(|probe| (vec![label("probe", &probe.name)], probe.active.into())),
    );
    page.gauge(
        ("trimtab_config_last_reload_successful", "0 while the last reload stands refused."),
        [(Vec::new(), health.reloaded.into())],
    );
    page.gauge(
        ("trimtab_history_recording", "0 while the history is not being kept."),
        [(Vec::new(), health.recording.into())],
    );
}

fn cluster(page: &Page, cluster: &Cluster) {
    page.gauge(
        ("trimtab_cluster_members", "Live nodes, this one included."),
        [(Vec::new(), cluster.members as f64)],
    );
    page.gauge(
        ("trimtab_cluster_frozen", "1 while members are no majority of size, or outnumber it."),
        [(Vec::new(), (cluster.standing != Standing::Majority).into())],
    );
    page.counter(
        ("trimtab_cluster_dropped_packets_total", "Packets that were refused."),
        cluster
            .dropped_packets
            .by_cause()
            .into_iter()
            .map(|(cause, count)| (vec![label("cause", cause)], count)),
    );
    let fleets = || {
        let services = cluster.services.iter();
        services.filter_map(|it| Some((vec![label("service", &it.name)], it.fleet.as_ref()?)))
    };
    page.gauge(
        ("trimtab_replicas_ready", "Replicas that are ready, over all nodes."),
        fleets().map(|(labels, fleet)| (labels, fleet.ready.into())),
    );
    page.gauge(
        ("trimtab_replicas_wanted", "Replicas that the service's owner wants, over all nodes."),
        fleets().map(|(labels, fleet)| (labels, fleet.wanted.into())),
    );
}
