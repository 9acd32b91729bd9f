//! The commands that read the history, with 100 services and 30 days.
//!
//! A real daemon records on top of a made-up past while the real commands are timed.

use crate::crowd::{self, Crowd};
use crate::made_up::{self, SLO};
use crate::{commands, heading, row};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::time::Duration;
use trimtab::history::FILE_NAME;
use trimtab_sim::Trace;
use trimtab_tests::pause;

/// More services than this are watched with no load.
const MOST_LOADED: usize = 100;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 100)]
    services: usize,
    #[arg(long, default_value_t = 30)]
    days: i64,
    /// Keep the made-up history in this folder, or use the one that is there.
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
    /// Stop once it is made.
    #[arg(long, requires = "keep")]
    make_only: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let (names, temporary) = (crowd::names(options.services), tempfile::tempdir()?);
    let made = options.keep.as_deref().unwrap_or(temporary.path());
    made_up::history(made, &names, options.days, 1000.0)?;
    if options.make_only { Ok(()) } else { time_commands(made, &names, options.days) }
}

fn time_commands(made: &Path, names: &[String], days: i64) -> Result<()> {
    let load = Trace(vec![(120.0, 10.0)]);
    let crowd = Crowd::start(names.len(), MOST_LOADED, Duration::from_micros(50), &load)?;
    let mut agent =
        crowd::agent_with_history(&crowd.tables(&format!("slo = {SLO:?}")).concat(), made)?;
    agent.launch()?;
    // `status` merges the last 30 s, so it costs most once there are that many.
    pause(30.0);
    let out = format!("--out={}", agent.state_dir().join("report.html").display());
    let title = format!("{} services, {days} days of history", names.len());
    heading(&title, &["Command", "Time, ms", "Target, ms"]);
    let commands: [(&str, &[&str], u32); 6] = [
        ("status", &[], 50),
        ("explain", &[&names[0]], 200),
        ("explain", &[&names[0], "--since=30d"], 200),
        ("recommend", &[], 5000),
        ("report", &[&out], 5000),
        ("report", &["--since=24h", &out], 5000),
    ];
    for (command, arguments, target) in commands {
        let times = commands::time(agent.command(command)?.args(arguments))?;
        let shown = [&[command], arguments].concat().join(" ").replace(&format!(" {out}"), "");
        row(&[format!("`{shown}`"), times, target.to_string()]);
    }
    let size = |suffix| agent.state_dir().join(format!("{FILE_NAME}{suffix}")).metadata();
    let megabytes = (size("")?.len() + size("-wal")?.len()) as f64 / 1e6;
    println!("\nThe file and its log take {megabytes:.0} MB, against 200 MB.");
    Ok(())
}
