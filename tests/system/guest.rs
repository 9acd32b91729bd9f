//! What may be tried only on a machine of our own. The host's run skips this module by name.

use crate::{EASY, Loaded};
use anyhow::{Result, ensure};
use std::process::Command;
use trimtab_rig::service::Work;
use trimtab_tests::*;

fn shell(line: &str) -> Result<String> {
    ensure!(in_guest(), "this runs only under `cargo xtask guest`");
    output(Command::new("sh").args(["-c", line]))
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
