//! Installs the packages that tasks need: Debian's from the host's own mirrors, and conda-forge's.

use crate::shell::Run;
use anyhow::{Context, Result, ensure};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

const QEMU: &str = "qemu-system-x86";
const INSTALL: [&str; 4] = ["install", "--yes", "--no-install-recommends", "--no-remove"];

/// Runs its arguments under a `policy-rc.d` that lets no package start a daemon. Only a private
/// mount namespace sees that policy, so not even a kill leaves it in force.
const WITHOUT_DAEMONS: &str = r#"
policy=/usr/sbin/policy-rc.d
"$policy" any start 2>/dev/null
[ $? = 101 ] && exec "$@"
set -e
placeholder= refusal=$(mktemp)
trap 'rm -f "$refusal" $placeholder' EXIT
printf '#!/bin/sh\nexit 101\n' >"$refusal"
chmod 755 "$refusal"
[ -e "$policy" ] || { touch "$policy"; placeholder=$policy; }
unshare --mount sh -ec 'mount --bind "$1" "$2"; mount -o remount,bind,exec "$2"; shift 2; exec "$@"' \
    sh "$refusal" "$policy" "$@"
"#;

/// Installs those of the packages that are missing, and starts none of their daemons.
pub fn install(names: &[&str]) -> Result<()> {
    let missing: Vec<&str> =
        names.iter().copied().filter(|name| installed_version(name).is_none()).collect();
    if missing.is_empty() {
        return Ok(());
    }
    update()
        .and_then(|()| apt_get().args(INSTALL).args(&missing).run())
        .with_context(|| format!("cannot install {}", missing.join(", ")))
}

/// Installs packages from conda-forge in a folder of their own.
pub fn conda(prefix: &Path, packages: &[&str]) -> Result<()> {
    let mut micromamba = Command::new("micromamba");
    micromamba.args(["create", "--yes", "--quiet", "--channel=conda-forge", "--prefix"]);
    micromamba.arg(prefix).args(packages).run()
}

/// Installs `qemu-system-x86_64` without removing anything.
pub fn install_qemu() -> Result<()> {
    if succeeds(Command::new("qemu-system-x86_64").arg("--version")) {
        return Ok(());
    }
    let failure = || format!("cannot install {QEMU}");
    update().with_context(failure)?;
    let plain = succeeds(Command::new("apt-get").args(INSTALL).args(["--simulate", QEMU]));
    match installed_version("qemu-utils") {
        Some(version) if !plain => install_backported_qemu(&version).with_context(failure),
        _ => install(&[QEMU]),
    }
}

/// Matches a `qemu-utils` from backports, which the release's own QEMU would remove. The source
/// and its lists are private, so the host's apt does not learn of backports.
fn install_backported_qemu(version: &str) -> Result<()> {
    let Archive { mirror, codename } = debian_archive()?.context("apt has no Debian mirror")?;
    let folder = tempfile::tempdir()?;
    // apt downloads as a user of its own.
    fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
    let (sources, lists) = (folder.path().join("sources.list"), folder.path().join("lists"));
    let own = fs::read_to_string("/etc/apt/sources.list").unwrap_or_default();
    fs::write(&sources, format!("{own}\ndeb {mirror} {codename}-backports main\n"))?;
    fs::create_dir(&lists)?;
    let private = [
        format!("-oDir::Etc::SourceList={}", sources.display()),
        format!("-oDir::State::Lists={}", lists.display()),
        format!("-oDir::Cache={}", folder.path().display()),
    ];
    apt_get().args(&private).arg("update").run()?;
    let qemu = [QEMU, "qemu-system-common", "qemu-system-data"];
    apt_get()
        .args(&private)
        .args(INSTALL)
        .args(qemu.map(|name| format!("{name}={version}")))
        .arg(format!("seabios/{codename}-backports"))
        .run()
}

/// Where the host gets Debian from, and which release it follows.
pub struct Archive {
    pub mirror: String,
    pub codename: String,
}

/// `None` on a derivative such as Ubuntu.
pub fn debian_archive() -> Result<Option<Archive>> {
    update()?;
    let targets = Command::new("apt-get")
        .args(["indextargets", "--format", "$(REPO_URI) $(CODENAME)"])
        .args(["Label: Debian", "Identifier: Packages"])
        .read()?;
    let mut archives = targets.lines().filter_map(|line| line.split_once(' '));
    let release = archives.find(|(_, codename)| !codename.contains('-'));
    Ok(release.map(|(uri, codename)| Archive { mirror: uri.into(), codename: codename.into() }))
}

/// Refreshes the package lists, once in a run.
fn update() -> Result<()> {
    static UPDATED: OnceLock<()> = OnceLock::new();
    if UPDATED.get().is_none() {
        ensure!(Path::new("/usr/bin/apt-get").exists(), "this host has no apt-get");
        ensure!(Command::new("id").arg("-u").read()? == "0", "this needs root");
        apt_get().arg("update").run()?;
        UPDATED.get_or_init(|| ());
    }
    Ok(())
}

fn apt_get() -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", WITHOUT_DAEMONS, "sh", "apt-get", "-qq"])
        .args(["-oDPkg::Lock::Timeout=600", "-oDPkg::Use-Pty=false"])
        .env("DEBIAN_FRONTEND", "noninteractive")
        .env("NEEDRESTART_SUSPEND", "1");
    command
}

fn installed_version(name: &str) -> Option<String> {
    let format = "--showformat=${db:Status-Status} ${Version}\n";
    let output = Command::new("dpkg-query").args(["--show", format, name]).output().ok()?;
    let states = String::from_utf8_lossy(&output.stdout);
    states.lines().find_map(|line| line.strip_prefix("installed ")).map(String::from)
}

fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}
