//! Builds the guest's kernels and root, and caches each under a hash of its recipe.

use super::Kernel;
use crate::packages;
use crate::shell::{Run, cache};
use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

const TOOLS: [&str; 5] = ["cpio", "debian-archive-keyring", "e2fsprogs", "kmod", "mmdebstrap"];
/// Its glibc, 2.41, must be new enough for what the host builds.
const ROOT_SUITE: &str = "trixie";
/// The host's apt settings that say how to reach its mirror.
const APT_SETTINGS: [&str; 4] =
    ["Acquire::http", "Acquire::https", "Acquire::Check-Date", "Acquire::Check-Valid-Until"];

/// A folder with `vmlinuz`, `initramfs` and `modules`.
pub fn kernel(kernel: Kernel) -> Result<PathBuf> {
    let recipe = Recipe {
        name: format!("kernel-{}", kernel.version()),
        script: include_str!("build-kernel.sh"),
        variables: &[("SUITE", kernel.suite()), ("VERSION", kernel.version())],
        files: &[("init", include_str!("init.sh"))],
    };
    recipe.cached()
}

/// An ext4 image, which serves for every kernel.
pub fn root() -> Result<PathBuf> {
    let recipe = Recipe {
        name: "root".into(),
        script: include_str!("build-root.sh"),
        variables: &[("SUITE", ROOT_SUITE)],
        files: &[
            ("run-tests", include_str!("run-tests.sh")),
            ("tests.service", include_str!("tests.service")),
        ],
    };
    Ok(recipe.cached()?.join("root.ext4"))
}

/// A script that runs among its files, and fills the folder `out`.
struct Recipe<'a> {
    name: String,
    script: &'a str,
    variables: &'a [(&'a str, &'a str)],
    files: &'a [(&'a str, &'a str)],
}

impl Recipe<'_> {
    fn cached(&self) -> Result<PathBuf> {
        let folder = cache()?.join("guest");
        fs::create_dir_all(&folder)?;
        let lock = File::create(folder.join("lock"))?;
        lock.lock()?;
        let hash = Sha256::digest(format!("{:?}", (self.script, self.variables, self.files)));
        let product = folder.join(format!("{}-{}", self.name, hex::encode(&hash[..8])));
        if !product.exists() {
            eprintln!("Building the guest's {}", self.name);
            let scratch = folder.join("scratch");
            self.build(&scratch)
                .with_context(|| format!("cannot build the guest's {}", self.name))?;
            fs::rename(scratch.join("out"), &product)?;
            fs::remove_dir_all(scratch)?;
        }
        Ok(product)
    }

    fn build(&self, scratch: &Path) -> Result<()> {
        packages::install(&TOOLS)?;
        // Given no mirror, mmdebstrap uses its default.
        let mirror = packages::debian_archive()?.map(|archive| archive.mirror);
        if scratch.exists() {
            fs::remove_dir_all(scratch)?;
        }
        fs::create_dir_all(scratch.join("out"))?;
        let apt =
            Command::new("apt-config").args(["dump", "--no-empty"]).args(APT_SETTINGS).read()?;
        for (name, content) in self.files.iter().chain(&[("apt.conf", apt.as_str())]) {
            fs::write(scratch.join(name), content)?;
        }
        fs::write(scratch.join("build"), self.script)?;
        // In a namespace, mmdebstrap's mounts cannot outlive it inside a folder that we delete.
        Command::new("unshare")
            .args(["--mount", "bash", "-euo", "pipefail", "build"])
            .args(mirror)
            .envs(self.variables.iter().copied())
            .current_dir(scratch)
            .run()
    }
}
