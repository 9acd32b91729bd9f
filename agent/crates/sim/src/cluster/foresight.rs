//! The default predictor's forecasts through a run. No planner changes the load, so each horizon
//! is worked out once for all of them.

use super::WINDOW;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use trimtab_control::plan::Expected;
use trimtab_forecast::{Forecaster, Horizon};

/// Windows in one of the predictor's steps, which is a minute.
const STEP: usize = 12;

/// What was forecast as each step began, from the steps before it.
#[derive(Clone)]
pub struct Forecasts(Arc<[Option<Expected>]>);

#[derive(Default)]
pub struct Foresight(Mutex<HashMap<Range<Duration>, Forecasts>>);

impl Foresight {
    pub fn of(&self, rates: &[f64], horizon: Range<Duration>) -> Forecasts {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(horizon).or_insert_with_key(|horizon| Forecasts::new(rates, horizon)).clone()
    }
}

impl Forecasts {
    fn new(rates: &[f64], horizon: &Range<Duration>) -> Self {
        let horizon = Horizon { lead: horizon.start, width: horizon.end - horizon.start };
        let mut forecaster = Forecaster::new(WINDOW * STEP as u32, horizon);
        let after = rates.as_chunks::<STEP>().0.iter().map(|step| {
            forecaster.observe(Some(step.iter().sum::<f64>() / STEP as f64));
            forecaster.forecast().map(|it| Expected { mean: it.mean, upper: it.upper })
        });
        Self([None].into_iter().chain(after).collect())
    }

    /// The latest, once so many windows have passed.
    pub fn after(&self, windows: usize) -> Option<Expected> {
        *self.0.get(windows / STEP)?
    }
}
