//! The slow layer in the daemon: forecasts and plans on a thread of its own, and hands the agent
//! each outlook. The loop's side, here, never waits for that thread.

mod budget;
mod forward;
mod model;
mod note;
mod shelf;
mod starts;
#[cfg(test)]
mod tests;
mod tutor;
mod worker;

use crate::daemon::Agent;
use crate::daemon::feed::Period;
use note::Note;
use starts::Stopwatch;
use std::collections::HashMap;
use std::path::Path;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};
use tracing::warn;
use trimtab_control::outlook::Outlook;
use worker::Worker;

/// An outlook is dropped when the samples that it rests on are this old.
const LAPSE: Duration = Duration::from_secs(60);
/// The rounds that may wait for the thread. Later ones are lost, and count as unknown load.
const BACKLOG: usize = 12;

/// Every service over one period.
struct Round {
    at: Instant,
    unix_seconds: i64,
    notes: Vec<Note>,
}

/// What came of the round that was taken `at`.
struct Answer {
    at: Instant,
    outlooks: HashMap<String, Outlook>,
}

pub struct Foresight {
    rounds: SyncSender<Round>,
    answers: Receiver<Answer>,
    latest: Option<Answer>,
    stopwatches: HashMap<String, Stopwatch>,
    /// Start times that the thread has yet to hear of.
    started: HashMap<String, Duration>,
}

impl Foresight {
    pub fn start(state_dir: &Path) -> Self {
        let ((rounds, inbox), (outbox, answers)) = (sync_channel(BACKLOG), sync_channel(BACKLOG));
        let state_dir = state_dir.to_owned();
        let work = move || Worker::new(&state_dir).run(&inbox, &outbox);
        if let Err(error) = std::thread::Builder::new().name("foresight".into()).spawn(work) {
            warn!("there will be no forecasts: {error}");
        }
        Self { rounds, answers, latest: None, stopwatches: HashMap::new(), started: HashMap::new() }
    }

    /// Passes on the latest periods, and gives the agent whatever is ready. It never waits.
    pub fn exchange(&mut self, periods: &[Period], agent: &mut Agent) {
        self.time_starts(periods);
        let specs: HashMap<_, _> = agent.specs().map(|spec| (&spec.name, spec)).collect();
        let cpus = crate::daemon::cpus();
        let note = |period: &Period| {
            let spec = specs.get(&period.report.name).filter(|spec| !spec.best_effort)?;
            Some(Note::new(period, spec, cpus, self.started.remove(&spec.name)))
        };
        let (at, notes) = (Instant::now(), periods.iter().filter_map(note).collect());
        self.started.clear();
        self.rounds.try_send(Round { at, unix_seconds: crate::history::now(), notes }).ok();

        let outlooks = self.outlooks(at);
        agent.foresee(|name| outlooks?.get(name).cloned());
    }

    /// Says how long a replica took, from being ordered until it served. Whatever starts replicas
    /// calls this; so does the agent's own timing of a service that someone else starts.
    pub fn replica_started(&mut self, service: &str, took: Duration) {
        self.started.insert(service.into(), took);
    }

    fn time_starts(&mut self, periods: &[Period]) {
        let mut before = std::mem::take(&mut self.stopwatches);
        for period in periods {
            let known = before.remove_entry(&period.report.name);
            let (name, mut stopwatch) =
                known.unwrap_or_else(|| (period.report.name.clone(), Stopwatch::default()));
            if let Some(took) = stopwatch.update(period) {
                self.replica_started(&name, took);
            }
            self.stopwatches.insert(name, stopwatch);
        }
    }

    fn outlooks(&mut self, now: Instant) -> Option<&HashMap<String, Outlook>> {
        self.latest = self.answers.try_iter().last().or(self.latest.take());
        if self.latest.take_if(|answer| now.duration_since(answer.at) > LAPSE).is_some() {
            warn!("forecasting has fallen {LAPSE:?} behind, so its reservations lapse");
        }
        self.latest.as_ref().map(|answer| &answer.outlooks)
    }
}
