//! When each service is stepped.

use super::Agent;
use crate::daemon::tracked::Tracked;
use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};
use trimtab_abi::Alarm;
use trimtab_control::ServiceId;

const LONGEST_TICK: Duration = Duration::from_millis(200);
/// Services that are due this soon are sampled together, to save a wakeup.
const SLACK: Duration = Duration::from_millis(5);

impl Agent {
    /// Samples fall on a grid that begins here. A timer that shares it costs no wakeup.
    pub fn started_at(&self) -> Instant {
        self.start
    }

    /// When this is readable, a tick is due.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.wakeups.0.as_fd()
    }

    pub fn next_due(&self) -> Instant {
        let idle = self.start.elapsed() + Duration::from_secs(60);
        self.start + self.tracked.values().map(|tracked| tracked.due).min().unwrap_or(idle)
    }

    /// Steps each service that has raised an alarm, and then each that is due.
    pub fn tick(&mut self) {
        self.answer_alarms();
        self.hear();
        let (start, soon) = (Instant::now(), self.start.elapsed() + SLACK);
        let due = self.tracked.iter().filter(|(_, tracked)| tracked.due <= soon).map(|(id, _)| *id);
        // The rest stay due, so that heartbeats go out between ticks however many there are.
        for id in Vec::from_iter(due).into_iter().take_while(|_| start.elapsed() < LONGEST_TICK) {
            self.step(id, None);
            self.answer_alarms();
        }
        self.hear();
        self.host.probes.flush_log();
    }

    fn answer_alarms(&mut self) {
        // A service gets one step for its latest alarm about CPU, and one for the shaper's.
        let key = |alarm: Alarm| ((alarm.slot, alarm.kind == Alarm::SHAPED), alarm);
        let alarms: BTreeMap<_, _> = self.host.probes.take_alarms().into_iter().map(key).collect();
        for alarm in alarms.into_values() {
            let owns =
                |it: &Tracked| it.found.as_ref().is_some_and(|found| found.slot() == alarm.slot);
            if let Some((id, _)) = self.tracked.iter().find(|(_, tracked)| owns(tracked)) {
                self.step(*id, Some(alarm));
            }
        }
    }

    pub(super) fn step(&mut self, id: ServiceId, alarm: Option<Alarm>) {
        if let Some(tracked) = self.tracked.get_mut(&id) {
            self.events.extend(tracked.step(id, alarm, &mut self.node, &mut self.host, self.start));
        }
    }
}
