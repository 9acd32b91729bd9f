//! Several real agents, each in a network namespace, with real replicas.

mod guest;
mod long;

use anyhow::Result;
use nix::sys::signal::Signal;
use std::fs;
use std::net::UdpSocket;
use std::os::unix::fs::PermissionsExt;
use trimtab_tests::fleet::{FRONT, Haproxy, Lab, load};
use trimtab_tests::*;

#[test]
#[ignore = "needs root"]
fn a_key_that_is_missing_or_open_to_others_stops_the_start_with_the_fix() -> Result<()> {
    let (mut agent, address) = (Agent::prepare("")?, free_address()?);
    let key = agent.config().with_file_name("key");
    agent.configure(&format!("[cluster]\nlisten = \"{address}\"\nkey_file = {key:?}\nsize = 1"))?;
    let refusal = |agent: &Agent, command| {
        output(&mut agent.command(command)?)
            .map(|_| String::new())
            .or_else(|it| anyhow::Ok(it.to_string()))
    };
    assert!(refusal(&agent, "run")?.contains(&format!("`trimtab keygen {}`", key.display())));
    output(agent.command("keygen")?.arg(&key))?;
    let made = fs::read_to_string(&key)?;
    assert!(output(agent.command("keygen")?.arg(&key)).is_err());
    fs::set_permissions(&key, PermissionsExt::from_mode(0o640))?;
    for command in ["run", "check"] {
        assert!(refusal(&agent, command)?.contains(&format!("chmod 600 {}", key.display())));
    }
    // To add a key by redirection closes the file to others.
    output(agent.command("keygen")?.stdout(fs::File::options().append(true).open(&key)?))?;
    assert!(fs::read_to_string(&key)?.strip_prefix(&made).is_some_and(|new| new != made));
    agent.launch()?;
    assert!(!agent.log().contains(made.trim()));
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn bad_packets_are_dropped_and_counted_and_change_nothing() -> Result<()> {
    let mut lab = Lab::new(2, "")?;
    lab.launch()?;
    lab.wait("both members", |lab| lab.has_members(2))?;
    let socket = lab.hub.inside(|| UdpSocket::bind("192.0.2.254:0"))??;
    for packet in [&[][..], &[1; 20], &[1; 200], &[2; 200], &[1; 1400], &[1; 60_000]] {
        socket.send_to(packet, lab.nodes[0].gossip())?;
    }
    lab.wait("each to be counted", |lab| {
        let it = lab.nodes[0].cluster()?.dropped_packets;
        Ok([it.malformed, it.unauthenticated, it.other_version, it.oversized] == [2, 1, 1, 2])
    })?;
    socket.set_nonblocking(true)?;
    assert!(socket.recv(&mut [0; 64]).is_err(), "a stranger was answered");
    lab.wait("both cards", |lab| Ok(!lab.nodes[0].ask("peers", &[])?.contains("no answer")))?;
    let shown = lab.nodes[0].ask("peers", &[])?;
    assert!(shown.contains("192.0.2.2:7946  1.00") && shown.contains("2 oversized"), "{shown}");
    Ok(())
}

/// nginx on the hub's port 8080, which the lab's second node keeps up to date.
fn nginx(lab: &mut Lab) -> Result<trimtab_rig::Scratch> {
    let (folder, upstream, mut home) = (lab.path(""), lab.path("upstream"), scratch()?);
    fs::write(&upstream, "server 127.0.0.1:1 down;")?;
    fs::write(
        lab.path("nginx.conf"),
        "daemon off; user root; pid pid; error_log stderr; events {} http { access_log off;
         client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
         uwsgi_temp_path tmp; scgi_temp_path tmp; upstream web { include upstream; }
         server { listen 127.0.0.1:8080; location / { proxy_pass http://web; proxy_next_upstream off; } } }",
    )?;
    let run = ["nginx", "-e", "stderr", "-c", "nginx.conf", "-p", &folder.to_string_lossy()];
    let mut command = home.command("nsenter");
    home.spawn(command.arg(format!("--net={}", lab.hub.path())).args(run))?;
    let reload = [&run[..], &["-s", "reload"]].concat();
    lab.nodes[1].replicas += &format!("nginx = {{ file = {upstream:?}, reload = {reload:?} }}\n");
    Ok(home)
}

#[test]
#[ignore = "needs root"]
fn replicas_start_are_published_outlast_a_restart_and_stop_with_no_failure() -> Result<()> {
    let mut lab = Lab::new(3, "min = 3\nmax = 3\nready = \"/healthz\"")?;
    let (haproxy, _nginx) = (Haproxy::start(&mut lab, "roundrobin")?, nginx(&mut lab)?);
    lab.nodes[2].replicas = format!("endpoints_file = {:?}", lab.path("web.json"));
    let published = |lab: &Lab, count| {
        let listed = |file| fs::read_to_string(lab.path(file)).unwrap_or_default();
        let files = ["web.json", "upstream"].map(|file| listed(file).matches(":8001").count());
        Ok(haproxy.serving()? == count && files == [count; 2])
    };
    lab.launch()?;
    lab.wait("three endpoints", |lab| published(lab, 3))?;
    let curl = "curl --silent --max-time 5 --noproxy '*' http://127.0.0.1:8080/";
    lab.wait("nginx to serve", |lab| Ok(lab.hub.shell(curl)? == "ok\n"))?;
    let traffic = load(&lab.hub, FRONT, steady(20.0, 300.0))?;

    let identity = |lab: &Lab| fs::read(lab.nodes[2].agent.state_dir().join("node.json"));
    let before = identity(&lab)?;
    lab.nodes[2].signal(Signal::SIGTERM)?;
    lab.nodes[2].launch()?;
    lab.wait("its replica", |lab| Ok(lab.nodes[2].ask("status", &[])?.contains("ready, 1 here")))?;
    assert_eq!((lab.actions().len(), identity(&lab)?), (3, before));

    lab.replicas = "max = 1".into();
    lab.reload_all()?;
    lab.await_replicas(1)?;
    lab.wait("one endpoint", |lab| Ok(published(lab, 1)? && lab.hub.shell(curl)? == "ok\n"))?;
    lab.wait("requests", |_| Ok(traffic.is_finished() || traffic.exchanges(ms(0)).len() > 20))?;
    assert!(!traffic.is_finished(), "a request failed");

    let (owner, stopped) = (lab.nodes[lab.owner()?].gossip(), lab.actions()[3].node);
    let said =
        format!("{owner} chose to drain and stop the replica on port 8001, since its config");
    let explain = |lab: &Lab| lab.nodes[stopped].ask("explain", &["web"]).unwrap_or_default();
    lab.wait(&said, |lab| Ok(explain(lab).contains(&said)))?;
    println!("{}{}", explain(&lab), lab.nodes[0].ask("peers", &[])?);
    assert!(explain(&lab).contains("chose to start the replica on port 8001"));

    // With no agent to mend it, a new HAProxy has the replica from its state file alone.
    lab.nodes[0].signal(Signal::SIGTERM)?;
    fs::write(lab.path("haproxy.state"), haproxy.ask("show servers state")?)?;
    drop((traffic, haproxy));
    let haproxy = Haproxy::start(&mut lab, "roundrobin")?;
    eventually("HAProxy to answer", || Ok(haproxy.serving().is_ok()))?;
    assert!(haproxy.serving()? == 1 && haproxy.ask("show servers state")?.contains(" 192.0.2."));
    Ok(())
}
