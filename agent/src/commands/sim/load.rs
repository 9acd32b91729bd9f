//! The options that describe a service and its load, which two simulators share.

use anyhow::{Context, Result, anyhow, ensure};
use std::path::{Path, PathBuf};
use std::time::Duration;
use trimtab_control::{Slo, parse_duration};
use trimtab_forecast::load::{self, Hints, LoadError};
use trimtab_sim::Trace;

#[derive(clap::Args)]
pub struct Load {
    /// A file of times and requests a second. Without one, a built-in load is played.
    trace: Option<PathBuf>,
    #[arg(long, default_value = "p99 < 25ms")]
    pub slo: Slo,
    /// CPU for each request.
    #[arg(long, default_value = "1ms", value_parser = parse_duration)]
    pub cost: Duration,
    /// Squeeze or stretch the load to this many seconds.
    #[arg(long, value_parser = clap::value_parser!(u32).range(5..))]
    seconds: Option<u32>,
    /// Scale the load so that it peaks at this many requests a second.
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    peak: Option<u32>,
    /// What to play for a row whose load is empty or NaN. Without this, such a row is refused.
    #[arg(long)]
    gaps: Option<Gaps>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Gaps {
    /// The rate before it.
    Hold,
    /// No requests.
    Zero,
}

impl Load {
    pub fn trace(&self, built_in: impl FnOnce() -> Trace) -> Result<Trace> {
        ensure!((1e-6..=60.0).contains(&self.cost.as_secs_f64()), "--cost runs from 1us to 60s");
        let read = |path: &PathBuf| self.read(path).with_context(|| path.display().to_string());
        let mut trace = self.trace.as_ref().map_or_else(|| Ok(built_in()), read)?;
        if let Some(seconds) = self.seconds {
            trace = trace.lasting(seconds.into());
        }
        if let Some(peak) = self.peak {
            trace = trace.peaking_at(peak.into());
        }
        Ok(trace)
    }

    fn read(&self, path: &Path) -> Result<Trace> {
        let text = crate::commands::forecast::read_text(path)?;
        let hints = Hints { complete: self.gaps.is_none(), ..Hints::default() };
        let load = load::Load::parse(&text, &hints).map_err(|mistake| match mistake {
            LoadError::Blank { .. } | LoadError::BlankAt(_) => anyhow!(
                "{mistake}; give --gaps hold to keep the rate before, or --gaps zero for no requests"
            ),
            _ => mistake.into(),
        })?;
        load.notes.iter().for_each(|note| eprintln!("Note: {note}."));
        let gaps = match self.gaps {
            Some(Gaps::Zero) => trimtab_sim::Gaps::Zero,
            // What is left without the option is a counter's reset.
            Some(Gaps::Hold) | None => trimtab_sim::Gaps::Hold,
        };
        Ok(Trace::of(&load, gaps)?)
    }
}
