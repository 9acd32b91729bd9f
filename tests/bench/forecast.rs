//! Each predictor on load histories, and the time to train and to read.

use crate::{heading, row};
use anyhow::{Context, Result};
use jiff::Timestamp;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use trimtab::table::{optional, percent};
use trimtab_forecast::load::{Hints, Load};
use trimtab_forecast::{Backtest, Lstm, Predictor, Series, Shape};

const TRACES: [&str; 4] = ["clarknet", "nasa", "calgary-hourly", "wikipedia-hourly"];
const TRACES_OF_AN_HOUR: [&str; 4] =
    ["autothrottle-diurnal", "autothrottle-bursty", "autothrottle-noisy", "azure-llm-conv"];
const FORTNIGHT_MINUTES: u32 = 14 * 24 * 60;
const ROWS: i64 = 1_000_000;

#[derive(clap::Args)]
pub struct Options {
    /// The folder of web traces. Without it, only the times are measured.
    #[arg(long, value_name = "FOLDER")]
    traces: Option<PathBuf>,
    /// Use the first half of each trace alone, as when choosing settings. No times are measured.
    #[arg(long, requires = "traces")]
    first_half: bool,
    #[arg(long)]
    no_lstm: bool,
}

pub fn run(options: &Options) -> Result<()> {
    trimtab_linux::priority::compute_on_one_thread();
    if let Some(folder) = &options.traces {
        options.scores(folder, &TRACES, 60)?;
        options.scores(folder, &TRACES[..2], 5)?;
        options.scores(folder, &TRACES_OF_AN_HOUR, 1)?;
    }
    if options.first_half { Ok(()) } else { times() }
}

impl Options {
    fn scores(&self, folder: &Path, traces: &[&str], minutes: u64) -> Result<()> {
        let rest = ["default / press", "default's bias", "bound covers"];
        let columns =
            [&["Trace", "default"][..], &Predictor::ALL.map(Predictor::name), &rest].concat();
        heading(&format!("Error, {minutes} min ahead"), &columns);
        for name in traces {
            let path = folder.join(name).with_extension("csv");
            let text =
                std::fs::read_to_string(&path).with_context(|| path.display().to_string())?;
            let mut load = Load::parse(&text, &Hints::default())?;
            load.rows.truncate(load.rows.len() / if self.first_half { 2 } else { 1 });
            let series = Series::new(&load, Some(Duration::from_mins(minutes)))?;
            let lstm = if self.no_lstm { None } else { Backtest::train(&series)? };
            let backtest = Backtest::run(&series, lstm.as_ref())?;
            let default = backtest.score(None).context("it has no load")?;
            let error = |predictor| Some(backtest.score(Some(predictor))?.error);
            let mut cells = vec![(*name).into(), format!("{:.2}%", 100.0 * default.error)];
            cells.extend(Predictor::ALL.map(|each| optional(error(each).map(percent))));
            cells.extend([
                optional(
                    error(Predictor::Press).map(|press| format!("{:.2}", default.error / press)),
                ),
                percent(default.bias),
                optional(backtest.coverage().map(percent)),
            ]);
            row(&cells);
        }
        Ok(())
    }
}

fn times() -> Result<()> {
    heading("Time, on one core", &["Work", "Seconds"]);
    let swell = |minute: f64| 900.0 + 700.0 * (minute / 1440.0 * std::f64::consts::TAU).sin();
    let fortnight = Vec::from_iter((0..FORTNIGHT_MINUTES).map(|minute| Some(swell(minute.into()))));
    timed("train the LSTM on two weeks of minutes", || {
        Ok(Lstm::train(&fortnight, Shape::ahead(60), 1)?)
    })?;
    let rows = |format: &str, separator: &str| -> Result<Vec<String>> {
        let row = |minute: i64| {
            let at = Timestamp::from_second(1_700_000_000 + 60 * minute)?;
            Ok(format!("{}{separator}{:.2}", at.strftime(format), swell(minute as f64)))
        };
        (0..ROWS).map(row).collect()
    };
    let query = format!(
        r#"{{"data":{{"result":[{{"values":[[{}"]]}}]}}}}"#,
        rows("%s", ",\"")?.join("\"],[")
    );
    let files = [
        ("seconds", rows("%s", ",")?.join("\n")),
        ("ISO dates", rows("%FT%T%:z", ",")?.join("\n")),
        ("dates as 1/31/2024 2:00 PM", rows("%-m/%-d/%Y %-I:%M %p", ";")?.join("\n")),
        ("Prometheus JSON", query),
    ];
    files.iter().try_for_each(|(kind, text)| {
        timed(&format!("read a million rows of {kind}"), || {
            Ok(Series::new(&Load::parse(text, &Hints::default())?, None)?)
        })
    })
}

fn timed<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<()> {
    let start = Instant::now();
    std::hint::black_box(work()?);
    row(&[name.into(), format!("{:.2}", start.elapsed().as_secs_f64())]);
    Ok(())
}
