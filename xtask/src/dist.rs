//! One static executable, packed as a tarball, a `.deb`, an `.rpm` and an image in `target/dist`.

pub mod image;
mod tree;

use crate::shell::{Run, cargo};
use crate::{ebpf, packages};
use anyhow::Result;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tree::Tree;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const OUTPUT: &str = "target/dist";
const PACKAGING: &str = "configs/packaging";
const ARM64: &str = "aarch64-unknown-linux-gnu";

#[derive(Default, clap::Args)]
pub struct Options {
    /// Also cross-build for arm64, with the standard library built from source.
    #[arg(long)]
    arm64: bool,
}

pub struct Build {
    pub program: PathBuf,
    /// The processor's name to Rust and to rpm.
    machine: &'static str,
}

pub fn run(options: &Options) -> Result<()> {
    packages::install(&["rpm"])?;
    fs::create_dir_all(OUTPUT)?;
    let mut builds = vec![native()?];
    builds.extend(options.arm64.then(cross).transpose()?);
    for build in &builds {
        // The manual and the completions come from the executable that can run here.
        let lay_out = |prefix, zsh| Tree::new(&build.program, &builds[0].program, prefix, zsh);
        tarball(build, &lay_out("usr/local", "site-functions")?)?;
        deb(build, &lay_out("usr", "vendor-completions")?)?;
        rpm(build, &lay_out("usr", "site-functions")?)?;
    }
    image::agent(&builds[0].program)?;
    let sums = "sha256sum trimtab?[0-9]* | tee SHA256SUMS";
    Command::new("sh").args(["-c", sums]).current_dir(OUTPUT).run()
}

/// The `.deb`, the `.rpm` and the tarball for this machine, once [`run`] has made them.
pub fn native_packages() -> [PathBuf; 3] {
    let machine = std::env::consts::ARCH;
    let rpm = format!("{OUTPUT}/trimtab-{VERSION}-1.{machine}.rpm");
    [deb_path(machine), rpm.into(), tarball_path(machine).into()]
}

/// The flags go to the last crate alone, so that an ordinary build's dependencies are used again.
fn link_statically(cargo: &mut Command) -> Result<()> {
    cargo.args(["--locked", "--release", "--package=trimtab", "--bin=trimtab"]);
    cargo.args(["--", "-Ctarget-feature=+crt-static", "-Cstrip=symbols"]).run()
}

pub fn native() -> Result<Build> {
    link_statically(cargo().arg("rustc"))?;
    Ok(Build { program: "target/release/trimtab".into(), machine: std::env::consts::ARCH })
}

fn cross() -> Result<Build> {
    packages::install(&["gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"])?;
    let mut cargo = cargo();
    cargo.args(["rustc", "--target", ARM64, "--target-dir=target/cross"]);
    ebpf::build_std(&mut cargo, "std")?
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc");
    link_statically(&mut cargo)?;
    let program = format!("target/cross/{ARM64}/release/trimtab").into();
    Ok(Build { program, machine: "aarch64" })
}

/// It unpacks into `/usr/local`. It has no config, which unpacking would overwrite.
fn tarball(build: &Build, tree: &Tree) -> Result<()> {
    Command::new("tar")
        .args(["--create", "--gzip", "--sort=name", "--owner=0", "--group=0"])
        .arg(format!("--file={}", tarball_path(build.machine)))
        .arg("--directory")
        .arg(tree.path().join("usr/local"))
        .args(["bin", "lib", "share"])
        .run()
}

fn tarball_path(machine: &str) -> String {
    format!("{OUTPUT}/trimtab-{VERSION}-{machine}-linux.tar.gz")
}

fn debian_name(machine: &str) -> &str {
    if machine == "aarch64" { "arm64" } else { "amd64" }
}

fn deb_path(machine: &str) -> PathBuf {
    format!("{OUTPUT}/trimtab_{VERSION}-1_{}.deb", debian_name(machine)).into()
}

fn deb(build: &Build, tree: &Tree) -> Result<()> {
    tree.add_config()?;
    let size = Command::new("du").args(["-sk", "."]).current_dir(tree.path()).read()?;
    let control = fs::read_to_string(Path::new(PACKAGING).join("control"))?
        .replace("@VERSION@", VERSION)
        .replace("@ARCHITECTURE@", debian_name(build.machine))
        .replace("@KIB@", size.trim_end_matches(['\t', '.']));
    tree.write("DEBIAN/control", control, 0o644)?;
    tree.write("DEBIAN/conffiles", "/etc/trimtab/trimtab.toml\n", 0o644)?;
    for script in ["postinst", "prerm", "postrm"] {
        let text = fs::read(Path::new(PACKAGING).join(script))?;
        tree.write(format!("DEBIAN/{script}"), text, 0o755)?;
    }
    Command::new("dpkg-deb")
        .args(["--root-owner-group", "-Zgzip", "--build"])
        .args([tree.path(), &deb_path(build.machine)])
        .run()
}

fn rpm(build: &Build, tree: &Tree) -> Result<()> {
    tree.add_config()?;
    let (work, output) = (tempfile::tempdir()?, std::path::absolute(OUTPUT)?);
    let scripts = std::path::absolute(PACKAGING)?;
    let folders = [
        ("_topdir", work.path()),
        ("_dbpath", work.path()),
        ("_rpmdir", &output),
        ("scripts", &scripts),
        ("tree", tree.path()),
    ];
    Command::new("rpmbuild")
        .args(["-bb", "--quiet", &format!("--target={}-linux", build.machine)])
        .args(folders.map(|(name, folder)| format!("--define={name} {}", folder.display())))
        .arg(format!("--define=release_version {VERSION}"))
        .arg("--define=_build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm")
        .arg(scripts.join("trimtab.spec"))
        .run()
}
