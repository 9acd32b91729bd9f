//! Each protocol's count and percentiles, against its client's. Each prints a row of the docs' table.

use super::{close, latency};
use anyhow::{Context, Result};
use std::time::Duration;
use trimtab_control::Millis;
use trimtab_rig::{Dialect, Scratch};
use trimtab_sim::percentile;
use trimtab_tests::clients::*;
use trimtab_tests::servers::{Nginx, Server};
use trimtab_tests::*;

fn compare(
    label: &str,
    protocol: &str,
    scratch: &Scratch,
    client: impl FnOnce() -> Result<Vec<Duration>>,
) -> Result<()> {
    let agent = Agent::observe(scratch, "p99 < 1s")?;
    let mut client = client()?;
    let report = agent.settled()?;
    let probe = latency(&report)?;
    let mut row = format!("| {label} | {} / {} |", probe.samples, client.len());
    let mut agrees = (probe.samples as f64 / client.len() as f64 - 1.0).abs() <= 0.01;
    for (percent, probe) in [(50.0, probe.p50), (90.0, probe.p90), (99.0, probe.p99)] {
        let (probe, client) = (
            probe.context("too few")?,
            Millis::from(percentile(&mut client, percent).context("none")?),
        );
        row += &format!(" {:.2} / {:.2} |", probe.0, client.0);
        agrees &= close(probe, client);
    }
    println!("{row}");
    assert!(agrees && report.traffic.protocols[0] == protocol, "{row}\n{report:#?}");
    Ok(())
}

/// A neighbour in the cgroup spends the quota, so the server stalls for 70 ms in each 100.
fn throttle(scratch: &mut Scratch) -> Result<()> {
    scratch.set_bandwidth(cores(0.3))?;
    hog(scratch, None)
}

/// A limit a tenth above what the load itself uses.
fn tight(label: &str, protocol: &str, server: &Server, work: Dialect) -> Result<()> {
    let before = server.scratch.used()?;
    timed(server.address, work.clone(), steady(200.0, 3.0))?;
    server
        .scratch
        .set_bandwidth(cores(1.1 * (server.scratch.used()? - before).as_secs_f64() / 3.0))?;
    compare(label, protocol, &server.scratch, || timed(server.address, work, steady(200.0, 12.0)))
}

#[test]
#[ignore = "needs root"]
fn nginx_and_redis_under_a_tight_limit() -> Result<()> {
    tight("nginx, gzip in chunks, tight limit", "http1", &Nginx::start()?.server, nginx_work())?;
    tight("Redis, a script, tight limit", "redis", &Server::redis()?, redis_work())
}

#[test]
#[ignore = "needs root"]
fn nginx_in_each_protocol() -> Result<()> {
    let mut nginx = Nginx::start()?;
    throttle(&mut nginx.server.scratch)?;
    let scratch = &nginx.server.scratch;
    compare("nginx, HTTP/1.1", "http1", scratch, || {
        timed(nginx.server.address, Dialect::http("/"), steady(300.0, 6.0))
    })?;
    compare("nginx, HTTP/2 (h2load)", "http2", scratch, || {
        h2load("-n 1500 -c 3 -m 50 --rps 83", &[format!("http://{}/", nginx.h2c)])
    })?;
    compare("nginx, TLS 1.3 (h2load)", "tls", scratch, || {
        h2load("--h1 -n 1500 -c 30 --rps 7.3", &[format!("https://{}/", nginx.tls)])
    })
}

#[test]
#[ignore = "needs root"]
fn caches() -> Result<()> {
    let mut redis = Server::redis()?;
    let set = || timed(redis.address, Dialect::redis(&["SET", "key", "value"]), steady(300.0, 6.0));
    compare("Redis, no limit", "redis", &redis.scratch, set)?;
    throttle(&mut redis.scratch)?;
    compare("Redis", "redis", &redis.scratch, set)?;
    let inline = Dialect::new("INCR counter\r\n", |reply| reply.ends_with(b"\n"));
    compare("Redis inline commands, as plain", "plain", &redis.scratch, || {
        timed(redis.address, inline, steady(300.0, 6.0))
    })?;
    drop(redis);
    let mut server = Server::memcached()?;
    throttle(&mut server.scratch)?;
    compare("memcached", "memcached", &server.scratch, || {
        timed(server.address, memcached(), steady(300.0, 6.0))
    })
}

#[test]
#[ignore = "needs root"]
fn databases() -> Result<()> {
    let mut server = Server::postgres()?;
    throttle(&mut server.scratch)?;
    compare("PostgreSQL (pgbench)", "postgres", &server.scratch, || {
        pgbench(&server, "-M extended -c 30 -R 200 -t 50")
    })?;
    drop(server);
    let mut server = Server::mariadb()?;
    throttle(&mut server.scratch)?;
    compare("MariaDB", "mysql", &server.scratch, || {
        timed(server.address, mysql(), steady(200.0, 6.0))
    })
}

#[test]
#[ignore = "needs root"]
fn grpc_calls() -> Result<()> {
    let server = Server::grpc()?;
    compare("gRPC, 10 to 200 ms calls, no limit", "grpc", &server.scratch, || {
        grpc(&server, 60, &["10", "20", "20", "50", "200"])
    })
}
