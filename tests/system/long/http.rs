//! What real HTTP traffic does to a naive timer, through nginx.

use super::{assert_agrees, latency};
use anyhow::Result;
use nix::sys::signal::Signal;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};
use trimtab_control::{Cores, Millis, State};
use trimtab_rig::{Dialect, Load, Pace};
use trimtab_tests::clients::{curl, h2load, timed};
use trimtab_tests::servers::Nginx;
use trimtab_tests::*;

fn send(nginx: &Nginx, bytes: &[u8]) -> Result<TcpStream> {
    let mut stream = Dialect::http("/").connect(nginx.server.address)?;
    stream.write_all(bytes)?;
    Ok(stream)
}

fn url(nginx: &Nginx, path: &str) -> String {
    format!("http://{}{path}", nginx.server.address)
}

#[test]
#[ignore = "needs root"]
fn pipelined_requests_are_each_counted_and_timed() -> Result<()> {
    let nginx = Nginx::start()?;
    let agent = Agent::observe(&nginx.server.scratch, "p99 < 1s")?;
    let mut client = Vec::new();
    for _ in 0..5 {
        let (mut stream, start) =
            (send(&nginx, &Dialect::http("/backend/sleep/10").request.repeat(16))?, Instant::now());
        let reply_alone = Dialect { request: Vec::new(), ..Dialect::http("/") };
        for _ in 0..16 {
            reply_alone.call(&mut stream)?;
            client.push(start.elapsed());
        }
    }
    assert_agrees(&agent.settled()?, &client)
}

#[test]
#[ignore = "needs root"]
fn idle_time_is_not_latency_and_aborts_block_shrinking() -> Result<()> {
    let nginx = Nginx::start()?;
    let agent = Agent::enforce(&nginx.server.scratch, "p50 < 1s", "")?;
    let client = timed(
        nginx.server.address,
        Dialect::http("/backend/sleep/10"),
        Pace::Open(vec![ms(0), ms(1500), ms(3000)]),
    )?;
    assert_agrees(&agent.settled()?, &client)?;
    let _load = Load::start(nginx.server.address, Dialect::http("/"), steady(50.0, 30.0));
    for _ in 0..100 {
        let stream = send(&nginx, &Dialect::http("/backend/sleep/500").request)?;
        pause(0.1);
        socket2::SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
    }
    let report = agent.await_state(State::Unknown, "aborted")?;
    assert_eq!((report.cpu.limit_cores, agent.settled()?.traffic.aborts_total), (None, 100));
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn handshakes_and_tickets_are_not_replies() -> Result<()> {
    let nginx = Nginx::start()?;
    let urls = vec![format!("https://{}/backend/sleep/50", nginx.tls); 5];
    for version in ["--tls-max 1.2", "--tlsv1.3"] {
        let agent = Agent::observe(&nginx.server.scratch, "p99 < 1s")?;
        let mut client = curl(version, &urls)?;
        for _ in 0..10 {
            client.extend(curl(version, &urls[..1])?);
        }
        let report = agent.settled()?;
        assert_agrees(&report, &client)?;
        assert_eq!((report.requests_total, report.traffic.aborts_total), (15, 0), "{version}");
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn http2_inside_tls_is_unknown() -> Result<()> {
    let nginx = Nginx::start()?;
    let urls = [5, 200].map(|sleep| format!("https://{}/backend/sleep/{sleep}", nginx.tls_h2));
    let clients: [&dyn Fn() -> Result<Vec<Duration>>; 3] =
        [&|| h2load("-n 100 -c 2 -m 10", &urls), &|| curl("--http2", &urls), &|| {
            curl("--http2 --tls-max 1.2", &urls)
        }];
    for client in clients {
        let agent = Agent::observe(&nginx.server.scratch, "p99 < 1s")?;
        client()?;
        let report = agent.settled()?;
        assert!(report.state == State::Unknown && report.latency_ms.is_none(), "{report:#?}");
        assert_eq!(report.traffic.protocols[0], "multiplexed-tls");
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn streams_and_long_polls_are_counted_apart_and_buy_nothing() -> Result<()> {
    let nginx = Nginx::start()?;
    nginx.server.scratch.set_bandwidth(cores(0.2))?;
    let agent = Agent::enforce(
        &nginx.server.scratch,
        "p99 < 50ms",
        "cpu = { max = 2 }\nexclude = { paths = [\"/backend/poll\"] }",
    )?;
    let upgrade = b"GET /backend/socket/100 HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n";
    let mut socket = send(&nginx, upgrade)?;
    let _streams = [
        send(&nginx, &Dialect::http("/backend/events/100").request)?,
        send(&nginx, &Dialect::http("/backend/feed/100").request)?,
    ];
    let _polls = Load::start(
        nginx.server.address,
        Dialect::http("/backend/poll/2000"),
        Pace::Closed(vec![(20, ms(30_000))]),
    );
    socket.read_exact(&mut [0; 20]).and_then(|()| socket.write_all(b"\x81\x82maskhi"))?;
    let client =
        timed(nginx.server.address, Dialect::http("/backend/sleep/10"), steady(50.0, 12.0))?;
    let report = agent.settled()?;
    assert_agrees(&report, &client)?;
    assert_eq!((report.state, report.traffic.streams_total), (State::Meeting, 3));
    assert!(
        report.traffic.excluded_total >= 100 && report.cpu.limit_cores <= Some(Cores(0.2)),
        "{report:#?}"
    );
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn health_checks_hide_no_breach_and_alone_are_idle() -> Result<()> {
    let nginx = Nginx::start()?;
    let exclude =
        format!("exclude = {{ ports = [{}], peers = [\"127.0.0.2\"] }}", nginx.tls_h2.port());
    let agent = Agent::start(&service(&nginx.server.scratch, "p90 < 100ms", &exclude))?;
    let _checks = Load::start(nginx.server.address, Dialect::http("/healthz"), steady(20.0, 30.0));
    curl("--http1.1", &[format!("https://{}/healthz", nginx.tls_h2)])?;
    curl("--http1.1 --interface 127.0.0.2", &[format!("https://{}/healthz", nginx.tls)])?;
    pause(3.0);
    let report = agent.report()?;
    assert!(
        report.state == State::Idle
            && report.requests_total == 0
            && report.traffic.health_checks_total > 20,
        "{report:#?}"
    );
    curl("", &vec![url(&nginx, "/backend/sleep/400"); 3])?;
    assert_eq!(agent.settled()?.state, State::Breaching);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn failures_that_tls_hides_cause_no_shrinking() -> Result<()> {
    let nginx = Nginx::start()?;
    let (agent, urls) = (
        Agent::enforce(&nginx.server.scratch, "p90 < 1s", "")?,
        [format!("https://{}/gzip/text", nginx.tls)],
    );
    let load = std::thread::spawn(move || {
        h2load("--h1 -H accept-encoding:gzip -n 4400 -c 4 --rps 50", &urls)
    });
    agent.await_limit()?;
    pause(2.0);
    let before = agent.report()?.cpu.used_cores;
    std::fs::write(nginx.server.path("failing"), "")?;
    agent.await_state(State::Unknown, "CPU for each request fell")?;
    pause(7.0);
    let report = agent.report()?;
    assert!(
        report.cpu.limit_cores.is_some_and(|limit| limit.0 > 0.9 * before.0),
        "it used {before}: {report:#?}"
    );
    assert!(load.join().is_ok_and(|result| result.is_ok()));
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn the_accept_queue_counts_and_a_frozen_server_is_breaching() -> Result<()> {
    for options in ["backlog=3", "backlog=3 deferred"] {
        let nginx = Nginx::with(options)?;
        let agent = Agent::observe(&nginx.server.scratch, "p50 < 100ms")?;
        nginx.server.scratch.signal(Signal::SIGSTOP)?;
        let load = Load::start(
            nginx.server.address,
            Dialect::http("/"),
            Pace::Open(vec![ms(0), ms(10), ms(20), ms(30)]),
        );
        agent.await_state(State::Breaching, "4 requests unanswered")?;
        nginx.server.scratch.signal(Signal::SIGCONT)?;
        let client: Vec<_> = load.finish()?.iter().map(|each| each.done - each.sent).collect();
        assert_agrees(&agent.settled()?, &client)?;
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_reply_is_timed_to_its_last_byte() -> Result<()> {
    let nginx = Nginx::start()?;
    let upload =
        format!("-H Expect:100-continue --data-binary @{}", nginx.server.path("text").display());
    for (options, path) in [
        ("", "/slowly/megabyte"),
        ("", "/slowly-written/megabyte"),
        ("", "/backend/early/200"),
        (&upload, "/backend/sleep/100"),
    ] {
        let agent = Agent::observe(&nginx.server.scratch, "p99 < 1s")?;
        let client = curl(options, &vec![url(&nginx, path); 3])?;
        assert!(super::mean(&client) > Millis(90.0), "{path} was to be slow");
        assert_agrees(&agent.settled()?, &client)?;
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_slow_uploader_buys_no_cpu() -> Result<()> {
    let nginx = Nginx::start()?;
    nginx.server.scratch.set_bandwidth(cores(0.1))?;
    let agent = Agent::enforce(&nginx.server.scratch, "p50 < 50ms", "cpu = { max = 2 }")?;
    let mut stream = send(
        &nginx,
        b"POST /backend/sleep/10 HTTP/1.1\r\nHost: localhost\r\nContent-Length: 30\r\n\r\n",
    )?;
    for _ in 0..29 {
        pause(0.1);
        stream.write_all(b"x")?;
    }
    assert_ne!(agent.report()?.state, State::Breaching);
    Dialect { request: b"x".into(), ..Dialect::http("/") }.call(&mut stream)?;
    let report = agent.settled()?;
    assert!(
        latency(&report)?.mean < Millis(50.0) && report.cpu.limit_cores == Some(Cores(0.1)),
        "{report:#?}"
    );
    Ok(())
}
