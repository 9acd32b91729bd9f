//! The time that each command takes, on a small input and on a large one.

use crate::{heading, row, spread};
use anyhow::Result;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use trimtab_control::Millis;
use trimtab_tests::{Agent, built, output};

const RUNS: usize = 5;
/// A command is not run again once it has taken this long in all.
const ENOUGH: Duration = Duration::from_secs(3);
const WITH_AN_AGENT: [&str; 12] = [
    "status",
    "status --json",
    "peers",
    "explain service-0",
    "recommend",
    "report",
    "forecast --service service-0 --no-lstm",
    "check",
    "reload",
    "pause",
    "resume",
    "restore",
];

/// In milliseconds, from its start to its end.
pub fn time(command: &mut Command) -> Result<String> {
    let (begun, mut times) = (Instant::now(), Vec::new());
    while times.len() < RUNS && begun.elapsed() < ENOUGH {
        let start = Instant::now();
        output(command)?;
        times.push(Millis::from(start.elapsed()).0);
    }
    Ok(spread(times, |ms| format!("{ms:.0}")))
}

/// Those that ask a running agent, or read its config or history. It is left paused.
pub fn of_an_agent(agent: &Agent) -> Result<Vec<(&'static str, String)>> {
    let (folder, mut times) = (tempfile::tempdir()?, Vec::new());
    // On a terminal, with a `q` waiting for the first frame.
    let (top, keys) = (agent.command("top")?, folder.path().join("keys"));
    let line =
        format!("stty rows 50 cols 150; {:?} top --config {:?}", top.get_program(), agent.config());
    std::fs::write(&keys, "q\n".repeat(RUNS))?;
    let script = "script --quiet --return --command \"$0\" /dev/null < \"$1\"";
    times.push(("top", time(Command::new("sh").args(["-c", script, &line]).arg(keys))?));
    for line in WITH_AN_AGENT {
        let (name, arguments) = line.split_once(' ').unwrap_or((line, ""));
        let mut command = agent.command(name)?;
        times.push((line, time(command.args(arguments.split_whitespace()).current_dir(&folder))?));
    }
    Ok(times)
}

/// Those that need no agent.
pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let at = |name: &str| folder.path().join(name);
    [("hour.csv", 60), ("day.csv", 1440), ("week.csv", 7 * 1440), ("year.csv", 365 * 1440)]
        .into_iter()
        .try_for_each(|(name, minutes)| write_load(&at(name), minutes))?;
    write_workflows(&at("1000-tasks.gwf"), 1000)?;
    write_workflows(&at("100000-tasks.gwf"), 100_000)?;
    heading("Commands that need no agent", &["Command", "Time, ms"]);
    for line in [
        "--version",
        "schema",
        "completions bash",
        "keygen",
        "doctor",
        "forecast week.csv",
        "forecast year.csv",
        "forecast year.csv --no-lstm",
        "sim service",
        "sim service hour.csv",
        "sim cluster",
        "sim cluster day.csv",
        "sim cluster week.csv",
        "sim workflows 1000-tasks.gwf",
        "sim workflows 100000-tasks.gwf",
    ] {
        let mut command = Command::new(built("trimtab")?);
        row(&[format!("`{line}`"), time(command.args(line.split(' ')).current_dir(&folder))?]);
    }
    Ok(())
}

/// A daily swell of 50 to 250 requests a second, with a row for each minute.
fn write_load(path: &Path, minutes: u32) -> Result<()> {
    let mut text = String::from("time,requests_per_second\n");
    for minute in 0..minutes {
        let swell = (f64::from(minute) / 1440.0 * std::f64::consts::TAU).sin();
        writeln!(text, "{},{:.1}", 1_700_000_000 + 60 * minute, 150.0 + 100.0 * swell)?;
    }
    Ok(std::fs::write(path, text)?)
}

/// Chains of ten tasks, one arriving each second.
fn write_workflows(path: &Path, tasks: u32) -> Result<()> {
    let mut text = String::from("WorkflowID,JobID,SubmitTime,RunTime,NProcs,Dependencies\n");
    for task in 0..tasks {
        let parent = if task % 10 == 0 { String::new() } else { (task - 1).to_string() };
        writeln!(text, "{0},{task},{0},{1},1,{parent}", task / 10, 5 + task * 7 % 60)?;
    }
    Ok(std::fs::write(path, text)?)
}
