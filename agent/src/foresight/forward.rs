//! One service's way from its load to its outlook: the model forecasts, and its policy plans.

use super::model::Model;
use super::note::Note;
use std::ops::Range;
use std::time::Duration;
use trimtab_control::Cores;
use trimtab_control::outlook::{Expected, Outlook};
use trimtab_control::plan::{self, Plan, Planner, Sizing};

/// A reserve is rounded up to a power of this, since each change of a limit is a write.
const RUNG: f64 = 1.05;

#[derive(Default)]
pub struct Forward {
    /// Absent until it has been read from the shelf and the history.
    pub model: Option<Model>,
    pub saved_at: Option<i64>,
    /// It changes once a minute.
    expected: Option<[Expected; 2]>,
    policy: String,
    planner: Option<Box<dyn Planner>>,
    plan: Option<Plan>,
}

impl Forward {
    pub fn adopt(&mut self, model: Model) {
        (self.expected, self.model) = (model.expected(), Some(model));
    }

    /// `advice` gives the LSTM's forecast, if a minute has ended.
    pub fn learn(&mut self, note: &Note, unix_seconds: i64, advice: impl FnOnce() -> Option<f64>) {
        let Some(model) = self.model.as_mut().filter(|model| model.fits(unix_seconds)) else {
            return;
        };
        if let Some(took) = note.started {
            model.started(took);
            (self.expected, self.saved_at) = (model.expected(), None);
        }
        let seconds = note.load.span.as_secs_f64();
        if model.record(unix_seconds - seconds as i64 / 2, note.load.arrivals, seconds) {
            advice().into_iter().for_each(|rate| model.advise(rate));
            self.expected = model.expected();
        }
    }

    /// `now` is on any clock that does not go back.
    pub fn outlook(&mut self, note: &Note, now: Duration) -> Option<Outlook> {
        let starts = &self.model.as_ref()?.starts;
        let (start, start_seconds) =
            (starts.expected(), starts.measured().map(|took| took.as_secs_f64()));
        let reserve_cores = self.plan(note, now, start);
        let [soon, next_hour] = self.expected?;
        Some(Outlook {
            soon,
            next_hour,
            reserve_cores,
            replicas_wanted: self.plan.as_ref().map(Plan::count),
            replica_cores: self.plan.as_ref().map(|plan| plan.size),
            start_seconds,
        })
    }

    /// Gives the CPU to reserve.
    fn plan(&mut self, note: &Note, now: Duration, start: Duration) -> Option<Cores> {
        if self.policy != note.policy {
            (self.policy, self.planner, self.plan) =
                (note.policy.clone(), plan::named(&note.policy), None);
        }
        let planner = self.planner.as_mut().filter(|_| !note.load.span.is_zero())?;
        let horizons = planner.horizons(start);
        let nearest = |horizon: &Range<Duration>| {
            let [soon, next_hour] = self.expected?;
            let is_soon = horizon.end.as_secs() <= soon.seconds.into();
            let Expected { requests_per_second: mean, upper_requests_per_second: upper, .. } =
                if is_soon { soon } else { next_hour };
            Some(plan::Expected { mean, upper })
        };
        let forecast = Vec::from_iter(horizons.iter().filter_map(nearest));
        self.plan = planner.plan(&note.fleet(now, start, &forecast)).or(self.plan.take());
        let plan = self.plan.as_ref()?;
        // One instance carries all the load until others are started, so it gets all their shares.
        let each = match plan.sizing {
            Sizing::Follow { reserve } => reserve?,
            Sizing::Fixed => (!forecast.is_empty()).then_some(plan.size)?,
        };
        let rung = (each.0 * f64::from(plan.count())).log(RUNG).ceil();
        Some(Cores(RUNG.powf(rung).min(note.ceiling().0)))
    }
}
