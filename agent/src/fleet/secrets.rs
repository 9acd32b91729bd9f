//! The cluster's key file, and the node's own identity.

use crate::config::Cluster;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use trimtab_cluster::{Keys, NodeId};

const IDENTITY_FILE: &str = "node.json";
const MAX_KEY_FILE_BYTES: u64 = 4096;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// In hexadecimal.
    id: String,
}

pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map(|()| bytes).map_err(io::Error::other)
}

pub fn keys(cluster: &Cluster) -> Result<Keys> {
    let (path, place) = &cluster.key_file;
    read_keys(path).map_err(|error| place.mistake(format!("key_file: {error:#}")).into())
}

pub fn read_keys(path: &Path) -> Result<Keys> {
    let shown = path.display();
    let make =
        format!("copy it from another node, or make the first with `trimtab keygen {shown}`");
    let found = match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            anyhow::bail!("{shown} does not exist; {make}")
        }
        found => found.with_context(|| format!("cannot read {shown}"))?,
    };
    let fits = found.is_file() && found.len() <= MAX_KEY_FILE_BYTES;
    ensure!(fits, "{shown} is not a key file of up to {MAX_KEY_FILE_BYTES} bytes; {make}");
    ensure!(
        found.mode() & 0o077 == 0 && crate::daemon::is_trusted(found.uid()),
        "others can read or write {shown}; run `chown root {shown} && chmod 600 {shown}`"
    );
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {shown}"))?;
    Keys::parse(&String::from_utf8_lossy(&bytes))
        .map_err(|why| anyhow::anyhow!("{shown}: {why}; {make}"))
}

/// Made at the first start. It only names the node and ranks it as an owner, so one that is
/// damaged is made again.
pub fn identity(state_dir: &Path) -> Result<NodeId> {
    let path = state_dir.join(IDENTITY_FILE);
    let stored =
        trimtab_linux::file::read(&path, 1).ok().and_then(|it| serde_json::from_slice(&it).ok());
    if let Some(id) = stored.and_then(|it: Stored| u64::from_str_radix(&it.id, 16).ok()) {
        return Ok(NodeId(id.to_be_bytes()));
    }
    let id = NodeId(random()?);
    let stored = serde_json::to_string(&Stored { version: 1, id: id.to_string() })?;
    super::publish::replace(&path, &stored).map(|()| id)
}
