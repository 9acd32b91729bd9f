//! Sonnet's steps of 10 to 25 clients that wait for each reply, with a target on the mean.

use crate::simulated::sweep;
use crate::workloads::{Kind, WARM_UP, Workload};
use crate::{Options, heading, live, row, spread, together};
use anyhow::Result;
use std::time::Duration;
use trimtab::table::percent;
use trimtab_control::{Cores, Slo, Statistic};
use trimtab_rig::Pace;
use trimtab_sim::contest::{Arm, least};
use trimtab_sim::{Clients, Scenario, Trace};
use trimtab_tests::{cores, ms};

const CLIENTS: [usize; 6] = [15, 25, 10, 20, 25, 15];
const STEP: Duration = Duration::from_secs(10);
const SLO: Slo = Slo { statistic: Statistic::Mean, target: Duration::from_millis(100) };
const COST: Duration = Duration::from_millis(1);
/// Every arm starts under this limit, so that three can share two cores.
const FIRST_LIMIT: f64 = 0.5;

fn steps() -> Vec<(usize, Duration)> {
    CLIENTS.into_iter().zip(1..).map(|(clients, step)| (clients, WARM_UP + STEP * step)).collect()
}

pub fn scenario(cost: Duration) -> (Scenario, Slo) {
    let clients = Clients::Closed { steps: steps(), think: Duration::from_micros(50) };
    (
        Scenario { warm_up: WARM_UP, original: cores(FIRST_LIMIT), ..Scenario::new(clients, cost) },
        SLO,
    )
}

/// For each step, the least fixed limit that meets the target in every window, found in the simulator.
fn oracle(cost: Duration) -> Arm {
    let fixed = |limits| Arm::schedule("oracle", limits, ms(25));
    let cheapest = |(clients, until): (usize, Duration)| {
        let clients = Clients::Closed {
            steps: vec![(clients, WARM_UP + STEP)],
            think: Duration::from_micros(50),
        };
        let level = Scenario { clients, ..scenario(cost).0 };
        let meets = |cores| {
            fixed(vec![(Cores(cores), Duration::MAX)]).simulate(&level, SLO).score(SLO).violations
                == 0.0
        };
        (Cores(least(0.01, FIRST_LIMIT, meets)), until)
    };
    fixed(steps().into_iter().map(cheapest).collect())
}

pub fn run(options: &Options) -> Result<()> {
    let kind = Kind::KnownCost(COST);
    let cost = Workload { name: "", kind, shape: Trace::default(), tuned_on: true, slo: SLO }
        .measured_cost()?;
    let mut arms: Vec<_> = sweep(&["trimtab", "sonnet"], &scenario(cost).0, SLO, &[1])
        .into_iter()
        .map(|(arm, _)| arm)
        .collect();
    arms.push(oracle(cost));
    let mut scores = vec![Vec::new(); arms.len()];
    for seed in options.seeds() {
        let runs = together(&arms, |lane, arm| {
            let running = kind.start()?;
            running.tiers()[0].set_bandwidth(cores(FIRST_LIMIT))?;
            Ok(live::run(arm, lane, &running, SLO, Pace::Closed(steps()), WARM_UP)?.remove(0))
        })?;
        scores.iter_mut().zip(&runs).for_each(|(scores, run)| scores.push(run.score(SLO)));
        if *seed == 1 {
            let drawn: Vec<_> = arms.iter().map(|arm| arm.name.as_str()).zip(&runs).collect();
            std::fs::write(
                options.out.join("closed-loop.svg"),
                trimtab::plot::draw("Closed loop, live", SLO, &drawn)?,
            )?;
        }
    }
    heading("Closed loop, live", &["Arm", "Setting", "Billed, cores", "Violations"]);
    for (arm, scores) in arms.iter().zip(scores) {
        let billed =
            spread(scores.iter().map(|score| score.billed.0), |cores| format!("{cores:.3}"));
        row(&[
            arm.name.clone(),
            arm.setting.clone(),
            billed,
            spread(scores.iter().map(|score| score.violations), percent),
        ]);
    }
    Ok(())
}
