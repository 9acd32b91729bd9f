//! The slow layer's thread. Each round it learns, plans and answers; then it does what it can afford
//! of the rest: reading models, saving them, and training.

use super::budget::Budget;
use super::forward::Forward;
use super::model::Model;
use super::shelf::Shelf;
use super::tutor::Tutor;
use super::{Answer, Round};
use crate::history::{self, Arrivals, Reader};
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender};
use std::time::Instant;
use tracing::{debug, warn};
use trimtab_forecast::MEMORY;

/// In seconds. The history makes up what a model has missed since, so nothing is saved on exit.
const SAVE_EVERY: i64 = 6 * 3600;

pub struct Worker {
    state_dir: PathBuf,
    began: Instant,
    services: BTreeMap<String, Forward>,
    shelf: Shelf,
    tutor: Tutor,
    budget: Budget,
    swept_at: i64,
}

impl Worker {
    pub fn new(state_dir: &Path) -> Self {
        Self {
            state_dir: state_dir.into(),
            began: Instant::now(),
            services: BTreeMap::new(),
            shelf: Shelf::new(state_dir),
            tutor: Tutor::new(state_dir),
            budget: Budget::new(),
            swept_at: 0,
        }
    }

    pub fn run(mut self, rounds: &Receiver<Round>, answers: &SyncSender<Answer>) {
        if let Err(error) = trimtab_linux::priority::give_way() {
            warn!("forecasting cannot lower its priority, and is held only by its budget: {error}");
        }
        for round in rounds {
            self.budget.begin_round(round.notes.len());
            self.learn(&round);
            self.adopt(round.unix_seconds);
            answers.try_send(self.answer(&round)).ok();
            self.save(round.unix_seconds);
            self.budget.end_chores();
            while self.budget.allows_training()
                && self.tutor.work(&mut self.shelf, round.unix_seconds)
            {}
        }
    }

    fn learn(&mut self, Round { unix_seconds, notes, .. }: &Round) {
        let names: HashSet<_> = notes.iter().map(|note| note.name.as_str()).collect();
        self.services.retain(|name, _| names.contains(name.as_str()));
        self.tutor.retain(|name| names.contains(name));
        for note in notes {
            let service = self.services.entry(note.name.clone()).or_default();
            service.learn(note, *unix_seconds, || self.tutor.advice(&note.name, *unix_seconds));
        }
    }

    /// Gives a model to each service that has none that fits.
    fn adopt(&mut self, now: i64) {
        let mut reader = None;
        for (name, service) in &mut self.services {
            if service.model.as_ref().is_some_and(|model| model.fits(now))
                || !self.budget.allows_chores()
            {
                continue;
            }
            let found = service.model.take().or_else(|| self.shelf.load::<Model>(name));
            let mut model = match found {
                Some(model) if model.fits(now) => {
                    service.saved_at = model.known_until();
                    model
                }
                other => Model::new(other.map_or_default(|model| model.starts)),
            };
            let since = model.known_until().unwrap_or(now - MEMORY.as_secs().cast_signed());
            match reader.get_or_insert_with(|| Reader::open(&self.state_dir)) {
                Ok(reader) => model.catch_up(&arrivals(reader, name, since), now),
                Err(why) => debug!("{name:?} is forecast from now on: {why}"),
            }
            service.adopt(model);
            self.tutor.enrol(name);
        }
    }

    fn answer(&mut self, round: &Round) -> Answer {
        let now = round.at.saturating_duration_since(self.began);
        let outlooks = round.notes.iter().filter_map(|note| {
            let service = self.services.get_mut(&note.name)?;
            service.model.as_ref().filter(|model| model.fits(round.unix_seconds))?;
            Some((note.name.clone(), service.outlook(note, now)?))
        });
        Answer { at: round.at, outlooks: outlooks.collect() }
    }

    fn save(&mut self, now: i64) {
        let due = |at: i64| (now - at).abs() >= SAVE_EVERY;
        for (name, Forward { model, saved_at, .. }) in &mut self.services {
            let Some(model) = model.as_ref().filter(|model| model.known_until().is_some()) else {
                continue;
            };
            if saved_at.is_none_or(due) && self.budget.allows_chores() {
                self.shelf.save(name, model);
                *saved_at = Some(now);
            }
        }
        if due(self.swept_at) {
            self.shelf.sweep();
            self.swept_at = now;
        }
    }
}

fn arrivals(reader: &Reader, name: &str, since: i64) -> Vec<Arrivals> {
    let read = || -> Result<_, history::Error> {
        reader.service(name)?.map(|service| reader.finest_arrivals(&service, since)).transpose()
    };
    let read = read().inspect_err(|why| warn!("cannot learn {name:?} from the history: {why}"));
    read.ok().flatten().unwrap_or_default()
}
