//! `trimtab restore`.

use crate::cli::Results;
use crate::config::Config;
use crate::daemon::host::{Undone, restore_everything};
use crate::daemon::roster::Roster;
use crate::daemon::socket::{Request, ask};
use anyhow::Result;
use std::path::Path;
use trimtab_control::{Mode, State};
use trimtab_linux::cgroup::Tree;
use trimtab_linux::{Journal, Restored, recover};

#[derive(Default, serde::Serialize)]
pub struct Restoration {
    /// An agent was running. It has restored the originals itself, and is paused.
    agent_paused: bool,
    restored: Vec<Restored>,
    /// What became of qdiscs, of ancestors' `memory.low`, and of the slices that kept controllers on.
    others: Vec<String>,
    errors: Vec<String>,
}

pub fn run(state_dir: &Path, config: &Path) -> Result<Restoration> {
    crate::daemon::check_private(state_dir)?;
    // An agent that does not answer is about to be killed by its guardian, or holds its locks.
    if let Ok(Some(status)) = ask(state_dir, Request::Restore) {
        let stuck = status
            .services
            .iter()
            .filter(|each| each.mode != Mode::Observe && each.state == State::Unknown);
        let errors = stuck.map(|each| format!("{:?}: {}", each.name, each.reason)).collect();
        return Ok(Restoration { agent_paused: true, errors, ..Restoration::default() });
    }
    let (tree, journal) = (Tree::discover()?, Journal::new(state_dir)?);
    let mut results = restore_everything(&tree, &journal);
    // Each cgroup carries a copy of its entry, in case the journal is gone.
    let configured = Config::load(config).ok().filter(|config| config.state_dir == state_dir);
    let members = configured.iter().flat_map(Roster::look_once);
    let cgroups = members.filter_map(|member| tree.open(&member.instance?.ok()?.cgroup).ok());
    let recovered = cgroups.filter_map(|cgroup| recover(&cgroup, &journal).ok().flatten());
    results.extend(recovered.map(|restored| Ok(Undone::Cgroup(restored))));
    let mut restoration = Restoration::default();
    if results.is_empty() && !state_dir.exists() {
        restoration.errors.push(format!(
            "{} does not exist, so no agent has run with it; check state_dir",
            state_dir.display()
        ));
    }
    for result in results {
        match result {
            Ok(Undone::Cgroup(restored)) => restoration.restored.push(restored),
            Ok(Undone::Other(done)) => restoration.others.push(done),
            Err(error) => restoration.errors.push(error.to_string()),
        }
    }
    Ok(restoration)
}

impl Results for Restoration {
    fn text(&self) -> String {
        let errors = self.errors.iter().map(|error| format!("cannot restore: {error}"));
        let lines: Vec<_> = self
            .restored
            .iter()
            .map(ToString::to_string)
            .chain(self.others.clone())
            .chain(errors)
            .collect();
        if self.agent_paused && self.errors.is_empty() {
            "The running agent has restored the originals, and is paused until `trimtab resume` or a reload.".into()
        } else if lines.is_empty() {
            "There is nothing to restore.".into()
        } else {
            lines.join("\n")
        }
    }

    fn succeeded(&self) -> bool {
        self.errors.is_empty()
    }
}
