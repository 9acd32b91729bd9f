//! The project's own tasks: `cargo xtask --help`.

mod deny;
mod dist;
mod ebpf;
mod fuzz;
mod guest;
mod packages;
mod shell;
mod test;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Rebuild the probe object that the agent embeds.
    BuildEbpf(ebpf::Options),
    /// Run the lints and the tests, installing what they need.
    Test(test::Options),
    /// Check the dependencies' licences, and look for two versions of one.
    Deny,
    /// Fuzz the parsers with libFuzzer.
    Fuzz(fuzz::Options),
    /// Run system tests in a QEMU guest with Debian's kernel and pure cgroup v2.
    Guest(guest::Options),
    /// Build a static tarball, a .deb, an .rpm and an OCI image in target/dist.
    Dist(dist::Options),
    /// Run real agents through restarts, reloads, full disks and kills: `cargo xtask soak --help`.
    #[command(disable_help_flag = true)]
    Soak {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Run a live benchmark: `cargo xtask bench --help`.
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

fn main() -> Result<()> {
    std::env::set_current_dir(shell::workspace())?;
    match Task::parse() {
        Task::BuildEbpf(options) => ebpf::run(&options),
        Task::Test(options) => test::run(&options),
        Task::Deny => deny::run(),
        Task::Fuzz(options) => fuzz::run(&options),
        Task::Guest(options) => guest::run(&options),
        Task::Dist(options) => dist::run(&options),
        Task::Soak { arguments } => test::bench(&[vec!["soak".into()], arguments].concat()),
        Task::Bench { arguments } => test::bench(&arguments),
    }
}
