//! Makes a service's `memory.low` count against the whole node's shortage.
//!
//! The kernel gives a cgroup no more protection than its parent has (`effective_protection` in
//! `mm/page_counter.c`), and a slice has none by default. So while a service's is raised, each
//! cgroup above it has that much added to its own.

use crate::cgroup::{Cgroup, Tree};
use crate::error::{AtPath, Error, Result};
use crate::journal::{Journal, Pledge};
use crate::lock;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use trimtab_control::{Amount, Knob};

const PLEDGE: &str = "low";
const LOW: Knob = Knob::MemoryLow;

/// Dropping it restores every ancestor.
pub struct Shelter {
    tree: Tree,
    journal: Journal,
    /// By the path of each service whose protection is raised: its original, and what it has.
    services: BTreeMap<String, (Amount, u64)>,
    /// By path. One that is left alone is `None`, until no service below it needs it.
    roofs: BTreeMap<String, Option<Roof>>,
}

impl Shelter {
    pub fn new(tree: Tree, journal: Journal) -> Self {
        Self { tree, journal, services: BTreeMap::new(), roofs: BTreeMap::new() }
    }

    /// Follows a write of a service's own `memory.low`.
    pub fn follow(&mut self, service: &Cgroup, from: Amount, to: Amount) {
        let original = self.services.get(&service.name).map_or(from, |(original, _)| *original);
        match to.finite().filter(|_| to > original) {
            Some(bytes) => {
                self.services.insert(service.name.clone(), (original, bytes));
                self.repair(service);
            }
            None => self.release(service),
        }
    }

    pub fn release(&mut self, service: &Cgroup) {
        if self.services.remove(&service.name).is_some() {
            self.settle_above(service);
        }
    }

    /// Writes again whatever a manager has reset above this service.
    pub fn repair(&mut self, service: &Cgroup) {
        if self.services.contains_key(&service.name) {
            self.settle_above(service);
        }
    }

    fn settle_above(&mut self, service: &Cgroup) {
        let above = Path::new(&service.name).ancestors().skip(1).filter_map(Path::to_str);
        above.take_while(|name| *name != "/").for_each(|name| self.settle(name));
    }

    fn settle(&mut self, name: &str) {
        let below = self.services.iter().filter(|(path, _)| Path::new(path).starts_with(name));
        let extra: u64 = below.map(|(_, (_, bytes))| bytes).sum();
        let roof = match self.roofs.remove(name) {
            _ if extra == 0 => return,
            None => self.tree.open(name).and_then(|cgroup| Roof::open(cgroup, &self.journal)),
            Some(Some(roof)) => Ok(roof),
            Some(None) => return drop(self.roofs.insert(name.into(), None)),
        };
        let raised = roof.and_then(|roof| roof.raise(extra, &self.journal));
        let raised = raised.inspect_err(|why| tracing::warn!("cannot protect {name}: {why}"));
        self.roofs.insert(name.into(), raised.ok());
    }
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Raised {
    cgroup: Cgroup,
    original: Amount,
    /// The last two amounts, so that a crash in mid-change leaves one that is known.
    ours: [Amount; 2],
}

/// One ancestor's `memory.low`. Dropping it restores the original.
struct Roof {
    pledge: Pledge<Raised>,
    _lock: File,
}

impl Roof {
    fn open(cgroup: Cgroup, journal: &Journal) -> Result<Self> {
        let path = cgroup.folder.join(LOW.name());
        let lock = match lock::take(&path) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                Err(Error::Locked(cgroup.name.clone()))
            }
            lock => lock.at(path),
        }?;
        let original = cgroup.knob(LOW)?;
        let name = cgroup.id.to_string();
        let pledge =
            journal.pledge(PLEDGE, &name, Raised { cgroup, original, ours: [original; 2] })?;
        Ok(Self { pledge, _lock: lock })
    }

    fn raise(mut self, extra: u64, journal: &Journal) -> Result<Self> {
        let Raised { cgroup, original, ours: [_, last] } = self.pledge.made.clone();
        let found = cgroup.knob(LOW)?;
        if ![original, last].contains(&found) {
            return Err(Error::Write(format!("someone else has set its {}", LOW.name())));
        }
        let wanted = original.finite().map_or(original, |own| Amount::At(own + extra));
        if wanted != last {
            let raised = Raised { cgroup: cgroup.clone(), original, ours: [last, wanted] };
            self.pledge.amend(raised, journal)?;
        }
        if wanted != found {
            cgroup.set_knob(LOW, wanted)?;
        }
        Ok(self)
    }
}

impl Drop for Roof {
    fn drop(&mut self) {
        if let Err(error) = put_back(&self.pledge) {
            tracing::error!("cannot restore {}: {error}", self.pledge.made.cgroup.name);
        }
    }
}

fn put_back(pledge: &Pledge<Raised>) -> Result<String> {
    let Raised { cgroup, original, ours } = &pledge.made;
    if cgroup.exists() && cgroup.knob(LOW).is_ok_and(|found| ours.contains(&found)) {
        cgroup.set_knob(LOW, *original)?;
    }
    pledge.redeem().map(|()| format!("{} has no {} of trimtab's", cgroup.name, LOW.name()))
}

/// Takes back each raise that a dead agent left, and says what became of each cgroup.
pub fn restore_all(journal: &Journal) -> Vec<Result<String>> {
    journal.pledges(PLEDGE).into_iter().map(|pledge| put_back(&pledge?)).collect()
}
