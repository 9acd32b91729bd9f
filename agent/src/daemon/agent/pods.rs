//! What Kubernetes needs of the agent.

use super::{Agent, Member};
use std::collections::BTreeMap;
use trimtab_control::{Pulse, Selector};

impl Agent {
    pub fn set_pods(&mut self, pods: Vec<Member>) {
        self.roster.pods = pods;
        self.follow(false);
    }

    /// Of the containers whose replicas are steered. One that is paused has none.
    pub fn pod_pulses(&self) -> BTreeMap<String, Pulse> {
        let pulses = self.tracked.iter().filter_map(|(id, tracked)| {
            let spec = &tracked.member.service.spec;
            let steered = matches!(spec.selector, Selector::Pod(_)) && !(self.pauses)(&spec.name);
            spec.replicas
                .filter(|_| steered)
                .and_then(|_| Some((spec.name.clone(), self.node.pulse(*id)?)))
        });
        pulses.collect()
    }
}
