//! Why a service misses its target.

use super::{Instance, Service};
use crate::estimate::Verdict;
use crate::knob::{Amount, Knob};
use crate::reason::Cause;
use crate::spec::Spec;
use crate::trail::Resource;
use crate::units::{BitRate, Bytes};

impl Service {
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
