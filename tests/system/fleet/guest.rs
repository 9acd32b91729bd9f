//! Replicas that systemd and Docker run, on one node with no peers.

use crate::guest::shell;
use anyhow::{Context, Result};
use trimtab_tests::*;

/// Takes a selector, and a command that lists what runs, one on each line.
fn two_start_and_one_stops(selector: &str, running: &str) -> Result<()> {
    let mut agent = Agent::prepare("")?;
    let file = agent.config().with_file_name("web.json");
    let config = |count: usize| {
        format!(
            "[[service]]\nname = \"web\"\n{selector}\nmode = \"enforce\"\n[service.replicas]\n\
             min = {count}\nmax = {count}\nper_node = 2\nport = 8001\nendpoints_file = {file:?}"
        )
    };
    let reach = |agent: &Agent, count| {
        let listed = || std::fs::read_to_string(&file).unwrap_or_default().matches(":800").count();
        let holds = || Ok(listed() == count && shell(running)?.lines().count() == count);
        within(2 * PATIENCE, "its replicas", holds).with_context(|| agent.log())
    };
    agent.configure(&config(2))?;
    agent.launch()?;
    reach(&agent, 2)?;
    agent.configure(&config(1))?;
    output(&mut agent.command("reload")?)?;
    reach(&agent, 1)?;
    assert!(!agent.log().contains("give up"), "{}", agent.log());
    agent.stop(nix::sys::signal::Signal::SIGTERM)?;
    assert!(shell(running)?.contains("8001"));
    Ok(())
}

#[test]
#[ignore = "needs the guest"]
fn instances_of_a_template_unit_start_and_stop() -> Result<()> {
    let unit = format!("[Service]\nExecStart={} %i", built("replica")?.display());
    shell(&format!("echo '{unit}' > /run/systemd/system/replica@.service"))?;
    let running = "systemctl list-units --no-legend --state=running 'replica@*'";
    two_start_and_one_stops("unit = \"replica@*.service\"", running)?;
    shell("systemctl stop 'replica@*'").map(drop)
}

mod long {
    use super::*;
    use trimtab_workloads::replicas::{start_unit, stop_unit};

    #[test]
    #[ignore = "needs the guest"]
    fn a_start_that_replaces_a_stop_waits_for_its_own_job() -> Result<()> {
        let unit = "[Service]\nExecStart=sleep 600\nExecStop=sleep 4";
        shell(&format!("echo '{unit}' > /run/systemd/system/slow.service; systemctl start slow"))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        shell("systemctl stop --no-block slow")?;
        runtime.block_on(start_unit("slow.service"))?;
        shell("systemctl is-active slow")?;
        runtime.block_on(stop_unit("slow.service"))?;
        assert_eq!(shell("systemctl show slow -P ActiveState")?, "inactive\n");
        Ok(runtime.block_on(stop_unit("absent.service"))?)
    }

    #[test]
    #[ignore = "needs the guest"]
    fn containers_start_and_stop() -> Result<()> {
        shell("systemctl start docker; tar -c -T /dev/null | docker import - empty")?;
        let program = built("replica")?.display().to_string();
        let mounts = ["/usr", "/lib", "/lib64", &program].map(|it| format!("-v {it}:{it}:ro"));
        let options = format!("--network=host --stop-signal=KILL {}", mounts.join(" "));
        for port in [8001, 8002] {
            shell(&format!("docker create --name=web-{port} {options} empty {program} {port}"))?;
        }
        two_start_and_one_stops("container = \"web-*\"", "docker ps --format={{.Names}}")?;
        shell("docker rm -f web-8001 web-8002; systemctl stop docker").map(drop)
    }
}
