//! One run of the agent: the real `step` and the real claim, wired as the daemon wires them.

use crate::calls::Simulated;
use crate::load::{Load, Mood};
use crate::setup::Brain;
use crate::theirs::LENT;
use std::time::Duration;
use trimtab_control::*;
use trimtab_linux::cgroup::{Cgroup, CpuFiles};
use trimtab_linux::{Claim, Journal, Machine, Part, restore_all};

/// The readings from which knobs are absent, after a write of one has failed.
const REFUSED: u32 = 5;

pub struct Agent {
    pub node: Node,
    pub id: ServiceId,
    pub spec: Spec,
    pub paused: bool,
    pub claim: Option<Claim<Simulated>>,
    pub instance: u64,
    /// The latest. Its setting and knobs follow the agent's own writes.
    pub reading: Reading,
    machine: Simulated,
    journal: Journal<Simulated>,
    found: (Cgroup, CpuFiles),
    outcome: Option<Outcome>,
    declared: Option<Declared>,
    /// The steps until the manager answers.
    question: Option<u64>,
    refused: u32,
}

impl Agent {
    pub fn start(machine: &Simulated, spec: Spec, brain: Brain) -> Self {
        let (journal, mut node) = (machine.journal("/state"), Node::new(Cores(4.0)));
        restore_all(&machine.tree, &journal);
        let id = node.add(spec.clone(), move || brain.policy());
        let (paused, claim, instance, reading, outcome, declared, question, refused) =
            Default::default();
        let kernel = machine.kernel();
        Self {
            node,
            id,
            spec,
            paused,
            claim,
            instance,
            reading,
            machine: machine.clone(),
            journal,
            found: (kernel.cgroup(), kernel.files()),
            outcome,
            declared,
            question,
            refused,
        }
    }

    pub fn reload(&mut self, spec: Spec) {
        self.node.renew(self.id, spec.clone());
        self.spec = spec;
    }

    pub fn pause(&mut self, paused: bool) {
        self.node.set_paused(self.id, paused);
        self.paused = paused;
    }

    /// The originals go back, as when the service's processes are all replaced.
    pub fn start_afresh(&mut self) {
        (self.instance, self.claim) = (self.instance + 1, None);
    }

    fn close(&mut self) {
        self.start_afresh();
        let kernel = self.machine.kernel();
        (self.found, self.declared) = ((kernel.cgroup(), kernel.files()), None);
    }

    /// `others` are the observations of its neighbours.
    pub fn decide(&mut self, load: &Load, others: Vec<Observation>, now: Duration) -> Output {
        if !self.machine.has_cgroup(&self.found.0) {
            self.close();
        }
        self.hear();
        let reading = self.read(load).inspect_err(|_| self.close());
        let (alarm, outcome, mut observations) = (load.alarm, self.outcome.take(), others);
        let reading = reading.map_err(|error| error.to_string());
        observations.push(Observation { service: self.id, reading, alarm, outcome });
        self.node.step(&Input { now, observations: &observations })
    }

    fn hear(&mut self) {
        let asked = self.question.take();
        self.question = asked.and_then(|steps| steps.checked_sub(1));
        let now = self.machine.kernel().outside.declared;
        self.machine.kernel().outside.unheard &= asked != Some(0);
        if asked == Some(0)
            && let Some(before) = self.declared.replace(now).filter(|before| *before != now)
        {
            self.claim.iter_mut().for_each(|claim| drop(claim.redeclare(&before, &now)));
            self.start_afresh();
        }
    }

    fn take_control(&mut self) -> trimtab_linux::Result<()> {
        if self.spec.mode == Mode::Observe {
            self.claim.take_if(|claim| claim.is_untouched());
        } else if self.claim.is_none() {
            self.claim = Some(Claim::acquire(&self.found.0, &self.found.1, &self.journal)?);
        }
        Ok(())
    }

    fn read(&mut self, load: &Load) -> trimtab_linux::Result<Reading> {
        let refusal = self.take_control().err().map(|error| error.to_string());
        let (cgroup, files) = &self.found;
        let setting = self.machine.cpu(files)?;
        let readable = |knob| self.refused == 0 && (knob != Knob::Io || self.spec.best_effort);
        let knobs =
            Knobs::from_fn(|it| self.machine.knob(cgroup, it).ok().filter(|_| readable(it)));
        self.refused = self.refused.saturating_sub(1);
        let mut kernel = self.machine.kernel();
        let written = std::mem::take(&mut kernel.outside.touched)
            || setting != self.reading.setting
            || LENT.iter().any(|knob| knobs[*knob] != self.reading.knobs[*knob]);
        let (host, asks) = (kernel.host, kernel.host.managed && self.claim.is_some());
        if asks && (written || self.declared.is_none() && self.question.is_none()) {
            self.question = Some(kernel.dice.pick(&[0, 0, 0, 2]));
        }
        let manager = match self.declared {
            _ if asks && self.question.is_some() => Manager::Asked,
            Some(declared) if asks => Manager::Declares(declared),
            _ => Manager::None,
        };
        let conditions = Conditions {
            can_burst: host.can_burst,
            separate_files: host.hybrid,
            least_weight: if host.can_burst { Weight::Idle } else { Weight::Share(2) },
            most_weight: if host.hybrid { 262_144 } else { 10_000 },
            cap: host.cap.map(|cores| Cap { cgroup: "/".into(), cores }),
            blind: (load.mood == Mood::Blind).then(|| "its probe is detached".into()),
            refusal,
            can_reclaim: host.can_burst,
            ..Conditions::default()
        };
        let (cgroup_id, instance, counted) = (cgroup.id, self.instance, load.reading.clone());
        self.reading =
            Reading { cgroup_id, instance, setting, conditions, manager, knobs, ..counted };
        Ok(self.reading.clone())
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.outcome, Some(Outcome::Failed(_)))
    }

    pub fn apply(&mut self, command: &Command) {
        let Some(claim) = &mut self.claim else { return };
        let (action, reading) = (command.action, &mut self.reading);
        self.machine.kernel().steering = matches!(
            action,
            Action::Set(_) | Action::Turn(Knob::MemoryHigh | Knob::MemoryLow | Knob::Io, _)
        );
        let result = match action {
            Action::Set(_) | Action::Release => claim.apply(command, reading.setting),
            Action::Turn(knob @ Knob::MemoryMax, to) => {
                self.machine.set_knob(&self.found.0, knob, to)
            }
            Action::Turn(knob, to) => {
                reading.knobs[knob].map_or(Ok(()), |seen| claim.turn(knob, seen, to))
            }
            Action::Return(knob) => claim.give_back(Part::Knob(knob)).map(drop),
            Action::Reclaim(_) => Ok(()),
        };
        self.machine.kernel().steering = false;
        match (action, result) {
            (Action::Set(setting), Ok(())) => {
                (reading.setting, self.outcome) = (setting, Some(Outcome::Done));
            }
            (Action::Release, Ok(())) => self.outcome = Some(Outcome::Done),
            (Action::Set(_) | Action::Release, Err(error)) => {
                self.outcome = Some(Outcome::Failed(error.to_string()));
            }
            (Action::Turn(knob, to), Ok(())) => reading.knobs[knob] = Some(to),
            (_, Ok(())) => {}
            (_, Err(_)) => {
                LENT.into_iter().for_each(|knob| drop(claim.give_back(Part::Knob(knob))));
                self.refused = REFUSED;
            }
        }
    }
}
