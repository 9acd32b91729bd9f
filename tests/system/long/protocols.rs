//! Multiplexing, batches, roles and limits, with each protocol's own client.

use super::{assert_agrees, latency};
use crate::Loaded;
use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::process::Command;
use trimtab_control::{Millis, State};
use trimtab_rig::{Dialect, Load};
use trimtab_tests::clients::{grpc, h2load, pgbench, redis_benchmark};
use trimtab_tests::servers::{Nginx, Server};
use trimtab_tests::*;

#[test]
#[ignore = "needs root"]
fn each_command_in_a_redis_batch_counts() -> Result<()> {
    let redis = Server::redis()?;
    let agent = Agent::observe(&redis.scratch, "p99 < 1s")?;
    redis_benchmark(&redis, "-t set,get,lpush,lrange_100 -n 16000 -c 10 -P 16 -d 300")?;
    let report = agent.settled()?;
    // It fills the list again before it reads ranges, and asks for two settings at the start.
    assert_eq!(
        [report.requests_total, latency(&report)?.samples],
        [5 * 16_000 + 2; 2],
        "{report:#?}"
    );
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn interleaved_calls_are_timed_by_stream() -> Result<()> {
    let nginx = Nginx::start()?;
    let agent = Agent::observe(&nginx.server.scratch, "p99 < 1s")?;
    let client = h2load(
        "-n 200 -c 1 -m 10",
        &[5, 5, 5, 200].map(|sleep| format!("http://{}/backend/sleep/{sleep}", nginx.h2c)),
    )?;
    let report = agent.settled()?;
    assert_agrees(&report, &client)?;
    assert!(latency(&report)?.p50 < Some(Millis(10.0)));

    let server = Server::grpc()?;
    let agent = Agent::observe(&server.scratch, "p99 < 1s")?;
    let client = grpc(&server, 40, &["5", "5", "5", "200"])?;
    let report = agent.settled()?;
    assert_agrees(&report, &client)?;
    assert!(latency(&report)?.p50 < Some(Millis(10.0)));
    assert_eq!((report.traffic.streams_total, report.traffic.aborts_total), (1, 0));
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_grpc_error_under_status_200_is_an_error() -> Result<()> {
    let server = Server::grpc()?;
    let agent = Agent::enforce(&server.scratch, "p50 < 1s", "")?;
    grpc(&server, 250, &["1", "-1"])?;
    let report = agent.settled()?;
    assert_eq!(
        (report.state, report.traffic.errors_total, report.cpu.limit_cores),
        (State::Unknown, 250, None)
    );
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn connections_older_than_the_agent_are_measured_the_right_way_round() -> Result<()> {
    let (nginx, dialect) = (Nginx::start()?, Dialect::http("/backend/sleep/20"));
    let mut stream = dialect.connect(nginx.server.address)?;
    dialect.call(&mut stream)?;
    let urls = [format!("http://{}/backend/sleep/20", nginx.h2c)];
    let multiplexed = std::thread::spawn(move || h2load("-n 200 -c 1 -m 4 --rps 50", &urls));
    pause(0.5);
    let agent = Agent::observe(&nginx.server.scratch, "p99 < 1s")?;
    (0..20).try_for_each(|_| dialect.call(&mut stream).map(drop))?;
    assert!(multiplexed.join().is_ok_and(|result| result.is_ok()));
    let report = agent.settled()?;
    // nginx's connections to its backend are as old, and each request makes one call on them.
    assert!(
        report.traffic.outbound_calls_total.abs_diff(report.requests_total) <= 4,
        "{report:#?}"
    );
    assert!(
        (20.0..23.0).contains(&latency(&report)?.mean.0) && report.requests_total > 100,
        "{report:#?}"
    );
    assert_eq!(report.traffic.protocols, ["http2", "http1"]);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_server_that_speaks_first_is_still_the_server() -> Result<()> {
    let server = Server::mariadb()?;
    let agent = Agent::observe(&server.scratch, "p99 < 1s")?;
    let mut client = Command::new("mariadb");
    client.args([
        "--no-defaults",
        "--skip-ssl",
        "--force",
        "-h",
        "127.0.0.1",
        "-P",
        &server.port(),
        "-e",
    ]);
    output(
        client.arg(
            "SELECT SLEEP(0.1); SELECT SLEEP(0.1), seq FROM mysql.seq_1_to_2; SELECT nonsense",
        ),
    )
    .err()
    .context("the last statement was to fail")?;
    let report = agent.settled()?;
    let (timed, traffic) = (latency(&report)?, &report.traffic);
    assert!((295.0..330.0).contains(&(timed.mean.0 * timed.samples as f64)), "{report:#?}");
    assert_eq!(
        (traffic.errors_total, traffic.aborts_total, traffic.outbound_calls_total),
        (1, 0, 0)
    );
    assert_eq!(traffic.protocols, ["mysql"]);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn postgres_counts_once_in_each_query_mode() -> Result<()> {
    let server = Server::postgres()?;
    // A prepared statement takes one more round trip on each connection.
    for (mode, requests) in [("simple", 400), ("extended", 400), ("prepared", 404)] {
        let agent = Agent::observe(&server.scratch, "p99 < 1s")?;
        pgbench(&server, &format!("-M {mode} -c 4 -t 100"))?;
        let report = agent.settled()?;
        assert_eq!(
            [report.requests_total, latency(&report)?.samples, report.traffic.aborts_total],
            [requests, requests, 0],
            "{mode}"
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn ten_thousand_open_connections_are_all_measured() -> Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let (redis, dialect) = (Server::redis()?, Dialect::redis(&["INCR", "counter"]));
    let agent = Agent::observe(&redis.scratch, "p99 < 1s")?;
    let open = |_| {
        dialect
            .connect(redis.address)
            .and_then(|mut stream| dialect.call(&mut stream).map(|_| stream))
    };
    let mut streams = (0..10_000).map(open).collect::<Result<Vec<_>, _>>()?;
    streams.iter_mut().try_for_each(|stream| dialect.call(stream).map(drop))?;
    let report = agent.settled()?;
    assert_eq!(
        [report.requests_total, latency(&report)?.samples, report.traffic.lost_total],
        [20_000, 20_000, 0]
    );
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_full_stream_table_counts_what_it_loses_and_blocks_shrinking() -> Result<()> {
    let nginx = Nginx::start()?;
    let agent = Agent::enforce(&nginx.server.scratch, "p50 < 5s", "")?;
    let sent = h2load("-n 8000 -c 1 -m 400", &[format!("http://{}/backend/sleep/500", nginx.h2c)])?
        .len() as u64;
    let report = agent.settled()?;
    assert!(report.state == State::Unknown && report.reason.contains("lost"), "{report:#?}");
    assert_eq!(
        (report.requests_total + report.traffic.lost_total, report.cpu.limit_cores),
        (sent, None)
    );
    Ok(())
}

/// The JSON that `bpftool` prints.
fn bpftool(arguments: &str) -> Result<serde_json::Value> {
    Ok(serde_json::from_str(&output(
        Command::new("bpftool").arg("-j").args(arguments.split(' ')),
    )?)?)
}

/// The ids of the agent's own BPF objects of one kind, from its open descriptors.
fn held(agent: &Agent, key: &str, having: &str) -> Result<Vec<String>> {
    let infos = std::fs::read_dir(format!("/proc/{}/fdinfo", agent.pid()?))?
        .flatten()
        .flat_map(|entry| std::fs::read_to_string(entry.path()));
    let id = |info: String| {
        info.lines().find_map(|line| Some(line.strip_prefix(key)?.trim().to_owned()))
    };
    Ok(infos.filter(|info| info.contains(having)).filter_map(id).collect())
}

#[test]
#[ignore = "needs root"]
fn a_detached_probe_is_reported_and_the_limit_holds() -> Result<()> {
    let (loaded, agent) = Loaded::squeezed()?;
    for link in held(&agent, "link_id:", "cgroup_id:")? {
        bpftool(&format!("link detach id {link}"))?;
    }
    agent.await_state(State::Unknown, "detached")?;
    let limit = loaded.scratch.bandwidth()?.limit();
    drop(loaded.load);
    pause(6.0);
    assert!(loaded.scratch.bandwidth()?.limit() >= limit);
    assert_eq!(agent.warnings("detached"), 1, "{}", agent.log());
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn no_payload_reaches_a_readable_map_the_log_or_the_status() -> Result<()> {
    let nginx = Nginx::with("deferred")?;
    let agent = Agent::observe(&nginx.server.scratch, "p99 < 1s")?;
    Load::start(nginx.server.address, Dialect::http("/?zqzqzqzq"), steady(100.0, 1.0)).finish()?;
    let mut seen = format!("{}{:?}", agent.log(), agent.settled()?);
    let maps = held(&agent, "map_id:", "map_type:")?;
    for map in &maps {
        // Raw, so that payload in any field would show as a run of bytes.
        let dump = Command::new("bpftool").args(["-j", "map", "dump", "id", map]).output()?;
        seen += &String::from_utf8_lossy(&dump.stdout);
    }
    assert!(maps.len() > 8 && seen.contains("\"0x00\""));
    assert!(!seen.contains("zqzq") && !seen.contains(r#""0x7a","0x71","0x7a""#));
    Ok(())
}
