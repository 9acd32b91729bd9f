//! What the probes cost, from the kernel's own statistics for each BPF program.

use crate::{heading, median, row, spread};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::time::Instant;
use trimtab::table::percent;
use trimtab_tests::servers::{Nginx, Server};
use trimtab_tests::{Agent, clients, eventually, output, pause, pin, scratch, service};

const RUNS: usize = 5;
const CGROUP_SKB: u64 = 8;

/// Nanoseconds and runs, summed over a process's socket programs or over its others.
fn spent(pid: impl std::fmt::Display, sockets: bool) -> Result<(f64, f64)> {
    let mut programs = BTreeMap::new();
    for entry in std::fs::read_dir(format!("/proc/{pid}/fdinfo"))? {
        let info = std::fs::read_to_string(entry?.path()).unwrap_or_default();
        let field = |key| trimtab_tests::proc_field(&info, key);
        if field("prog_type:").is_some_and(|kind| (kind == CGROUP_SKB) == sockets) {
            programs.insert(
                field("prog_id:"),
                field("run_time_ns:").zip(field("run_cnt:")).context("no statistics")?,
            );
        }
    }
    Ok(programs
        .values()
        .fold((0.0, 0.0), |sum, (ns, runs)| (sum.0 + *ns as f64, sum.1 + *runs as f64)))
}

/// The kernel times BPF programs for as long as this is held.
fn statistics() -> Result<impl Sized> {
    Ok(aya::sys::enable_stats(aya::sys::Stats::RunTime)?)
}

pub fn run() -> Result<()> {
    let columns = [
        "Server",
        "Its CPU, ns",
        "Probes, ns",
        "Share",
        "Left out, ns",
        "Net share",
        "Requests/s without",
        "With",
    ];
    heading("Socket probes, for each request to a saturated server", &columns);
    let (redis, nginx) = (Server::redis()?, Nginx::start()?);
    let benchmark = |options: &str, requests: u32| {
        clients::redis_benchmark(&redis, &format!("{options} -c 50 -n {requests}"))
            .map(|_| requests)
    };
    let fetch = |options: &str, url: &str| {
        output(Command::new("h2load").args(options.split(' ')).args(["-n", "150000", url]))
            .map(|_| 150_000)
    };
    sockets("Redis, GET", &redis, || benchmark("-t get", 200_000))?;
    sockets("Redis, SET", &redis, || benchmark("-t set", 200_000))?;
    sockets("Redis, GET in batches of 16", &redis, || benchmark("-t get -P 16", 1_600_000))?;
    std::fs::write(nginx.server.path("page"), [b'x'; 612])?;
    sockets("nginx, a small file", &nginx.server, || {
        fetch("--h1 -c 50", &format!("http://{}/sendfile/page", nginx.server.address))
    })?;
    sockets("nginx, a fixed reply", &nginx.server, || {
        fetch("--h1 -c 50", &format!("http://{}/", nginx.server.address))
    })?;
    sockets("nginx, a small file in TLS", &nginx.server, || {
        fetch("--h1 -c 50", &format!("https://{}/sendfile/page", nginx.tls))
    })?;
    drop((redis, nginx));
    scheduler()
}

fn sockets(label: &str, server: &Server, load: impl Fn() -> Result<u32>) -> Result<()> {
    pin(&server.scratch, 0)?;
    // Requests a second, and the server's nanoseconds for each.
    let timed = || {
        let (used, start) = (server.scratch.used()?, Instant::now());
        let requests = f64::from(load()?);
        anyhow::Ok((
            requests / start.elapsed().as_secs_f64(),
            (server.scratch.used()? - used).as_nanos() as f64 / requests,
        ))
    };
    let probed = |agent: &Agent| {
        let _on = statistics()?;
        let requests = f64::from(load()?);
        anyhow::Ok(spent(agent.pid()?, true)?.0 / requests)
    };
    let mut runs = Vec::new();
    for _ in 0..RUNS {
        let (bare_rate, own_ns) = timed()?;
        let agent = Agent::observe(&server.scratch, "p99 < 1s")?;
        let (rate, probe_ns) = (timed()?.0, probed(&agent)?);
        drop(agent);
        // With its port left out, little is left but the kernel's timing of the programs.
        let floor_ns =
            probed(&Agent::start(&service(&server.scratch, "p99 < 1s", "ports = [1]"))?)?;
        runs.push([own_ns, probe_ns, floor_ns, bare_rate, rate]);
    }
    let [own, probes, floor] = [0, 1, 2].map(|at| median(runs.iter().map(|run| run[at]).collect()));
    let column = |at: usize, unit: f64, name: &str| {
        spread(runs.iter().map(|run| run[at] / unit), |value| format!("{value:.0}{name}"))
    };
    let shares = [percent(probes / own), percent((probes - floor) / own)];
    row(&[
        label.into(),
        format!("{own:.0}"),
        column(1, 1.0, ""),
        shares[0].clone(),
        format!("{floor:.0}"),
        shares[1].clone(),
        column(3, 1e3, "k"),
        column(4, 1e3, "k"),
    ]);
    Ok(())
}

/// Both tools are attached at once, while one client and Redis wake each other.
fn scheduler() -> Result<()> {
    heading(
        "Scheduler hooks, for each context switch",
        &["Switching", "trimtab, ns", "runqlat, ns", "Ratio"],
    );
    let (redis, mut tool) = (Server::redis()?, scratch()?);
    let agent = Agent::observe(&redis.scratch, "p99 < 1s")?;
    let mut command = tool.command("runqlat");
    let runqlat = tool.spawn(command.args(["600", "1"]).stdout(Stdio::null()))?.id();
    eventually("runqlat to load", || {
        Ok(std::fs::read_dir(format!("/proc/{runqlat}/fd"))?.count() > 8)
    })?;
    pause(1.0);
    let _on = statistics()?;
    for (label, cpu) in
        [("between the service and its client", "0"), ("between the service and idle", "1")]
    {
        pin(&redis.scratch, 0)?;
        let mut runs = Vec::new();
        for _ in 0..RUNS {
            let before = (spent(agent.pid()?, false)?, spent(runqlat, false)?.0);
            output(Command::new("taskset").args([
                "-c",
                cpu,
                "redis-benchmark",
                "-p",
                &redis.port(),
                "-t",
                "get",
                "-c",
                "1",
                "-n",
                "30000",
            ]))?;
            let ((ours, switches), theirs) =
                (spent(agent.pid()?, false)?, spent(runqlat, false)?.0);
            let switches = switches - before.0.1;
            runs.push(((ours - before.0.0) / switches, (theirs - before.1) / switches));
        }
        let ns = |value: f64| format!("{value:.0}");
        let ratio =
            spread(runs.iter().map(|(ours, theirs)| ours / theirs), |ratio| format!("{ratio:.2}"));
        row(&[
            label.into(),
            spread(runs.iter().map(|run| run.0), ns),
            spread(runs.iter().map(|run| run.1), ns),
            ratio,
        ]);
    }
    Ok(())
}
