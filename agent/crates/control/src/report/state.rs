//! A service's state, and the reason for it.

use super::figures::percentile;
use crate::estimate::{RECENT, Verdict};
use crate::guard::Mode;
use crate::reason::{Cause, Reason, State};
use crate::service::{Instance, Service};
use crate::units::{Millis, Statistic};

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

pub(super) fn reason(service: &Service) -> Reason {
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
