//! Works out a report's figures from a service's history.

use super::state::reason;
use super::{
    BandwidthReport, CpuReport, Latencies, MemoryReport, ModelReport, Report, TrafficReport,
};
use crate::estimate::{HORIZON, share};
use crate::histogram::Histogram;
use crate::knob::{Amount, Knob};
use crate::meter::Meter;
use crate::sample::Sample;
use crate::service::{Instance, Service};
use crate::setting::Weight;
use crate::units::{BitRate, Bytes, Millis, Statistic};
use std::time::Duration;
use trimtab_abi::{Count, Protocol};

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

pub(super) fn percentile(histogram: &Histogram, percent: f64) -> Option<Millis> {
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
