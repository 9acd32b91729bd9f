//! Each error is one line that names the cause and, where there is one, the fix.

use std::io;
use std::path::{Path, PathBuf};
use trimtab_abi::MAX_CGROUPS;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {error}", path.display())]
    Io { path: PathBuf, error: io::Error },
    #[error("{}: cannot make sense of {text:?}", path.display())]
    Malformed { path: PathBuf, text: String },
    #[error("{0}")]
    Write(String),
    #[error("no cgroup v2 tree is mounted; boot with systemd.unified_cgroup_hierarchy=1")]
    NoUnifiedTree,
    #[error(
        "it runs in a private cgroup namespace, which hides the host's paths; use the host's (for Docker, --cgroupns=host)"
    )]
    PrivateNamespace,
    #[error("{} is read-only; mount it read-write, or use mode = \"observe\"", .0.display())]
    ReadOnly(PathBuf),
    #[error("{0} is missing; run as root, or grant it (AmbientCapabilities= in a systemd unit)")]
    Capability(String),
    #[error("{cgroup} holds {who}; name a cgroup that holds only the service")]
    Protected { cgroup: String, who: &'static str },
    #[error("{0} has no processes")]
    Empty(String),
    #[error("{0} has no cpu.max; enable the cpu controller in its parent's cgroup.subtree_control")]
    NoController(String),
    #[error(
        "its v1 cpu group {0} holds other processes too; give it its own (under systemd, set CPUWeight=100 on the unit)"
    )]
    SharedGroup(String),
    #[error("its processes are spread over several v1 cpu groups; move them into one")]
    SplitGroups,
    #[error("another agent steers {0}; stop that one, or use mode = \"observe\" here")]
    Locked(String),
    #[error("{} is damaged, and was kept as {}; check the limits of the cgroup with that inode", .0.display(), .0.with_extension("damaged").display())]
    Damaged(PathBuf),
    #[error("{} was written by a newer trimtab; run that version's `trimtab restore`", .0.display())]
    Newer(PathBuf),
    #[error(
        "{interface} has {what} that someone else set up; remove it, or remove bandwidth from the config"
    )]
    Foreign { interface: String, what: String },
    #[error(
        "{0} has a qdisc of another trimtab's, or one that an operator changed; stop that agent, or run `tc qdisc del dev {0} root`"
    )]
    Shaped(String),
    #[error("it shares the host's network; name the interface and its rate in a [[link]] table")]
    NoLink,
    #[error("its network namespace has no veth; name the host's interface in a [[link]] table")]
    NoVeth,
    #[error("there is no interface {0:?}; correct its [[link]] table")]
    NoInterface(String),
    #[error("the kernel has no {0}; install or load that module")]
    NoModule(&'static str),
    #[error("cannot shape {interface}: {error}")]
    Netlink { interface: String, error: io::Error },
    #[error("{what}: {why}")]
    Probe { what: &'static str, why: String },
    #[error("the probes were sized for {0} services; restart the agent to watch more")]
    Full(u32),
    #[error(
        "its {0} cgroups would pass the limit of {MAX_CGROUPS} for all services; name one further down"
    )]
    Crowded(usize),
}

impl Error {
    /// A cgroup's file gives `ENODEV` if it goes once it is open (`fs/kernfs/file.c`).
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Io { error, .. } if error.kind() == io::ErrorKind::NotFound
            || error.raw_os_error() == Some(nix::libc::ENODEV))
    }

    /// Whether a netlink request was left waiting. It may yet be carried out.
    pub(crate) fn is_late(&self) -> bool {
        matches!(self, Self::Netlink { error, .. } if error.kind() == io::ErrorKind::TimedOut)
    }
}

pub(crate) trait AtPath<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> AtPath<T> for Result<T, E> {
    fn at(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|error| Error::Io { path: path.as_ref().into(), error: error.into() })
    }
}

pub(crate) fn read(path: impl AsRef<Path>) -> Result<String> {
    std::fs::read_to_string(&path).at(path)
}

/// An error's innermost cause, which is where libraries keep the system's own words.
pub(crate) fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
