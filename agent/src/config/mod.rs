//! The config file. Any mistake stops the load, with the file, the line and the fix.

mod cluster;
mod document;
mod drop_ins;
mod kubernetes;
mod replicas;
mod resources;
mod selector;
mod service;
mod services;
mod traffic;

pub use cluster::Cluster;
pub use document::{Mistake, Place, nearest};
pub use kubernetes::{Annotation, Gossip, Kubernetes};
pub use replicas::{Outlets, Scaling};
pub use service::{Service, Target};
pub use services::overlap;

use anyhow::Context;
use document::{Document, Value};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

pub const DEFAULT_PATH: &str = "/etc/trimtab/trimtab.toml";
const DEFAULT_STATE_DIR: &str = "/var/lib/trimtab";
pub const MAX_SERVICES: usize = 1000;
/// The top-level keys that only the main file may have.
const MAIN_KEYS: &[&str] = &["state_dir", "metrics", "cluster", "kubernetes"];
const MAX_MIB: u64 = 1;
/// The control socket's path must fit in the 108 bytes of a Unix address.
const MAX_STATE_DIR_BYTES: usize = 90;

#[derive(Clone, Default)]
pub struct Config {
    pub state_dir: PathBuf,
    /// Where metrics and health are served, if anywhere.
    pub metrics: Option<SocketAddr>,
    pub cluster: Option<Cluster>,
    /// Present if this node's pods are followed.
    pub kubernetes: Option<Kubernetes>,
    /// Best-effort work comes last.
    pub services: Vec<Service>,
    pub links: Vec<trimtab_linux::shaper::Link>,
    pub prices: Option<trimtab_control::Prices>,
}

impl Config {
    /// Reads the file, and those in `conf.d` beside it.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let mut config = Self::begin(path, &read(path)?)?;
        for file in drop_ins::list(path)? {
            let text = read(&file)?;
            let document = Document::parse(&file, &text)?;
            if let Some(stray) = MAIN_KEYS.iter().find_map(|key| document.root().get(key)) {
                return Err(stray.mistake(format!("move it to {}", path.display())).into());
            }
            config.add(top_level(&document, &[])?)?;
        }
        Ok(config.finish()?)
    }

    /// One file's text, with no `conf.d`.
    pub fn parse(path: &Path, text: &str) -> Result<Self, Mistake> {
        Self::begin(path, text)?.finish()
    }

    fn begin(path: &Path, text: &str) -> Result<Self, Mistake> {
        let document = Document::parse(path, text)?;
        let root = top_level(&document, MAIN_KEYS)?;
        let (state_dir, metrics) = (parse_state_dir(root)?, root.read("metrics", parse_metrics)?);
        let cluster = root.read("cluster", cluster::parse_cluster)?;
        let mut config = Self { state_dir, metrics: metrics.flatten(), cluster, ..Self::default() };
        config.kubernetes = root.read("kubernetes", kubernetes::parse_kubernetes)?;
        config.add(root).map(|()| config)
    }
}

fn top_level<'a>(document: &'a Document, more: &[&str]) -> Result<Value<'a>, Mistake> {
    let root = document.root();
    let strays = ["name", "cgroup", "unit", "container"];
    match strays.into_iter().find_map(|key| root.get(key)) {
        Some(stray) => Err(stray.mistake("put a line with [[service]] above it")),
        None => root.only(&[more, services::KEYS].concat()),
    }
}

/// Reads only the state folder, so that `status` and `restore` work while the rest has a mistake.
pub fn state_dir(path: &Path) -> anyhow::Result<PathBuf> {
    if path == Path::new(DEFAULT_PATH) && !path.exists() {
        return Ok(DEFAULT_STATE_DIR.into());
    }
    let text = read(path)?;
    let found = Document::parse(path, &text).and_then(|document| parse_state_dir(document.root()));
    found.context("cannot tell the state folder; give it with --state-dir")
}

fn read(path: &Path) -> anyhow::Result<String> {
    let shown = path.display();
    let bytes = trimtab_linux::file::read(path, MAX_MIB)
        .with_context(|| format!("cannot read the config {shown} (--config names another)"))?;
    String::from_utf8(bytes).with_context(|| format!("{shown} is not UTF-8 text; save it as that"))
}

fn parse_state_dir(root: Value) -> Result<PathBuf, Mistake> {
    let Some(value) = root.get("state_dir") else { return Ok(DEFAULT_STATE_DIR.into()) };
    let text = value.text()?;
    if !text.starts_with('/') || text.len() > MAX_STATE_DIR_BYTES {
        return Err(value.mistake(format!("write an absolute path of up to {MAX_STATE_DIR_BYTES} bytes, as in {DEFAULT_STATE_DIR:?}")));
    }
    Ok(text.into())
}

fn parse_metrics(table: Value) -> Result<Option<SocketAddr>, Mistake> {
    if let Some(stray) = table.get("state_dir") {
        return Err(stray.mistake("move it to the top of the file, above [metrics]"));
    }
    table.only(&["listen"])?.read("listen", |value| {
        let address = value.parse().ok().filter(|address: &SocketAddr| address.port() != 0);
        let fix = r#"write an IP address and a port, as in "127.0.0.1:9477" or "[::]:9477""#;
        address.ok_or_else(|| value.mistake(fix))
    })
}
