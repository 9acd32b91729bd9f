//! Services that Docker or Podman runs, from an image made here.

use super::{Traffic, await_held, await_named, enforced, shell};
use anyhow::Result;
use nix::sys::signal::Signal;
use trimtab_control::{Cores, State};
use trimtab_rig::Dialect;
use trimtab_tests::*;

const REDIS: &str = "redis /usr/bin/redis-server --protected-mode no --save ''";

fn import(engine: &str) -> Result<String> {
    let files = "/usr/bin/redis-server $(ldd /usr/bin/redis-server | grep -o '/[^ ]*')";
    shell(&format!("{engine} image inspect redis || tar -ch {files} | {engine} import - redis"))
}

fn start_docker(driver: &str) -> Result<()> {
    let options =
        format!("\"bip\": \"198.51.100.1/24\", \"exec-opts\": [\"native.cgroupdriver={driver}\"]");
    let config = format!("{{\"iptables\": false, \"ip6tables\": false, {options}}}");
    shell(&format!(
        "echo '{config}' > /etc/docker/daemon.json; systemctl restart docker.socket docker"
    ))?;
    import("docker").map(drop)
}

/// The limits of the container named `cache`, and its interface.
fn snapshot(engine: &str) -> Result<String> {
    shell(&format!(
        "pid=$({engine} inspect -f '{{{{.State.Pid}}}}' cache); cd /sys/fs/cgroup$(cut -d: -f3 /proc/$pid/cgroup)
         grep . cpu.max cpu.weight memory.high memory.low memory.max
         nsenter -t $pid -n sh -c 'tc qdisc show; ip -o link | grep -o \"qlen [0-9]*\"'"
    ))
}

fn follow_in_docker(driver: &str) -> Result<()> {
    start_docker(driver)?;
    let agent_table = enforced("cache", "container = \"cache\"\nmemory = {}\nbandwidth = {}");
    let mut agent = Agent::start(&agent_table)?;
    agent.await_state(State::Missing, "no running container matches cache")?;
    shell(&format!("docker run -d --name cache --cpus 1.5 -m 200m {REDIS}"))?;
    let _traffic = Traffic::start("198.51.100.2:6379", Dialect::redis(&["GET", "key"]))?;
    await_held(&agent, "cache")?;
    let shaped = |report: &trimtab_control::Report| {
        report
            .bandwidth
            .as_ref()
            .is_some_and(|it| it.limit_bits_per_second.is_some() && it.sent_bits_per_second.0 > 0)
    };
    await_named(&agent, "cache", "shaping", shaped)?;

    shell("systemctl daemon-reload; systemd-run -q --wait true")?;
    pause(1.5);
    assert!(!snapshot("docker")?.contains("cpu.max:150000"), "{}", agent.log());
    assert_eq!(agent.log().contains("its manager had reset it"), driver == "systemd");

    // This is below what a burst would have been, and so would have been refused.
    shell("docker update --cpus 0.01 cache && docker update --cpus 0.9 cache")?;
    await_named(&agent, "cache", "a new original", |it| it.cpu.original_cores == Some(Cores(0.9)))?;
    await_held(&agent, "cache")?;
    shell("docker restart cache")?;
    let declared = snapshot("docker")?;
    assert!(
        declared.contains("cpu.max:90000 100000") && declared.contains("high:max"),
        "{declared}"
    );
    await_named(&agent, "cache", "a fresh start", |it| {
        it.cpu.limit_cores == it.cpu.original_cores
    })?;
    await_held(&agent, "cache")?;
    assert!(!agent.log().contains("overridden"), "{}", agent.log());
    agent.stop(Signal::SIGTERM)?;
    let left = snapshot("docker")?;
    shell("docker restart cache")?;
    assert_eq!(left, snapshot("docker")?);
    shell("docker rm -f cache; systemctl stop docker docker.socket").map(drop)
}

#[test]
#[ignore = "needs the guest"]
fn a_docker_container_is_followed_and_left_as_it_was() -> Result<()> {
    follow_in_docker("systemd")
}

#[test]
#[ignore = "needs the guest"]
fn the_cgroupfs_driver_works_too() -> Result<()> {
    follow_in_docker("cgroupfs")
}

#[test]
#[ignore = "needs the guest"]
fn a_podman_container_is_found_by_a_pattern() -> Result<()> {
    shell("systemctl stop docker docker.socket; systemctl start podman.socket")?;
    import("podman")?;
    let mut agent = Agent::start(&enforced("all", "container = \"ca*\""))?;
    shell(&format!(
        "podman run -d --name cache --network host --cpus 1.5 {REDIS} --bind 127.0.0.1"
    ))?;
    let before = snapshot("podman")?;
    let _traffic = Traffic::start("127.0.0.1:6379", Dialect::redis(&["GET", "key"]))?;
    await_held(&agent, "all/cache")?;
    agent.stop(Signal::SIGTERM)?;
    assert_eq!(snapshot("podman")?, before);
    shell("podman rm -f cache; systemctl stop podman podman.socket").map(drop)
}

#[test]
#[ignore = "needs the guest"]
fn a_docker_that_is_stopped_is_not_started_again_through_its_socket() -> Result<()> {
    start_docker("systemd")?;
    // The second keeps Docker stopping for a while after the first has ended.
    shell(&format!("docker run -d --rm --name cache {REDIS}"))?;
    shell(&format!("docker run -d --rm --stop-signal WINCH --stop-timeout 6 {REDIS}"))?;
    let agent = Agent::start(&enforced("cache", "container = \"cache\""))?;
    await_named(&agent, "cache", "it to be found", |it| it.state != State::Missing)?;
    // A call that is on its way as the stop begins cannot be held back.
    pause(5.0);
    shell("systemctl stop docker")?;
    pause(3.0);
    assert_eq!(shell("systemctl show docker -P ActiveState")?, "inactive\n", "{}", agent.log());
    output(&mut agent.command("check")?)?;
    let states = shell("systemctl show docker.socket docker -P ActiveState | xargs")?;
    assert_eq!(states, "active inactive\n", "{}", agent.log());
    shell("systemctl stop docker.socket").map(drop)
}
