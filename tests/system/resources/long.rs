//! What the shaper does to real traffic.

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};
use trimtab_control::State;
use trimtab_rig::service::Work;
use trimtab_rig::{Exchange, Load, Network};
use trimtab_sim::percentile;
use trimtab_tests::servers::Server;
use trimtab_tests::wired::{Wired, built_in_at};
use trimtab_tests::*;

/// What TCP, IP and Ethernet add to each full packet.
const OVERHEAD: f64 = 1514.0 / 1448.0;

/// In Mbit/s on the wire.
fn drain(stream: &mut TcpStream, span: Duration) -> Result<f64> {
    let (start, mut bytes, mut buffer) = (Instant::now(), 0, vec![0; 1 << 16]);
    while start.elapsed() < span {
        bytes += stream.read(&mut buffer)?;
    }
    Ok(OVERHEAD * 8e-6 * bytes as f64 / start.elapsed().as_secs_f64())
}

fn tail(exchanges: &[Exchange], percent: f64) -> Result<Duration> {
    let mut latencies: Vec<_> = exchanges.iter().map(|it| it.done - it.due).collect();
    percentile(&mut latencies, percent).context("no replies")
}

#[test]
#[ignore = "needs root"]
fn a_transfer_follows_each_new_rate_with_offloads_on() -> Result<()> {
    let wired = Wired::start()?;
    let table = |rate: f64| {
        let fixed = format!("min = \"{rate}Mbit\", max = \"{rate}Mbit\"");
        let more =
            format!("mode = \"enforce\"\ncpu = {{ limit = false }}\nbandwidth = {{ {fixed} }}");
        service(&wired.scratch, "", &more)
    };
    let agent = Agent::start(&table(40.0))?;
    let dialect = Work { reply: 400_000_000, ..Work::default() }.dialect();
    let mut stream = wired.client.inside(|| dialect.connect(wired.address))??;
    agent.await_report("a class", |report| report.bandwidth.is_some())?;
    stream.write_all(&dialect.request)?;
    drain(&mut stream, ms(1000))?;
    for rate in [40.0, 200.0, 10.0, 80.0] {
        agent.configure(&table(rate))?;
        agent.signal(Signal::SIGHUP)?;
        drain(&mut stream, ms(500))?;
        let small = wired.load(Work::default(), steady(20.0, 3.0))?;
        let seconds = [(); 4].map(|()| drain(&mut stream, ms(1000)).unwrap_or(0.0));
        let delay = tail(&small.finish()?, 50.0)?;
        eprintln!("{rate} Mbit/s: {seconds:.1?}; a small reply waits {delay:.1?}");
        assert!(seconds.iter().all(|got| (got / rate - 1.0).abs() < 0.1));
        // TCP keeps two segments in the qdisc, and with offloads each is up to 64 KiB.
        assert!(delay.as_secs_f64() < 2.0 * 65_536.0 * 8e-6 / rate + 0.01);
    }
    let shaped = agent.report()?.bandwidth.context("no bandwidth")?;
    assert!((shaped.sent_bits_per_second.0 as f64 / 80e6 - 1.0).abs() < 0.15, "{shaped:?}");
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_queue_in_the_shaper_is_a_breach_that_names_bandwidth() -> Result<()> {
    let wired = Wired::start()?;
    let more = "cpu = { limit = false }\nbandwidth = { max = \"2Mbit\" }";
    let agent = Agent::enforce(&wired.scratch, "p90 < 20ms", more)?;
    // Each reply is one packet, so the socket probe sees none of its wait.
    let _load = wired.load(Work { reply: 1200, ..Work::default() }, steady(200.0, 60.0))?;
    let report = agent.await_state(State::Breaching, "bandwidth at its ceiling of 2.0 Mbit/s")?;
    assert!(report.bandwidth.is_some());
    Ok(())
}

/// A host whose `eth0` leads to a client through a link of 100 Mbit/s with a deep queue.
fn slow_link() -> Result<[Network; 3]> {
    let [host, router, client] = [Network::new()?, Network::new()?, Network::new()?];
    host.join(("eth0", "192.0.2.1/24"), &router, ("in", "192.0.2.2/24"))?;
    router.join(("out", "198.51.100.1/24"), &client, ("eth0", "198.51.100.2/24"))?;
    let forward = "echo 1 > /proc/sys/net/ipv4/ip_forward";
    host.shell(&format!("ip route add default via 192.0.2.2; {forward}"))?;
    client.shell("ip route add default via 198.51.100.1")?;
    router.shell(&format!("ip route add default via 192.0.2.1; {forward}"))?;
    router.shell("tc qdisc add dev out root tbf rate 100mbit burst 128k latency 200ms")?;
    Ok([host, router, client])
}

fn share_a_link(in_container: bool) -> Result<()> {
    let ([host, _router, client], container) = (slow_link()?, Network::new()?);
    host.join(("veth", "203.0.113.1/24"), &container, ("eth0", "203.0.113.2/24"))?;
    container.shell("ip route add default via 203.0.113.1")?;
    let (home, ip) = if in_container { (&container, "203.0.113.2") } else { (&host, "192.0.2.1") };
    let (scratch, address) = built_in_at(home, ip)?;
    let sink = client.inside(|| TcpListener::bind("198.51.100.2:0"))??;
    let mut bulk = host.inside(|| TcpStream::connect(sink.local_addr()?))??;
    socket2::SockRef::from(&bulk).set_tcp_congestion(b"reno")?;
    std::thread::spawn(move || (0..10_000).try_for_each(|_| bulk.write_all(&[0; 1 << 16])));
    let (mut received, work) = (sink.accept()?.0, Work { reply: 20_000, ..Work::cpu(ms(1)) });
    let mut play = |warm_up: u64, seconds: u64| -> Result<(Duration, f64)> {
        let pace = steady(100.0, (warm_up + seconds) as f64);
        let load = client.inside(|| Load::start(address, work.dialect(), pace))?;
        drain(&mut received, ms(1000 * warm_up))?;
        let rate = drain(&mut received, ms(1000 * seconds))?;
        Ok((tail(&load.exchanges(ms(1000 * warm_up)), 99.0)?, rate))
    };
    let (alone, _) = play(3, 5)?;
    let more =
        "mode = \"enforce\"\nbandwidth = {}\n[[link]]\ninterface = \"eth0\"\nrate = \"100Mbit\"";
    let agent = host.inside(|| Agent::start(&service(&scratch, "p99 < 30ms", more)))??;
    let (protected, rate) = play(11, 15)?;
    let kept = rate / (100.0 - OVERHEAD * 100.0 * 8e-6 * work.reply as f64);
    eprintln!("p99 {alone:.1?} without, {protected:.1?} with; the sender keeps {kept:.2}");
    assert!(alone > ms(30) && protected < ms(30) && kept >= 0.8, "{}", agent.log());
    drop(agent);
    assert!(!host.shell("tc qdisc show")?.contains("htb"));
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_host_service_meets_its_target_beside_a_bulk_sender() -> Result<()> {
    share_a_link(false)
}

#[test]
#[ignore = "needs root"]
fn a_container_meets_its_target_beside_a_bulk_sender() -> Result<()> {
    share_a_link(true)
}

#[test]
#[ignore = "needs root"]
fn best_effort_work_gets_only_what_the_link_has_left() -> Result<()> {
    let [host, _router, client] = slow_link()?;
    let [batch, other] = [(); 2].map(|()| built_in_at(&host, "192.0.2.1"));
    let (batch, other) = (batch?, other?);
    let link = "[[link]]\ninterface = \"eth0\"\nrate = \"100Mbit\"";
    let config = format!("[[best_effort]]\ncgroup = {:?}\n{link}", batch.0.name);
    let agent = host.inside(|| Agent::start(&config))??;
    agent.await_report("a class", |report| report.bandwidth.is_some())?;
    let download = |address| -> Result<f64> {
        let dialect = Work { reply: 100_000_000, ..Work::default() }.dialect();
        let mut stream = client.inside(|| dialect.connect(address))??;
        stream.write_all(&dialect.request)?;
        drain(&mut stream, ms(1000)).and_then(|_| drain(&mut stream, ms(3000)))
    };
    assert!(download(batch.1)? > 85.0);
    let beside = std::thread::scope(|scope| {
        scope.spawn(|| download(batch.1));
        download(other.1)
    });
    assert!(beside? > 85.0);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_stall_of_netlink_costs_the_shaping_for_a_while_and_not_the_agent() -> Result<()> {
    let (wired, mut tracer) = (Wired::start()?, Server::prepare()?);
    let mut agent = Agent::enforce(&wired.scratch, "", "bandwidth = { max = \"20Mbit\" }")?;
    let shaped = || anyhow::Ok(wired.server.shell("tc qdisc show")?.contains("htb"));
    eventually("a qdisc", shaped)?;
    // As when another process holds `rtnl_lock`, the next request takes 6 s to send.
    let thread = format!("grep -lx netlink /proc/{}/task/*/comm | cut -d/ -f5", agent.pid()?);
    let delay = "inject=sendto:delay_enter=6s:when=1";
    tracer.spawn(&format!("strace -e trace=sendto -e {delay} -p $({thread})"))?;
    agent.await_report("the reason", |report| report.reason.contains("is stalled"))?;
    eventually("the default qdisc", || shaped().map(|shaped| !shaped))?;
    eventually("a qdisc again", shaped)?;
    assert!(agent.stop(Signal::SIGTERM)?.success() && !agent.log().contains("ERROR"));
    assert!(!shaped()? && agent.journal().is_empty());
    Ok(())
}
