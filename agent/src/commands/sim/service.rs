//! `trimtab sim service`.

use super::load::Load;
use crate::cli::Results;
use crate::table::{percent, render};
use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use std::path::PathBuf;
use trimtab_control::Cores;
use trimtab_sim::contest::{self, ABLATIONS, Arm};
use trimtab_sim::{Clients, Scenario, Score, Trace};

/// No policy holds a target that it misses this often, even if no limit does no better.
const MOSTLY: f64 = 0.25;
const MAX_REQUESTS: f64 = 20e6;
const MAX_SECONDS: f64 = 7.0 * 86_400.0;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    load: Load,
    /// The policies to compare. Each rival gets its best setting from a sweep. [default: all rivals]
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(contest::names()))]
    policy: Vec<String>,
    /// The node's CPUs, and the service's threads.
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..=256))]
    cpus: u16,
    /// The weight of other work that always wants those CPUs, against the service's 100.
    #[arg(long, default_value_t = 0)]
    rival_weight: u16,
    /// Play a kernel without CPU burst.
    #[arg(long)]
    no_burst: bool,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Draw latency and limit over time, for the first six policies that set a limit.
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
}

#[derive(serde::Serialize)]
pub struct Simulation {
    simulated: bool,
    slo: String,
    seconds: f64,
    /// The share of windows over the target even with no limit.
    unavoidable_violations: f64,
    results: Vec<Row>,
}

#[derive(serde::Serialize)]
struct Row {
    policy: String,
    setting: String,
    holds_target: bool,
    #[serde(flatten)]
    score: Score,
}

pub fn run(options: &Options) -> Result<Simulation> {
    let (scenario, slo) = (options.scenario()?, options.load.slo);
    let usual =
        contest::names().filter(|name| ABLATIONS.iter().all(|(ablation, _)| ablation != name));
    let names: Vec<&str> = if options.policy.is_empty() {
        usual.collect()
    } else {
        options.policy.iter().map(String::as_str).collect()
    };
    let unlimited = Arm::no_limit().simulate(&scenario, slo).score(slo);
    let arms: Vec<_> = names
        .iter()
        .filter_map(|name| contest::best(name, &scenario, slo, &[options.seed], &unlimited))
        .collect();
    if let Some(path) = &options.svg {
        let drawn = arms.iter().filter(|(arm, _)| arm.name != "no-limit").take(6);
        let records: Vec<_> =
            drawn.map(|(arm, _)| (arm.name.as_str(), arm.simulate(&scenario, slo))).collect();
        let runs: Vec<_> = records.iter().map(|(name, record)| (*name, record)).collect();
        let svg = crate::plot::draw(&format!("Simulated, {slo}"), slo, &runs)?;
        std::fs::write(path, svg).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let row = |(arm, score): (Arm, Score)| Row {
        policy: arm.name,
        setting: arm.setting,
        holds_target: score.holds(&unlimited, slo) && score.violations < MOSTLY,
        score,
    };
    let seconds = (scenario.span() - scenario.warm_up).as_secs_f64();
    Ok(Simulation {
        simulated: true,
        unavoidable_violations: unlimited.violations,
        slo: slo.to_string(),
        seconds,
        results: arms.into_iter().map(row).collect(),
    })
}

impl Options {
    fn scenario(&self) -> Result<Scenario> {
        let trace = self.load.trace(Trace::generated)?;
        let (requests, seconds) = (trace.requests(), trace.seconds());
        ensure!(
            requests <= MAX_REQUESTS && seconds <= MAX_SECONDS,
            "{requests:.0} requests in {seconds:.0} s are past the limits of {MAX_REQUESTS} and a week; use --seconds or --peak"
        );
        ensure!(
            requests >= 1.0 && seconds >= 5.0,
            "the load needs some requests and at least 5 s; use --seconds or --peak"
        );
        let plain = Scenario::new(Clients::Open(Trace::default()), self.load.cost);
        Ok(Scenario {
            clients: Clients::Open(trace.after_warm_up(plain.warm_up.as_secs_f64())),
            threads: self.cpus.into(),
            cpus: Cores(self.cpus.into()),
            rival_weight: self.rival_weight.into(),
            can_burst: !self.no_burst,
            seed: self.seed,
            ..plain
        })
    }
}

impl Results for Simulation {
    fn text(&self) -> String {
        let row = |Row { policy, setting, holds_target, score }: &Row| {
            [
                policy.clone(),
                if *holds_target { "yes" } else { "no" }.into(),
                percent(score.waste),
                percent(score.violations),
                score.p999.to_string(),
                format!("{:.3}", score.billed.0),
                format!("{:.3}", score.minute_peak.0),
                format!("{:.2}", score.writes_per_second),
                setting.clone(),
            ]
        };
        let header = [
            "POLICY",
            "HOLDS",
            "WASTE",
            "VIOLATIONS",
            "P99.9",
            "BILLED",
            "MINUTE PEAK",
            "WRITES/S",
            "SETTING",
        ];
        let used = self.results.first().map_or_default(|row| row.score.used);
        format!(
            "Simulated: {:.0} s, {}, using {used}. With no limit, {} of 5 s windows miss the target.\n\n{}\nBilled is in cores: the limit over time, plus one quota for each write.",
            self.seconds,
            self.slo,
            percent(self.unavoidable_violations),
            render(header, self.results.iter().map(row))
        )
    }
}
