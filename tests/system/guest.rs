//! What may be tried only on a machine of our own. The host's run skips this module by name.

use crate::{EASY, Loaded};
use anyhow::{Result, ensure};
use std::process::Command;
use trimtab_rig::service::Work;
use trimtab_rig::{Dialect, Load};
use trimtab_tests::*;

pub fn shell(line: &str) -> Result<String> {
    ensure!(in_guest(), "this runs only under `cargo xtask guest`");
    output(Command::new("sh").args(["-ec", line]))
}

/// By default nginx closes a connection after 1,000 requests, which would end the load.
pub fn start_nginx() -> Result<String> {
    shell(
        "echo 'keepalive_requests 1000000;' > /etc/nginx/conf.d/load.conf; systemctl restart nginx",
    )
}

#[test]
#[ignore = "needs the guest"]
fn read_only_cgroups_get_one_line_with_the_fix() -> Result<()> {
    let loaded = Loaded::start()?;
    let agent = Agent::prepare(&service(&loaded.scratch, EASY, "mode = \"enforce\""))?;
    let (program, config) = (built("trimtab")?, agent.config());
    let run = format!(
        "mount -o remount,bind,ro /sys/fs/cgroup && {} run --config {}",
        program.display(),
        config.display()
    );
    let said = shell(&format!("! unshare --mount sh -c '{run}' 2>&1"))?;
    assert!(
        said.lines().count() == 1 && said.contains("is read-only; mount it read-write"),
        "{said}"
    );
    Ok(())
}

#[test]
#[ignore = "needs the guest"]
fn the_cgroup_of_pid_1_is_refused() -> Result<()> {
    shell("true")?;
    let refusal =
        Agent::start("[[service]]\nname = \"init\"\ncgroup = \"/init.scope\"\nmode = \"enforce\"");
    assert!(refusal.is_err_and(|error| error.to_string().contains("holds PID 1")));
    Ok(())
}

#[test]
#[ignore = "needs the guest"]
fn a_socket_activated_unit_is_measured() -> Result<()> {
    let ((_backend, backend), front) = (built_in(scratch()?)?, free_address()?);
    shell(&format!(
        "systemd-run --unit=activated --socket-property=ListenStream={front} /usr/lib/systemd/systemd-socket-proxyd {backend}"
    ))?;
    let dialect = Work::cpu(ms(1)).dialect();
    dialect.call(&mut dialect.connect(front)?)?;
    let agent = Agent::start(
        "[[service]]\nname = \"unit\"\ncgroup = \"/system.slice/activated.service\"\nslo = \"p90 < 1s\"",
    )?;
    let sent = clients::timed(front, dialect, steady(20.0, 3.0))?.len() as u64;
    let report = agent.settled()?;
    shell("systemctl stop activated.socket activated.service")?;
    assert_eq!(report.requests_total, sent);
    assert!(agent.log().contains("activated.socket"), "{}", agent.log());
    Ok(())
}

#[test]
#[ignore = "needs the guest"]
fn the_hardened_unit_enforces_a_target_on_debian_s_nginx() -> Result<()> {
    let config = include_str!("../../configs/trimtab.toml")
        .replace("\"observe\"", "\"enforce\"")
        .replace("20ms", "2s");
    shell(&format!("mkdir -p /etc/trimtab && cp {} /usr/local/bin/", built("trimtab")?.display()))?;
    std::fs::write("/etc/trimtab/trimtab.toml", config)?;
    std::fs::write(
        "/etc/systemd/system/trimtab.service",
        include_str!("../../configs/trimtab.service"),
    )?;
    start_nginx()?;
    shell("trimtab check && systemctl start trimtab")?;
    let limit = || shell("cat /sys/fs/cgroup/system.slice/nginx.service/cpu.max* || true");
    let (original, _load) = (
        limit()?,
        Load::start(([127, 0, 0, 1], 80).into(), Dialect::http("/"), steady(50.0, 120.0)),
    );
    // The files appear first, once systemd has been asked for the controller.
    eventually("a limit", || Ok(limit()?.starts_with(|first: char| first.is_ascii_digit())))?;
    assert!(shell("trimtab status")?.contains("meeting"));
    // This kills the guardian too, and leaves the unit's own last step to restore.
    shell("systemctl kill --signal=STOP trimtab && systemctl kill --signal=KILL trimtab")?;
    // With the agent's unit gone, systemd may take the controller away too.
    eventually("the originals", || limit().map(|now| now == original || now.is_empty()))?;
    shell(
        "systemctl stop trimtab nginx; systemctl reset-failed; rm -r /etc/trimtab /var/lib/trimtab \
         /etc/systemd/system/trimtab.service /usr/local/bin/trimtab && systemctl daemon-reload",
    )
    .map(drop)
}
