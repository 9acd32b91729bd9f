//! Services that systemd manages.

use super::{Traffic, await_held, await_named, enforced, shell};
use anyhow::Result;
use nix::sys::signal::Signal;
use trimtab_control::{Cores, State};
use trimtab_rig::Dialect;
use trimtab_tests::*;

const NGINX: &str = "/sys/fs/cgroup/system.slice/nginx.service";

fn quota() -> Result<String> {
    shell(&format!("cat {NGINX}/cpu.max"))
}

/// All that trimtab could have changed.
fn snapshot() -> Result<String> {
    shell(&format!(
        "cd {NGINX}; grep . cgroup.controllers memory.high memory.low memory.max; ls
         systemctl show nginx -p CPUWeight -p DropInPaths -p NeedDaemonReload
         systemctl list-units --all --no-legend '*trimtab*'; find /run/systemd -name '*trimtab*'"
    ))
}

#[test]
#[ignore = "needs the guest"]
fn a_plain_unit_is_followed_through_resets_and_a_restart_and_left_as_it_was() -> Result<()> {
    // Docker leaves containerd running, whose unit turns every controller on for its neighbours.
    shell("systemctl stop containerd; systemctl daemon-reload; systemctl start nginx")?;
    let before = snapshot()?;
    assert!(!before.contains("cpu.max"), "{before}");
    let _traffic = Traffic::start("127.0.0.1:80", Dialect::http("/"))?;
    let mut agent = Agent::start(&enforced("web", "unit = \"nginx\"\nmemory = {}"))?;
    await_held(&agent, "web")?;
    await_named(&agent, "web", "memory.high", |it| {
        it.memory.as_ref().is_some_and(|it| it.high_bytes.is_some())
    })?;

    let repairs = || agent.log().matches("its manager had reset it").count();
    // systemd 257 carries out a reload's reset when the next unit in the slice starts.
    for reset in
        ["daemon-reload; systemd-run -q --wait true", "set-property --runtime nginx TasksMax=99"]
    {
        let earlier = repairs();
        shell(&format!("systemctl {reset}"))?;
        let limited = || {
            anyhow::Ok(!shell(&format!("cat {NGINX}/cpu.max {NGINX}/memory.high"))?.contains("max"))
        };
        within(ms(3000), "the repair", || Ok(repairs() > earlier && limited()?))?;
    }
    shell("systemctl revert nginx; systemctl daemon-reload")?;
    assert!(!agent.log().contains("overridden"), "{}", agent.log());

    shell("systemctl restart nginx")?;
    assert_eq!(quota()?, "max 100000\n");
    await_named(&agent, "web", "a fresh start", |it| it.cpu.limit_cores.is_none())?;
    await_held(&agent, "web")?;
    agent.stop(Signal::SIGKILL)?;
    let left = eventually("all to be as it was", || Ok(snapshot()? == before));
    assert!(left.is_ok() && agent.journal().is_empty(), "{before}\n{}", snapshot()?);
    shell("systemctl stop nginx").map(drop)
}

#[test]
#[ignore = "needs the guest"]
fn a_new_declaration_wins_even_below_our_burst_and_a_hand_write_is_an_override() -> Result<()> {
    shell("systemctl start nginx; systemctl set-property --runtime nginx CPUQuota=90%")?;
    let _traffic = Traffic::start("127.0.0.1:80", Dialect::http("/"))?;
    let mut agent =
        Agent::start(&enforced("web", "unit = \"nginx.service\"\ncpu = { min = 0.3 }"))?;
    let burst = await_held(&agent, "web")?.cpu.burst_ms;
    assert!(burst.0 > 20.0, "{burst}");
    shell("systemctl set-property --runtime nginx CPUQuota=20%")?;
    within(ms(3000), "the declared quota", || Ok(quota()? == "20000 100000\n"))?;
    await_named(&agent, "web", "a new original", |it| it.cpu.original_cores == Some(Cores(0.2)))?;

    shell("systemctl set-property --runtime nginx CPUQuota=150%")?;
    assert_eq!(await_held(&agent, "web")?.cpu.original_cores, Some(Cores(1.5)));
    shell(&format!("echo 1900000 1000000 > {NGINX}/cpu.max"))?;
    agent.await_state(State::Overridden, "1.90 cores")?;
    agent.stop(Signal::SIGTERM)?;
    assert_eq!(quota()?, "1900000 1000000\n");
    shell("systemctl stop nginx; systemctl revert nginx").map(drop)
}

#[test]
#[ignore = "needs the guest"]
fn a_pattern_follows_instances_and_what_is_missing_gets_one_line() -> Result<()> {
    let tables = [
        ("workers", "unit = \"worker-*\"", "no running unit matches worker-*.service"),
        ("typo", "unit = \"ngnix\"", "systemd has no unit ngnix.service"),
        ("late", "unit = \"nginx\"", "nginx.service is not running"),
        ("cache", "container = \"cache\"", "neither Docker nor Podman answers"),
    ];
    shell("systemctl stop docker docker.socket podman podman.socket; rm -f /run/docker.sock")?;
    let agent = Agent::start(&tables.map(|(name, selector, _)| enforced(name, selector)).concat())?;
    for (name, _, reason) in tables {
        await_named(&agent, name, reason, |it| {
            it.state == State::Missing && it.reason.contains(reason)
        })?;
    }
    shell(
        "systemd-run -q -u worker-1 sleep 200; systemd-run -q -u worker-2 sleep 200; systemctl start nginx",
    )?;
    let names = || -> Result<Vec<String>> {
        let present = agent.status()?.services.into_iter().filter(|it| it.state != State::Missing);
        Ok(present.map(|it| it.name).collect())
    };
    let all = ["late", "workers/worker-1.service", "workers/worker-2.service"];
    within(ms(5000), "the instances", || Ok(names()? == all))?;
    shell("systemctl stop worker-2")?;
    within(ms(5000), "one to go", || Ok(names()? == all[..2]))?;
    for (_, _, reason) in tables {
        assert_eq!(agent.warnings(reason), 1, "{}", agent.log());
    }
    shell("systemctl stop worker-1 nginx").map(drop)
}

#[test]
#[ignore = "needs the guest"]
fn a_private_cgroup_namespace_or_a_host_with_no_v2_tree_is_refused_in_one_line() -> Result<()> {
    let agent = Agent::prepare("")?;
    let run = format!("{} run --config {}", built("trimtab")?.display(), agent.config().display());
    let cases = [
        (format!("unshare --cgroup {run}"), "--cgroupns=host"),
        (format!("unshare --mount sh -c 'umount -l /sys/fs/cgroup && {run}'"), "no cgroup v2 tree"),
    ];
    for (line, fix) in cases {
        let said = shell(&format!("! {line} 2>&1"))?;
        assert!(said.lines().count() == 1 && said.contains(fix), "{said}");
    }
    Ok(())
}

#[test]
#[ignore = "needs the guest"]
fn a_unit_s_memory_max_is_raised_ahead_of_the_killer_and_survives_a_reload() -> Result<()> {
    let grow = "until [ -e /run/go ]; do sleep 0.2; done; a=$(head -c 90000000 /dev/zero | tr \\\\0 x); touch /run/grown; sleep 200";
    std::fs::write("/run/grow.sh", grow)?;
    shell("systemd-run -q -u growing -p MemoryMax=60M bash /run/grow.sh")?;
    let table = "[[service]]\nname = \"it\"\nunit = \"growing\"\nmode = \"enforce\"\n";
    let mut agent =
        Agent::start(&format!("{table}cpu = {{ limit = false }}\nmemory = {{ max = \"900Mi\" }}"))?;
    let braked = |it: &trimtab_control::MemoryReport| it.high_bytes.is_some();
    agent.await_report("a brake", |report| report.memory.as_ref().is_some_and(braked))?;
    shell("touch /run/go")?;
    let grown = eventually("it to grow", || Ok(std::path::Path::new("/run/grown").exists()));
    assert!(grown.is_ok() && agent.log().contains("raise memory.max"), "{}", agent.log());
    agent.stop(Signal::SIGTERM)?;
    shell("systemctl daemon-reload; systemd-run -q --wait true")?;
    let files = shell(
        "cd /sys/fs/cgroup/system.slice/growing.service; cat memory.max memory.high memory.events",
    )?;
    let lines: Vec<_> = files.lines().collect();
    assert!(
        lines[0].parse::<u64>()? > 100_000_000
            && lines[1] == "max"
            && lines.contains(&"oom_kill 0"),
        "{files}"
    );
    shell("systemctl stop growing").map(drop)
}

#[test]
#[ignore = "needs the guest"]
fn only_the_system_s_own_units_get_a_slice_beside_them() -> Result<()> {
    shell("true")?;
    let cases = [
        ("/web.service", Some("trimtab_cpu_7.slice")),
        ("/a.slice/a-b.slice/web.service", Some("a-b-trimtab_cpu_7.slice")),
        ("/_io.slice/web.service", Some("io-trimtab_cpu_7.slice")),
        ("/user.slice/user-0.slice/user@0.service/app.slice/web.service", None),
    ];
    for (cgroup, slice) in cases {
        assert_eq!(trimtab_workloads::Controller::Cpu.slice_beside(cgroup, "7").as_deref(), slice);
    }
    Ok(())
}
