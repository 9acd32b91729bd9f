//! The journal is synced before a cgroup's first write, and a disk can take seconds over that.
//! So the scribe does it, while that one service waits under its original limits.

use super::Found;
use crate::daemon::host::Host;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::task::Poll;
use trimtab_control::{Action, Command, CpuReport, Knob, Output, Weight};
use trimtab_linux::Claim;

pub struct FirstWrite {
    claim: Receiver<Claim>,
    /// What is to be carried out then, unless it has been withdrawn.
    pub output: Option<Output>,
}

impl Found {
    /// Gives back an output that can be carried out now, and keeps any other for [`Self::release`].
    pub fn hold(&mut self, output: Output, host: &Host) -> Option<Output> {
        let is_first =
            |claim: &mut Claim| claim.is_untouched() && output.commands.iter().any(is_journaled);
        let Some(mut claim) = self.claim.take_if(is_first) else { return Some(output) };
        let claim = host.scribe.run(move || {
            // The write itself tries again, and reports why it cannot.
            claim.prepare().ok();
            claim
        });
        self.first_write = Some(FirstWrite { claim, output: Some(output) });
        None
    }

    /// The output that was held, if there is one.
    pub fn release(&mut self) -> Poll<Option<Output>> {
        let claim = match self.first_write.as_ref().map(|first| first.claim.try_recv()) {
            None => return Poll::Ready(None),
            Some(Err(TryRecvError::Empty)) => return Poll::Pending,
            Some(claim) => claim.ok(),
        };
        let output = self.first_write.take().and_then(|first| first.output);
        self.claim = claim.filter(|_| output.is_some());
        Poll::Ready(output)
    }

    /// The control loop takes a command as done, and one that is held is not.
    pub fn correct(
        &self,
        CpuReport { limit_cores, period_ms, burst_ms, weight, .. }: &mut CpuReport,
    ) {
        let Some(setting) = self.first_write.as_ref().map(|_| self.reading.setting) else { return };
        let bandwidth = setting.bandwidth;
        (*limit_cores, *period_ms, *burst_ms) =
            (bandwidth.limit().cores(), bandwidth.period().into(), bandwidth.burst().into());
        *weight = if let Weight::Share(share) = setting.weight { share } else { 0 };
    }

    /// Drops an output that is held, since a pause or a reload may forbid it.
    pub fn withdraw(&mut self, host: &mut Host) {
        if self.first_write.is_some() {
            self.start_afresh(host);
        }
    }
}

fn is_journaled(command: &Command) -> bool {
    match command.action {
        Action::Turn(knob, _) => !matches!(knob, Knob::Bandwidth | Knob::MemoryMax),
        action => matches!(action, Action::Set(_)),
    }
}
