//! What the config asks for a service.

use crate::guard::Mode;
use crate::units::{BitRate, Bytes, Cores, Slo};
use serde::{Deserialize, Serialize};

/// How the config names a service.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Selector {
    Cgroup(String),
    Unit(String),
    Container(String),
    /// A pod's container, as `NAMESPACE/KIND/WORKLOAD/containers/NAME` or `.../initContainers/NAME`.
    Pod(String),
}

impl Selector {
    pub fn text(&self) -> &str {
        let (Self::Cgroup(text) | Self::Unit(text) | Self::Container(text) | Self::Pod(text)) =
            self;
        text
    }

    pub fn is_pattern(&self) -> bool {
        !matches!(self, Self::Cgroup(_)) && self.text().contains(['*', '?'])
    }
}

impl Default for Selector {
    fn default() -> Self {
        Self::Cgroup(String::new())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replicas {
    pub min: u32,
    pub max: u32,
    pub per_node: u32,
}

/// A floor and a ceiling.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span<T> {
    pub min: Option<T>,
    pub max: Option<T>,
}

/// What a core, a GiB and a Gbit a second each cost. Only their ratios matter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prices {
    pub core: f64,
    pub gibibyte: f64,
    pub gigabit: f64,
}

impl Default for Prices {
    fn default() -> Self {
        Self { core: 1.0, gibibyte: 0.125, gigabit: 2.0 }
    }
}

impl Prices {
    /// The costs of so many cores, bytes and bits a second.
    pub fn of(&self, [cores, bytes, bits]: [f64; 3]) -> [f64; 3] {
        [self.core * cores, self.gibibyte * bytes / f64::from(1 << 30), self.gigabit * bits / 1e9]
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub name: String,
    pub selector: Selector,
    pub slo: Option<Slo>,
    pub mode: Mode,
    pub min: Option<Cores>,
    pub max: Option<Cores>,
    /// False steers by weight alone.
    pub limit: bool,
    /// These two are steered only if they are present.
    pub memory: Option<Span<Bytes>>,
    pub bandwidth: Option<Span<BitRate>>,
    pub prices: Prices,
    /// When not all targets can be met, the lower gives way.
    pub priority: i32,
    /// It has no target and no limit, and gets what the others leave.
    pub best_effort: bool,
    /// Floors and ceilings are the only rules, as a rival gets in a benchmark.
    pub bounds_only: bool,
    pub replicas: Option<Replicas>,
    /// The services that it waits on.
    pub calls: Vec<String>,
}

impl Spec {
    pub fn new(name: &str, slo: Option<Slo>, mode: Mode) -> Self {
        Self {
            name: name.into(),
            selector: Selector::default(),
            slo,
            mode,
            min: None,
            max: None,
            limit: true,
            memory: None,
            bandwidth: None,
            prices: Prices::default(),
            priority: 0,
            best_effort: false,
            bounds_only: false,
            replicas: None,
            calls: Vec::new(),
        }
    }
}
