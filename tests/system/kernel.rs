//! The committed object gives right values, and a limit is written, on whichever kernel this is.

use crate::Loaded;
use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use trimtab_control::{Millis, State};
use trimtab_rig::service::Work;
use trimtab_rig::{Dialect, Load};
use trimtab_tests::servers::{Nginx, Server};
use trimtab_tests::*;

#[test]
#[ignore = "needs root"]
fn requests_are_counted_exactly_and_timed_within_the_client_s_times() -> Result<()> {
    let (nginx, redis) = (Nginx::start()?, Server::redis()?);
    let agent = Agent::start(
        &(service(&nginx.server.scratch, "p99 < 1s", "")
            + &service(&redis.scratch, "p99 < 1s", "")),
    )?;
    let urls = |scheme: &str, address| vec![format!("{scheme}://{address}/backend/sleep/40"); 10];
    let mut web = clients::timed(
        nginx.server.address,
        Dialect::http("/backend/sleep/40"),
        steady(20.0, 2.0),
    )?;
    web.extend(clients::curl("--http1.1", &urls("https", nginx.tls))?);
    web.extend(clients::curl("--http2-prior-knowledge", &urls("http", nginx.h2c)[..1])?);
    let cache = clients::timed(
        redis.address,
        Dialect::redis(&["SET", "key", "value"]),
        steady(100.0, 2.0),
    )?;
    agent.settled()?;
    let status = agent.status()?;
    assert!(status.probes.iter().all(|probe| probe.active), "{:?}", status.probes);
    assert_eq!(status.services[0].traffic.protocols, ["http1", "tls", "http2"]);
    for (report, client, least) in
        [(&status.services[0], web, 40.0), (&status.services[1], cache, 0.001)]
    {
        let latency = report.latency_ms.context("no latency")?;
        let client_mean =
            Millis::from(client.iter().sum::<std::time::Duration>() / client.len() as u32);
        println!(
            "{} requests: the probe's mean is {}, and the client's {client_mean}",
            client.len(),
            latency.mean
        );
        assert_eq!([report.requests_total, latency.samples], [client.len() as u64; 2]);
        assert!((least..=1.02 * client_mean.0).contains(&latency.mean.0), "{latency:?}");
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn throttling_and_contention_are_told_apart() -> Result<()> {
    let (tight, address) = built_in(scratch()?)?;
    tight.set_bandwidth(cores(0.05))?;
    let agent = Agent::observe(&tight, "p90 < 25ms")?;
    let load = Load::start(
        address,
        Work::cpu(ms(20)).dialect(),
        trimtab_rig::Pace::Closed(vec![(1, ms(60_000))]),
    );
    agent.await_report("some requests", |report| report.requests_total > 12)?;
    let report = agent.await_state(State::Breaching, "throttled")?;
    let waits = report.run_queue_ms.context("no run-queue delay")?;
    println!("throttled: latency {:?}, run queue {waits:?}", report.latency_ms);
    assert!(waits.mean < Millis(20.0), "a wait for the quota is 95 ms: {waits:?}");
    drop((load, agent));

    let ((ample, address), mut rivals) =
        (built_in(scratch()?)?, [scratch()?, scratch()?, scratch()?]);
    ample.set_bandwidth(cores(1.5))?;
    pin(&ample, 0)?;
    rivals.iter_mut().try_for_each(|rival| hog(rival, Some(0)))?;
    let agent = Agent::observe(&ample, "p90 < 25ms")?;
    let _load = Load::start(address, Work::cpu(ms(20)).dialect(), steady(5.0, 60.0));
    let report = agent.await_state(State::Breaching, "contention")?;
    println!("contended: latency {:?}, run queue {:?}", report.latency_ms, report.run_queue_ms);
    assert!(report.run_queue_ms.is_some_and(|waits| waits.mean > Millis(1.0)));
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_limit_is_written_follows_the_load_and_is_restored() -> Result<()> {
    let (loaded, mut agent) = Loaded::squeezed()?;
    let before = loaded.scratch.bandwidth()?.limit();
    let _more = Load::start(loaded.address, Work::cpu(ms(2)).dialect(), steady(120.0, 60.0));
    eventually("a raise", || Ok(loaded.scratch.bandwidth()?.limit() > before))?;
    assert!(agent.stop(Signal::SIGTERM)?.success());
    assert!(loaded.is_original()?);
    Ok(())
}
