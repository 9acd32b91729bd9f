//! Services whose use of CPU comes in lumps: after an idle spell, or from a garbage collector.

use anyhow::Result;
use nix::sys::signal::Signal;
use std::fs;
use std::process::Command;
use std::time::Duration;
use trimtab_control::{Bandwidth, Cores, Limit, Slo, State};
use trimtab_rig::service::Work;
use trimtab_rig::{Dialect, Load, Meter, Pace, Scratch};
use trimtab_sim::{Score, Trace};
use trimtab_tests::servers::Server;
use trimtab_tests::*;

fn scored(scratch: &Scratch, load: Load, slo: Slo) -> Result<Score> {
    let (warm_up, meter) = (load.start.elapsed(), Meter::start(scratch)?);
    let exchanges = load.finish()?;
    Ok(record(meter.finish()?, &exchanges, warm_up)?.score(slo))
}

#[test]
#[ignore = "needs root"]
fn an_idle_spell_then_fifty_times_the_load_fails_no_health_check() -> Result<()> {
    let ((scratch, address), slo) = (built_in(scratch()?)?, "p90 < 25ms");
    let agent = Agent::enforce(&scratch, slo, "")?;
    let checks = Load::start(address, Dialect::http("/healthz"), steady(5.0, 45.0));
    let mut times = Trace(vec![(12.0, 10.0), (18.0, 0.0), (4.0, 500.0), (11.0, 10.0)]).arrivals(1);
    // Then twenty threads at once, now and then, at a low mean.
    times.extend([38, 41, 44].into_iter().flat_map(|second| [Duration::from_secs(second); 20]));
    times.sort();
    let load = Load::start(address, Work::cpu(ms(1)).dialect(), Pace::Open(times));
    pause(29.0);
    assert!(
        (Limit::At(Cores(0.01))..Limit::At(Cores(0.1))).contains(&scratch.bandwidth()?.limit()),
        "{}",
        agent.log()
    );
    let score = scored(&scratch, load, slo.parse()?)?;
    let slowest_check = checks.finish()?.iter().map(|check| check.done - check.due).max();
    println!("{score:?}, slowest check {slowest_check:?}");
    assert!(
        score.violations == 0.0 && score.p999.0 < 100.0 && slowest_check < Some(ms(100)),
        "{}",
        agent.log()
    );
    Ok(())
}

/// Runs near a whole core, restarts while squeezed, and runs again.
fn survives_collection_and_a_restart(server: Server, line: &str) -> Result<()> {
    let (mut server, slo) = (server.run(line)?, "p99 < 250ms");
    let processors = fs::read_to_string(server.path("log"))?;
    let agent = Agent::enforce(&server.scratch, slo, "")?;
    let mut rate = 100.0;
    let load = Load::start(server.address, Dialect::http("/"), steady(rate, 60.0));
    rate *= 0.95 / agent.await_limit()?.cpu.used_cores.0;
    drop(load);
    let score = scored(
        &server.scratch,
        Load::start(server.address, Dialect::http("/"), steady(rate, 20.0)),
        slo.parse()?,
    )?;
    println!("{line}: {score:?}");
    assert!(score.violations == 0.0 && score.billed.0 < 1.8, "{}", agent.log());

    eventually("a squeeze", || Ok(server.scratch.bandwidth()?.limit() < Limit::At(Cores(0.9))))?;
    server.scratch.signal(Signal::SIGKILL)?;
    within(ms(300), "the originals", || Ok(server.scratch.bandwidth()? == Bandwidth::UNLIMITED))?;
    server = server.run(line)?;
    assert_eq!(fs::read_to_string(server.path("log"))?, processors);
    let _load = Load::start(server.address, Dialect::http("/"), steady(100.0, 60.0));
    agent.await_limit()?;
    pause(5.0);
    assert_eq!(
        agent.report()?.state,
        State::Meeting,
        "its warm-up was taken for the usual: {}",
        agent.log()
    );
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_jvm_holds_its_target_and_restarts_under_its_original_limits() -> Result<()> {
    let server = Server::prepare()?;
    fs::write(server.path("Garbage.java"), include_str!("../../fixtures/Garbage.java"))?;
    survives_collection_and_a_restart(
        server,
        "java -Xmx1g -Dsun.net.httpserver.nodelay=true -Dsun.net.httpserver.maxIdleConnections=1000 Garbage.java $PORT",
    )
}

#[test]
#[ignore = "needs root"]
fn a_go_service_holds_its_target_and_restarts_under_its_original_limits() -> Result<()> {
    let server = Server::prepare()?;
    fs::write(server.path("garbage.go"), include_str!("../../fixtures/garbage.go"))?;
    output(
        Command::new("go")
            .args(["build", "garbage.go"])
            .env("CGO_ENABLED", "0")
            .current_dir(server.folder.path()),
    )?;
    survives_collection_and_a_restart(server, "./garbage $PORT")
}
