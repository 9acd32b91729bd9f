//! `cargo xtask guest kubernetes`: the tests that need a control plane, each with a fresh one.
//!
//! The control plane runs on the host's loopback. A test with `guest::` in its name runs in the
//! guest, and starts a kubelet there. The others run on the host, and play the kubelet's part.

mod desk;
mod plane;

use super::{Options, qemu};
use crate::dist::{self, image};
use crate::shell::Run;
use anyhow::{Context, Result, ensure};
use plane::Plane;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const WORD: &str = "kubernetes";
const IN_GUEST: &str = "guest::";

pub fn run(options: &Options, filters: &[String]) -> Result<()> {
    crate::packages::install(&["curl", "openssl", "socat"])?;
    let tests = crate::test::build_tests(WORD)?;
    let listed = Command::new(&tests).args(["--list", "--format=terse"]).read()?;
    let mut names: Vec<_> = listed.lines().filter_map(|line| line.strip_suffix(": test")).collect();
    names.retain(|name| filters.is_empty() || filters.iter().any(|it| name.contains(it)));
    ensure!(!names.is_empty(), "no test's name contains any of {filters:?}");
    // The image's build replaces the executable that the host's tests use, so they go first.
    names.sort_by_key(|name| name.contains(IN_GUEST));
    let (mut files, mut failed) = (Vec::new(), Vec::new());
    for name in names {
        if name.contains(IN_GUEST) && files.is_empty() {
            files = node_files()?;
        }
        let result = match name.contains(IN_GUEST) {
            true => with_kubelet(name, &tests, files.clone(), options),
            false => on_host(name, &tests),
        };
        failed.extend(result.err().map(|error| format!("{name}: {error:#}")));
    }
    ensure!(failed.is_empty(), "{}", failed.join("\n"));
    Ok(())
}

/// What makes the guest a node: the kubelet, and the images that it needs.
fn node_files() -> Result<Vec<PathBuf>> {
    crate::packages::install_qemu()?;
    let pause = PathBuf::from("target/pause.oci.tar");
    image::Root::with_shell()?.pack(
        "localhost/pause:1",
        &["/bin/busybox", "sleep", "inf"],
        &pause,
    )?;
    Ok(vec![plane::program("kubelet")?, pause, image::agent(&dist::native()?.program)?])
}

fn on_host(name: &str, tests: &Path) -> Result<()> {
    let (desk, mut test) = (tempfile::tempdir()?, Command::new(tests));
    test.args(["--ignored"]).args(exactly(name)).env("TRIMTAB_DESK", desk.path());
    desk::attend(Plane::start(desk.path())?, || test.run())
}

fn exactly(name: &str) -> [String; 3] {
    [name, "--exact", "--nocapture"].map(String::from)
}

fn with_kubelet(name: &str, tests: &Path, file: Vec<PathBuf>, options: &Options) -> Result<()> {
    let kernel = *options.kernel.first().context("there is no kernel to boot")?;
    let options = Options { file, arguments: exactly(name).into(), ..Options::default() };
    let job = super::stage_job(tests, &options)?;
    // The agent comes in its image, and each file that the guest copies costs it seconds.
    for entry in std::fs::read_dir(job.path().join("release"))? {
        let path = entry?.path();
        if path.is_file() {
            std::fs::remove_file(path)?;
        }
    }
    let plane = Plane::start(&job.path().join("desk"))?;
    let forward = qemu::Forward { address: plane::SERVICE, to_port: plane.port };
    desk::attend(plane, || super::boot(kernel, job.path(), Some(forward)))
}
