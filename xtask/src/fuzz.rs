//! Builds the fuzzer, and runs its targets.

use crate::packages;
use crate::shell::{Run, cargo, workspace};
use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use std::process::Command;

const TARGETS: [&str; 5] = ["protocols", "config", "traces", "journal", "gossip"];
/// An input that takes 10 s or 1 GiB is a finding.
const LIMITS: [&str; 3] = ["-timeout=10", "-rss_limit_mb=1024", "-max_len=4096"];

#[derive(clap::Args)]
pub struct Options {
    /// [default: each in turn]
    #[arg(value_parser = PossibleValuesParser::new(TARGETS))]
    target: Option<String>,
    /// How long each target runs.
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..1 << 31))]
    seconds: u32,
}

pub fn run(options: &Options) -> Result<()> {
    // libFuzzer is built from its source, which is C++.
    if Command::new("c++").arg("--version").read().is_err() {
        packages::install(&["g++"])?;
    }
    let root = workspace().canonicalize()?;
    cargo()
        .args(["build", "--locked", "--release", "--target-dir=target", "--example=fuzzer"])
        .arg("--features=trimtab-fuzz/libfuzzer-sys")
        .env("RUSTC_WORKSPACE_WRAPPER", root.join("fuzz/instrument.sh"))
        .run()?;
    for target in options.target.as_deref().map_or(TARGETS.into(), |one| vec![one]) {
        let folder = root.join("target/fuzz").join(target);
        std::fs::create_dir_all(folder.join("corpus"))?;
        Command::new(root.join("target/release/examples/fuzzer"))
            .current_dir(&folder)
            .args(LIMITS)
            .args([&format!("-max_total_time={}", options.seconds), "-len_control=20", "corpus"])
            .run()
            .with_context(|| format!("{target} failed; its input is in {}", folder.display()))?;
    }
    Ok(())
}
