//! Picks the happenings that are worth an event, and sends the outbox.

use super::{Node, Shared};
use crate::daemon::feed::{Event, Happening};
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::sleep;
use tracing::warn;
use trimtab_control::{Amount, Change, Decided, Resource, State};
use trimtab_workloads::kubernetes::{Error, Notice};

const LIMITED: &str = "LimitChanged";
const MISSED: &str = "TargetMissed";
const MET: &str = "TargetMet";
pub const ROUTINE: [&str; 3] = [LIMITED, MISSED, MET];
/// A limit is news once it is this factor from the last that was told.
const NOTABLE: f64 = 2.0;
const TICK: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// What has been said of one service.
#[derive(Default)]
struct Told {
    limits: BTreeMap<Resource, f64>,
    breaching: bool,
}

impl Told {
    /// Whether it is a warning, its reason and its note.
    fn hear(&mut self, what: &Happening) -> Option<(bool, &'static str, String)> {
        match what {
            Happening::Decision(Decided { change, .. }, Some(failure)) => {
                Some((true, "WriteFailed", format!("cannot {change}: {failure}")))
            }
            Happening::Decision(Decided { change, motive, enforced, .. }, None) => {
                let to = match change {
                    Change::Cpu { to, .. } => to.bandwidth.limit().cores().map(|cores| cores.0),
                    Change::Turn { to: Amount::At(amount), .. } => Some(*amount as f64),
                    _ => None,
                };
                let (to, told) =
                    (to.filter(|_| *enforced)?, self.limits.entry(change.resource()).or_default());
                if to < *told * NOTABLE && to > *told / NOTABLE {
                    return None;
                }
                *told = to;
                Some((false, LIMITED, format!("{change}, since {motive}")))
            }
            Happening::State(State::Overridden, why) => Some((true, "Overridden", why.clone())),
            Happening::State(state @ (State::Breaching | State::Meeting), why) => {
                let breaching = *state == State::Breaching;
                let changed = std::mem::replace(&mut self.breaching, breaching) != breaching;
                changed.then(|| (breaching, if breaching { MISSED } else { MET }, why.clone()))
            }
            _ => None,
        }
    }
}

pub async fn pick(shared: &Shared, mut events: UnboundedReceiver<Event>) {
    let mut told = BTreeMap::<String, Told>::new();
    while let Some(Event { service, what, .. }) = events.recv().await {
        if !told.contains_key(&service) {
            told.retain(|service, _| shared.node.borrow().tenant(service).is_some());
        }
        let Some((warning, reason, note)) = told.entry(service.clone()).or_default().hear(&what)
        else {
            continue;
        };
        let mut node = shared.node.borrow_mut();
        if let Some((pod, tenant)) = node.tenant(&service) {
            let (pod, subject) = (pod.id.clone(), tenant.container.name.clone());
            node.outbox.post(Notice { pod, warning, reason, subject, note });
        }
    }
}

pub async fn send(shared: &Shared) {
    let mut wait = TICK;
    loop {
        let Some(notice) = shared.node.borrow_mut().outbox.next(shared.start.elapsed()) else {
            sleep(TICK).await;
            continue;
        };
        match shared.server.announce(&notice, &shared.name).await {
            Ok(()) => wait = TICK,
            Err(Error::Outage(_)) => {
                shared.node.borrow_mut().retry(notice);
                wait = (wait * 2).min(LONGEST_WAIT);
                sleep(wait).await;
            }
            Err(error) => warn!(pod = %notice.pod, "cannot record an event: {error}"),
        }
    }
}

impl Node {
    fn retry(&mut self, notice: Notice) {
        self.outbox.refund(&notice.pod.uid);
        self.outbox.put_back(notice);
    }
}
