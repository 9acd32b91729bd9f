//! The default tuning holds targets on real services.

use anyhow::{Context, Result};
use std::process::Command;
use std::time::{Duration, Instant};
use trimtab_rig::service::Work;
use trimtab_rig::{Load, Meter, Pace};
use trimtab_sim::Trace;
use trimtab_tests::clients::redis_benchmark;
use trimtab_tests::servers::Server;
use trimtab_tests::*;

#[test]
#[ignore = "needs root"]
fn stepped_open_loop_load_is_held_with_little_waste() -> Result<()> {
    let ((scratch, address), slo, learning) =
        (built_in(scratch()?)?, "p99 < 25ms", Duration::from_secs(20));
    let agent = Agent::enforce(&scratch, slo, "")?;
    // An emulated guest adds to each request's cost, so it gets less of both.
    let (low, cost) = if in_guest() { (50.0, ms(1)) } else { (80.0, Duration::from_micros(1500)) };
    let trace =
        Trace([low, 3.0 * low, low, 3.0 * low].map(|rate| (25.0, rate)).into()).after_warm_up(20.0);
    let load = Load::start(address, Work::cpu(cost).dialect(), Pace::Open(trace.arrivals(3)));
    std::thread::sleep(learning);
    let meter = Meter::start(&scratch)?;
    let exchanges = load.finish()?;
    let score = record(meter.finish()?, &exchanges, learning)?.score(slo.parse()?);
    println!("{score:?}\n{:?}", agent.report()?.model);
    assert!(score.violations <= 0.05 && score.waste < 0.4);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_closed_loop_client_is_slowed_to_its_target_on_the_mean() -> Result<()> {
    let redis = Server::redis()?;
    let run = |requests: f64| {
        let (used, start) = (redis.scratch.used()?, Instant::now());
        let (rate, mean) = redis_benchmark(&redis, &format!("-t get -c 50 -n {requests:.0}"))?;
        anyhow::Ok((rate, mean, (redis.scratch.used()? - used).div_duration_f64(start.elapsed())))
    };
    let (rate, unlimited_mean, unlimited_use) = run(500_000.0)?;
    let target = 10 * unlimited_mean;
    let agent = Agent::enforce(&redis.scratch, &format!("mean < {}us", target.as_micros()), "")?;
    run(rate * 15.0)?;
    let (_, mean, used) = run(rate * 1.5)?;
    let share = mean.div_duration_f64(target);
    println!(
        "unlimited: {unlimited_mean:?} on {unlimited_use:.2} cores; held: {mean:?}, {share:.2} of the target, on {used:.2} cores"
    );
    assert!((0.7..=1.1).contains(&share) && used < unlimited_use / 2.0, "{}", agent.log());
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_kill_between_two_writes_leaves_the_exact_originals() -> Result<()> {
    let loaded = crate::Loaded::start()?;
    let mut agent = Agent::enforce(&loaded.scratch, crate::EASY, "")?;
    // The first limit has a new quota and a new burst. strace kills the agent at its second write.
    let mut strace = Command::new("strace");
    strace.args([
        "-e",
        "trace=write",
        "-e",
        "inject=write:signal=KILL:when=2",
        "-p",
        &agent.pid()?.to_string(),
    ]);
    for file in std::fs::read_dir(loaded.scratch.cpu_folder())? {
        strace.arg("-P").arg(file?.path());
    }
    let traced = String::from_utf8(strace.output()?.stderr)?;
    assert!(
        traced.matches("write(").count() == 2 && traced.contains("killed by SIGKILL"),
        "{traced}"
    );
    within(ms(5000), "the originals", || Ok(agent.ended()?.is_some() && loaded.is_original()?))
}

#[test]
#[ignore = "needs root"]
fn the_demo_ends_in_time_and_beats_a_fixed_limit() -> Result<()> {
    let start = Instant::now();
    let json: serde_json::Value =
        serde_json::from_str(&output(Command::new(built("trimtab")?).args(["demo", "--json"]))?)?;
    let waste = |arm: &str| json[arm]["waste"].as_f64().context("no waste");
    assert!(
        start.elapsed() < Duration::from_secs(90) && waste("trimtab")? < waste("fixed_peak")? / 2.0,
        "{json}"
    );
    Ok(())
}
