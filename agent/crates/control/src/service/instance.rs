//! One start of a service, and its way through the pipeline.

use super::Surroundings;
use crate::estimate::{Estimate, Verdict};
use crate::guard::{Bounds, Dials, Guard, Move};
use crate::knob::{Amount, Knob};
use crate::node::Observation;
use crate::policy::{CALM, Decision, Policy, View};
use crate::sample::{Reading, Sample};
use crate::spec::Spec;
use crate::trail::Learned;
use std::time::Duration;
use trimtab_abi::{Alarm, Tripwire};

/// The guardian ends an agent that is silent for this long, so a later sample means that the whole
/// machine stood still.
const LATE: Duration = Duration::from_secs(3);

/// All that has been learned about one cgroup. A restarted service starts afresh.
pub struct Instance {
    pub reading: Reading,
    read_at: Duration,
    /// The time that it asked for between that reading and the next.
    wait: Duration,
    pub estimate: Estimate,
    pub(super) policy: Box<dyn Policy>,
    pub guard: Guard,
    pub dials: Dials,
}

impl Instance {
    pub(super) fn new(
        spec: &Spec,
        policy: Box<dyn Policy>,
        first: &Reading,
        now: Duration,
    ) -> Self {
        let (estimate, guard) =
            (Estimate::new(policy.wants_fuzzy_rules()), Guard::new(first.setting));
        let mut dials = Dials::default();
        dials.watch(spec, first);
        Self { reading: first.clone(), read_at: now, wait: CALM, estimate, policy, guard, dials }
    }

    pub(super) fn recall(&mut self, learned: &Learned) {
        self.estimate.recalled_cost = learned.cost;
        self.policy.recall(learned);
    }

    /// Takes a reading, and learns from the change since the last.
    pub(super) fn sample(&mut self, spec: &Spec, reading: &Reading, now: Duration) -> Sample {
        let passed = now.checked_sub(self.read_at);
        let span = passed.unwrap_or(self.wait).max(Duration::from_micros(1));
        let mut sample = Sample::between(&self.reading, reading, span);
        sample.has_gap |= passed.is_none() || span > self.wait + LATE;
        self.reading.clone_from(reading);
        self.read_at = now;
        self.estimate.update(&sample, spec.slo, &reading.conditions);
        sample
    }

    /// Asks the policy, and returns its decision with what the guard lets through.
    pub(super) fn decide(
        &mut self,
        (spec, seen, sample): (&Spec, &Observation, &Sample),
        around: &Surroundings,
        bounds: &Bounds,
        writes: bool,
    ) -> (Decision, Vec<Move>) {
        let (Self { reading, estimate, policy, guard, dials, wait, .. }, now) = (self, around.now);
        let rooms = dials.rooms(spec, reading, estimate.verdict == Verdict::Meeting, writes, now);
        let decision = policy.decide(&View {
            now,
            sample,
            alarm: seen.alarm.filter(|alarm| alarm.kind != Alarm::SHAPED),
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
            cpus: around.cpus,
            chain: around.chain,
            rooms,
            memory: reading.memory,
            queue: reading.queue.as_ref(),
            queue_alarm: seen.alarm.filter(|alarm| alarm.kind == Alarm::SHAPED),
            prices: spec.prices,
            shortage: around.shortage,
        });
        *wait = decision.next_sample;
        let mut moves = Vec::from_iter(guard.review(&decision, bounds, reading, writes, now));
        moves.extend(dials.review(&decision, &rooms, (spec, reading, sample), writes, now));
        (decision, moves)
    }

    /// When the probes should wake the loop for CPU. At the ceiling, that would be of no use.
    pub(super) fn tripwire(&self, bounds: &Bounds) -> Option<Tripwire> {
        let bandwidth =
            Some(self.guard.setting.bandwidth).filter(|it| it.is_below(bounds.ceiling))?;
        self.policy.tripwire(&self.estimate, bandwidth)
    }

    /// The same for the shaper.
    pub(super) fn lane(&self, decision: &Decision) -> Option<Tripwire> {
        let bits = self.dials.in_force(Knob::Bandwidth).and_then(Amount::finite)?;
        Some(Tripwire {
            interval_ns: (8_192_000_000_000 / bits.max(1)).max(1),
            depth_ns: decision.queue_depth?.as_nanos() as u64,
        })
    }
}
