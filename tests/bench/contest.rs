//! The open-loop contest, live: trimtab, no limit, the bank tracker, Autothrottle and the best other
//! published rival. Each rival has its best setting for the workload, from a sweep in the simulator.

use crate::simulated::sweep;
use crate::workloads::{self, WARM_UP, Workload};
use crate::{Options, geometric_mean, heading, live, median, row, spread, together};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use trimtab::table::percent;
use trimtab_linux::cgroup::Tree;
use trimtab_rig::Pace;
use trimtab_sim::contest::{Arm, PUBLISHED};
use trimtab_sim::{Scenario, Score};

const QUICK_WORKLOADS: usize = 3;

pub fn run(options: &Options) -> Result<()> {
    let columns = [
        "Workload",
        "Arm",
        "Setting",
        "Holds",
        "Waste",
        "Simulated",
        "Violations",
        "p99.9, ms",
        "Minute peak",
        "Writes/s",
    ];
    heading("Open loop, live", &columns);
    let mut wastes: BTreeMap<String, Vec<f64>> = BTreeMap::new();
    for workload in workloads::all(options)?.iter().take(if options.full {
        usize::MAX
    } else {
        QUICK_WORKLOADS
    }) {
        for (lane, (arm, score)) in play(workload, options)?.into_iter().enumerate().skip(1) {
            let name = if lane == 4 { "best other rival".into() } else { arm.name };
            wastes.entry(name).or_default().push(score.waste);
        }
    }
    heading("Waste, as a geometric mean over the workloads", &["Arm", "Waste"]);
    wastes.iter().for_each(|(name, wastes)| row(&[name.clone(), percent(geometric_mean(wastes))]));
    Ok(())
}

fn play(workload: &Workload, options: &Options) -> Result<Vec<(Arm, Score)>> {
    let (cost, slo) = (workload.measured_cost()?, workload.slo);
    let (scenario, tier_slo) = workload.scenario(cost);
    let scenario = Scenario { hybrid: Tree::discover()?.v1_cpu.is_some(), ..scenario };
    let mut arms = sweep(
        &["no-limit", "trimtab", "bank-tracker", PUBLISHED[0]],
        &scenario,
        tier_slo,
        options.seeds(),
    );
    let others = sweep(&PUBLISHED[1..], &scenario, tier_slo, options.seeds()).into_iter();
    let rank = |score: &Score| (!score.holds(&arms[0].1, tier_slo), (score.waste * 1e6) as i64);
    arms.push(others.min_by_key(|(_, score)| rank(score)).context("no rivals")?);

    let mut scores = vec![Vec::new(); arms.len()];
    for seed in options.seeds() {
        let pace = Pace::Open(workload.trace(cost).arrivals(*seed));
        let services = arms.iter().map(|_| workload.kind.start()).collect::<Result<Vec<_>>>()?;
        let runs = together(&arms, |lane, (arm, _)| {
            live::run(arm, lane, &services[lane], slo, pace.clone(), WARM_UP)
        })?;
        scores
            .iter_mut()
            .zip(&runs)
            .for_each(|(scores, tiers)| scores.push(live::score(tiers, slo)));
        if *seed == 1 {
            let drawn: Vec<_> = arms
                .iter()
                .zip(&runs)
                .skip(1)
                .map(|((arm, _), tiers)| (arm.name.as_str(), &tiers[0]))
                .collect();
            let svg = trimtab::plot::draw(&format!("{}, live", workload.label()), slo, &drawn)?;
            std::fs::write(options.out.join(workload.name).with_extension("svg"), svg)?;
        }
    }
    let medians: Vec<_> = scores.iter().map(|scores| Score::combine(scores, median)).collect();
    for (((arm, simulated), scores), middle) in arms.iter().zip(&scores).zip(&medians) {
        row(&[
            if arm.name == "no-limit" {
                format!("{}; uses {}", workload.label(), middle.used)
            } else {
                String::new()
            },
            arm.name.clone(),
            arm.setting.clone(),
            if middle.holds(&medians[0], slo) { "yes" } else { "**no**" }.into(),
            spread(scores.iter().map(|score| score.waste), |waste| {
                format!("{:.0}%", 100.0 * waste)
            }),
            format!("{:.0}%", 100.0 * simulated.waste),
            spread(scores.iter().map(|score| score.violations), |share| {
                format!("{:.0}%", 100.0 * share)
            }),
            format!("{:.0}", middle.p999.0),
            format!("{:.2}", middle.minute_peak.0),
            format!("{:.2}", middle.writes_per_second),
        ]);
    }
    Ok(arms.into_iter().map(|(arm, _)| arm).zip(medians).collect())
}
