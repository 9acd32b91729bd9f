//! The test command, and the benchmarks that share its set-up.

use crate::guest::{self, Kernel};
use crate::shell::{Run, cargo};
use crate::{dist, ebpf, packages};
use anyhow::{Context, Result, ensure};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The servers and clients that the system tests start.
const SERVERS: &[&str] = &[
    "curl",
    "haproxy",
    "iproute2",
    "mount",
    "nftables",
    "nginx-light",
    "openssl",
    "prometheus",
    "redis-server",
    "redis-tools",
    "tmux",
];
/// Those that only the full suite and the benchmarks need.
const MORE_SERVERS: &[&str] = &[
    "bpftool",
    "chromium",
    "dbus-daemon",
    "default-jdk-headless",
    "golang-go",
    "libbpf-tools",
    "mariadb-server",
    "memcached",
    "nghttp2-client",
    "postgresql",
    "python3-grpcio",
    "strace",
];

/// Every step has one profile and takes in the tests' dependencies, which fixes the features. So
/// each dependency is built once, and the lints share its build script and macros.
const SHARED: [&str; 3] = ["--locked", "--release", "--target-dir=target"];
/// Where those steps put the executables.
pub const BUILT: &str = "target/release";

#[derive(clap::Args)]
pub struct Options {
    /// Also run the long tests, and the guest's on every kernel.
    #[arg(long)]
    full: bool,
    /// Run only the host's system tests whose names contain one of these, long ones included.
    only: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    if !options.only.is_empty() {
        return system(true, &options.only);
    }
    cargo().args(["fmt", "--all", "--check"]).run()?;
    crate::deny::run()?;
    cargo().arg("check").args(SHARED).arg("--all-targets").run()?;
    cargo().arg("clippy").args(SHARED).args(["--all-targets", "--", "--deny", "warnings"]).run()?;
    ebpf::run(&ebpf::Options { check: true })?;
    let schedules = options.full.then_some(("FAULT_SCHEDULES", "100000"));
    cargo().arg("test").args(SHARED).envs(schedules).run()?;
    prepare(options.full)?;
    // The host's tests mostly wait, so the guest is built meanwhile.
    std::thread::scope(|scope| {
        let images = scope.spawn(|| guest::prepare(Kernel::V6_1));
        system(options.full, &[])?;
        images.join().ok().context("the guest's build panicked")?
    })?;
    if !options.full {
        return in_guest(&[Kernel::V6_1], &["kernel::", "guest::", "--skip", "long::"], &[]);
    }
    let kernels = [Kernel::V5_10, Kernel::V6_1, Kernel::V6_12];
    in_guest(&kernels, &["kernel::", "guest::", "safety::", "--skip", "guest::long::"], &[])?;
    dist::run(&dist::Options::default())?;
    let files = [&dist::native_packages()[..], &["/usr/bin/prometheus".into()]].concat();
    // Each group sets the guest up in its own way, and so gets a fresh one.
    let groups = ["operating::guest::long", "resources::guest::long", "fleet::guest::long"];
    groups.iter().try_for_each(|group| in_guest(&[Kernel::V6_1], &[group], &files))?;
    in_guest(&[Kernel::V6_1], &["stepped_open_loop"], &[])?;
    in_guest(&[Kernel::V6_1], &["kubernetes"], &[])
}

fn in_guest(kernels: &[Kernel], arguments: &[&str], files: &[PathBuf]) -> Result<()> {
    let arguments = arguments.iter().map(ToString::to_string).collect();
    let (kernel, file) = (kernels.to_vec(), files.to_vec());
    guest::run(&guest::Options { kernel, arguments, file, ..Default::default() })
}

fn system(long: bool, names: &[String]) -> Result<()> {
    prepare(long)?;
    let mut tests = Command::new(build_system_tests()?);
    tests.args(["--ignored", "--show-output", "--skip", "guest::"]).args(names);
    // Only the long ones judge timing.
    match long {
        true => tests.arg("--test-threads=1"),
        false => tests.args(["--test-threads=2", "--skip", "long::"]),
    };
    tests.run()
}

pub fn bench(arguments: &[String]) -> Result<()> {
    prepare(true)?;
    build_system_tests()?;
    Command::new(Path::new(BUILT).join("trimtab-bench")).args(arguments).run()
}

fn prepare(long: bool) -> Result<()> {
    ensure!(
        std::fs::metadata("/proc/self")?.uid() == 0,
        "the system tests load eBPF and write cgroups, so they did not run: run this as root"
    );
    packages::install(SERVERS)?;
    packages::install(if long { MORE_SERVERS } else { &[] })
}

/// Builds the agent and the system tests, and returns the path of the tests' executable.
pub fn build_system_tests() -> Result<PathBuf> {
    build_tests("system")
}

pub fn build_tests(name: &str) -> Result<PathBuf> {
    let messages = cargo()
        .args(["build", "--bins", "--test", name])
        .args(SHARED)
        .arg("--message-format=json-render-diagnostics")
        .read()?;
    let mut artifacts = messages.lines().flat_map(serde_json::from_str::<serde_json::Value>);
    let tests = artifacts.find(|artifact| artifact["target"]["name"] == name);
    let tests = tests.context("cargo built no system tests")?;
    Ok(tests["executable"].as_str().context("the system tests are not an executable")?.into())
}
