//! Finds a service's listeners, which tells why no requests are seen, or where else to look.

use crate::config::Service;
use crate::daemon::host::Host;
use std::time::Duration;
use tracing::{debug, info};
use trimtab_linux::cgroup::Cgroup;
use trimtab_linux::listeners;
use trimtab_linux::probes::Watched;

/// The longest between searches. They are sooner while it shows no requests.
const SEARCH: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Search {
    pub due: Duration,
    wait: Duration,
    /// Why no requests are to be expected, and how many there had been by then.
    deaf: Option<(String, u64)>,
    arrivals: u64,
    /// The cgroups of the socket units that listen for it.
    pub sockets: Vec<u64>,
}

impl Search {
    /// Why no requests are to be expected, now that there have been so many.
    pub fn deafness(&mut self, arrivals: u64) -> Option<String> {
        self.arrivals = arrivals;
        self.deaf.take_if(|(_, before)| *before != arrivals);
        self.deaf.clone().map(|(why, _)| why)
    }

    /// Looks for listeners that belong to another cgroup, and notes if there are none at all.
    pub fn run(
        &mut self,
        (service, cgroup): (&Service, &Cgroup),
        watched: &mut Watched,
        host: &mut Host,
        now: Duration,
    ) {
        let sooner = (2 * self.wait).clamp(Duration::from_secs(1), SEARCH / 4);
        self.wait = if self.arrivals == 0 { sooner } else { SEARCH };
        self.due = now + self.wait * host.leisure;
        let found = match listeners(&cgroup.processes()) {
            Ok(found) => found,
            Err(error) => {
                return debug!("cannot list the listeners of {}: {error}", cgroup.name);
            }
        };
        let timed: Vec<_> =
            found.iter().filter(|listener| service.target.traffic.times(listener.port)).collect();
        let mut deaf = match found.first() {
            None => Some("it has no TCP listener, and UDP and Unix sockets cannot be timed".into()),
            Some(listener) if timed.is_empty() => {
                Some(format!("it listens on port {}, which the config leaves out", listener.port))
            }
            Some(_) => None,
        };
        let family = cgroup.family();
        for listener in timed.into_iter().filter(|listener| !family.contains(&listener.cgroup_id)) {
            if watched.has_adopted(listener) {
                continue;
            }
            let (port, owner) =
                (listener.port, host.tree.all().find(|each| each.id == listener.cgroup_id));
            match owner.map(|owner| host.probes.adopt(watched, &owner, port).map(|()| owner)) {
                Some(Ok(Cgroup { name, id, .. })) => {
                    self.sockets.extend(name.ends_with(".socket").then_some(id));
                    let service = service.spec.name.as_str();
                    info!(service, "also timing port {port}, whose listener belongs to {name}");
                }
                Some(Err(error)) => deaf = Some(error.to_string()),
                None => {
                    deaf = Some(format!(
                        "its listener on port {port} belongs to a cgroup that is gone; restart it"
                    ))
                }
            }
        }
        self.deaf = deaf
            .filter(|_| self.arrivals == 0 || self.deaf.is_some())
            .map(|why| (why, self.arrivals));
    }
}
