//! What a back-test found.

use super::views::sparklines;
use crate::cli::Results;
use crate::table::{optional, percent, printable, render};
use jiff::SignedDuration;
use serde::Serialize;
use trimtab_forecast::load::Load;
use trimtab_forecast::{Backtest, Forecast, Predictor, Series};

#[derive(Serialize)]
pub struct Forecasts {
    horizon_seconds: f64,
    /// Those with a known load.
    windows: usize,
    /// The default first.
    models: Vec<Model>,
    upper_bound_coverage: f64,
    /// The window after the history, in the unit of the load.
    next: Forecast,
    notes: Vec<String>,
    #[serde(skip)]
    unit: Option<String>,
    #[serde(skip)]
    sparklines: String,
}

/// A predictor that the history is too short for has no score.
#[derive(Serialize)]
struct Model {
    name: &'static str,
    error: Option<f64>,
    bias: Option<f64>,
    windows: usize,
}

impl Forecasts {
    /// There are none if the scored windows have no load at all.
    pub fn new(load: &Load, series: &Series, backtest: &Backtest, lstm: bool) -> Option<Self> {
        backtest.score(None)?;
        let model = |predictor: Option<Predictor>| {
            let score = backtest.score(predictor);
            Model {
                name: predictor.map_or("default", Predictor::name),
                error: score.map(|score| rounded(score.error)),
                bias: score.map(|score| rounded(score.bias)),
                windows: score.map_or(0, |score| score.windows),
            }
        };
        let tried = Predictor::ALL.into_iter().filter(|each| lstm || *each != Predictor::Lstm);
        let (windows, mut notes) = (series.means().flatten().count(), load.notes.clone());
        if let gaps @ 1.. = series.means().len() - windows {
            notes.push(format!(
                "windows with no rows are unknown, not zero, and are not scored: {gaps}"
            ));
        }
        if load.keeps_rising() {
            notes.push(
                "the values hardly ever fall; if they are a running total, give --counter".into(),
            );
        }
        Some(Self {
            horizon_seconds: series.window().as_secs_f64().round(),
            windows,
            models: [None].into_iter().chain(tried.map(Some)).map(model).collect(),
            upper_bound_coverage: rounded(backtest.coverage()?),
            next: backtest.next?,
            notes,
            unit: load.name.clone(),
            sparklines: sparklines(backtest),
        })
    }
}

fn rounded(share: f64) -> f64 {
    (share * 1e6).round() / 1e6 + 0.0
}

impl Results for Forecasts {
    fn text(&self) -> String {
        let window = SignedDuration::from_secs_f64(self.horizon_seconds);
        let row = |model: &Model| {
            [
                model.name.into(),
                optional(model.error.map(percent)),
                optional(model.bias.map(|bias| format!("{:+.1}%", 100.0 * bias))),
                if model.windows > 0 {
                    model.windows.to_string()
                } else {
                    "too little history".into()
                },
            ]
        };
        let Forecast { mean, upper } = self.next;
        let digits = (2.0 - upper.max(1e-6).log10().floor()).max(0.0) as usize;
        let unit = self.unit.as_ref().map_or_default(|unit| format!(" ({})", printable(unit)));
        let notes: String = self.notes.iter().map(|note| format!("Note: {note}.\n")).collect();
        format!(
            "Trained on the first half of {} windows of {window:#}, and scored on the second.\n\n{}\n{}\n\
             The default's 95% bound held in {} of windows.\n\
             Next {window:#}{unit}: {mean:.digits$}, and at most {upper:.digits$}.\n{notes}",
            self.windows,
            render(["PREDICTOR", "ERROR", "BIAS", "WINDOWS"], self.models.iter().map(row)),
            self.sparklines,
            percent(self.upper_bound_coverage),
        )
    }
}
