//! `trimtab recommend`: the CPU and memory that each service should reserve.

mod advice;
mod pods;
mod snippets;

pub use advice::{Advice, ENOUGH};

use crate::cli::{Context, Results, StateDir};
use crate::history::query::{self, Length, Window};
use crate::table::{lasting, optional, printable, render};
use anyhow::{Result, ensure};
use serde::Serialize;
use std::process::ExitCode;
use trimtab_control::Cores;

#[derive(clap::Args)]
pub struct Options {
    /// Only these services.
    #[arg(value_name = "SERVICE")]
    services: Vec<String>,
    /// How far back to look.
    #[arg(long, value_name = "TIME", default_value = "14d")]
    since: Length,
    /// Decline on less history than this: a day, unless given.
    #[arg(long, value_name = "TIME")]
    min_history: Option<Length>,
    #[arg(long, value_enum, default_value_t, conflicts_with = "json")]
    format: Format,
    #[command(flatten)]
    state_dir: StateDir,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    /// A drop-in for one unit.
    Systemd,
    /// A Compose override file.
    Compose,
    /// A patch for each workload's container.
    Kubernetes,
}

#[derive(Serialize)]
struct Recommendations {
    #[serde(skip)]
    format: Format,
    since: String,
    services: Vec<Advice>,
}

pub fn run(options: &Options, context: &Context) -> Result<ExitCode> {
    let enough = options.min_history.unwrap_or(ENOUGH);
    let found = query::read(&context.state_dir(&options.state_dir)?, |reader| {
        let (window, mut all) = (Window::new(reader, &options.services, options.since)?, vec![]);
        for known in &window.services {
            all.push((&known.profile, window.points(reader, known)?));
        }
        let advise = |(profile, total): &(_, _)| Advice::new(profile, total, enough);
        let services = pods::totals(all).iter().map(advise).collect();
        Ok(Recommendations { format: options.format, since: query::utc(window.since), services })
    })?;
    if options.format != Format::Table {
        found.check_snippet()?;
    }
    context.show(&found)
}

impl Recommendations {
    /// What is redirected into a file must be right as a whole, or not be printed.
    fn check_snippet(&self) -> Result<()> {
        let (count, first) = (self.services.len(), &self.services[0]);
        ensure!(
            self.format != Format::Systemd || count == 1,
            "a drop-in is for one unit, and there are {count} services; name one, such as {:?}",
            first.name
        );
        ensure!(
            self.services.iter().any(Advice::is_given),
            "there is nothing to recommend yet; {}",
            printable(&first.declined_line().unwrap_or_default())
        );
        Ok(())
    }

    fn table(&self) -> String {
        let header = ["SERVICE", "CPU", "MEMORY", "HISTORY", "MEAN", "P99", "PEAK", "WORKING SET"];
        let declined = self.services.iter().filter_map(Advice::declined_line);
        let notes: String = declined.map(|line| printable(&line) + "\n").collect();
        format!(
            "{}\nCPU is the p99 of use over 5 s, plus 15%. Memory is the peak working set, plus 15%.\n\
             Use is in cores. These are reservations, not limits.\n{notes}",
            render(header, self.services.iter().map(row))
        )
    }
}

fn row(advice: &Advice) -> [String; 8] {
    let (basis, cores) = (&advice.basis, |cores: Cores| format!("{:.3}", cores.0));
    [
        advice.name.clone(),
        optional(advice.millicores().map(|milli| format!("{milli}m"))),
        optional(advice.mebibytes().map(|mib| format!("{mib}Mi"))),
        lasting(basis.seconds),
        cores(basis.mean_cores),
        optional(basis.p99_cores.map(cores)),
        cores(basis.peak_cores),
        optional(basis.peak_working_set_bytes),
    ]
}

impl Results for Recommendations {
    fn text(&self) -> String {
        match self.format {
            Format::Table => self.table(),
            Format::Systemd => self.services.iter().map(snippets::systemd).collect(),
            Format::Compose => snippets::compose(&self.services),
            Format::Kubernetes => snippets::kubernetes(&self.services),
        }
    }
}
