//! Live benchmarks. Each prints Markdown tables. Run nothing else meanwhile.

mod closed_loop;
mod cluster;
mod commands;
mod contest;
mod crowd;
mod fleet;
mod footprint;
mod forecast;
mod history;
mod live;
mod made_up;
mod probes;
mod reaction;
mod resources;
mod saturation;
mod sharing;
mod simulated;
mod soak;
mod workflows;
mod workloads;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use std::path::PathBuf;

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
enum Bench {
    /// What the probes cost for each request and each context switch, beside runqlat.
    Probes,
    /// The contest between controllers.
    Control(Options),
    /// Memory and bandwidth against their rivals.
    Resources(resources::Options),
    /// The commands that read the history, with 100 services and 30 days.
    History(history::Options),
    /// Autoscalers on workflows, simulated: the four experiments of Versluis, Neacsu and Iosup.
    Workflows(workflows::Options),
    /// Replica policies on several nodes, simulated.
    Cluster(cluster::Options),
    /// Gossip and replicas, on real agents in network namespaces.
    Fleet(fleet::Options),
    /// Each predictor on load histories.
    Forecast(forecast::Options),
    /// The CPU and memory of the agent and its guardian, and the time of the commands that ask it.
    Footprint(footprint::Options),
    /// The time of the commands that need no agent.
    Commands,
    /// How fast the agent reacts while other work wants every CPU.
    Saturation,
    /// Restarts, reloads, full disks and kills, at random.
    Soak(soak::Options),
}

#[derive(clap::Args)]
struct Options {
    /// Every workload, three times: about 45 minutes. Otherwise it takes under 10.
    #[arg(long)]
    full: bool,
    /// The folder of web traces. Without it, only generated loads are played.
    #[arg(long, value_name = "FOLDER")]
    traces: Option<PathBuf>,
    /// Where plots go.
    #[arg(long, value_name = "FOLDER", default_value = "target/bench")]
    out: PathBuf,
    /// Run only these parts.
    #[arg(long, value_delimiter = ',')]
    parts: Vec<Part>,
    /// Run only these workloads.
    #[arg(long, value_delimiter = ',')]
    workloads: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Simulated,
    Ablations,
    OpenLoop,
    ClosedLoop,
    Reaction,
    Range,
    Density,
    BestEffort,
}

impl Options {
    fn seeds(&self) -> &'static [u64] {
        if self.full { &[1, 2, 3] } else { &[1] }
    }
}

fn main() -> Result<()> {
    if let Ok(rival) = std::env::var(fleet::rivals::VARIABLE) {
        return fleet::rivals::stand_in(&rival);
    }
    match Bench::parse() {
        Bench::Probes => probes::run(),
        Bench::Control(options) => control(options),
        Bench::Resources(options) => resources::run(&options),
        Bench::History(options) => history::run(&options),
        Bench::Workflows(options) => workflows::run(&options),
        Bench::Cluster(options) => cluster::run(&options),
        Bench::Fleet(options) => fleet::run(&options),
        Bench::Forecast(options) => forecast::run(&options),
        Bench::Footprint(options) => footprint::run(&options),
        Bench::Commands => commands::run(),
        Bench::Saturation => saturation::run(),
        Bench::Soak(options) => soak::run(&options),
    }
}

fn control(options: Options) -> Result<()> {
    std::fs::create_dir_all(&options.out)?;
    let usual = Part::value_variants().iter().filter(|part| options.full || **part != Part::Range);
    let parts =
        if options.parts.is_empty() { usual.copied().collect() } else { options.parts.clone() };
    for part in parts {
        match part {
            Part::Simulated => simulated::rivals(&options)?,
            Part::Ablations => simulated::ablations(&options)?,
            Part::OpenLoop => contest::run(&options)?,
            Part::ClosedLoop => closed_loop::run(&options)?,
            Part::Reaction => reaction::step_in_load(&options)?,
            Part::Range => reaction::range()?,
            Part::Density => sharing::density(&options)?,
            Part::BestEffort => sharing::best_effort()?,
        }
    }
    Ok(())
}

fn heading(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

fn row(cells: &[String]) {
    println!("| {} |", cells.join(" | "));
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// The median, and the range if there is one.
fn spread(values: impl IntoIterator<Item = f64>, show: impl Fn(f64) -> String) -> String {
    let values: Vec<f64> = values.into_iter().collect();
    let [least, most] = [f64::min, f64::max]
        .map(|pick| show(values.iter().copied().reduce(pick).unwrap_or(f64::NAN)));
    if least == most { least } else { format!("{} ({least}–{most})", show(median(values))) }
}

fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

/// Runs each job on a thread of its own.
fn together<T: Sync, R: Send>(
    items: &[T],
    job: impl Fn(usize, &T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    std::thread::scope(|scope| {
        let job = &job;
        let threads: Vec<_> =
            items.iter().enumerate().map(|(at, item)| scope.spawn(move || job(at, item))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().map_err(|_| anyhow::anyhow!("a run panicked"))?)
            .collect()
    })
}
