//! The command line.

use crate::commands::{check, demo, doctor, restore, sim, status};
use crate::config::{self, Config};
use crate::daemon::{self, guardian};
use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Holds a service's latency target on the least CPU.
#[derive(Parser)]
#[command(name = "trimtab", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The config file.
    #[arg(long, global = true, value_name = "FILE", default_value = config::DEFAULT_PATH)]
    config: PathBuf,
    /// Print results as JSON.
    #[arg(long, global = true)]
    json: bool,
    /// Log each change of a limit, with its reason.
    #[arg(short, long, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Watch the whole loop hold a target on a built-in service. Needs root, and about a minute.
    Demo,
    /// Run the daemon. SIGHUP reloads the config.
    Run,
    /// Show each service's state.
    Status(StateDir),
    /// Check the config against this host. Changes nothing.
    Check,
    /// Check whether this host can run trimtab. Changes nothing.
    Doctor,
    /// Put the original limits back. Needs no daemon; one that is running pauses.
    Restore(StateDir),
    /// Try policies in a simulator. Needs no root.
    #[command(subcommand)]
    Sim(sim::Command),
    #[command(hide = true)]
    Guardian { state_dir: PathBuf },
    #[command(hide = true)]
    BuiltInService,
}

#[derive(Args)]
struct StateDir {
    /// Use this state folder, and do not read the config.
    #[arg(long, value_name = "FOLDER")]
    state_dir: Option<PathBuf>,
}

/// What a command found, which is shown as text or as JSON.
pub trait Results: serde::Serialize {
    fn text(&self) -> String;

    fn succeeded(&self) -> bool {
        true
    }
}

impl Cli {
    pub fn run(&self) -> Result<ExitCode> {
        let level = if self.verbose { Level::DEBUG } else { Level::INFO };
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_target(false)
            .log_internal_errors(false);
        let levels = Targets::new().with_default(Level::WARN).with_target("trimtab", level);
        tracing_subscriber::registry().with(lines).with(levels).init();
        let state_dir = |given: &StateDir| {
            given.state_dir.clone().map_or_else(|| config::state_dir(&self.config), Ok)
        };
        match &self.command {
            Command::Demo => return self.show(&demo::run(!self.json)?),
            Command::Status(given) => return self.show(&status::run(&state_dir(given)?)?),
            Command::Check => return self.show(&check::run(&Config::load(&self.config)?)?),
            Command::Doctor => return self.show(&doctor::run()),
            Command::Restore(given) => {
                return self.show(&restore::run(&state_dir(given)?, &self.config)?);
            }
            Command::Sim(command) => return self.show(&sim::run(command)?),
            Command::Run => daemon::run(&self.config)?,
            Command::Guardian { state_dir } => guardian::guard(state_dir)?,
            Command::BuiltInService => trimtab_rig::service::serve()?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn show(&self, results: &impl Results) -> Result<ExitCode> {
        let text = if self.json { serde_json::to_string_pretty(results)? } else { results.text() };
        // A reader that has seen enough, such as `head`, is no failure.
        writeln!(std::io::stdout(), "{}", text.trim_end()).ok();
        Ok(if results.succeeded() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
