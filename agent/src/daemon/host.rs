//! What all services share.

use super::scribe::Scribe;
use std::collections::BTreeMap;
use std::path::Path;
use tracing::{error, warn};
use trimtab_linux::cgroup::{Comings, Tree};
use trimtab_linux::probes::Probes;
use trimtab_linux::shaper::Shaper;
use trimtab_linux::shelter::{self, Shelter};
use trimtab_linux::{Error, Journal, Pledge, Restored, restore_all, shaper};
use trimtab_workloads::{Controller, Directory, Order, stop_slice};

const SLICE: &str = "slice";

pub struct Host {
    pub tree: Tree,
    pub journal: Journal,
    pub probes: Probes,
    pub comings: Comings,
    pub directory: Directory,
    pub shaper: Shaper,
    pub shelter: Shelter,
    pub scribe: Scribe,
    /// Multiplies the time between surveys, glances and searches, so that hundreds of services stay cheap.
    pub leisure: u32,
    /// Absent until a service may be written.
    pub self_test: Option<Result<(), String>>,
    /// Whether best-effort work is there to give way, so that every stall is worth seeing at once.
    pub can_give_way: bool,
    /// Those that keep a controller on for their siblings, by name, with why one did not start.
    slices: BTreeMap<String, (Pledge<String>, Option<String>)>,
    tokens: u64,
}

impl Host {
    /// First undoes what an agent that died has left.
    pub fn new(state_dir: &Path, capacity: usize) -> anyhow::Result<Self> {
        let (tree, journal) = (Tree::discover()?, Journal::new(state_dir)?);
        log_restored(restore_everything(&tree, &journal));
        Ok(Self {
            // One more for the self-test.
            probes: Probes::load(capacity as u32 + 1)?,
            shelter: Shelter::new(tree.clone(), journal.clone()),
            tree,
            journal,
            comings: Comings::new()?,
            directory: Directory::start()?,
            shaper: Shaper::default(),
            scribe: Scribe::start()?,
            leisure: 1,
            self_test: None,
            can_give_way: false,
            slices: BTreeMap::new(),
            tokens: 0,
        })
    }

    /// A number that has not been given before.
    pub fn token(&mut self) -> u64 {
        self.tokens += 1;
        self.tokens
    }

    /// Asks systemd to give a unit's cgroup a controller. Returns how that stands, or `None` if
    /// the cgroup is not systemd's to give it to.
    pub fn enable(&mut self, cgroup: &str, controller: Controller) -> Option<String> {
        let slice = controller.slice_beside(cgroup, &std::process::id().to_string())?;
        if !self.slices.contains_key(&slice) {
            match self.journal.pledge(SLICE, &slice, slice.clone()) {
                Ok(pledge) => self.slices.insert(slice.clone(), (pledge, None)),
                Err(error) => return Some(error.to_string()),
            };
            self.directory.order(Order::Enable { slice: slice.clone(), controller });
        }
        let Some(why) = self.slices.get_mut(&slice)?.1.take() else {
            return Some(format!("systemd has yet to give it the {controller} controller"));
        };
        self.directory.order(Order::Enable { slice, controller });
        Some(why)
    }

    pub fn not_enabled(&mut self, slice: &str, why: String) {
        self.slices
            .get_mut(slice)
            .into_iter()
            .for_each(|(_, failure)| *failure = Some(why.clone()));
    }
}

/// Services are restored first, since a controller takes its files with it.
impl Drop for Host {
    fn drop(&mut self) {
        for (pledge, _) in self.slices.values() {
            if let Err(error) = take_away(pledge) {
                error!("cannot restore: {error}");
            }
        }
    }
}

fn take_away(slice: &Pledge<String>) -> Result<Undone, Error> {
    let name = &slice.made;
    stop_slice(name).map_err(|error| Error::Write(format!("cannot stop {name}: {error}")))?;
    slice.redeem().map(|()| Undone::Other(format!("{name} is stopped")))
}

pub enum Undone {
    Cgroup(Restored),
    Other(String),
}

/// Undoes all that the journal holds. One thing that fails does not stop the rest.
pub fn restore_everything(tree: &Tree, journal: &Journal) -> Vec<Result<Undone, Error>> {
    let cgroups = restore_all(tree, journal).into_iter().map(|it| it.map(Undone::Cgroup));
    let mut results: Vec<_> = cgroups.collect();
    results.extend(shelter::restore_all(journal).into_iter().map(|it| it.map(Undone::Other)));
    results.extend(shaper::restore_all(journal).into_iter().map(|it| it.map(Undone::Other)));
    results.extend(journal.pledges(SLICE).into_iter().map(|pledge| take_away(&pledge?)));
    results
}

pub fn log_restored(results: Vec<Result<Undone, Error>>) {
    for result in results {
        match result {
            Ok(Undone::Cgroup(restored)) => warn!("{restored}"),
            Ok(Undone::Other(done)) => warn!("{done}"),
            Err(error) => error!("cannot restore: {error}"),
        }
    }
}
