//! A kernel, a service and an agent, and the things that can happen to them.

use crate::agent::Agent;
use crate::calls::Simulated;
use crate::dice::Dice;
use crate::kernel::{Group, Host, Kernel};
use crate::load::Load;
use crate::rules::{Rules, check_report};
use crate::setup::Brain;
use std::cell::RefMut;
use std::time::Duration;
use trimtab_abi::Count;
use trimtab_control::*;
use trimtab_linux::{Claim, Error, recover, restore_all};

/// A restore that fails is tried again within this time.
const PATIENCE: Duration = Duration::from_secs(33);
const SHAKEN: Duration = Duration::from_secs(5);

pub struct World {
    pub machine: Simulated,
    pub agent: Agent,
    pub load: Load,
    pub brain: Brain,
    pub now: Duration,
    pub due: Duration,
    rules: Rules,
    /// A protected service that stalls, to which best-effort work gives way.
    neighbour: Option<ServiceId>,
    failed_at: Option<Duration>,
}

impl World {
    pub fn new(host: Host, group: Group, spec: Spec, brain: Brain, dice: Dice) -> Self {
        dice.tell(format_args!("{host:?}\n{group:?}\n{spec:?}\n{brain:?}"));
        let machine = Simulated::new(Kernel::new(host, group, dice));
        let (agent, load, rules) =
            (Agent::start(&machine, spec, brain), Load::new(), Rules::default());
        let (now, due, neighbour, failed_at) = Default::default();
        Self { machine, agent, load, brain, now, due, rules, neighbour, failed_at }
    }

    pub fn kernel(&self) -> RefMut<'_, Kernel> {
        self.machine.kernel()
    }

    pub fn state(&self) -> Option<State> {
        self.agent.node.state(self.agent.id)
    }

    /// The service runs until its next sample is due, and the agent takes it.
    pub fn step(&mut self) -> Vec<Action> {
        self.load.run(self.due.saturating_sub(self.now), &self.machine.kernel().group);
        self.now = self.now.max(self.due);
        let (neighbour, failures) = (self.observe_neighbour(), self.kernel().failures);
        let mut output = self.agent.decide(&self.load, neighbour, self.now);
        output.commands.retain(|command| command.service == self.agent.id);
        let actions: Vec<_> = output.commands.iter().map(|command| command.action).collect();
        let (now, state, manager) = (self.now, self.state(), self.agent.reading.manager);
        self.kernel().dice.tell(format_args!("{now:.2?} {state:?} {manager:?} {actions:?}"));
        if self.rules.instance != Some(self.agent.instance) {
            self.rules = Rules::new(self.agent.instance);
        }
        let misleads =
            self.load.misleads() && self.agent.spec.slo.is_some() || now < self.rules.shaken_until;
        self.rules.check(&actions, &self.agent, &mut self.machine.kernel(), misleads);
        output.commands.iter().for_each(|command| self.agent.apply(command));
        self.due = output.watches.last().map_or(now, |watch| watch.next_sample);
        assert!(self.due > now, "the next sample lies ahead");
        let failed = self.kernel().failures > failures || self.agent.has_failed();
        self.failed_at = if failed { Some(now) } else { self.failed_at };
        let sets = actions.iter().any(|action| matches!(action, Action::Set(_)));
        self.rules.holds =
            (self.rules.holds || sets) && !failed && !actions.contains(&Action::Release);
        self.check_step();
        actions
    }

    fn check_step(&self) {
        let (kernel, agent) = (self.kernel(), &self.agent);
        assert_eq!(kernel.broken, None);
        let hands_off = agent.paused || agent.spec.mode == Mode::Observe;
        let lets_go = hands_off || self.state() == Some(State::Overridden);
        let calm = self.failed_at.is_none_or(|at| self.now > at + PATIENCE);
        if lets_go && calm && agent.claim.is_some() {
            kernel.theirs.check(&kernel.group);
        }
    }

    fn observe_neighbour(&mut self) -> Vec<Observation> {
        if !self.agent.spec.best_effort {
            return Vec::new();
        }
        let spec = Spec::new("neighbour", None, Mode::Enforce);
        let add = || self.agent.node.add(spec, || Brain::Default.policy());
        let (service, mut reading) =
            (*self.neighbour.get_or_insert_with(add), self.load.reading.clone());
        reading.meters[Meter::AtLimit] = 0;
        vec![Observation { service, reading: Ok(reading), alarm: None, outcome: None }]
    }

    pub fn check_report(&self) {
        self.agent.node.report(self.agent.id).iter().for_each(check_report);
    }

    /// The clock moves and the service does not, as when a virtual machine is paused.
    pub fn jump(&mut self, to: Duration) {
        self.due = to + self.due.saturating_sub(self.now);
        self.rules.shaken_until = if to > self.now { to + SHAKEN } else { Duration::ZERO };
        (self.now, self.failed_at) = (to, self.failed_at.map(|_| to));
    }

    /// Counters start again with no other sign of a restart.
    pub fn reset_counters(&mut self, of_probes: bool) {
        let Reading { counters, cpu, meters, .. } = &mut self.load.reading;
        // Counters that had only just begun may pass their old values before they are read.
        if cpu.used > 4 * SHAKEN && (20_000..1 << 60).contains(&counters.counts[Count::Arrivals]) {
            self.rules.shaken_until = self.due + SHAKEN;
        }
        if of_probes {
            *counters = Default::default();
        } else {
            (*cpu, *meters) = Default::default();
        }
    }

    pub fn replace_group(&mut self, group: Group) {
        self.kernel().replace(group);
        self.load = Load::new();
    }

    /// Another agent, with a journal of its own, and a guardian that has outlived an earlier one.
    pub fn meet_rivals(&self) {
        let (cgroup, files, before) = {
            let kernel = self.kernel();
            (kernel.cgroup(), kernel.files(), kernel.group.clone())
        };
        if before.lock.strong_count() > 0
            && self.kernel().failing.is_none()
            && !self.kernel().is_dead()
        {
            let second = Claim::acquire(&cgroup, &files, &self.machine.journal("/other"));
            assert!(matches!(second, Err(Error::Locked(_))), "a second agent is refused");
            assert!(recover(&cgroup, &self.machine.journal("/state")).is_err());
            assert_eq!(self.kernel().group.cpu, before.cpu);
        }
    }

    pub fn kill(&mut self) {
        self.kernel().life = Some(0);
        self.stop();
    }

    /// The agent restores what it can, in the calls that it has left to live.
    pub fn stop(&mut self) {
        self.agent.claim = None;
        self.kernel().life = None;
    }

    /// The guardian's part, or `trimtab restore`. If nothing gets in its way, the originals are back.
    pub fn restore(&mut self) {
        let (journal, failures) = (self.machine.journal("/state"), self.kernel().failures);
        restore_all(&self.machine.tree, &journal);
        let cgroup = self.kernel().cgroup();
        recover(&cgroup, &journal).ok();
        let mut kernel = self.kernel();
        kernel.life = None;
        assert_eq!(kernel.broken, None);
        if kernel.failures == failures {
            kernel.theirs.check(&kernel.group);
            let left =
                kernel.disk.keys().any(|path| path.extension().is_some_and(|it| it == "json"));
            assert!(!left && kernel.group.mark.is_none(), "a restore leaves no entry behind");
        }
    }

    pub fn start(&mut self) {
        let (spec, learned) = (self.agent.spec.clone(), self.agent.node.learned(self.agent.id));
        self.agent = Agent::start(&self.machine, spec, self.brain);
        learned.into_iter().for_each(|learned| self.agent.node.recall(self.agent.id, learned));
        (self.rules, self.neighbour, self.failed_at) = (Rules::default(), None, None);
    }
}
