//! Tells at once when a cgroup's last process has gone, or its first has come.

use super::Cgroup;
use crate::error::{AtPath, Result};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};

pub struct Comings {
    inotify: Inotify,
    cgroup_ids: BTreeMap<WatchDescriptor, u64>,
}

impl Comings {
    pub fn new() -> Result<Self> {
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK);
        Ok(Self {
            inotify: inotify.at("/proc/sys/fs/inotify/max_user_instances")?,
            cgroup_ids: BTreeMap::new(),
        })
    }

    pub fn watch(&mut self, cgroup: &Cgroup) -> Result<()> {
        let path = cgroup.folder.join("cgroup.events");
        self.cgroup_ids
            .insert(self.inotify.add_watch(&path, AddWatchFlags::IN_MODIFY).at(&path)?, cgroup.id);
        Ok(())
    }

    pub fn unwatch(&mut self, cgroup: &Cgroup) {
        for (watch, _) in self.cgroup_ids.extract_if(.., |_, id| *id == cgroup.id) {
            self.inotify.rm_watch(watch).ok();
        }
    }

    /// Readable when there is something to take.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }

    /// The ids of the cgroups that have changed.
    pub fn take(&self) -> Vec<u64> {
        let events = std::iter::from_fn(|| self.inotify.read_events().ok()).flatten();
        events.filter_map(|event| self.cgroup_ids.get(&event.wd).copied()).collect()
    }
}
