//! Advice as the files that declare it. A name appears only through [`quoted`].

use super::Advice;
use crate::table::{lasting, optional};
use trimtab_control::Selector;

/// systemd's default weight, and its greatest.
const WEIGHTS: (u64, u64) = (100, 10_000);

/// A double-quoted YAML string in printable ASCII, which is as safe in a comment.
fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.into(),
        _ => format!("\\U{:08x}", u32::from(c)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// What the figures rest on, and why any is missing.
fn comments(advice: &Advice) -> String {
    let (name, basis) = (quoted(&advice.name), &advice.basis);
    let memory = basis.peak_working_set_bytes.map(|peak| format!(", peak working set {peak}"));
    let declined = advice.declined().map(|why| format!("# It has {why}.\n"));
    format!(
        "# {name}, from {} of history: p99 use {}{}.\n{}",
        lasting(basis.seconds),
        optional(basis.p99_cores),
        memory.unwrap_or_default(),
        declined.unwrap_or_default()
    )
}

pub fn systemd(advice: &Advice) -> String {
    let unit = match &advice.selector {
        Selector::Unit(name) | Selector::Cgroup(name) => name.as_str(),
        _ => "",
    };
    let section = match unit.rsplit_once('.') {
        Some((_, "slice")) => "Slice",
        Some((_, "scope")) => "Scope",
        Some((_, "socket")) => "Socket",
        _ => "Service",
    };
    let cpu = advice.millicores().map(|milli| {
        let weight = milli.clamp(WEIGHTS.0, WEIGHTS.1);
        format!(
            "# {milli}m of CPU. systemd reserves none, so it is a weight.\nCPUWeight={weight}\n"
        )
    });
    let memory = advice.mebibytes().map(|mib| {
        format!("# It holds only up to the MemoryLow of the slice above.\nMemoryLow={mib}M\n")
    });
    let (cpu, memory) = (cpu.unwrap_or_default(), memory.unwrap_or_default());
    format!("{}[{section}]\n{cpu}{memory}", comments(advice))
}

pub fn compose(all: &[Advice]) -> String {
    let service = |advice: &Advice| {
        let cpu = advice.cpu_cores.map(|cores| format!("cpus: \"{}\"", cores.0));
        let memory = advice.mebibytes().map(|mib| format!("memory: {mib}M"));
        let name = format!("{}:", quoted(&advice.name));
        let path = [&name, "deploy:", "resources:", "reservations:"];
        comments(advice) + &nested(1, &path, [cpu, memory])
    };
    format!("services:\n{}", all.iter().map(service).collect::<String>())
}

pub fn kubernetes(all: &[Advice]) -> String {
    let patch = |advice: &Advice| {
        let cpu = advice.millicores().map(|milli| format!("cpu: {milli}m"));
        let memory = advice.mebibytes().map(|mib| format!("memory: {mib}Mi"));
        let (object, list, container) =
            workload(advice).unwrap_or((String::new(), "containers", &advice.name));
        let (list, name) = (format!("{list}:"), format!("- name: {}", quoted(container)));
        let path = ["spec:", "template:", "spec:", &list, &name, "resources:", "requests:"];
        let start = if advice.is_given() { "---\n" } else { "" };
        let object = if advice.is_given() { &object } else { "" };
        format!("{start}{}{object}{}", comments(advice), nested(0, &path, [cpu, memory]))
    };
    all.iter().map(patch).collect()
}

/// The lines that say which object a pod's patch is for, and its container's list and name.
fn workload(advice: &Advice) -> Option<(String, &str, &str)> {
    let Selector::Pod(path) = &advice.selector else { return None };
    let [namespace, kind, name, list, container] =
        Vec::from_iter(path.split('/')).try_into().ok()?;
    let known = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"].contains(&kind);
    let (namespace, name) = (quoted(namespace), quoted(name));
    let object = format!(
        "apiVersion: apps/v1\nkind: {kind}\nmetadata:\n  namespace: {namespace}\n  name: {name}\n"
    );
    Some((if known { object } else { String::new() }, list, container))
}

/// Each key inside the one before it, and the values inside the last. Nothing, if there are none.
fn nested(depth: usize, path: &[&str], values: [Option<String>; 2]) -> String {
    let line = |level: usize, text: &str| format!("{}{text}\n", "  ".repeat(depth + level));
    let values: String = values.iter().flatten().map(|value| line(path.len(), value)).collect();
    let keys = path.iter().enumerate().filter(|_| !values.is_empty());
    keys.map(|(level, key)| line(level, key)).collect::<String>() + &values
}
