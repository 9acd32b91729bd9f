//! The parts that need no root: every rival, each part turned off, and the simulator's own speed.

use crate::workloads::{self, Workload};
use crate::{Options, geometric_mean, heading, row};
use anyhow::Result;
use std::time::{Duration, Instant};
use trimtab::table::percent;
use trimtab_abi::Count;
use trimtab_control::policy::{Parts, Trimtab};
use trimtab_control::{Action, Cores, Input, Mode, Node, Observation, Outcome, Reading, Slo, Spec};
use trimtab_sim::contest::{self, ABLATIONS, Arm, PUBLISHED};
use trimtab_sim::{Clients, Scenario, Score, Trace};
use trimtab_tests::ms;

const SEEDS: [u64; 8] = [1, 2, 3, 4, 5, 6, 7, 8];

/// Each named arm at its best setting, with its mean score.
pub fn sweep(names: &[&str], scenario: &Scenario, slo: Slo, seeds: &[u64]) -> Vec<(Arm, Score)> {
    let unlimited = Arm::no_limit().mean_score(scenario, slo, seeds);
    names.iter().filter_map(|name| contest::best(name, scenario, slo, seeds, &unlimited)).collect()
}

/// A column of wastes for each name. A star marks an arm that does not hold the target.
fn table(
    title: &str,
    names: &[&str],
    workloads: &[Workload],
    adjust: impl Fn(&str, Scenario) -> Scenario,
) {
    heading(title, &[&["Workload"], names].concat());
    let mut columns = vec![Vec::new(); names.len()];
    for workload in workloads {
        let mut cells = vec![workload.label()];
        for (name, column) in names.iter().zip(&mut columns) {
            let (scenario, slo) = workload.scenario(workload.nominal_cost());
            let arms = sweep(
                &["no-limit", if *name == "no-burst" { "trimtab" } else { name }],
                &adjust(name, scenario),
                slo,
                &SEEDS,
            );
            cells.push(
                percent(arms[1].1.waste)
                    + if arms[1].1.holds(&arms[0].1, slo) { "" } else { " \\*" },
            );
            column.push(arms[1].1.waste);
        }
        row(&cells);
    }
    row(&["geometric mean".into()]
        .into_iter()
        .chain(columns.iter().map(|column| percent(geometric_mean(column))))
        .collect::<Vec<_>>());
}

pub fn rivals(options: &Options) -> Result<()> {
    let names = [&["trimtab", "bank-tracker", "static-peak"][..], &PUBLISHED].concat();
    table("Waste of every rival, simulated", &names, &workloads::all(options)?, |_, scenario| {
        scenario
    });
    speed()
}

pub fn ablations(options: &Options) -> Result<()> {
    let names = [&["trimtab"][..], &ABLATIONS.map(|(name, _)| name), &["no-burst"]].concat();
    let adjust = |name: &str, scenario| Scenario { can_burst: name != "no-burst", ..scenario };
    table("Waste with one part off, simulated", &names, &workloads::all(options)?, adjust);
    let (scenario, slo) = crate::closed_loop::scenario(ms(1));
    let cells = sweep(&names, &scenario, slo, &SEEDS)
        .into_iter()
        .map(|(_, score)| score.billed.to_string());
    row(&["closed loop, billed".into()]
        .into_iter()
        .chain(cells)
        .chain(["-".into()])
        .collect::<Vec<_>>());
    Ok(())
}

fn speed() -> Result<()> {
    heading("Speed", &["What", "Time"]);
    let (slo, start) = ("p99 < 25ms".parse()?, Instant::now());
    let hour = Scenario::new(Clients::Open(Trace::generated().lasting(3600.0)), ms(1));
    let requests = Arm::trimtab("trimtab", Parts::ALL).simulate(&hour, slo).requests.len();
    row(&[
        format!("an hour of one service, {requests} requests"),
        format!("{:.0?}", start.elapsed()),
    ]);
    for services in [1, 500] {
        row(&[
            format!("`step`, for each of {services} services"),
            format!("{:.1?}", step_time(services, slo)),
        ]);
    }
    Ok(())
}

fn step_time(services: u32, slo: Slo) -> Duration {
    const ROUNDS: u32 = 300;
    let mut node = Node::new(Cores(8.0));
    let mut add =
        |_| node.add(Spec::new("web", Some(slo), Mode::Enforce), || Box::new(Trimtab::default()));
    let (ids, mut spent): (Vec<_>, _) = ((0..services).map(&mut add).collect(), Duration::ZERO);
    let mut reading = Reading::default();
    for round in 1..=ROUNDS {
        let requests = 200 + round * 37 % 50;
        (0..requests)
            .for_each(|request| reading.counters.record_latency(1000 + request * request / 8));
        [Count::Arrivals, Count::Settled]
            .into_iter()
            .for_each(|count| reading.counters.counts.add(count, requests.into()));
        reading.cpu.used += ms(requests.into());
        let observe = |id: &_| Observation {
            service: *id,
            reading: Ok(reading.clone()),
            alarm: None,
            outcome: Some(Outcome::Done),
        };
        let (observations, start) = (&ids.iter().map(observe).collect::<Vec<_>>(), Instant::now());
        let output = node.step(&Input { now: Duration::from_secs(round.into()), observations });
        spent += start.elapsed();
        if let Some(Action::Set(setting)) = output.commands.first().map(|command| command.action) {
            reading.setting = setting;
        }
    }
    spent / ROUNDS / services
}
