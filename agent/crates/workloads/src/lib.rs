//! Finds systemd units, containers and pods, and the limits that their managers declare for them.

mod directory;
mod engine;
pub mod kubernetes;
pub mod replicas;
mod systemd;

pub use directory::{Directory, News, Order};
pub use engine::LEAF;
pub use systemd::Controller;

use engine::Engines;
use std::collections::BTreeMap;
use std::time::Duration;
use systemd::Systemd;
use trimtab_control::Selector;

/// How long a manager has to answer.
const PATIENCE: Duration = Duration::from_secs(5);

/// Each is one line that names the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("cannot reach systemd over D-Bus ({0}); start dbus, or select by cgroup")]
    NoBus(String),
    #[error("systemd: {0}")]
    Systemd(String),
    #[error(
        "neither Docker nor Podman answers ({0}); start docker or podman.socket, or set DOCKER_HOST"
    )]
    NoEngine(String),
    #[error("the container engine: {0}")]
    Engine(String),
    #[error("its manager did not answer within {PATIENCE:?}; check that it is running")]
    Silent,
    #[error("systemd has no unit {0}; see `systemctl list-units` for its name")]
    NoUnit(String),
    #[error("{0} is not running; it is followed once it starts")]
    Stopped(String),
    #[error("no running unit matches {0}; see `systemctl list-units`")]
    NoUnitMatches(String),
    #[error("no running container matches {0}; see `docker ps` or `podman ps`")]
    NoContainerMatches(String),
    #[error("no cgroup that matches {0} has a process, so no replica runs on this node")]
    NoCgroupMatches(String),
    #[error(
        "the cgroup of {0} cannot be seen from here; run in the host's PID and cgroup namespaces"
    )]
    Hidden(String),
}

impl Error {
    /// Whether it says nothing of the service, which may well still be running.
    pub fn is_outage(&self) -> bool {
        matches!(
            self,
            Self::NoBus(_) | Self::Systemd(_) | Self::NoEngine(_) | Self::Engine(_) | Self::Silent
        )
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Who declares a cgroup's limits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Owner {
    Unit {
        name: String,
        cgroup: String,
    },
    Container {
        socket: String,
        id: String,
    },
    /// The kubelet, with what it has put in force. A resize makes it another instance.
    Pod(kubernetes::Resources),
}

/// A unit or a container that is running.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    /// Names this one alone.
    pub selector: Selector,
    /// Its path in the v2 tree.
    pub cgroup: String,
    pub owner: Option<Owner>,
}

impl Instance {
    /// A cgroup that is named by its path. If it looks like a unit's, systemd owns it.
    pub fn of_cgroup(cgroup: &str) -> Self {
        Self {
            selector: Selector::Cgroup(cgroup.into()),
            cgroup: cgroup.into(),
            owner: systemd::owner(cgroup),
        }
    }

    /// However it is named.
    pub fn is_container(&self) -> bool {
        matches!(self.selector, Selector::Container(_))
            || ["/docker/", "/docker-", "/libpod-"].iter().any(|mark| self.cgroup.contains(mark))
    }

    /// The unit whose `MemoryMax` limits it. For a container, that is its scope.
    pub fn limiting_unit(&self) -> Option<Owner> {
        systemd::owner(self.cgroup.trim_end_matches(LEAF))
    }
}

/// What each selector matches. A list is never empty.
pub type Matches = BTreeMap<Selector, Result<Vec<Instance>>>;

/// Looks once for what the units and containers among `selectors` match.
pub fn find(selectors: &[Selector]) -> Matches {
    let (units, containers) = (systemd::names(selectors), engine::names(selectors));
    if units.is_empty() && containers.is_empty() {
        return Matches::new();
    }
    let of_units = async { Systemd::connect().await?.find(&units).await };
    let of_containers = async { Engines::connect().await?.find(&containers).await };
    let mut matches = Matches::new();
    if !units.is_empty() {
        matches.extend(or_failed(wait(of_units), &units, Selector::Unit));
    }
    if !containers.is_empty() {
        matches.extend(or_failed(wait(of_containers), &containers, Selector::Container));
    }
    matches
}

/// Every service unit and every container that is running.
pub fn inventory() -> Vec<Instance> {
    let all = find(&[Selector::Unit("*.service".into()), Selector::Container("*".into())]);
    all.into_values().flatten().flatten().collect()
}

/// Stops a slice that was started by [`Order::Enable`].
pub fn stop_slice(name: &str) -> Result<()> {
    wait(async { Systemd::connect().await?.stop(name).await.map(drop) })
}

fn or_failed(found: Result<Matches>, names: &[String], kind: fn(String) -> Selector) -> Matches {
    let each =
        |error: Error| names.iter().map(|name| (kind(name.clone()), Err(error.clone()))).collect();
    found.unwrap_or_else(each)
}

async fn patiently<T>(answer: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(PATIENCE, answer).await.unwrap_or(Err(Error::Silent))
}

/// On a thread of its own, since the caller's may be inside a runtime.
fn wait<T: Send>(answer: impl Future<Output = Result<T>> + Send) -> Result<T> {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(|error| Error::Systemd(error.to_string()))?.block_on(patiently(answer))
    };
    std::thread::scope(|scope| scope.spawn(run).join()).unwrap_or(Err(Error::Silent))
}
