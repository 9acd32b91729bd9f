//! The `[kubernetes]` table, which caps what pods may ask, and the annotation in which they ask.

use super::cluster::parse_path;
use super::document::{Document, Mistake, Result, Value};
use super::service::{MODES, Service, TERMS};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;
use trimtab_control::{Mode, Prices};

/// Far above any real annotation. Kubernetes allows 256 KiB.
const MAX_ANNOTATION_BYTES: usize = 4096;
const SETTLE_SECONDS: std::ops::RangeInclusive<u64> = 10..=30 * 86_400;

#[derive(Clone, Debug, PartialEq)]
pub struct Kubernetes {
    /// The boldest that a pod may ask for.
    pub mode: Mode,
    pub max_priority: i32,
    /// Whether a pod's weight may rise against other pods'.
    pub weights: bool,
    pub memory: bool,
    pub bandwidth: bool,
    pub resize: bool,
    /// How long a need must hold before a request is lowered to it.
    pub settle: Duration,
    /// 0 leaves replicas alone.
    pub max_replicas: u32,
    pub gossip: Option<Gossip>,
    pub prices: Prices,
}

/// Every agent listens on the same port of its own pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Gossip {
    pub port: u16,
    pub key_file: PathBuf,
}

impl Default for Kubernetes {
    fn default() -> Self {
        Self {
            mode: Mode::Enforce,
            max_priority: 0,
            weights: false,
            memory: false,
            bandwidth: false,
            resize: false,
            settle: Duration::from_hours(1),
            max_replicas: 0,
            gossip: None,
            prices: Prices::default(),
        }
    }
}

pub(super) fn parse_kubernetes(table: Value) -> Result<Kubernetes> {
    let keys = [
        "mode",
        "max_priority",
        "weights",
        "memory",
        "bandwidth",
        "resize",
        "settle_seconds",
        "max_replicas",
        "gossip",
    ];
    let (table, default) = (table.only(&keys)?, Kubernetes::default());
    let flag = |key| table.read(key, Value::flag).map(Option::unwrap_or_default);
    let settle = |value: Value| {
        let seconds = value.parse().ok().filter(|seconds| SETTLE_SECONDS.contains(seconds));
        let fix = || value.mistake("write a whole number, from 10 seconds to 30 days");
        seconds.map(Duration::from_secs).ok_or_else(fix)
    };
    Ok(Kubernetes {
        mode: table.read("mode", |mode| mode.choice(&MODES))?.unwrap_or(default.mode),
        max_priority: table.read("max_priority", Value::parse)?.unwrap_or(default.max_priority),
        weights: flag("weights")?,
        memory: flag("memory")?,
        bandwidth: flag("bandwidth")?,
        resize: flag("resize")?,
        settle: table.read("settle_seconds", settle)?.unwrap_or(default.settle),
        max_replicas: table.read("max_replicas", Value::parse)?.unwrap_or(default.max_replicas),
        gossip: table.read("gossip", parse_gossip)?,
        ..default
    })
}

fn parse_gossip(table: Value) -> Result<Gossip> {
    let table = table.only(&["port", "key_file"])?;
    let port = table.read("port", Value::parse::<NonZero<u16>>)?;
    let both = port.zip(table.read("key_file", parse_path)?);
    let (port, key_file) = both.ok_or_else(|| table.mistake("it needs a port and a key_file"))?;
    Ok(Gossip { port: port.get(), key_file })
}

/// What one container asks for.
#[derive(Clone)]
pub struct Annotation {
    /// It has neither a name nor a selector yet.
    pub service: Service,
    pub resize: bool,
}

impl Annotation {
    /// The text is the body of a `[[service]]` table.
    pub fn parse(text: &str) -> std::result::Result<Self, String> {
        if text.len() > MAX_ANNOTATION_BYTES {
            return Err(format!("it is over the limit of {MAX_ANNOTATION_BYTES} bytes"));
        }
        let read = Document::parse(Path::new(""), text).and_then(|it| Self::read(it.root()));
        read.map_err(|Mistake { place, message }| format!("line {}: {message}", place.line))
    }

    fn read(table: Value) -> Result<Self> {
        let table = table.only(&[&TERMS[..], &["resize"]].concat())?;
        if let Some(at) = table.get("cpu").and_then(|cpu| cpu.get("weight_at")) {
            return Err(at.mistake("a pod cannot name a cgroup; remove the key"));
        }
        // The other keys would have the agent run commands and write files.
        table.read("replicas", |replicas| replicas.only(&["max", "min"]))?;
        let resize = table.read("resize", Value::flag)?.unwrap_or(false);
        Ok(Self { service: Service::unnamed(table)?, resize })
    }
}
