//! The default predictor: all the others, blended by their recent error, with an upper bound.

use crate::blend::Blend;
use crate::bound::Bound;
use crate::past::{Past, Window};
use crate::predictors::days::Days;
use crate::predictors::holt_winters::HoltWinters;
use crate::predictors::ridge::{Lags, Ridge};
use crate::predictors::{Opinions, Predictor};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::time::Duration;

const COVERAGE: f64 = 0.95;
/// Forecasts are kept for scoring this many times in the width of a window, at most.
const OVERLAP: f64 = 4.0;
/// Higher loads are taken as this, so that sums of squares stay finite.
const MOST_LOAD: f64 = 1e18;

/// What to forecast: the mean load over `width`, starting `lead` from now. Both are rounded to
/// whole steps, and the width is at least one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Horizon {
    pub lead: Duration,
    pub width: Duration,
}

impl Horizon {
    /// From now until `width` from now.
    pub const fn next(width: Duration) -> Self {
        Self { lead: Duration::ZERO, width }
    }

    fn in_steps(self, step: Duration) -> Window {
        let [start, width] =
            [self.lead, self.width].map(|time| time.div_duration_f64(step).round());
        Window { start, end: start + width.max(1.0) }
    }
}

/// In the unit of the load that was observed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    pub mean: f64,
    /// The load stays under this 95% of the time, unless [`Forecaster::covering`] says otherwise.
    pub upper: f64,
}

/// It learns as it observes. Memory is bounded, and a step takes microseconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Forecaster {
    past: Past,
    target: Window,
    holt_winters: HoltWinters,
    ridge: Ridge,
    blend: Blend,
    bound: Bound,
    advice: Option<f64>,
    frozen: bool,
    /// Forecasts whose windows have not ended yet, the oldest first.
    open: VecDeque<Issued>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Issued {
    /// The step at which its window ends.
    due: u64,
    lags: Lags,
    opinions: Opinions,
    forecast: Forecast,
}

impl Forecaster {
    pub fn new(step: Duration, horizon: Horizon) -> Self {
        let step = step.max(Duration::from_millis(1));
        let target = horizon.in_steps(step);
        Self {
            past: Past::new(step, stride(target) as f64),
            target,
            holt_winters: HoltWinters::default(),
            ridge: Ridge::default(),
            blend: Blend::default(),
            bound: Bound::new(COVERAGE),
            advice: None,
            frozen: false,
            open: VecDeque::new(),
        }
    }

    /// With an upper bound that holds for this share of windows, from 0.5 to 0.9999.
    pub fn covering(self, share: f64) -> Self {
        Self { bound: Bound::new(share), ..self }
    }

    /// Looks at another horizon from now on. What it has learned is its starting point.
    pub fn aim(&mut self, horizon: Horizon) {
        self.target = horizon.in_steps(Duration::from_hours(1).div_f64(self.past.hour));
        self.open.clear();
    }

    /// Takes the mean load over the step that has just ended, or `None` if it is unknown.
    pub fn observe(&mut self, load: Option<f64>) {
        let (width, stride) = (self.target.width(), stride(self.target));
        if self.past.steps.is_multiple_of(stride) {
            self.open.extend(self.issue());
        }
        self.advice = None;
        self.past.push(load.filter(|load| *load >= 0.0).map(|load| load.min(MOST_LOAD)));
        if self.past.steps.is_multiple_of(stride) {
            self.holt_winters.update(&self.past, stride as f64, width);
        }
        let ended = self.open.pop_front_if(|issued| issued.due <= self.past.steps);
        if let Some((issued, load)) = ended.and_then(|ended| Some((ended, self.last()?))) {
            self.learn(&issued, load);
        }
    }

    /// Absent until some load has been observed.
    pub fn forecast(&self) -> Option<Forecast> {
        Some(self.issue()?.forecast)
    }

    /// One predictor's own forecast, if it has the history that it needs.
    pub fn opinion(&self, predictor: Predictor) -> Option<f64> {
        self.opinions()[predictor as usize]
    }

    pub(crate) fn opinions(&self) -> Opinions {
        self.issue().map_or_default(|issued| issued.opinions)
    }

    /// Gives the LSTM's forecast for the present step. It is weighed by its record, like the rest.
    pub fn advise(&mut self, load: f64) {
        self.advice = Some(load).filter(|load| (0.0..=MOST_LOAD).contains(load));
    }

    /// Fixes the regression's coefficients. Weights and the bound still follow recent errors.
    pub fn freeze(&mut self) {
        self.frozen = true;
    }

    fn last(&self) -> Option<f64> {
        self.past.mean(Window::last(self.target.width()))
    }

    fn issue(&self) -> Option<Issued> {
        let (past, target, width) = (&self.past, self.target, self.target.width());
        let last = self.last().or(past.latest)?;
        let earlier = past.mean(Window::last(3.0 * width).back(width)).unwrap_or(last);
        let days = Days::new(past, target);
        let efra = days.efra(last, earlier);
        let lags = Lags::new(past, target, &days, last, efra);
        let opinions = Predictor::ALL.map(|predictor| match predictor {
            Predictor::Last => Some(last),
            Predictor::Press => days.press(),
            Predictor::Peak => days.peak(),
            Predictor::Efra => efra,
            Predictor::HoltWinters => self.holt_winters.forecast(past, target),
            Predictor::Ridge => Some(self.ridge.forecast(&lags)),
            Predictor::Lstm => self.advice,
        });
        let mean = self.blend.mean(&opinions)?;
        let forecast = Forecast { mean, upper: self.bound.above(mean) };
        Some(Issued { due: past.steps + target.end as u64, lags, opinions, forecast })
    }

    fn learn(&mut self, issued: &Issued, load: f64) {
        let stride = stride(self.target) as f64;
        let share = stride / self.target.width();
        // Rows of a day or more would otherwise be forgotten at once.
        let days = (stride / self.past.day()).min(1.0 / 24.0);
        let Forecast { mean, upper } = issued.forecast;
        if !self.frozen {
            self.ridge.learn(&issued.lags, load, share, days);
        }
        self.blend.learn(&issued.opinions, mean, load, share, days);
        self.bound.learn(mean, upper, load, share);
    }
}

/// The steps from one scored forecast to the next.
fn stride(target: Window) -> u64 {
    (target.width() / OVERLAP).ceil() as u64
}
