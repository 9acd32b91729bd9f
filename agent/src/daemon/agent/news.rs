//! What the cgroups and the managers have to say between samples.

use super::Agent;
use crate::daemon::found::Found;
use crate::daemon::host::Host;
use crate::daemon::tracked::Tracked;
use std::time::Duration;
use tracing::warn;
use trimtab_linux::cgroup::Coming;
use trimtab_workloads::News;

/// The least time between samples of a service that keeps running into a memory limit.
const MEMORY_PACE: Duration = Duration::from_millis(100);

impl Agent {
    /// Takes it in, and makes due the services that it concerns.
    pub(super) fn hear(&mut self) {
        for (cgroup_id, coming) in self.host.comings.take() {
            for Tracked { found, due, stepped_at, .. } in self.tracked.values_mut() {
                let Some(found) = found.as_mut().filter(|it| it.cgroup.id == cgroup_id) else {
                    continue;
                };
                match coming {
                    Coming::Life => found.survey_soon(),
                    Coming::Write => found.written = true,
                    Coming::Memory => {}
                }
                *due = (*due).min(if coming == Coming::Memory {
                    *stepped_at + MEMORY_PACE
                } else {
                    Duration::ZERO
                });
            }
        }
        for news in self.host.directory.take() {
            match news {
                News::Matches(matches) => {
                    if self.roster.learn(matches) {
                        self.follow(false);
                    }
                }
                News::Reloaded => self
                    .tracked
                    .values_mut()
                    .flat_map(|it| &mut it.found)
                    .for_each(|it| it.ask_soon()),
                News::NotEnabled { slice, error } => {
                    self.host.not_enabled(&slice, error.to_string())
                }
                News::Declared { token, answer } => {
                    self.tell(token, |found, name, host| found.hear(answer.ok(), name, host))
                }
                // The raise is ordered again for as long as it has not come.
                News::NotRaised { error: trimtab_workloads::Error::Silent, .. } => {}
                News::NotRaised { token, error } => self.tell(token, |found, service, _| {
                    warn!(service, "cannot raise MemoryMax, so only the file is written: {error}");
                    found.bypass_manager();
                }),
            }
        }
    }

    fn tell(&mut self, token: u64, tell: impl FnOnce(&mut Found, &str, &mut Host)) {
        let awaits = |it: &&mut Tracked| it.found.as_ref().is_some_and(|found| found.awaits(token));
        if let Some(Tracked { member, found: Some(found), due, .. }) =
            self.tracked.values_mut().find(awaits)
        {
            tell(found, &member.service.spec.name, &mut self.host);
            *due = Duration::ZERO;
        }
    }
}
