//! `trimtab sim workflows`.

use crate::cli::{Context, Results};
use crate::plot::supply;
use crate::table::render;
use anyhow::{Context as _, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::path::PathBuf;
use std::process::ExitCode;
use trimtab_control::parse_duration;
use trimtab_sim::workflows::policy::Entrant;
use trimtab_sim::workflows::{Allocation, Measures, Setup, Workload};

const PAPER: Setup = Setup::new(1);
/// With fewer decisions than this, the time after the last one weighs on the sampled measures.
const FEW_DECISIONS: usize = 10;

#[derive(clap::Args)]
pub struct Options {
    /// A GWF or WfCommons JSON file, plain or gzipped.
    trace: PathBuf,
    /// The policies to compare. [default: all]
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = one_of(Entrant::ALL, Entrant::name))]
    policy: Vec<Entrant>,
    /// The most clusters that can be on. Without it, --utilization sizes the system.
    #[arg(long, conflicts_with = "utilization")]
    clusters: Option<u64>,
    /// Size the system so that the work would fill this much of it, as in 70% or 0.7.
    #[arg(long, default_value = "70%", value_parser = share)]
    utilization: f64,
    /// The slots of each cluster.
    #[arg(long, default_value_t = PAPER.slots, value_parser = clap::value_parser!(u64).range(1..))]
    slots: u64,
    /// Which cluster a task goes to.
    #[arg(long, default_value = PAPER.allocation.name(), value_parser = one_of(Allocation::ALL, Allocation::name))]
    allocation: Allocation,
    /// The time between decisions.
    #[arg(long, value_name = "TIME", default_value_t = PAPER.interval_seconds, value_parser = seconds)]
    interval: u64,
    /// The time from ordering a cluster until it can run tasks, as in 60s.
    #[arg(long, alias = "startup", value_name = "TIME", default_value_t = PAPER.start_up_seconds, value_parser = seconds)]
    start_up: u64,
    /// Draw supply against demand, and against schedule length, in this file.
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

#[derive(serde::Serialize)]
struct Comparison {
    simulated: bool,
    workflows: usize,
    tasks: usize,
    #[serde(flatten)]
    setup: Setup,
    results: Vec<Measures>,
}

pub fn run(options: &Options, context: &Context) -> Result<ExitCode> {
    ensure!((1..=366 * 86_400).contains(&options.interval), "--interval runs from 1s to 366 days");
    let comparison = options.compare().with_context(|| options.trace.display().to_string())?;
    if let Some(path) = &options.svg {
        let Comparison { setup, results, .. } = &comparison;
        let panels = [supply::over_time(*setup, results), supply::trade_off("", results)];
        let svg = crate::plot::chart("Simulated supply", &panels)?;
        std::fs::write(path, svg).with_context(|| format!("cannot write {}", path.display()))?;
    }
    context.show(&comparison)
}

impl Options {
    fn compare(&self) -> Result<Comparison> {
        let workload = Workload::read(trimtab_linux::file::open(&self.trace)?)?;
        let sized = || workload.clusters_for(self.utilization, self.slots);
        let setup = Setup {
            clusters: self.clusters.unwrap_or_else(sized),
            slots: self.slots,
            interval_seconds: self.interval,
            start_up_seconds: self.start_up,
            allocation: self.allocation,
        };
        let entrants = if self.policy.is_empty() { &Entrant::ALL[..] } else { &self.policy };
        let results = entrants.iter().map(|entrant| Measures::take(&workload, setup, *entrant));
        Ok(Comparison {
            simulated: true,
            workflows: workload.workflows().len(),
            tasks: workload.tasks().len(),
            setup,
            results: results.collect::<Result<_, _>>()?,
        })
    }
}

fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    all: [T; N],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.map(name)).try_map(move |given| {
        all.into_iter()
            .find(|each| name(*each).eq_ignore_ascii_case(&given))
            .context("unknown name")
    })
}

/// A bare number above 1 is a percentage.
fn share(text: &str) -> Result<f64> {
    let number: f64 = text.trim_suffix('%').trim().parse()?;
    let share = if text.ends_with('%') || number > 1.0 { number / 100.0 } else { number };
    ensure!(share > 0.0 && share <= 1.0, "it must be above 0, and at most 100%");
    Ok(share)
}

/// A bare number is in seconds, like those of a trace.
fn seconds(text: &str) -> Result<u64> {
    let time =
        text.parse().map(std::time::Duration::from_secs).or_else(|_| parse_duration(text))?;
    ensure!(time.subsec_nanos() == 0, "the simulator counts whole seconds");
    Ok(time.as_secs())
}

impl Results for Comparison {
    fn text(&self) -> String {
        let Setup { clusters, slots, interval_seconds, start_up_seconds, allocation } = self.setup;
        let few = self.results.iter().any(|result| result.samples.len() < FEW_DECISIONS);
        let note = "\nThe run spans few decisions, so the sampled measures are rough. Go by SLOT HOURS, or shorten --interval.";
        format!(
            "Simulated: workflows {}, tasks {}, clusters {clusters} of {slots} slots, {}, interval {interval_seconds} s, start-up {start_up_seconds} s.\n\n\
             {}\nNSL is response over critical path; 1 is ideal. Times are means over the workflows, in seconds.\n\
             BEATEN BY names a policy that is as good on both supply and NSL, and better on one.\n\n\
             {}\nA is the mean gap, T the time with a gap; U is under demand, O over it; M_U is idle. All are percentages but V, h and C.\n\n{}{}",
            self.workflows,
            self.tasks,
            allocation.name(),
            self.schedules(),
            self.elasticity(),
            supply::in_text(self.setup, &self.results),
            if few { note } else { "" },
        )
    }
}

impl Comparison {
    fn schedules(&self) -> String {
        let row = |it: &Measures| {
            let better = self.results.iter().find(|other| other.beats(it));
            [
                it.policy.into(),
                format!("{:.1}", it.elasticity.mean_supply),
                format!("{:.2}", it.slot_hours),
                format!("{:.3}", it.normalized_schedule_length),
                format!("{:.1}", it.mean_wait),
                format!("{:.1}", it.mean_makespan),
                format!("{:.1}", it.mean_response),
                format!("{:.1}", it.mean_critical_path),
                crate::table::optional(better.map(|other| other.policy)),
            ]
        };
        let header = [
            "POLICY",
            "MEAN SUPPLY",
            "SLOT HOURS",
            "NSL",
            "WAIT",
            "MAKESPAN",
            "RESPONSE",
            "CRITICAL PATH",
            "BEATEN BY",
        ];
        render(header, self.results.iter().map(row))
    }

    fn elasticity(&self) -> String {
        fn after<T: Clone>(first: T, rest: [T; 12]) -> [T; 13] {
            std::array::from_fn(|at| at.checked_sub(1).map_or(&first, |at| &rest[at]).clone())
        }
        let symbols =
            trimtab_sim::elasticity::Elasticity::default().columns().map(|(symbol, _)| symbol);
        let row = |it: &Measures| {
            after(it.policy.into(), it.elasticity.columns().map(|(_, value)| format!("{value:.1}")))
        };
        render(after("POLICY", symbols), self.results.iter().map(row))
    }
}
