//! Clients. Those that time their requests return each one's latency.

use crate::servers::{PYTHON, Server, postgres_program};
use crate::{PATIENCE, output};
use anyhow::{Context, Result};
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;
use trimtab_rig::{Dialect, Load, Pace};

/// Latency from when each request was sent.
pub fn timed(address: SocketAddr, dialect: Dialect, pace: Pace) -> Result<Vec<Duration>> {
    Ok(Load::start(address, dialect, pace)
        .finish()?
        .iter()
        .map(|each| each.done - each.sent)
        .collect())
}

/// About a millisecond of nginx's CPU.
pub fn nginx_work() -> Dialect {
    let request = "GET /gzip/text HTTP/1.1\r\nHost: localhost\r\nAccept-Encoding: gzip\r\n\r\n";
    Dialect { request: request.into(), ..Dialect::http("/") }
}

/// About a millisecond of Redis's CPU.
pub fn redis_work() -> Dialect {
    Dialect::redis(&["EVAL", "local sum = 0 for i = 1, 200000 do sum = sum + i end return 1", "0"])
}

pub fn memcached() -> Dialect {
    Dialect::new("set key 0 0 5\r\nvalue\r\n", |reply| reply.ends_with(b"\r\n"))
}

/// `SELECT 1`, after a login with no password.
pub fn mysql() -> Dialect {
    let whole = |reply: &[u8]| {
        reply.len() > 30 && reply[reply.len() - 9..][..1] == [5] && reply[reply.len() - 5] == 0xfe
    };
    let greeting = |stream: &mut std::net::TcpStream| {
        let login =
            [&[38, 0, 0, 1, 0, 0x82, 0, 0, 0, 0, 0, 1, 33][..], &[0; 23], b"root\0\0"].concat();
        stream.read(&mut [0; 1024]).and_then(|_| stream.write_all(&login))?;
        stream.read(&mut [0; 1024]).map(drop)
    };
    Dialect { greeting: Some(greeting), ..Dialect::new(*b"\x09\0\0\0\x03SELECT 1", whole) }
}

/// The time from each request's start to its reply's end, after any handshake.
pub fn curl(options: &str, urls: &[String]) -> Result<Vec<Duration>> {
    let mut command = Command::new("curl");
    command.args([
        "-sSk",
        "--noproxy",
        "*",
        "-m",
        "30",
        "-w",
        "%{time_pretransfer} %{time_total}\n",
    ]);
    command
        .args(options.split_whitespace())
        .args(urls.iter().flat_map(|url| ["-o", "/dev/null", url]));
    let time = |line: &str| {
        let (start, end) = line.split_once(' ').context("curl printed no times")?;
        Ok(Duration::from_secs_f64(end.parse::<f64>()? - start.parse::<f64>()?))
    };
    output(&mut command)?.lines().map(time).collect()
}

pub fn h2load(options: &str, urls: &[String]) -> Result<Vec<Duration>> {
    let log = tempfile::NamedTempFile::new()?;
    let mut command = Command::new("h2load");
    command.args(options.split_whitespace()).arg("--log-file").arg(log.path());
    output(command.args(["-T", &PATIENCE.as_secs().to_string()]).args(urls))?;
    column(&std::fs::read_to_string(log.path())?, |fields| fields.get(2).copied())
}

/// A call each 20 ms that sleeps for each of `sleeps` in turn, beside one endless stream.
pub fn grpc(server: &Server, rounds: u32, sleeps: &[&str]) -> Result<Vec<Duration>> {
    let mut command = Command::new(PYTHON);
    command.arg(server.path("peer.py")).args([
        "call",
        &server.address.to_string(),
        &rounds.to_string(),
    ]);
    column(&output(command.args(sleeps))?, |fields| fields.first().copied())
}

/// One query a transaction. The time that it spent behind its schedule is taken off.
pub fn pgbench(server: &Server, options: &str) -> Result<Vec<Duration>> {
    std::fs::write(server.path("query.sql"), "SELECT g FROM generate_series(1, 50) g;")?;
    let mut command = Command::new(postgres_program("pgbench")?);
    command.args([
        "-h",
        "127.0.0.1",
        "-p",
        &server.port(),
        "-U",
        "postgres",
        "-n",
        "-f",
        "query.sql",
        "-l",
    ]);
    output(
        command.args(options.split_whitespace()).arg("postgres").current_dir(server.folder.path()),
    )?;
    let log = output(
        Command::new("sh")
            .args(["-c", "cat pgbench_log.* && rm pgbench_log.*"])
            .current_dir(server.folder.path()),
    )?;
    column(&log, |fields| Some(fields.get(2)? - fields.get(6).unwrap_or(&0)))
}

/// Runs `redis-benchmark`, and returns its requests a second and its mean latency.
pub fn redis_benchmark(server: &Server, options: &str) -> Result<(f64, Duration)> {
    let mut command = Command::new("redis-benchmark");
    let table = output(
        command
            .args(["-h", "127.0.0.1", "-p", &server.port(), "--csv"])
            .args(options.split_whitespace()),
    )?;
    let mut figures = table
        .lines()
        .last()
        .unwrap_or_default()
        .split(',')
        .flat_map(|field| field.trim_matches('"').parse::<f64>());
    let (rate, mean_ms) =
        figures.next().zip(figures.next()).context("redis-benchmark printed no figures")?;
    Ok((rate, Duration::from_secs_f64(mean_ms / 1e3)))
}

fn column(text: &str, micros: impl Fn(&[i64]) -> Option<i64>) -> Result<Vec<Duration>> {
    let row = |line: &str| {
        let fields: Vec<i64> = line.split_whitespace().flat_map(str::parse).collect();
        Ok(Duration::from_micros(
            micros(&fields).with_context(|| format!("no latency in {line:?}"))?.try_into()?,
        ))
    };
    text.lines().map(row).collect()
}
