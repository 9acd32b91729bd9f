//! A service's state for display: the shape of `status --json`.

use crate::estimate::{HORIZON, RECENT, Verdict, share};
use crate::guard::Mode;
use crate::histogram::Histogram;
use crate::knob::{Amount, Knob};
use crate::meter::Meter;
use crate::outlook::Outlook;
use crate::reason::{Cause, Reason, State};
use crate::sample::Sample;
use crate::service::{Instance, Service};
use crate::setting::Weight;
use crate::spec::Selector;
use crate::units::{BitRate, Bytes, Cores, Millis, Statistic};
use serde::{Deserialize, Serialize};
use std::time::Duration;
use trimtab_abi::{Count, Protocol};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub name: String,
    pub state: State,
    pub reason: String,
    pub mode: Mode,
    /// The unit, container or cgroup that this one instance is.
    pub selector: Selector,
    pub best_effort: bool,
    pub slo: Option<String>,
    pub target_ms: Option<Millis>,
    pub requests_total: u64,
    /// These two cover the last 30 s.
    pub latency_ms: Option<Latencies>,
    pub run_queue_ms: Option<Latencies>,
    pub cpu: CpuReport,
    /// Absent where the cgroup has no v2 memory controller.
    pub memory: Option<MemoryReport>,
    /// Absent unless it is shaped.
    pub bandwidth: Option<BandwidthReport>,
    pub traffic: TrafficReport,
    pub model: Option<ModelReport>,
    pub forecast: Option<Outlook>,
}

/// A percentile is absent unless there are enough samples for one to lie above it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Latencies {
    pub samples: u64,
    pub mean: Millis,
    pub p50: Option<Millis>,
    pub p90: Option<Millis>,
    pub p99: Option<Millis>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CpuReport {
    /// Absent with no limit.
    pub limit_cores: Option<Cores>,
    pub used_cores: Cores,
    pub original_cores: Option<Cores>,
    /// The limit that the policy wants, which differs when it is not enforced.
    pub proposed_cores: Option<Cores>,
    pub period_ms: Millis,
    pub burst_ms: Millis,
    /// Zero for idle.
    pub weight: u64,
    /// Seconds throttled, and seconds under pressure, in each second.
    pub throttled_share: f64,
    pub pressure_share: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MemoryReport {
    /// All that is charged to it, cache included.
    pub used_bytes: Bytes,
    /// What cannot be reclaimed, and the cache that it has been seen to need.
    pub working_set_bytes: Bytes,
    /// `memory.high` and `memory.max`. Absent with no limit.
    pub high_bytes: Option<Bytes>,
    pub max_bytes: Option<Bytes>,
    pub protected_bytes: Bytes,
    /// Seconds stalled on memory in each second.
    pub stalled_share: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BandwidthReport {
    pub interface: String,
    pub sent_bits_per_second: BitRate,
    /// Absent with no limit.
    pub limit_bits_per_second: Option<BitRate>,
    /// How long a packet waits in the shaper.
    pub queue_ms: Millis,
    pub drops_total: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TrafficReport {
    /// The protocols seen in the last 30 s, the commonest first.
    pub protocols: Vec<String>,
    /// Whether pipelined requests in the commonest are one sample.
    pub batches: bool,
    pub timed_share: Option<f64>,
    pub requests_per_second: f64,
    pub in_flight: u64,
    pub errors_total: u64,
    pub aborts_total: u64,
    pub streams_total: u64,
    pub health_checks_total: u64,
    pub excluded_total: u64,
    pub untimed_total: u64,
    pub lost_total: u64,
    pub outbound_calls_total: u64,
    pub outbound_wait_ms: Option<Millis>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ModelReport {
    pub cpu_ms_per_request: Millis,
    pub idle_cores: Cores,
    pub predicted_mean_ms: Millis,
    /// Its mean error in predicting each next second's mean latency, as a share.
    pub error: Option<f64>,
}

impl Report {
    pub(crate) fn new(service: &Service) -> Self {
        let (spec, reason) = (&service.spec, reason(service));
        let mut report = Self {
            name: spec.name.clone(),
            state: reason.state(),
            reason: reason.to_string(),
            mode: spec.mode,
            selector: spec.selector.clone(),
            best_effort: spec.best_effort,
            slo: spec.slo.map(|slo| slo.to_string()),
            target_ms: spec.slo.map(|slo| slo.target.into()),
            memory: None,
            bandwidth: None,
            forecast: service.outlook.clone(),
            requests_total: 0,
            latency_ms: None,
            run_queue_ms: None,
            cpu: CpuReport::default(),
            traffic: TrafficReport::default(),
            model: None,
        };
        let Ok(instance) = &service.instance else { return report };
        let (estimate, all) = (&instance.estimate, instance.estimate.history.merged(HORIZON));
        let latest = estimate.history.totals(Duration::from_millis(1500));
        report.requests_total = instance.reading.counters.counts[Count::Arrivals];
        report.latency_ms = latencies(&all.latency, all.count(Count::LatencyUs));
        report.run_queue_ms = latencies(&all.run_queue, all.count(Count::RunQueueUs));
        report.cpu = cpu(instance, &latest);
        report.memory = memory(instance, &latest);
        report.bandwidth = bandwidth(instance, &latest);
        for (resource, why) in &instance.reading.conditions.unsteered {
            report.reason += &format!("; {} is not steered: {why}", resource.name());
        }
        report.traffic = traffic(instance, &all, &latest);
        report.model = estimate.model.as_ref().map(|model| ModelReport {
            cpu_ms_per_request: Millis(model.cost() * 1e3),
            idle_cores: model.idle(),
            predicted_mean_ms: Millis(model.latency(latest.rate(Count::Arrivals)) * 1e3),
            error: estimate.model_error.value(),
        });
        report
    }
}

/// The reason when the agent has its hands off, or else the service's cgroup.
fn steered(service: &Service) -> Result<&Instance, Reason> {
    let instance = service.instance.as_ref().map_err(Clone::clone)?;
    let refusal =
        instance.reading.conditions.refusal.as_ref().filter(|_| service.spec.mode != Mode::Observe);
    match (&instance.guard.halt, refusal) {
        (Some(halt), _) => Err(halt.clone()),
        (_, Some(why)) => Err(Reason::Refused(why.clone())),
        _ if service.paused && service.spec.mode != Mode::Observe => Err(Reason::Paused),
        _ => Ok(instance),
    }
}

pub(crate) fn state(service: &Service) -> State {
    match steered(service).map(|instance| &instance.estimate.verdict) {
        Ok(Verdict::Meeting) => State::Meeting,
        Ok(Verdict::Breaching) => State::Breaching,
        _ => reason(service).state(),
    }
}

fn reason(service: &Service) -> Reason {
    let estimate = match steered(service) {
        Ok(instance) => &instance.estimate,
        Err(reason) => return reason,
    };
    let slo = match (&estimate.verdict, service.spec.slo) {
        (Verdict::Learning, _) => return Reason::Learning,
        (Verdict::Idle, _) => return Reason::Idle,
        (Verdict::Unknown(doubt), _) => return Reason::Unknown(doubt.clone()),
        (_, None) => return Reason::Following { used: estimate.history.totals(RECENT).used() },
        (_, Some(slo)) => slo,
    };
    let window = estimate.history.merged(estimate.window);
    let latency = match slo.statistic {
        Statistic::Mean => window.mean().map(|seconds| Millis(seconds * 1e3)),
        Statistic::Percentile(percent) => percentile(&window.latency, percent),
    };
    let Some(cause) = service.cause() else {
        return Reason::Meeting { slo, latency: latency.unwrap_or_default() };
    };
    let cause = match (cause, &service.yields_to) {
        (Cause::Contention, Some(name)) => Cause::Priority(name.clone()),
        (cause, _) => cause,
    };
    let latency = latency.filter(|latency| *latency >= slo.target.into());
    Reason::Breaching {
        slo,
        latency,
        unanswered: estimate.history.overdue(slo.target) as u64,
        cause,
    }
}

fn percentile(histogram: &Histogram, percent: f64) -> Option<Millis> {
    let enough = histogram.count() >= Statistic::Percentile(percent).samples_needed();
    histogram.percentile(percent).filter(|_| enough)
}

fn latencies(histogram: &Histogram, sum_us: f64) -> Option<Latencies> {
    let samples = histogram.count();
    let [p50, p90, p99] = [50.0, 90.0, 99.0].map(|percent| percentile(histogram, percent));
    let mean = Millis(sum_us.max(0.0) / samples / 1e3);
    (samples >= 1.0).then_some(Latencies { samples: samples as u64, mean, p50, p90, p99 })
}

fn cpu(instance: &Instance, latest: &Sample) -> CpuReport {
    let (guard, seconds) = (&instance.guard, latest.seconds().max(1e-6));
    let in_force = guard.in_force().unwrap_or(instance.reading.setting);
    CpuReport {
        limit_cores: in_force.bandwidth.limit().cores(),
        used_cores: latest.used(),
        original_cores: guard.original.bandwidth.limit().cores(),
        proposed_cores: guard.setting.bandwidth.limit().cores(),
        period_ms: in_force.bandwidth.period().into(),
        burst_ms: in_force.bandwidth.burst().into(),
        weight: match in_force.weight {
            Weight::Idle => 0,
            Weight::Share(share) => share,
        },
        throttled_share: latest.cpu.throttled.as_secs_f64() / seconds,
        pressure_share: latest.cpu.pressure.map(|pressure| pressure.as_secs_f64() / seconds),
    }
}

fn memory(instance: &Instance, latest: &Sample) -> Option<MemoryReport> {
    let memory = instance.reading.memory?;
    let knob = |knob| instance.dials.in_force(knob).and_then(Amount::finite).map(Bytes);
    Some(MemoryReport {
        used_bytes: memory.used,
        working_set_bytes: Bytes(memory.used.0.saturating_sub(memory.inactive.0))
            .max(memory.pinned),
        high_bytes: knob(Knob::MemoryHigh),
        max_bytes: knob(Knob::MemoryMax),
        protected_bytes: knob(Knob::MemoryLow).unwrap_or(memory.used),
        stalled_share: latest.flow(Meter::MemoryStallUs) / 1e6,
    })
}

fn bandwidth(instance: &Instance, latest: &Sample) -> Option<BandwidthReport> {
    let (queue, limit) =
        (instance.reading.queue.as_ref()?, instance.dials.in_force(Knob::Bandwidth));
    Some(BandwidthReport {
        interface: queue.interface.clone(),
        sent_bits_per_second: BitRate::from_bytes(latest.flow(Meter::Sent)),
        limit_bits_per_second: limit.and_then(Amount::finite).map(BitRate),
        queue_ms: Millis(queue.wait() * 1e3),
        drops_total: instance.reading.meters[Meter::Drops],
    })
}

fn traffic(instance: &Instance, all: &Sample, latest: &Sample) -> TrafficReport {
    let totals = &instance.reading.counters.counts;
    let mut seen = Vec::from(Protocol::NAMED);
    seen.retain(|(protocol, _)| all.counts.seen(*protocol) > 0);
    seen.sort_by_key(|(protocol, _)| std::cmp::Reverse(all.counts.seen(*protocol)));
    let missed = share(all, Count::Untimed) + share(all, Count::Lost);
    let calls = all.count(Count::Calls);
    TrafficReport {
        protocols: seen.iter().map(|(_, name)| (*name).into()).collect(),
        batches: seen.first().is_some_and(|(protocol, _)| protocol.timed_by_turn()),
        timed_share: (!seen.is_empty()).then_some((1.0 - missed).max(0.0)),
        requests_per_second: latest.rate(Count::Arrivals),
        in_flight: latest.in_flight as u64,
        errors_total: totals[Count::Errors],
        aborts_total: totals[Count::Aborts],
        streams_total: totals[Count::Streams],
        health_checks_total: totals[Count::HealthChecks],
        excluded_total: totals[Count::Excluded],
        untimed_total: totals[Count::Untimed],
        lost_total: totals[Count::Lost],
        outbound_calls_total: totals[Count::Calls],
        outbound_wait_ms: (calls > 0.0).then(|| Millis(all.count(Count::CallWaitUs) / calls / 1e3)),
    }
}
