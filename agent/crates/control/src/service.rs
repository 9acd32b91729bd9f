//! One service's way through the pipeline.

use crate::estimate::{Estimate, Verdict};
use crate::guard::{Action, Bounds, Guard, MAX_BOOST, Mode};
use crate::node::{Observation, Watch};
use crate::policy::{CALM, Decision, Policy, View};
use crate::reason::{Cause, Motive, Reason};
use crate::sample::{Reading, Sample};
use crate::units::{Cores, Slo};
use std::time::Duration;

/// What the config asks for a service.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub name: String,
    pub slo: Option<Slo>,
    pub mode: Mode,
    pub min: Option<Cores>,
    pub max: Option<Cores>,
    /// False steers by weight alone.
    pub limit: bool,
    /// When not all targets can be met, the lower gives way.
    pub priority: i32,
    /// It has no target and no limit, and gets what the others leave.
    pub best_effort: bool,
    /// Floors and ceilings are the only rules, as a rival gets in a benchmark.
    pub bounds_only: bool,
}

impl Spec {
    pub fn new(name: &str, slo: Option<Slo>, mode: Mode) -> Self {
        Self {
            name: name.into(),
            slo,
            mode,
            min: None,
            max: None,
            limit: true,
            priority: 0,
            best_effort: false,
            bounds_only: false,
        }
    }
}

pub type MakePolicy = Box<dyn Fn() -> Box<dyn Policy> + Send>;

pub struct Service {
    pub spec: Spec,
    pub make_policy: MakePolicy,
    pub paused: bool,
    /// An override outlasts a restart of the service's processes: this is its cgroup, and its reason.
    pub overridden: Option<(u64, Reason)>,
    /// The service of higher priority for which this one gives up its extra weight.
    pub yields_to: Option<String>,
    /// The cgroup that is there now, or why there is none.
    pub instance: Result<Instance, Reason>,
}

/// All that has been learned about one cgroup. A restarted service starts afresh.
pub struct Instance {
    pub reading: Reading,
    read_at: Duration,
    pub estimate: Estimate,
    policy: Box<dyn Policy>,
    pub guard: Guard,
}

impl Service {
    pub fn step(
        &mut self,
        observation: &Observation,
        now: Duration,
        cpus: Cores,
    ) -> (Option<(Action, Motive)>, Watch) {
        let mut watch =
            Watch { service: observation.service, next_sample: now + CALM, tripwire: None };
        let reading = match &observation.reading {
            Ok(reading) => reading,
            Err(why) => {
                self.instance = Err(Reason::Missing(why.clone()));
                return (None, watch);
            }
        };
        let instance = match &mut self.instance {
            Ok(instance) if instance.reading.instance == reading.instance => instance,
            _ => {
                let policy = (self.make_policy)();
                let (estimate, mut guard) =
                    (Estimate::new(policy.wants_fuzzy_rules()), Guard::new(reading.setting));
                guard.halt = self
                    .overridden
                    .take()
                    .filter(|(id, _)| *id == reading.cgroup_id)
                    .map(|(_, why)| why);
                self.overridden = guard.halt.clone().map(|why| (reading.cgroup_id, why));
                self.instance = Ok(Instance {
                    reading: reading.clone(),
                    read_at: now,
                    estimate,
                    policy,
                    guard,
                });
                watch.next_sample = now + CALM / 10;
                return (None, watch);
            }
        };
        let span = now.saturating_sub(instance.read_at).max(Duration::from_micros(1));
        let sample = Sample::between(&instance.reading, reading, span);
        instance.reading.clone_from(reading);
        instance.read_at = now;

        let (spec, Instance { estimate, policy, guard, .. }) = (&self.spec, instance);
        estimate.update(&sample, spec.slo, &reading.conditions);
        guard.watch(reading.setting, observation.outcome.as_ref(), now);
        let writes = guard.writes(spec, reading) && !self.paused;
        if writes {
            guard.begin_writing();
        } else if let Some(why @ Reason::Overridden { .. }) = &guard.halt {
            self.overridden = Some((reading.cgroup_id, why.clone()));
        }
        let bounds = Bounds {
            floor: guard.floor(spec, reading, &estimate.verdict, now),
            ceiling: guard.ceiling(spec, reading),
            cpus,
            boost: if self.yields_to.is_some() { 1.0 } else { MAX_BOOST },
            best_effort: spec.best_effort,
        };
        let decision = if spec.best_effort {
            Decision::new(None, CALM)
        } else {
            policy.decide(&View {
                now,
                sample: &sample,
                alarm: observation.alarm,
                estimate,
                slo: spec.slo,
                bandwidth: guard.setting.bandwidth,
                original: guard.original.bandwidth,
                period_writes: f64::from(reading.conditions.separate_files),
                boost: guard.boost(),
                floor: bounds.floor,
                ceiling: bounds.ceiling,
                enforced: writes,
                can_burst: reading.conditions.can_burst,
                cpus,
            })
        };
        let action = guard.review(&decision, &bounds, reading, writes, now);
        let bandwidth = guard.setting.bandwidth;
        let released = action.is_some_and(|(action, _)| action == Action::Release);
        watch.next_sample = now + if released { CALM / 10 } else { decision.next_sample };
        if bandwidth.is_below(bounds.ceiling) {
            watch.tripwire = policy.tripwire(estimate, bandwidth);
        }
        (action, watch)
    }

    /// Why it misses its target, if it does.
    pub fn cause(&self) -> Option<Cause> {
        let Instance { estimate, guard, reading, .. } = self.instance.as_ref().ok()?;
        let (bandwidth, ceiling) = (reading.setting.bandwidth, guard.ceiling(&self.spec, reading));
        (estimate.verdict == Verdict::Breaching)
            .then(|| estimate.cause(bandwidth, ceiling, &reading.conditions))
    }
}
