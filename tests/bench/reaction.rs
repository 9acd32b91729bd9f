//! How fast trimtab answers a step in load, and whether one tuning fits very different services.

use crate::workloads::{Kind, Running};
use crate::{Options, heading, live, row, spread, together};
use anyhow::Result;
use std::time::{Duration, Instant};
use trimtab::table::percent;
use trimtab_control::policy::Parts;
use trimtab_control::{Millis, Slo};
use trimtab_rig::Pace;
use trimtab_sim::Trace;
use trimtab_sim::contest::Arm;
use trimtab_tests::{Agent, ms, output, scratch};

const WARM_UP: Duration = Duration::from_secs(15);

fn run(
    running: &Running,
    lane: usize,
    arm: &Arm,
    slo: Slo,
    trace: &Trace,
    seed: u64,
) -> Result<trimtab_sim::Record> {
    let pace = Pace::Open(trace.after_warm_up(WARM_UP.as_secs_f64()).arrivals(seed));
    Ok(live::run(arm, lane, running, slo, pace, WARM_UP)?.remove(0))
}

pub fn step_in_load(options: &Options) -> Result<()> {
    let (slo, arm): (Slo, _) = ("p99 < 25ms".parse()?, Arm::trimtab("trimtab", Parts::ALL));
    let (mut covered, mut recovered, mut worst) = (Vec::new(), Vec::new(), Vec::new());
    // Each run's step comes while the others are calm.
    let runs = together(options.seeds(), |lane, seed| {
        let at = 3.0 + 4.0 * lane as f64;
        let record = run(
            &Kind::KnownCost(ms(1)).start()?,
            0,
            &arm,
            slo,
            &Trace(vec![(at, 80.0), (3.0, 400.0)]),
            *seed,
        )?;
        Ok((Duration::from_secs_f64(at), record))
    })?;
    for (at, record) in runs {
        let after = || record.requests.iter().filter(|(due, _)| *due >= at);
        let last_slow = after()
            .filter(|(_, latency)| *latency > slo.target)
            .map(|(due, latency)| *due + *latency)
            .max();
        covered.push(until_covered(&record, at, 400.0));
        recovered.push(last_slow.unwrap_or(at) - at);
        worst.extend(after().map(|(_, latency)| *latency).max());
    }
    heading(
        "A step from 80 to 400 requests a second, live",
        &["Until the limit covers it, ms", "Until the last slow reply, ms", "Worst latency, ms"],
    );
    row(&[covered, recovered, worst].map(|times| {
        spread(times.into_iter().map(|time| Millis::from(time).0), |ms| format!("{ms:.0}"))
    }));
    Ok(())
}

/// The time from a step to so many requests a second until the limit is enough for them.
pub fn until_covered(record: &trimtab_sim::Record, at: Duration, rate: f64) -> Duration {
    let demand = rate * record.used.as_secs_f64() / record.requests.len() as f64;
    let covering = record.limits().find(|(_, to, cores)| *to > at && *cores >= demand);
    covering.map_or(record.span, |(from, ..)| from).saturating_sub(at)
}

pub fn range() -> Result<()> {
    heading(
        "One tuning for all, live",
        &["Service", "Target", "Arm", "Waste", "Violations", "p99.9"],
    );
    let arms = [Arm::trimtab("trimtab", Parts::ALL), Arm::no_limit()];
    for (cost, slo, rate, seconds) in
        [(Duration::from_micros(200), "p99 < 5ms", 400.0, 15.0), (ms(500), "p50 < 2s", 0.5, 30.0)]
    {
        let (slo, trace) = (slo.parse()?, Trace(vec![(seconds, rate), (seconds, 1.6 * rate)]));
        let scores = together(&arms, |lane, arm| {
            Ok(run(&Kind::KnownCost(cost).start()?, lane, arm, slo, &trace, 1)?.score(slo))
        })?;
        for (arm, score) in arms.iter().zip(scores) {
            row(&[
                format!("{cost:?}"),
                slo.to_string(),
                arm.name.clone(),
                percent(score.waste),
                percent(score.violations),
                score.p999.to_string(),
            ]);
        }
    }
    let times = together(&[true, false], |_, steered| job(*steered))?;
    heading("A job with no target, live", &["With trimtab", "With no limit"]);
    row(&times.iter().map(|time| format!("{time:.1?}")).collect::<Vec<_>>());
    Ok(())
}

/// Like training: it waits for data, computes, and does so again.
fn job(steered: bool) -> Result<Duration> {
    let scratch = scratch()?;
    let _agent = steered.then(|| Agent::enforce(&scratch, "", "")).transpose()?;
    let (epochs, start) = (
        "sleep 10; for epoch in 1 2 3 4 5; do head -c 2500M /dev/zero | md5sum; sleep 1.5; done",
        Instant::now(),
    );
    output(scratch.command("taskset").args([
        "-c",
        if steered { "0" } else { "1" },
        "sh",
        "-c",
        epochs,
    ]))?;
    Ok(start.elapsed() - Duration::from_secs(10))
}
