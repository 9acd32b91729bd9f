//! Checks the dependencies' licences, versions and sources against `deny.toml`.

use crate::packages;
use crate::shell::{Run, cache, cargo};
use anyhow::Result;
use std::process::Command;

const NAME: &str = "cargo-deny";
const VERSION: &str = "0.19.0";

/// Advisories are left out: they need the network, and would fail a commit that once passed.
pub fn run() -> Result<()> {
    let prefix = cache()?.join(format!("{NAME}-{VERSION}"));
    let program = prefix.join("bin").join(NAME);
    if !program.exists() {
        // The first takes seconds, and the second minutes.
        packages::conda(&prefix, &[&format!("{NAME}={VERSION}")]).or_else(|_| {
            let install = ["install", NAME, "--locked", "--version", VERSION, "--root"];
            cargo().args(install).arg(&prefix).run()
        })?;
    }
    Command::new(program).args(["--locked", "check", "bans", "licenses", "sources"]).run()
}
