//! An OCI image layout in a tarball, made with `tar` alone.

use super::{OUTPUT, VERSION};
use crate::shell::Run;
use anyhow::{Context, Result};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

const MEDIA: &str = "application/vnd.oci.image";

/// The files of an image's one layer.
pub struct Root(TempDir);

impl Root {
    /// With Debian's static BusyBox, since the self-test starts its service through `/bin/sh`.
    pub fn with_shell() -> Result<Self> {
        let (root, download) = (Self(tempfile::tempdir()?), tempfile::tempdir()?);
        let unpack = "apt-get -qq -o APT::Sandbox::User=root download busybox-static && dpkg-deb -x *.deb . && \
            install -D \"$(find . -type f -path '*/bin/busybox')\" \"$0/bin/busybox\" && \
            install -D -m 644 usr/share/doc/busybox-static/copyright \"$0/licenses/busybox\" && \
            ln -s busybox \"$0/bin/sh\" && chmod 755 \"$0\"";
        Command::new("sh").args(["-c", unpack]).arg(root.0.path()).current_dir(&download).run()?;
        Ok(root)
    }

    fn add(&self, file: &Path, folder: &str) -> Result<()> {
        let name = file.file_name().context("it is not a file")?;
        Ok(fs::copy(file, self.0.path().join(folder).join(name)).map(drop)?)
    }

    /// `name` has its tag.
    pub fn pack(&self, name: &str, entrypoint: &[&str], output: &Path) -> Result<()> {
        let layout = tempfile::tempdir()?;
        let blobs = layout.path().join("blobs/sha256");
        fs::create_dir_all(&blobs)?;
        let blob = |kind: &str, bytes: Vec<u8>| -> Result<Value> {
            let (hash, size) = (hex::encode(Sha256::digest(&bytes)), bytes.len());
            fs::write(blobs.join(&hash), bytes)?;
            let (media, digest) = (format!("{MEDIA}.{kind}"), format!("sha256:{hash}"));
            Ok(json!({"mediaType": media, "digest": digest, "size": size}))
        };
        tar(self.0.path(), output)?;
        let layer = blob("layer.v1.tar", fs::read(output)?)?;
        let config = json!({
            "architecture": super::debian_name(std::env::consts::ARCH),
            "os": "linux",
            "config": {"Entrypoint": entrypoint, "Env": ["PATH=/bin"]},
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"]]},
        });
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": format!("{MEDIA}.manifest.v1+json"),
            "config": blob("config.v1+json", config.to_string().into())?,
            "layers": [layer],
        });
        let mut manifest = blob("manifest.v1+json", manifest.to_string().into())?;
        manifest["annotations"] =
            json!({"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name});
        let index = json!({"schemaVersion": 2, "manifests": [manifest]});
        fs::write(layout.path().join("index.json"), index.to_string())?;
        fs::write(layout.path().join("oci-layout"), r#"{"imageLayoutVersion":"1.0.0"}"#)?;
        tar(layout.path(), output)
    }
}

fn tar(folder: &Path, output: &Path) -> Result<()> {
    let mut tar = Command::new("tar");
    tar.args(["--create", "--sort=name", "--owner=0", "--group=0", "--mtime=@0", "--file"]);
    tar.arg(output).arg("--directory").arg(folder).arg(".").run()
}

/// The agent's image for this machine, around a static executable.
pub fn agent(program: &Path) -> Result<PathBuf> {
    let root = Root::with_shell()?;
    root.add(program, "bin")?;
    ["LICENSE-APACHE", "LICENSE-MIT"]
        .iter()
        .try_for_each(|it| root.add(it.as_ref(), "licenses"))?;
    fs::create_dir_all(OUTPUT)?;
    let output =
        PathBuf::from(format!("{OUTPUT}/trimtab-{VERSION}-{}.oci.tar", std::env::consts::ARCH));
    root.pack(&format!("localhost/trimtab:{VERSION}"), &["/bin/trimtab"], &output).map(|()| output)
}
