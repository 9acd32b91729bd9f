//! Services that share one core, with each other or with best-effort work.

use crate::{Options, heading, row, together};
use anyhow::Result;
use std::time::Duration;
use trimtab::table::percent;
use trimtab_control::Slo;
use trimtab_rig::service::Work;
use trimtab_rig::{Load, Meter, Pace, Scratch};
use trimtab_sim::{Record, Trace, percentile};
use trimtab_tests::{Agent, built_in, hog, ms, pin, record, scratch, service};

const WARM_UP: Duration = Duration::from_secs(5);
const WEIGHTS_ONLY: &str = "mode = \"enforce\"\ncpu = { limit = false }";
/// A request's milliseconds, and the target. Each service brings a third of the load.
const NEIGHBOURS: [(u64, &str); 3] = [(1, "p99 < 10ms"), (10, "p99 < 500ms"), (10, "p99 < 500ms")];

fn pinned(cpu: usize) -> Result<(Scratch, std::net::SocketAddr)> {
    let (scratch, address) = built_in(scratch()?)?;
    pin(&scratch, cpu).map(|()| (scratch, address))
}

fn play(
    (scratch, address): &(Scratch, std::net::SocketAddr),
    cost: Duration,
    cores: f64,
    seconds: f64,
    seed: u64,
) -> Result<Record> {
    let trace = Trace(vec![(WARM_UP.as_secs_f64() + seconds, cores / cost.as_secs_f64())]);
    let load = Load::start(*address, Work::cpu(cost).dialect(), Pace::Open(trace.arrivals(seed)));
    std::thread::sleep(WARM_UP);
    let meter = Meter::start(scratch)?;
    let exchanges = load.finish()?;
    record(meter.finish()?, &exchanges, WARM_UP)
}

fn p99(record: &Record) -> Duration {
    percentile(&mut record.requests.iter().map(|(_, latency)| *latency).collect::<Vec<_>>(), 99.0)
        .unwrap_or_default()
}

/// The services share CPU 0, and the clients and the agent are left the other.
pub fn density(options: &Options) -> Result<()> {
    heading(
        "Three services on one core, live",
        &["Arm", "Load", "p99 of each", "All meet their targets"],
    );
    for (steered, loads) in [(false, [0.3, 0.4, 0.5, 0.6]), (true, [0.6, 0.7, 0.8, 0.9])] {
        let services = [pinned(0)?, pinned(0)?, pinned(0)?];
        let tables = services
            .iter()
            .zip(NEIGHBOURS)
            .map(|((scratch, _), (_, slo))| service(scratch, slo, WEIGHTS_ONLY));
        let _agent = steered.then(|| Agent::start(&tables.collect::<String>())).transpose()?;
        for load in loads {
            let seconds = if options.full { 15.0 } else { 5.0 };
            let runs = together(&NEIGHBOURS, |at, (cost, slo)| {
                let p99 = p99(&play(&services[at], ms(*cost), load / 3.0, seconds, at as u64)?);
                Ok((p99, p99 <= slo.parse::<Slo>()?.target))
            })?;
            let tails: Vec<_> = runs.iter().map(|(p99, _)| format!("{p99:.1?}")).collect();
            let meets = if runs.iter().all(|(_, meets)| *meets) { "yes" } else { "no" };
            row(&[
                if steered { "trimtab" } else { "equal weights" }.into(),
                percent(load),
                tails.join(", "),
                meets.into(),
            ]);
        }
    }
    Ok(())
}

pub fn best_effort() -> Result<()> {
    heading(
        "A service beside four busy loops on one core, live",
        &["Arm", "p99", "Violations", "The loops' share of what is left"],
    );
    for steered in [false, true] {
        let (web, mut batch, slo) = (pinned(0)?, scratch()?, "p99 < 5ms");
        (0..4).try_for_each(|_| hog(&mut batch, None))?;
        trimtab_tests::pause(0.2);
        pin(&batch, 0)?;
        let config = format!(
            "{}[[best_effort]]\ncgroup = {:?}",
            service(&web.0, slo, "mode = \"enforce\""),
            batch.name
        );
        let _agent = steered.then(|| Agent::start(&config)).transpose()?;
        let (before, start) = (batch.used()?, std::time::Instant::now());
        let run = play(&web, ms(1), 0.3, 15.0, 1)?;
        let (score, theirs) =
            (run.score(slo.parse()?), (batch.used()? - before).div_duration_f64(start.elapsed()));
        let arm = if steered { "trimtab" } else { "equal weights" };
        row(&[
            arm.into(),
            format!("{:.1?}", p99(&run)),
            percent(score.violations),
            percent(theirs / (1.0 - score.used.0)),
        ]);
    }
    Ok(())
}
