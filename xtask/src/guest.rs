//! Runs the system tests in a QEMU guest with Debian's kernel, systemd and pure cgroup v2.
//!
//! A job folder, shared over 9p, carries the executables and arguments in and the exit status out.
//! The first serial port is the console, and the second is the tests' output.

mod images;
mod kubernetes;
mod qemu;

use anyhow::{Context, Result, bail, ensure};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

const CONSOLE_TAIL_LINES: usize = 60;

#[derive(Default, clap::Args)]
pub struct Options {
    /// The kernel to boot. Repeat it for several.
    #[arg(long, default_value = "6.1")]
    pub kernel: Vec<Kernel>,
    /// Copy a file into the guest's /job/files. Repeat it for several.
    #[arg(long)]
    pub file: Vec<PathBuf>,
    /// Run the benchmarks' executable in place of the tests'.
    #[arg(long)]
    pub bench: bool,
    /// Passed to the test binary, such as a filter or --nocapture. The word `kubernetes` runs
    /// the tests that need a control plane instead, and any words after it are filters.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    pub arguments: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kernel {
    #[value(name = "5.10")]
    V5_10,
    #[value(name = "6.1")]
    V6_1,
    #[value(name = "6.12")]
    V6_12,
}

impl Kernel {
    fn version(self) -> &'static str {
        match self {
            Self::V5_10 => "5.10",
            Self::V6_1 => "6.1",
            Self::V6_12 => "6.12",
        }
    }

    /// The Debian release that ships this kernel.
    fn suite(self) -> &'static str {
        match self {
            Self::V5_10 => "bullseye",
            Self::V6_1 => "bookworm",
            Self::V6_12 => "trixie",
        }
    }
}

pub fn run(options: &Options) -> Result<()> {
    if let Some((_, filters)) =
        options.arguments.split_first().filter(|it| it.0 == kubernetes::WORD)
    {
        return kubernetes::run(options, filters);
    }
    let tests = crate::test::build_system_tests()?;
    crate::packages::install_qemu()?;
    for &kernel in &options.kernel {
        boot(kernel, stage_job(&tests, options)?.path(), None)
            .with_context(|| format!("in the guest with kernel {}", kernel.version()))?;
    }
    Ok(())
}

/// Installs and builds what [`run`] would.
pub fn prepare(kernel: Kernel) -> Result<()> {
    crate::packages::install_qemu()?;
    images::kernel(kernel).and_then(|_| images::root()).map(drop)
}

fn boot(kernel: Kernel, job: &Path, forward: Option<qemu::Forward>) -> Result<()> {
    let console = std::path::absolute(format!("target/guest-{}.log", kernel.version()))?;
    fs::create_dir_all("target")?;
    fs::write(&console, "")?;
    let guest = qemu::Guest {
        kernel: &images::kernel(kernel)?,
        root: &images::root()?,
        job,
        forward,
        console: &console,
    };
    eprintln!("Booting kernel {}, with its console in {}", kernel.version(), console.display());
    let status = guest.run().and_then(|()| exit_status(job));
    let status = status.inspect_err(|_| show_tail(&console))?;
    ensure!(status == 0, "the tests ended with status {status}");
    Ok(())
}

/// Copies the executables, so that a build meanwhile cannot disturb them.
fn stage_job(tests: &Path, options: &Options) -> Result<TempDir> {
    let job = tempfile::tempdir()?;
    let release = job.path().join("release");
    fs::create_dir_all(release.join("tests"))?;
    fs::copy(tests, release.join("tests/run"))?;
    for entry in fs::read_dir(crate::test::BUILT)? {
        let entry = entry?;
        let metadata = fs::metadata(entry.path())?;
        if metadata.is_file() && metadata.permissions().mode() & 0o111 != 0 {
            fs::copy(entry.path(), release.join(entry.file_name()))?;
        }
    }
    fs::create_dir(job.path().join("files"))?;
    for file in &options.file {
        let name = file.file_name().context("--file takes a file")?;
        fs::copy(file, job.path().join("files").join(name))
            .with_context(|| format!("cannot copy {}", file.display()))?;
    }
    let mut command = match options.bench {
        true => "./trimtab-bench\0".into(),
        false => String::from("tests/run\0--ignored\0--test-threads=1\0"),
    };
    command.extend(options.arguments.iter().map(|argument| format!("{argument}\0")));
    fs::write(job.path().join("command"), command)?;
    Ok(job)
}

fn exit_status(job: &Path) -> Result<u8> {
    match fs::read_to_string(job.join("status")).map(|text| text.trim().parse()) {
        Ok(Ok(status)) => Ok(status),
        _ => bail!("the guest stopped before the tests ended"),
    }
}

fn show_tail(console: &Path) {
    let log = fs::read(console).unwrap_or_default();
    let log = String::from_utf8_lossy(&log);
    eprintln!("\nThe end of {}:", console.display());
    for line in log.lines().skip(log.lines().count().saturating_sub(CONSOLE_TAIL_LINES)) {
        eprintln!("  {line}");
    }
}
