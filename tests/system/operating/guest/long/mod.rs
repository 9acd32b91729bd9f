//! These need the packages and Prometheus as the guest's files: `cargo xtask test --full` gives them.

mod forms;

use crate::EASY;
use crate::guest::{shell, start_nginx};
use crate::operating::prometheus::Prometheus;
use anyhow::{Context, Result};
use nix::sched::{CloneFlags, setns};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use trimtab::daemon::socket::{Request, demand};
use trimtab_control::{Mode, Report};
use trimtab_rig::service::Work;
use trimtab_rig::{Dialect, Load};
use trimtab_tests::*;

const README: &str = include_str!("../../../../../README.md");
const NGINX: &str = "/sys/fs/cgroup/system.slice/nginx.service";

/// Runs the commands under one of the README's headings, in the folder that has the package.
fn follow(heading: &str) -> Result<String> {
    let section = README.split_once(&format!("### {heading}\n")).context("no such heading")?.1;
    let commands = section.split("```").nth(1).and_then(|block| block.strip_prefix("sh\n"));
    let commands = commands.context("no commands")?;
    shell(&format!("exec 2>&1; set -ex; cd /root/hour\n{commands}"))
        .inspect(|said| println!("{said}"))
}

fn report(name: &str) -> Result<Report> {
    let services = demand("/var/lib/trimtab".as_ref(), Request::Status)?.services;
    services.into_iter().find(|each| each.name == name).context("no such service")
}

fn await_that(what: &str, holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let state =
        "set +e; trimtab status; cat /etc/trimtab/conf.d/*; journalctl -n 40 -u trimtab -u queries";
    eventually(what, holds).with_context(|| shell(state).unwrap_or_default())
}

/// The files, the cgroups with their limits, systemd's runtime settings, and the BPF programs.
fn host() -> Result<BTreeSet<String>> {
    let listing = shell(
        "find /etc /usr /var/lib /run/systemd/system* -xdev -path /var/lib/postgresql -prune \
             -o -path /var/lib/dpkg -prune -o -print
         cd /sys/fs/cgroup/system.slice
         grep -r '' . --include=cpu.max* --include=cpu.weight --include=cpu.idle \
             --include=memory.high --include=memory.low --include=memory.max
         systemctl list-units --all --plain --no-legend 'trimtab*'; pgrep -l trimtab || true",
    )?;
    let programs = aya::programs::loaded_programs().flatten();
    let programs = programs.filter_map(|program| Some(format!("BPF {}", program.name_as_str()?)));
    Ok(listing.lines().map(String::from).chain(programs).collect())
}

/// Replaces the package in the folder with one that claims to be the next release.
fn bump_version() -> Result<()> {
    shell(
        "cd /root/hour && dpkg-deb -R *.deb /tmp/next && rm *.deb \
         && sed -i 's/^Version: .*/&.1/' /tmp/next/DEBIAN/control \
         && dpkg-deb -Znone -b /tmp/next . && rm -r /tmp/next",
    )
    .map(drop)
}

#[test]
#[ignore = "needs the guest"]
fn the_readme_s_first_hour_leaves_the_host_as_it_began() -> Result<()> {
    shell(
        "mkdir /root/hour && cp /job/files/*.deb /root/hour && echo 'select 1' > /root/hour/query.sql \
         && echo 'host all postgres 127.0.0.1/32 trust' | tee /etc/postgresql/*/main/pg_hba.conf \
         && systemctl stop netavark-dhcp-proxy && systemctl start postgresql",
    )?;
    start_nginx()?;
    let pgbench = "pgbench -n -h 127.0.0.1 -U postgres -f /root/hour/query.sql postgres";
    shell(&format!(
        "{pgbench} -t 1 && systemd-run --unit=queries --slice=tests {pgbench} -R 15 -T 900"
    ))?;
    let _load = Load::start(([127, 0, 0, 1], 80).into(), Dialect::http("/"), steady(30.0, 900.0));
    let controllers = || shell("cat /sys/fs/cgroup/system.slice/cgroup.subtree_control");
    let (before, at_first, start) = (host()?, controllers()?, Instant::now());

    follow("Install and observe")?;
    for name in ["nginx", "postgresql"] {
        await_that(name, || Ok(report(name)?.latency_ms.is_some()))?;
    }
    let first_latency = start.elapsed();
    println!("The first latencies showed {first_latency:.0?} after the install began.");
    let proposed = shell("cat /etc/trimtab/conf.d/*")?;
    println!("{proposed}");
    assert!(
        proposed.contains("(http1)") && proposed.contains("on 5432") && !proposed.contains("guess")
    );
    assert!(shell("trimtab init --seconds 2")?.contains("found no service to add"));

    let limit = || shell(&format!("cat {NGINX}/cpu.max 2>/dev/null || echo max"));
    let unlimited = || anyhow::Ok(limit()?.starts_with("max"));
    for name in ["nginx", "postgresql"] {
        await_that("a decision", || {
            Ok(shell(&format!("trimtab explain {name}"))?.contains("Would "))
        })?;
    }
    follow("Look")?;
    assert_eq!(controllers()?, at_first);
    assert!(shell("cat /root/hour/*.html")?.contains("postgresql") && unlimited()?);

    follow("Enforce")?;
    await_that("a limit", || Ok(!unlimited()?))?;
    assert_eq!(report("postgresql")?.mode, Mode::Observe);
    shell("trimtab pause postgresql")?;

    let agent = || shell("systemctl show --value --property=MainPID trimtab");
    let first = agent()?;
    bump_version()?;
    follow("Upgrade")?;
    assert!(agent()? != first && shell("trimtab status")?.contains("resume`: \"postgresql\""));
    await_that("a limit again", || Ok(!unlimited()?))?;
    assert!(shell("trimtab explain postgresql")?.contains("Would "));

    follow("Remove")?;
    let log = shell("journalctl --unit=trimtab --output=cat")?;
    println!("{log}");
    assert!(!log.contains("cannot") && !log.contains("Failed") && !log.contains("Unknown"));
    let after = host()?;
    assert_eq!(before.symmetric_difference(&after).collect::<Vec<_>>(), [""; 0]);
    assert!(first_latency < Duration::from_mins(2));
    shell("systemctl stop queries nginx postgresql").map(drop)
}

/// The built-in service in a Docker container on the bridge, under load from its own loopback.
fn loaded_container() -> Result<Load> {
    shell(
        "systemctl start docker && tar -c /usr/bin/trimtab | docker import - static \
         && docker run -di --name=api --user=1000 --cpus=1 static /usr/bin/trimtab built-in-service",
    )?;
    eventually("its address", || Ok(!shell("docker logs api")?.is_empty()))?;
    let address = shell("docker logs api")?.trim().parse()?;
    let pid = shell("docker inspect --format={{.State.Pid}} api")?;
    let network = std::fs::File::open(format!("/proc/{}/ns/net", pid.trim()))?;
    let start = move || {
        setns(network, CloneFlags::CLONE_NEWNET)?;
        Ok(Load::start(address, Work::cpu(ms(1)).dialect(), steady(20.0, 600.0)))
    };
    std::thread::spawn(start).join().ok().context("cannot enter the container's network")?
}

#[test]
#[ignore = "needs the guest"]
fn the_unit_steers_all_of_a_container_and_the_whole_dashboard_has_data() -> Result<()> {
    shell("dpkg -i /job/files/*.deb && install /job/files/prometheus /tmp")?;
    let (_load, address) = (loaded_container()?, free_address()?);
    let proposed = shell("trimtab init --seconds 5")?;
    assert!(proposed.contains("container = \"api\"") && proposed.contains("(http1)"), "{proposed}");
    let config = format!(
        "[metrics]\nlisten = \"{address}\"\n[[service]]\nname = \"api\"\ncontainer = \"api\"\n\
         slo = {EASY:?}\nmode = \"enforce\"\nmemory = {{}}\nbandwidth = {{ max = \"50Mbit\" }}"
    );
    std::fs::write("/etc/trimtab/trimtab.toml", config)?;
    shell("systemctl restart trimtab")?;
    let answered = Prometheus::start("/tmp/prometheus", address)?.answer_dashboard(|_| true);
    let said = shell("trimtab status; journalctl --unit=trimtab --output=cat --invocation=0")?;
    println!("{said}{} queries had data.", answered.context(said.clone())?);
    assert!(!said.contains("cannot") && !said.contains("denied"));
    shell("dpkg --purge trimtab && docker rm -f api && systemctl stop docker").map(drop)
}
