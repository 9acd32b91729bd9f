//! One service's step: reads its cgroup, runs the control loop, and carries out the commands.

use super::feed::{Event, Happening};
use super::found::Found;
use super::host::Host;
use super::roster::Member;
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};
use tracing::{debug, error, info, warn};
use trimtab_abi::Alarm;
use trimtab_control::policy::CALM;
use trimtab_control::{
    Action, Change, Decided, Input, Knob, Motive, Node, Observation, Outcome, Output, Reading,
    Report, ServiceId, State,
};

/// Samples that are not urgent fall on multiples of this, since a wakeup costs more than a sample.
const GRID: Duration = Duration::from_millis(125);
/// One that is sampled later than this after such a time moves on to the next, so that no batch
/// holds a CPU for longer.
const BATCH: Duration = Duration::from_millis(10);
/// About the least that a sync takes.
const SYNC: Duration = Duration::from_millis(2);

pub struct Tracked {
    pub member: Member,
    pub found: Option<Box<Found>>,
    pub due: Duration,
    pub stepped_at: Duration,
    outcome: Option<Outcome>,
    /// Its state when last logged, with the reason if it was missing.
    logged: (State, Option<String>),
}

impl Tracked {
    pub fn new(member: Member) -> Self {
        let (found, due, stepped_at, outcome) = Default::default();
        Self { member, found, due, stepped_at, outcome, logged: (State::Learning, None) }
    }

    pub fn name(&self) -> &str {
        &self.member.service.spec.name
    }

    pub fn report(&self, id: ServiceId, node: &Node) -> Option<Report> {
        let mut report = node.report(id)?;
        self.found.iter().for_each(|found| found.correct(&mut report.cpu));
        Some(report)
    }

    /// Restores the originals.
    pub fn close(&mut self, host: &mut Host) {
        self.found.take().into_iter().for_each(|found| found.close(host));
    }

    /// Makes it due, with nothing left of what was decided before.
    pub fn reconsider(&mut self, host: &mut Host) {
        if let Some(found) = &mut self.found {
            found.withdraw(host);
            found.survey_soon();
        }
        self.due = Duration::ZERO;
    }

    pub fn step(
        &mut self,
        id: ServiceId,
        alarm: Option<Alarm>,
        node: &mut Node,
        host: &mut Host,
        start: Instant,
    ) -> Vec<Event> {
        let happenings = match self.found.as_mut().map_or(Poll::Ready(None), |it| it.release()) {
            Poll::Pending => {
                // The longer the disk has taken, the less often it is asked.
                let now = start.elapsed();
                self.due = now + (now.saturating_sub(self.stepped_at) / 4).clamp(SYNC, GRID);
                Vec::new()
            }
            Poll::Ready(Some(held)) => self.carry_out(held, true, host),
            Poll::Ready(None) => self.decide(id, alarm, node, host, start),
        };
        let event = |what| Event { at: SystemTime::now(), service: self.name().into(), what };
        happenings.into_iter().map(event).collect()
    }

    fn decide(
        &mut self,
        id: ServiceId,
        alarm: Option<Alarm>,
        node: &mut Node,
        host: &mut Host,
        start: Instant,
    ) -> Vec<Happening> {
        let Some(reading) = self.read(host, start.elapsed()) else {
            self.due = start.elapsed() + CALM;
            return Vec::new();
        };
        let (now, absence) = (start.elapsed(), reading.as_ref().err().cloned());
        let observations =
            &[Observation { service: id, reading, alarm, outcome: self.outcome.take() }];
        let output = node.step(&Input { now, observations });
        (self.stepped_at, self.due) = (now, now + SYNC);
        let output = match &mut self.found {
            Some(found) => found.hold(output, host),
            None => Some(output),
        };
        let mut happenings = output.map_or_default(|it| self.carry_out(it, false, host));
        happenings.extend(self.log_state(id, node, absence));
        if matches!(self.logged.0, State::Breaching | State::Unknown) {
            self.found.iter_mut().for_each(|found| found.keep_an_eye(now));
        }
        happenings
    }

    fn carry_out(&mut self, output: Output, mut first: bool, host: &mut Host) -> Vec<Happening> {
        let (service, now) = (&self.member.service, self.stepped_at);
        let (mut commands, mut happenings) = (output.commands.iter(), Vec::new());
        for decided in output.decisions {
            let mut failure = None;
            if let Some((found, command)) =
                self.found.as_mut().zip(decided.enforced.then(|| commands.next()).flatten())
            {
                let first = std::mem::take(&mut first) || found.is_untouched();
                failure = found.apply(command, service, host, now);
                if matches!(command.action, Action::Set(_) | Action::Release) {
                    self.outcome = Some(failure.clone().map_or(Outcome::Done, Outcome::Failed));
                }
                log(&service.spec.name, &decided, failure.as_deref(), first);
            }
            happenings.push(match (decided.motive, &failure) {
                (Motive::Reset, None) => Happening::Repair(decided.change.resource()),
                _ => Happening::Decision(decided, failure),
            });
        }
        for watch in &output.watches {
            self.found.iter_mut().for_each(|found| found.arm(watch, host));
            let is_urgent = watch.next_sample < now + 2 * GRID;
            // On a crowded node, one that is calm waits longer. Its alarm does not.
            let is_calm = watch.next_sample >= now + CALM
                && matches!(self.logged.0, State::Meeting | State::Idle);
            let rest = if is_calm { GRID * (host.leisure - 1) } else { Duration::ZERO };
            self.due =
                if is_urgent { watch.next_sample } else { on_grid(watch.next_sample + rest) };
        }
        happenings
    }

    /// If it has changed.
    fn log_state(
        &mut self,
        id: ServiceId,
        node: &Node,
        absence: Option<String>,
    ) -> Option<Happening> {
        let changed = (node.state(id), &absence) != (Some(self.logged.0), &self.logged.1);
        let Report { state, reason, name, .. } = changed.then(|| node.report(id))??;
        self.logged = (state, absence);
        match state {
            State::Learning | State::Idle | State::Meeting => {
                info!(service = name, %state, "{reason}")
            }
            _ => warn!(service = name, %state, "{reason}"),
        }
        Some(Happening::State(state, reason))
    }

    /// `None` until its manager has said where it is.
    fn read(&mut self, host: &mut Host, now: Duration) -> Option<Result<Reading, String>> {
        if let Some(gone) = self.found.take_if(|found| !found.exists()) {
            gone.close(host);
        }
        let (service, instance) = match &self.member {
            Member { service, instance: Some(Ok(instance)) } => (service, instance),
            Member { instance, .. } => return instance.clone()?.err().map(Err),
        };
        let found = match &mut self.found {
            Some(found) => Ok(found),
            none => Found::open(service, instance, host).map(|found| none.insert(found.into())),
        };
        let reading = found.and_then(|found| found.read(service, host, now)).map_err(|error| {
            match error.is_gone() {
                true => format!("there is no cgroup {}", instance.cgroup),
                false => error.to_string(),
            }
        });
        // What cannot be read cannot be steered, so the originals go back.
        Some(reading.inspect_err(|_| self.close(host)))
    }
}

fn on_grid(due: Duration) -> Duration {
    GRID.mul_f64(due.saturating_sub(BATCH).div_duration_f64(GRID).ceil())
}

/// What happens many times a minute is logged only on request.
fn log(
    service: &str,
    Decided { change, motive, .. }: &Decided,
    failure: Option<&str>,
    first: bool,
) {
    match (failure, change) {
        (Some(why), Change::Cpu { .. } | Change::Release(_)) => error!(service, "{why}"),
        (Some(_), _) => {}
        (None, Change::Release(resource)) => {
            info!(service, "restored the {} originals", resource.name())
        }
        (None, Change::Turn { knob: Knob::MemoryMax, .. }) => {
            warn!(service, "had to {change}, since {motive}; that is not undone")
        }
        (None, _) if *motive == Motive::Reset => info!(service, "had to {change}, since {motive}"),
        (None, Change::Reclaim(_)) => debug!(service, "{change}, since {motive}"),
        (None, _) if first => info!(service, "began to steer: {change}, since {motive}"),
        (None, _) => debug!(service, "{change}, since {motive}"),
    }
}
