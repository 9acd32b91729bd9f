//! A service's `replicas` table.

use super::cluster::parse_path;
use super::document::{Result, Value};
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;
use trimtab_cluster::MAX_PER_NODE;
use trimtab_control::{Replicas, Selector, parse_duration};

const MAX_REPLICAS: u32 = 10_000;
const MAX_WORDS: usize = 64;
const LONGEST: Duration = Duration::from_secs(3600);
const BOUNDS: [&str; 4] = ["max", "min", "per_node", "port"];
/// These have a meaning only beside `port`.
const OTHERS: [&str; 9] = [
    "address",
    "ready",
    "start",
    "stop",
    "start_timeout",
    "drain_timeout",
    "endpoints_file",
    "haproxy",
    "nginx",
];

/// How this node starts, stops and publishes a service's replicas.
#[derive(Clone, Debug, PartialEq)]
pub struct Scaling {
    /// Each replica that may run here: its port, and its unit, container or cgroup.
    pub slots: Vec<(u16, Selector)>,
    pub address: Option<IpAddr>,
    /// An HTTP path. Without one, a replica is ready when it takes connections.
    pub ready: Option<String>,
    /// Programs and their arguments, to start and to stop. Without them, its manager does.
    pub commands: Option<[Vec<String>; 2]>,
    pub start_timeout: Duration,
    pub drain_timeout: Duration,
    pub outlets: Outlets,
}

/// Where the ready endpoints go.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outlets {
    pub file: Option<PathBuf>,
    /// Its admin socket, and the backend.
    pub haproxy: Option<(PathBuf, String)>,
    /// The file of `server` lines, and the command that reloads it.
    pub nginx: Option<(PathBuf, Vec<String>)>,
}

pub(super) fn parse_replicas(table: Value, of: &Selector) -> Result<(Replicas, Option<Scaling>)> {
    let table = table.only(&[&BOUNDS[..], &OTHERS].concat())?;
    let number = |key, least, most| {
        table.read(key, |value| {
            let number = value.parse().ok().filter(|number| (least..=most).contains(number));
            let fix = format!("write a whole number from {least} to {most}");
            number.ok_or_else(|| value.mistake(fix))
        })
    };
    let min = number("min", 1, MAX_REPLICAS)?.unwrap_or(1);
    let max = number("max", 1, MAX_REPLICAS)?.filter(|max| *max >= min);
    let max = max.ok_or_else(|| table.mistake(format!("it needs a max of {min} or more")))?;
    let Some(port) = number("port", 1, u32::from(u16::MAX) - MAX_PER_NODE)? else {
        if let Some(stray) = OTHERS.iter().find_map(|key| table.get(key)) {
            return Err(stray.mistake("it needs the first replica's port too, as in port = 8001"));
        }
        let per_node = number("per_node", 1, MAX_REPLICAS)?.unwrap_or(1);
        return Ok((Replicas { min, max, per_node }, None));
    };
    let per_node = number("per_node", 0, MAX_PER_NODE)?.unwrap_or(1);
    let ports = (port..port + per_node).map(|port| port as u16);
    Ok((Replicas { min, max, per_node }, Some(parse_scaling(table, of, ports)?)))
}

fn parse_scaling(table: Value, of: &Selector, ports: impl Iterator<Item = u16>) -> Result<Scaling> {
    if of.text().matches('*').count() != 1 || of.text().contains('?') {
        return Err(table.mistake(
            r#"with a port, the service's unit, container or cgroup needs one * where the port goes, as in unit = "web@*.service""#,
        ));
    }
    let slots: Vec<_> = ports.map(|port| (port, slot(of, port))).collect();
    let commands = match (table.read("start", parse_command)?, table.read("stop", parse_command)?) {
        (Some(start), Some(stop)) => Some([start, stop]),
        (None, None) if slots.is_empty() || !matches!(of, Selector::Cgroup(_)) => None,
        _ => {
            let fix = r#"it needs both start and stop, as in start = ["systemd-run", "--unit=web-{port}", "/opt/web/server", "{port}"]"#;
            return Err(table.mistake(fix));
        }
    };
    let time =
        |key, seconds| Ok(table.read(key, parse_time)?.unwrap_or(Duration::from_secs(seconds)));
    Ok(Scaling {
        slots,
        address: table.read("address", parse_host)?,
        ready: table.read("ready", parse_ready)?,
        commands,
        start_timeout: time("start_timeout", 120)?,
        drain_timeout: time("drain_timeout", 30)?,
        outlets: Outlets {
            file: table.read("endpoints_file", parse_path)?,
            haproxy: table.read("haproxy", parse_haproxy)?,
            nginx: table.read("nginx", parse_nginx)?,
        },
    })
}

fn slot(pattern: &Selector, port: u16) -> Selector {
    let name = pattern.text().replace('*', &port.to_string());
    match pattern {
        Selector::Unit(_) => Selector::Unit(name),
        Selector::Container(_) | Selector::Pod(_) => Selector::Container(name),
        Selector::Cgroup(_) => Selector::Cgroup(name),
    }
}

fn parse_command(list: Value) -> Result<Vec<String>> {
    let words = list.list(MAX_WORDS, |word| word.text().map(String::from))?;
    let named = words.first().is_some_and(|program| !program.is_empty() && !program.contains(' '));
    let fix = r#"no shell runs it; list the program and each argument, as in ["systemctl", "reload", "nginx"]"#;
    named.then_some(words).ok_or_else(|| list.mistake(fix))
}

fn parse_time(value: Value) -> Result<Duration> {
    let time = parse_duration(value.text()?).map_err(|error| value.mistake(error))?;
    let fits = (Duration::from_secs(1)..=LONGEST).contains(&time);
    fits.then_some(time).ok_or_else(|| value.mistake(r#"write a time from "1s" to "3600s""#))
}

fn parse_host(value: Value) -> Result<IpAddr> {
    let host = value.parse().ok().filter(|host: &IpAddr| !host.is_unspecified());
    host.ok_or_else(|| value.mistake(r#"write this node's IP address alone, as in "192.0.2.1""#))
}

fn parse_ready(value: Value) -> Result<String> {
    let path = value.text()?;
    let plain = path.starts_with('/') && path.bytes().all(|byte| byte.is_ascii_graphic());
    plain.then(|| path.into()).ok_or_else(|| value.mistake(r#"write a path, as in "/healthz""#))
}

fn parse_haproxy(table: Value) -> Result<(PathBuf, String)> {
    let table = table.only(&["backend", "socket"])?;
    let backend = table.get("backend");
    let backend = backend.ok_or_else(|| table.mistake(r#"it needs one, as in backend = "web""#))?;
    // These are all that HAProxy allows, and none of them ends a command.
    let (name, plain) =
        (backend.text()?, |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c));
    if name.is_empty() || !name.chars().all(plain) {
        return Err(backend.mistake("write its name alone: letters, digits and -_.:"));
    }
    Ok((table.read("socket", parse_path)?.unwrap_or("/run/haproxy/admin.sock".into()), name.into()))
}

fn parse_nginx(table: Value) -> Result<(PathBuf, Vec<String>)> {
    let table = table.only(&["file", "reload"])?;
    let fix = r#"it needs the file that its upstream includes, as in file = "/etc/nginx/trimtab/web.upstream""#;
    let file = table.read("file", parse_path)?.ok_or_else(|| table.mistake(fix))?;
    let usual = || ["systemctl", "reload", "nginx"].map(String::from).into();
    Ok((file, table.read("reload", parse_command)?.unwrap_or_else(usual)))
}
