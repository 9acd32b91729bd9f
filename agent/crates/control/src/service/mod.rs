//! One service's way through the pipeline.

use crate::estimate::{Estimate, RECENT, Verdict};
use crate::guard::{Action, Bounds, Command, Dials, Guard, MAX_BOOST};
use crate::knob::{Amount, Knob};
use crate::node::{Observation, Output, Watch};
use crate::outlook::Outlook;
use crate::policy::{CALM, Component, GiveWay, Policy, Shortage, View};
use crate::reason::{Cause, Reason, State};
use crate::sample::{Reading, Sample};
use crate::spec::Spec;
use crate::trail::{Change, Decided, Evidence, Learned, Resource, Tally};
use crate::units::{BitRate, Bytes, Cores, Limit};
use std::time::Duration;
use trimtab_abi::{Alarm, Tripwire};

/// The guardian ends an agent that is silent for this long, so a later sample means that the whole
/// machine stood still.
const LATE: Duration = Duration::from_secs(3);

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
    pub outlook: Option<Outlook>,
    /// The floor that the plan for its replicas sets.
    pub reserve: Option<Cores>,
    /// What an earlier run learned, until the service is first seen.
    pub recalled: Option<Learned>,
    pub tally: Tally,
}

/// All that has been learned about one cgroup. A restarted service starts afresh.
pub struct Instance {
    pub reading: Reading,
    read_at: Duration,
    /// The time that it asked for between that reading and the next.
    wait: Duration,
    pub estimate: Estimate,
    policy: Box<dyn Policy>,
    pub guard: Guard,
    pub dials: Dials,
}

/// What a service's step is told of the rest of the node.
pub struct Surroundings<'a> {
    pub now: Duration,
    pub cpus: Cores,
    pub chain: &'a [Component],
    pub shortage: Shortage,
}

impl Service {
    pub fn step(
        &mut self,
        seen: &Observation,
        around: &Surroundings,
        output: &mut Output,
    ) -> Watch {
        let (service, now) = (seen.service, around.now);
        let after = |wait| Watch { service, next_sample: now + wait, tripwire: None, lane: None };
        let reading = match &seen.reading {
            Ok(reading) => reading,
            Err(why) => {
                self.instance = Err(Reason::Missing(why.clone()));
                return after(CALM);
            }
        };
        let instance = match &mut self.instance {
            Ok(instance) if instance.reading.instance == reading.instance => instance,
            _ => {
                self.instance = Ok(self.meet(reading, now));
                return after(CALM / 10);
            }
        };
        let span = now
            .checked_sub(instance.read_at)
            .unwrap_or(instance.wait)
            .max(Duration::from_micros(1));
        let mut sample = Sample::between(&instance.reading, reading, span);
        sample.has_gap |= now < instance.read_at || span > instance.wait + LATE;
        instance.reading.clone_from(reading);
        instance.read_at = now;

        let (spec, Instance { estimate, policy, guard, dials, wait, .. }) = (&self.spec, instance);
        estimate.update(&sample, spec.slo, &reading.conditions);
        let breaching = estimate.verdict == Verdict::Breaching;
        self.tally.add(&sample, breaching, guard.setting.bandwidth.limit(), around.cpus);
        guard.watch(reading, seen.outcome.as_ref(), now);
        guard.halt = dials.watch(spec, reading).or(guard.halt.take());
        let writes = guard.writes(spec, reading) && !self.paused;
        if writes {
            guard.begin_writing();
        } else if let Some(why) = guard.halt.as_ref().filter(|why| why.state() == State::Overridden)
        {
            self.overridden = Some((reading.cgroup_id, why.clone()));
        }
        let ceiling = guard.ceiling(spec, reading);
        let reserve = self.outlook.as_ref().and_then(|outlook| outlook.reserve_cores);
        let [foreseen, planned] =
            [reserve, self.reserve].map(|it| Limit::At(it.unwrap_or_default()));
        let reserve = foreseen.max(planned).min(ceiling);
        let floor = guard.floor(spec, reading, &estimate.verdict, now);
        let bounds = Bounds {
            floor: floor.max(reserve),
            reserved: reserve > floor,
            ceiling,
            cpus: around.cpus,
            boost: if self.yields_to.is_some() { 1.0 } else { MAX_BOOST },
            best_effort: spec.best_effort,
        };
        let rooms = dials.rooms(spec, reading, estimate.verdict == Verdict::Meeting, writes, now);
        let decision = policy.decide(&View {
            now,
            sample: &sample,
            alarm: seen.alarm.filter(|alarm| alarm.kind != Alarm::SHAPED),
            estimate,
            slo: spec.slo,
            bandwidth: guard.setting.bandwidth,
            original: guard.original.bandwidth,
            period_writes: f64::from(reading.conditions.separate_files),
            boost: guard.boost(),
            floor: bounds.floor,
            ceiling,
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

        let from = guard.reset.unwrap_or(guard.setting);
        let cpu = guard.review(&decision, &bounds, reading, writes, now).map(|(action, motive)| {
            let released = Change::Release(Resource::Cpu);
            (
                action,
                if let Action::Set(to) = action { Change::Cpu { from, to } } else { released },
                motive,
            )
        });
        let others = dials.review(&decision, &rooms, (spec, reading, &sample), writes, now);
        *wait = decision.next_sample;
        let mut watch = after(decision.next_sample);
        for (action, change, motive) in cpu.into_iter().chain(others) {
            let released = matches!(change, Change::Release(_));
            let (enforced, evidence) = (writes || released, Evidence::new(estimate, spec.slo));
            output.decisions.push(Decided { service, change, motive, enforced, evidence });
            output.commands.extend(enforced.then(|| Command::new(service, (action, motive))));
            watch.next_sample = if released { now + CALM / 10 } else { watch.next_sample };
        }
        if guard.setting.bandwidth.is_below(ceiling) {
            watch.tripwire = policy.tripwire(estimate, guard.setting.bandwidth);
        }
        let limit = dials.in_force(Knob::Bandwidth).and_then(Amount::finite);
        watch.lane = decision.queue_depth.zip(limit).map(|(depth, bits)| Tripwire {
            interval_ns: (8_192_000_000_000 / bits.max(1)).max(1),
            depth_ns: depth.as_nanos() as u64,
        });
        watch
    }

    fn meet(&mut self, reading: &Reading, now: Duration) -> Instance {
        let mut policy: Box<dyn Policy> =
            if self.spec.best_effort { Box::new(GiveWay::default()) } else { (self.make_policy)() };
        let (mut estimate, mut guard) =
            (Estimate::new(policy.wants_fuzzy_rules()), Guard::new(reading.setting));
        self.overridden.take_if(|(id, _)| *id != reading.cgroup_id);
        guard.halt = self.overridden.clone().map(|(_, why)| why);
        if let Some(learned) = self.recalled.take().filter(|it| it.cgroup_id == reading.cgroup_id) {
            estimate.recalled_cost = learned.cost;
            policy.recall(&learned);
        }
        let mut dials = Dials::default();
        dials.watch(&self.spec, reading);
        Instance {
            reading: reading.clone(),
            read_at: now,
            wait: CALM,
            estimate,
            policy,
            guard,
            dials,
        }
    }

    pub fn wants_chain(&self) -> bool {
        self.instance.as_ref().is_ok_and(|instance| instance.policy.wants_chain())
    }

    pub fn component(&self) -> Option<Component> {
        let Instance { estimate, guard, reading, .. } = self.instance.as_ref().ok()?;
        Some(Component {
            name: self.spec.name.clone(),
            calls: self.spec.calls.clone(),
            slo: self.spec.slo,
            model: estimate.model.clone(),
            recent: estimate.history.merged(RECENT),
            limit: guard.setting.bandwidth.limit(),
            ceiling: guard.ceiling(&self.spec, reading),
        })
    }

    pub fn learned(&self) -> Option<Learned> {
        let Instance { estimate, reading, policy, .. } = self.instance.as_ref().ok()?;
        let cost = estimate.model.as_ref().map(|model| model.cost());
        let mut learned = Learned { cgroup_id: reading.cgroup_id, cost, ..Learned::default() };
        policy.remember(&mut learned);
        (estimate.verdict == Verdict::Meeting).then_some(learned)
    }

    /// What it stalls on that best-effort work could leave to it.
    pub fn stalls_on(&self) -> Option<Resource> {
        let Instance { estimate, reading, .. } = self.instance.as_ref().ok()?;
        estimate.stalls_on(reading.memory, self.spec.slo)
    }

    /// Why it misses its target, if it does.
    pub fn cause(&self) -> Option<Cause> {
        let instance = self.instance.as_ref().ok()?;
        let Instance { estimate, guard, reading, .. } = instance;
        (estimate.verdict == Verdict::Breaching).then(|| match estimate.binding() {
            Some(Resource::Memory) => instance.memory_cause(&self.spec),
            Some(Resource::Bandwidth) => instance.bandwidth_cause(&self.spec),
            Some(Resource::Io) => Cause::Disk,
            _ => {
                let ceiling = guard.ceiling(&self.spec, reading);
                estimate.cause(reading.setting.bandwidth, ceiling, &reading.conditions)
            }
        })
    }
}

impl Instance {
    fn memory_cause(&self, spec: &Spec) -> Cause {
        let [high, max] = [Knob::MemoryHigh, Knob::MemoryMax].map(|knob| self.reading.knobs[knob]);
        let limit = high.into_iter().chain(max).min().and_then(Amount::finite).map(Bytes);
        let can_grow = |limit: &Bytes| match spec.memory.map(|span| span.max) {
            Some(Some(most)) => *limit < most.scaled(0.99),
            Some(None) => self.dials.is_cut(Knob::MemoryHigh),
            None => false,
        };
        match limit.filter(|limit| !can_grow(limit)) {
            _ if self.estimate.is_robbed() => Cause::MemoryContention,
            Some(limit) => Cause::MemoryCeiling(limit),
            None => Cause::Memory,
        }
    }

    fn bandwidth_cause(&self, spec: &Spec) -> Cause {
        let queue = self.reading.queue.clone().unwrap_or_default();
        let limit = self.reading.knobs[Knob::Bandwidth].and_then(Amount::finite).map(BitRate);
        let most = spec.bandwidth.and_then(|span| span.max);
        match limit.filter(|limit| *limit <= queue.rate) {
            Some(limit) if most.is_some_and(|most| limit > most.scaled(0.99)) => {
                Cause::ShapedAtCeiling(limit)
            }
            Some(limit) => Cause::Shaped(limit),
            None => Cause::Link(queue.interface),
        }
    }
}
