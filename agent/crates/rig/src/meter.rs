//! Records every write to a cgroup's limit, from outside the controller that makes them.

use crate::scratch::{Scratch, bandwidth};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use trimtab_control::Bandwidth;

/// The writes of one change come within this time of each other, and are billed at its result.
const SETTLE: Duration = Duration::from_millis(2);

pub struct Metered {
    pub first: Bandwidth,
    /// The time of each write of quota, period or burst, and the limit that followed.
    pub writes: Vec<(Duration, Bandwidth)>,
    pub used: Duration,
    pub span: Duration,
}

pub struct Meter<'a> {
    scratch: &'a Scratch,
    first: Bandwidth,
    used: Duration,
    start: Instant,
    stop: Arc<AtomicBool>,
    watcher: JoinHandle<io::Result<Vec<(Duration, Bandwidth)>>>,
}

impl<'a> Meter<'a> {
    pub fn start(scratch: &'a Scratch) -> io::Result<Self> {
        let (inotify, folder) =
            (Inotify::init(InitFlags::IN_CLOEXEC)?, scratch.cpu_folder().to_owned());
        // Equal events in a row are merged, so changes are asked for too, to keep the closes apart.
        inotify.add_watch(&folder, AddWatchFlags::IN_CLOSE_WRITE | AddWatchFlags::IN_MODIFY)?;
        let (start, stop) = (Instant::now(), Arc::new(AtomicBool::new(false)));
        let stopped = Arc::downgrade(&stop);
        let watcher = thread::spawn(move || {
            let mut writes = Vec::new();
            while stopped.upgrade().is_some_and(|stop| !stop.load(Ordering::Relaxed)) {
                if poll(&mut [PollFd::new(inotify.as_fd(), PollFlags::POLLIN)], 100_u8)? == 0 {
                    continue;
                }
                let at = start.elapsed();
                thread::sleep(SETTLE);
                let events = inotify.read_events()?.into_iter();
                let closed =
                    events.filter(|event| event.mask.contains(AddWatchFlags::IN_CLOSE_WRITE));
                let names = closed.filter_map(|event| event.name?.into_string().ok());
                let count = names
                    .filter(|name| name.starts_with("cpu.max") || name.starts_with("cpu.cfs_"))
                    .count();
                writes.extend(std::iter::repeat_n((at, bandwidth(&folder)?), count));
            }
            Ok(writes)
        });
        Ok(Self {
            scratch,
            first: scratch.bandwidth()?,
            used: scratch.used()?,
            start,
            stop,
            watcher,
        })
    }

    pub fn finish(self) -> io::Result<Metered> {
        let (span, used) = (self.start.elapsed(), self.scratch.used()? - self.used);
        self.stop.store(true, Ordering::Relaxed);
        let writes = self.watcher.join().map_err(|_| io::Error::other("the meter panicked"))??;
        Ok(Metered { first: self.first, writes, used, span })
    }
}
