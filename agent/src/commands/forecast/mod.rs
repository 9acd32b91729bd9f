//! `trimtab forecast`.

mod results;
mod views;

use crate::cli::{Context, StateDir};
use crate::history::{self, Reader, Step};
use anyhow::{Context as _, Result, anyhow, ensure};
use jiff::SignedDuration;
use results::Forecasts;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use trimtab_forecast::load::{DateOrder, Hints, Load, LoadError, Row, Unit};
use trimtab_forecast::{Backtest, MEMORY, Series};

const MAX_FILE_MIB: u64 = 256;

#[derive(clap::Args)]
pub struct Options {
    /// A table of times and loads, or the JSON of a Prometheus range query.
    #[arg(required_unless_present = "service")]
    file: Option<PathBuf>,
    /// Use the agent's own history of this service.
    #[arg(long, value_name = "NAME", conflicts_with_all = ["file", "column", "dates", "counter"])]
    service: Option<String>,
    #[command(flatten)]
    state_dir: StateDir,
    /// Forecast the mean over so long ahead, as in 5m. [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = horizon)]
    horizon: Option<Duration>,
    /// The heading of the column that holds the load.
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    /// How to read a date such as 01/02/2024.
    #[arg(long, value_name = "ORDER")]
    dates: Option<Dates>,
    /// The values are a running total.
    #[arg(long)]
    counter: bool,
    /// Leave out the LSTM, which takes nearly all the time.
    #[arg(long)]
    no_lstm: bool,
    /// Draw the load against its forecasts.
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Dates {
    DayFirst,
    MonthFirst,
}

pub fn run(options: &Options, context: &Context) -> Result<ExitCode> {
    let (source, load) = match (&options.file, &options.service) {
        (Some(path), _) => (path.display().to_string(), options.read(path)),
        (None, name) => {
            let name = name.as_deref().unwrap_or_default();
            let state_dir = context.state_dir(&options.state_dir)?;
            (format!("service {name:?}"), recorded(&state_dir, name, options.horizon))
        }
    };
    let load = load.with_context(|| source.clone())?;
    let series = Series::new(&load, options.horizon).with_context(|| source.clone())?;
    let lstm = if options.no_lstm { None } else { Backtest::train(&series)? };
    let backtest = Backtest::run(&series, lstm.as_ref())?;
    let forecasts = Forecasts::new(&load, &series, &backtest, !options.no_lstm)
        .with_context(|| format!("{source}: its second half has no load to score forecasts on"))?;
    if let Some(path) = &options.svg {
        let title = options
            .service
            .as_deref()
            .or(options.file.as_ref().and_then(|file| file.file_name()?.to_str()));
        let svg = views::chart(title.unwrap_or_default(), &load, &series, &backtest)?;
        std::fs::write(path, svg).with_context(|| format!("cannot write {}", path.display()))?;
    }
    context.show(&forecasts)
}

impl Options {
    fn read(&self, path: &Path) -> Result<Load> {
        let dates = self.dates.map(|dates| match dates {
            Dates::DayFirst => DateOrder::DayFirst,
            Dates::MonthFirst => DateOrder::MonthFirst,
        });
        let (column, counter) = (self.column.clone(), self.counter);
        let hints = Hints { column, dates, counter, lenient: true, complete: false };
        Load::parse(&read_text(path)?, &hints).map_err(|mistake| match mistake {
            LoadError::AmbiguousDate { .. } => {
                anyhow!("{mistake}, or give --dates day-first or --dates month-first")
            }
            LoadError::WhichColumn(_) => anyhow!("{mistake}, or give --column"),
            _ => mistake.into(),
        })
    }
}

/// A file of load. Bytes that are not UTF-8, as in a heading from an old spreadsheet, are replaced.
pub fn read_text(path: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy_owned(trimtab_linux::file::read(path, MAX_FILE_MIB)?))
}

fn recorded(state_dir: &Path, name: &str, horizon: Option<Duration>) -> Result<Load> {
    let reader = Reader::open(state_dir)?;
    let Some(service) = reader.service(name)? else {
        let names =
            Vec::from_iter(reader.services()?.into_iter().map(|known| known.profile.name).take(20));
        return Err(anyhow!("the history has no such service; it has {names:?}"));
    };
    let since = service.first_at.max(history::now() - MEMORY.as_secs().cast_signed());
    // A short horizon needs a fine step, and so has only the latest of the history.
    let horizon = horizon.map_or(3600, |horizon| horizon.as_secs().cast_signed());
    let fitting = Step::ALL.into_iter().rfind(|step| step.seconds() <= horizon);
    let step = reader.finest_step(since)?.min(fitting.unwrap_or(Step::FiveSeconds));
    let points = reader.series(&service, since, step)?;
    let row = |point: &history::Point| Row {
        seconds: point.at as f64,
        value: Some(point.sums.requests_per_second()),
    };
    let rows = Vec::from_iter(points.iter().filter(|point| point.sums.seconds() > 0.0).map(row));
    ensure!(rows.len() >= 2, "its history is too short; `trimtab run` records it");
    let name = Some("requests a second".into());
    Ok(Load { rows, name, unit: Unit::Per(1.0), notes: Vec::new() })
}

fn horizon(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse::<SignedDuration>().ok().and_then(|time| Duration::try_from(time).ok());
    let allowed = Duration::from_secs(1)..=Duration::from_hours(7 * 24);
    time.filter(|time| allowed.contains(time))
        .ok_or("write a time from 1s to 168h, as in 30s, 5m or 24h")
}
