//! A service of the config's, across all the times that it starts.

mod cause;
mod instance;

pub use instance::Instance;

use crate::estimate::{RECENT, Verdict};
use crate::guard::{Bounds, Command, MAX_BOOST};
use crate::node::{Observation, Output, Watch};
use crate::outlook::Outlook;
use crate::policy::{CALM, Component, GiveWay, Policy, Shortage};
use crate::reason::{Reason, State};
use crate::sample::Reading;
use crate::spec::Spec;
use crate::trail::{Change, Decided, Evidence, Learned, Tally};
use crate::units::{Cores, Limit};
use std::time::Duration;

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
        let (spec, sample) = (&self.spec, instance.sample(&self.spec, reading, now));
        let Instance { estimate, guard, dials, policy, .. } = instance;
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
        if let Some(outlook) = self.outlook.as_mut().filter(|_| policy.paces_clients()) {
            outlook.reserve_cores = None;
        }
        let foreseen = self.outlook.as_ref().and_then(|outlook| outlook.reserve_cores);
        let [foreseen, planned] =
            [foreseen, self.reserve].map(|it| Limit::At(it.unwrap_or_default()));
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
        let (decision, moves) = instance.decide((spec, seen, &sample), around, &bounds, writes);
        let (tripwire, lane) = (instance.tripwire(&bounds), instance.lane(&decision));
        let mut watch = Watch { tripwire, lane, ..after(decision.next_sample) };
        for (action, change, motive) in moves {
            let released = matches!(change, Change::Release(_));
            let (enforced, evidence) =
                (writes || released, Evidence::new(&instance.estimate, spec.slo));
            output.decisions.push(Decided { service, change, motive, enforced, evidence });
            output.commands.extend(enforced.then_some(Command { service, action, motive }));
            watch.next_sample = if released { now + CALM / 10 } else { watch.next_sample };
        }
        watch
    }

    fn meet(&mut self, reading: &Reading, now: Duration) -> Instance {
        let policy: Box<dyn Policy> =
            if self.spec.best_effort { Box::new(GiveWay::default()) } else { (self.make_policy)() };
        let mut instance = Instance::new(&self.spec, policy, reading, now);
        self.overridden.take_if(|(id, _)| *id != reading.cgroup_id);
        instance.guard.halt = self.overridden.clone().map(|(_, why)| why);
        if let Some(learned) = self.recalled.take().filter(|it| it.cgroup_id == reading.cgroup_id) {
            instance.recall(&learned);
        }
        instance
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
}
