//! The command line.

use crate::commands::{
    check, demo, doctor, explain, forecast, init, keygen, pause, peers, recommend, reload, report,
    restore, sim, status, top,
};
use crate::config::{self, Config};
use crate::daemon::{self, guardian};
use anyhow::Result;
use clap::{Args, CommandFactory, Parser, Subcommand};
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use trimtab_cluster::Planners;
use trimtab_control::plan;

const FIRST_STEPS: &str = "To begin, as root: `trimtab init > /etc/trimtab/conf.d/services.toml` \
    proposes a config that only observes, `systemctl enable --now trimtab` starts the daemon, and \
    `trimtab status` shows what it sees. A package keeps the manual in /usr/share/doc/trimtab.";

/// Holds a service's latency target on the least CPU.
#[derive(Parser)]
#[command(name = "trimtab", version, after_long_help = FIRST_STEPS)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
    /// Log each change of a limit, with its reason.
    #[arg(short, long, global = true)]
    verbose: bool,
}

/// What every command is given.
#[derive(Args)]
pub struct Context {
    /// The config file.
    #[arg(long, global = true, value_name = "FILE", default_value = config::DEFAULT_PATH)]
    pub config: PathBuf,
    /// Print results as JSON.
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Watch the whole loop hold a target on a built-in service. Needs root, and about a minute.
    Demo,
    /// Find this host's services, watch them briefly, and print a config that only observes.
    Init(init::Options),
    /// Run the daemon. SIGHUP reloads the config.
    ///
    /// It logs to standard error. TRIMTAB_LOG_FORMAT chooses text, journal or json.
    Run,
    /// Show each service's state.
    Status(StateDir),
    /// Watch every service, live.
    Top(top::Options),
    /// Show a service's recent decisions, each with its evidence.
    Explain(explain::Options),
    /// Show the cluster's members, their spare CPU and their replicas.
    Peers(StateDir),
    /// Make a key for the cluster.
    Keygen {
        /// A new file to write it to. Without one, it is printed.
        file: Option<PathBuf>,
    },
    /// Work out the CPU and memory that each service should reserve.
    Recommend(recommend::Options),
    /// Write one HTML file: latency against target, limits against use, capacity freed.
    Report(report::Options),
    /// Back-test every predictor on a load history. Needs no root.
    Forecast(forecast::Options),
    /// Check the config against this host. Changes nothing.
    Check,
    /// Check whether this host can run trimtab. Changes nothing.
    Doctor,
    /// Put the original limits back. Needs no daemon; one that is running pauses.
    Restore(StateDir),
    /// Restore the originals and keep hands off, even across a restart.
    Pause(pause::Options),
    /// Steer again after a pause, a restore or an override.
    Resume(pause::Options),
    /// Have the daemon read the config again. Fails if it has a mistake.
    Reload(StateDir),
    /// Try policies in a simulator. Needs no root.
    #[command(subcommand)]
    Sim(sim::Command),
    /// Commands for a Kubernetes cluster as a whole.
    #[command(subcommand)]
    Kubernetes(crate::kubernetes::Command),
    /// Print the config's JSON Schema, for editors and CI.
    Schema,
    /// Print completions for a shell.
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder.
    #[command(hide = true)]
    ManPages { folder: PathBuf },
    #[command(hide = true)]
    Guardian { state_dir: PathBuf },
    #[command(hide = true)]
    BuiltInService,
}

#[derive(Args)]
pub struct StateDir {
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
        self.run_with(Arc::new(plan::named))
    }

    /// With other planners than the daemon offers, as a benchmark's rivals are.
    pub fn run_with(&self, planners: Planners) -> Result<ExitCode> {
        trimtab_linux::priority::compute_on_one_thread();
        crate::logging::start(self.verbose)?;
        crate::kubernetes::enter_host()?;
        let context = &self.context;
        match &self.command {
            Command::Demo => return context.show(&demo::run(!context.json)?),
            Command::Init(options) => return context.show(&init::run(options, &context.config)?),
            Command::Status(given) => {
                return context.show(&status::run(&context.state_dir(given)?)?);
            }
            Command::Check => return context.show(&check::run(&Config::load(&context.config)?)?),
            Command::Doctor => return context.show(&doctor::run()),
            Command::Restore(given) => {
                return context.show(&restore::run(&context.state_dir(given)?, &context.config)?);
            }
            Command::Sim(command) => return sim::run(command, context),
            Command::Kubernetes(command) => return command.run(context),
            Command::Top(options) => return top::run(options, context),
            Command::Explain(options) => return explain::run(options, context),
            Command::Peers(given) => return context.show(&peers::run(&context.state_dir(given)?)?),
            Command::Keygen { file } => return context.show(&keygen::run(file.as_deref())?),
            Command::Recommend(options) => return recommend::run(options, context),
            Command::Report(options) => return report::run(options, context),
            Command::Forecast(options) => return forecast::run(options, context),
            Command::Pause(options) => return context.show(&pause::run(options, true, context)?),
            Command::Resume(options) => return context.show(&pause::run(options, false, context)?),
            Command::Reload(given) => {
                return context.show(&reload::run(&context.state_dir(given)?)?);
            }
            Command::Schema => print(include_str!("../../configs/trimtab.schema.json")),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(*shell, &mut Self::command(), "trimtab", &mut script);
                print(&String::from_utf8(script)?);
            }
            Command::ManPages { folder } => clap_mangen::generate_to(Self::command(), folder)?,
            Command::Run => daemon::run(&context.config, planners)?,
            Command::Guardian { state_dir } => guardian::guard(state_dir)?,
            Command::BuiltInService => trimtab_rig::service::serve()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Context {
    pub fn state_dir(&self, given: &StateDir) -> Result<PathBuf> {
        given.state_dir.clone().map_or_else(|| config::state_dir(&self.config), Ok)
    }

    pub fn show(&self, results: &impl Results) -> Result<ExitCode> {
        let text = if self.json { serde_json::to_string_pretty(results)? } else { results.text() };
        print(&text);
        Ok(if results.succeeded() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// A reader that has seen enough, such as `head`, is no failure.
fn print(text: &str) {
    writeln!(std::io::stdout(), "{}", text.trim_end()).ok();
}
