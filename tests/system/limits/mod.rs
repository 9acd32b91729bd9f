//! Input past each limit in `docs/limits.md`, given to the real binary under a cap on memory and time.

mod config;
mod daemon;
mod traces;

use anyhow::{Result, ensure};
use nix::sys::stat::Mode;
use std::fs::File;
use std::path::Path;
use std::process::Command;
use trimtab_tests::{PATIENCE, built};

const MIB: usize = 1 << 20;
/// MiB of memory for a command that reads no trace.
const SMALL: usize = 128;

/// `trimtab`, which dies if it takes too long or asks for more memory than this.
fn capped(mib: usize) -> Result<Command> {
    let mut command = Command::new("timeout");
    command.args(["--signal=KILL", &PATIENCE.as_secs().to_string()]);
    command.args(["prlimit", "--core=0", &format!("--data={}", mib * MIB)]).arg(built("trimtab")?);
    Ok(command)
}

/// It must fail by its own choice, with a short message that has these words.
fn refuses(command: &mut Command, words: &str) -> Result<()> {
    let output = command.output()?;
    let said = String::from_utf8([output.stderr, output.stdout].concat())?;
    let clear = said.contains(words) && said.len() < 1200;
    ensure!(
        matches!(output.status.code(), Some(1 | 2)) && clear,
        "expected {words:?} of {command:?}, which ended with {}: {said:.2000}",
        output.status
    );
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Odd {
    /// A terabyte, none of which is on the disk.
    Huge,
    Endless,
    /// With no writer.
    Pipe,
}

impl Odd {
    const ALL: [Self; 3] = [Self::Huge, Self::Endless, Self::Pipe];

    fn put(self, path: &Path) -> Result<()> {
        std::fs::remove_file(path).ok();
        match self {
            Self::Huge => File::create(path)?.set_len(1 << 40)?,
            Self::Endless => std::os::unix::fs::symlink("/dev/zero", path)?,
            Self::Pipe => nix::unistd::mkfifo(path, Mode::S_IRWXU)?,
        }
        Ok(())
    }

    /// What its refusal says, where a file has this limit.
    fn words(self, limit: &str) -> &str {
        if self == Self::Pipe { "it is a pipe" } else { limit }
    }
}
