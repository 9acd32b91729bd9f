//! Each request counts once, for the right service, wherever its socket lives.

use anyhow::Result;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::process::Command;
use trimtab_control::{Cores, Limit, State};
use trimtab_rig::service::Work;
use trimtab_rig::{Dialect, Load};
use trimtab_tests::clients::timed;
use trimtab_tests::servers::{Nginx, PYTHON, Server};
use trimtab_tests::*;

#[test]
#[ignore = "needs root"]
fn io_uring_counts_as_epoll_does() -> Result<()> {
    let server =
        Server::prepare()?.run(&format!("{} 127.0.0.1:$PORT", built("uring-server")?.display()))?;
    let agent = Agent::observe(&server.scratch, "p99 < 1s")?;
    let client = timed(server.address, Dialect::http("/"), steady(300.0, 2.0))?;
    super::assert_agrees(&agent.settled()?, &client)
}

#[test]
#[ignore = "needs root"]
fn a_server_with_no_tcp_is_unknown_and_never_idle() -> Result<()> {
    for line in [
        "redis-server --port 0 --unixsocket $DIR/socket --save ''",
        "memcached -u nobody -l 127.0.0.1 -p 0 -U $PORT",
    ] {
        let mut server = Server::prepare()?;
        server.spawn(line)?;
        pause(0.5);
        let report = Agent::observe(&server.scratch, "p99 < 1s")?.settled()?;
        assert!(
            report.state == State::Unknown && report.reason.contains("no TCP listener"),
            "{report:#?}"
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn both_families_and_one_port_in_two_namespaces_count_apart() -> Result<()> {
    let mut servers = [Server::prepare()?, Server::prepare()?];
    // In a namespace of its own with only loopback, a dual-stack wildcard reaches nothing else.
    let config = "daemon off; master_process off; pid pid; events {} http { access_log off; server { listen [::]:8080 ipv6only=off; return 200; } }";
    let mut pids = Vec::new();
    for server in &mut servers {
        std::fs::write(server.path("nginx.conf"), config)?;
        pids.push(server.spawn("unshare --net sh -c 'ip link set lo up && exec nginx -e stderr -p $DIR/ -c nginx.conf'")?);
        eventually("nginx to start", || Ok(server.path("pid").exists()))?;
    }
    let agent = Agent::start(
        &servers.each_ref().map(|server| service(&server.scratch, "p99 < 1s", "")).concat(),
    )?;
    for (pid, requests) in pids.iter().zip([3, 10]) {
        for address in
            [SocketAddr::from((Ipv4Addr::LOCALHOST, 8080)), (Ipv6Addr::LOCALHOST, 8080).into()]
        {
            let mut curl = Command::new("nsenter");
            output(
                curl.args([
                    "--net",
                    "--target",
                    &pid.to_string(),
                    "curl",
                    "-sSg",
                    "--noproxy",
                    "*",
                ])
                .args(vec![format!("http://{address}/"); requests]),
            )?;
        }
    }
    agent.settled()?;
    assert_eq!(
        agent.status()?.services.iter().map(|report| report.requests_total).collect::<Vec<_>>(),
        [6, 20]
    );
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn only_the_starved_tier_grows_and_children_roll_up() -> Result<()> {
    let ((proxy, front), app) = (built_in(scratch()?)?, scratch()?);
    let (_worker, back) = built_in(app.child("worker")?)?;
    proxy.set_bandwidth(cores(0.5))?;
    app.set_bandwidth(cores(0.05))?;
    let more = "mode = \"grow-only\"\ncpu = { max = 1.5 }";
    let agent =
        Agent::start(&(service(&app, "p99 < 25ms", more) + &service(&proxy, "p99 < 30ms", more)))?;
    let sent = timed(
        front,
        Work { calls: Some(back.port()), ..Work::cpu(ms(1)) }.dialect(),
        steady(100.0, 6.0),
    )?
    .len();
    let report = agent.settled()?;
    assert!(report.requests_total == sent as u64 && report.run_queue_ms.is_some(), "{report:#?}");
    assert!(app.bandwidth()?.limit() > Limit::At(Cores(0.1)));
    assert_eq!(proxy.bandwidth()?, cores(0.5));
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_listener_made_before_its_process_moved_is_measured() -> Result<()> {
    let (nginx, moved) = (Nginx::start()?, scratch()?);
    for pid in std::fs::read_to_string(nginx.server.scratch.folder.join("cgroup.procs"))?.lines() {
        moved.adopt(pid.parse()?)?;
    }
    let agent = Agent::observe(&moved, "p99 < 1s")?;
    let sent =
        Load::start(nginx.server.address, Dialect::http("/"), steady(200.0, 2.0)).finish()?.len();
    assert_eq!(agent.settled()?.requests_total, sent as u64);
    Ok(())
}

/// Go's listeners are of this kind by default, since 1.24.
#[test]
#[ignore = "needs root"]
fn a_multipath_listener_is_found_and_measured() -> Result<()> {
    let enabled = std::fs::read_to_string("/proc/sys/net/mptcp/enabled").unwrap_or_default();
    anyhow::ensure!(enabled == "1\n", "this did not run, since the host has MPTCP turned off");
    let server = Server::prepare()?;
    let program = "import http.server as h, socket, sys
class Server(h.ThreadingHTTPServer):
    def server_bind(self):
        self.socket = socket.socket(proto=socket.IPPROTO_MPTCP)
        self.socket.bind(self.server_address)
Server(('127.0.0.1', int(sys.argv[1])), h.SimpleHTTPRequestHandler).serve_forever()";
    std::fs::write(server.path("serve.py"), program)?;
    let server = server.run(&format!("{PYTHON} serve.py $PORT"))?;
    let agent = Agent::observe(&server.scratch, "p99 < 1s")?;
    assert_eq!(agent.settled()?.state, State::Idle);
    clients::curl("", &vec![format!("http://{}/serve.py", server.address); 10])?;
    let report = agent.settled()?;
    assert_eq!([report.requests_total, super::latency(&report)?.samples], [10; 2]);
    Ok(())
}
