//! Network namespaces, each named by a file such as `/proc/PID/ns/net`.

use nix::sched::{CloneFlags, setns};
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub const OWN: &str = "/proc/self/ns/net";

/// Unique among those that exist.
pub fn id(namespace: impl AsRef<Path>) -> io::Result<u64> {
    Ok(namespace.as_ref().metadata()?.ino())
}

/// A file for the namespace with this id, if a process or a name still keeps it.
pub fn find(wanted: u64) -> Option<PathBuf> {
    let entries = |folder| std::fs::read_dir(folder).into_iter().flatten().flatten();
    let of_processes = entries("/proc").map(|entry| entry.path().join("ns/net"));
    let mut all = of_processes.chain(entries("/run/netns").map(|entry| entry.path()));
    all.find(|path| id(path).is_ok_and(|id| id == wanted))
}

/// A socket keeps the namespace that it was made in, so only a passing thread need enter it.
pub fn inside<T: Send>(
    namespace: impl AsRef<Path>,
    make: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    if id(&namespace)? == id(OWN)? {
        return make();
    }
    let namespace = File::open(namespace)?;
    let enter = || {
        setns(namespace, CloneFlags::CLONE_NEWNET).map_err(io::Error::from).and_then(|()| make())
    };
    let entered = std::thread::scope(|scope| crate::priority::lend(|| scope.spawn(enter)).join());
    entered.map_err(|_| io::Error::other("cannot enter the namespace"))?
}
