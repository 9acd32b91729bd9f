//! A thread that waits for the disk, so that the loop never does. It takes its jobs in order.

use std::io;
use std::sync::mpsc::{Receiver, Sender, channel};
use trimtab_linux::priority::{Rank, hurry};

type Job = Box<dyn FnOnce() + Send>;

/// The thread ends when this is dropped, and is not waited for.
pub struct Scribe(Sender<Job>);

impl Scribe {
    pub fn start() -> io::Result<Self> {
        let (jobs, queue) = channel::<Job>();
        std::thread::Builder::new().name("scribe".into()).spawn(move || {
            // A service's first raise waits for it. The loop logs why this fails, if it does.
            hurry(Rank::Loop).ok();
            queue.into_iter().for_each(|job| job());
        })?;
        Ok(Self(jobs))
    }

    /// The job is done even if nobody takes its result.
    pub fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Receiver<T> {
        let (done, result) = channel();
        self.0.send(Box::new(move || drop(done.send(job())))).ok();
        result
    }
}
