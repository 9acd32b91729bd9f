//! Which services the operator has paused, and the file that keeps that across a restart.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

const FILE: &str = "pauses.json";
const VERSION: u32 = 1;
const MAX_MIB: u64 = 1;

/// The narrowest word holds: that on a pattern's `NAME/INSTANCE`, then on its name, then on all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Paused {
    /// This covers services that are added later too.
    pub all: bool,
    /// Those that differ from the wider word, each with whether it is paused.
    pub services: BTreeMap<String, bool>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(flatten)]
    paused: Paused,
}

impl Paused {
    pub const ALL: Self = Self { all: true, services: BTreeMap::new() };

    pub fn holds(&self, name: &str) -> bool {
        let word =
            self.services.get(name).or_else(|| patterns(name).find_map(|it| self.services.get(it)));
        word.copied().unwrap_or(self.all)
    }

    /// No names means every service.
    pub fn set(&mut self, names: &[String], paused: bool) {
        if names.is_empty() {
            *self = Self { all: paused, services: BTreeMap::new() };
        }
        for name in names {
            self.services.retain(|other, _| other != name && patterns(other).all(|it| it != name));
            if self.holds(name) != paused {
                self.services.insert(name.clone(), paused);
            }
        }
    }

    /// Refuses a name that is neither one of `services` nor left here by one that has gone.
    pub fn check(&self, names: &[String], services: &[&str]) -> Result<()> {
        let known = |name: &str| services.contains(&name) || self.services.contains_key(name);
        let Some(name) = names.iter().find(|name| !known(name)) else { return Ok(()) };
        match crate::config::nearest(name, services.iter()) {
            Some(near) => anyhow::bail!("no service is named {name:?}; did you mean {near:?}?"),
            None => anyhow::bail!("no service is named {name:?}; `trimtab status` lists them"),
        }
    }

    /// A file that cannot be read may have held any pause, so it pauses everything.
    pub fn load(state_dir: &Path) -> Self {
        let path = state_dir.join(FILE);
        Self::read(&path).unwrap_or_else(|error| {
            tracing::error!(
                "cannot read {}: {error:#}; every service is paused until `trimtab resume`",
                path.display()
            );
            Self::ALL
        })
    }

    fn read(path: &Path) -> Result<Self> {
        let stored: Stored = match trimtab_linux::file::read(path, MAX_MIB) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            bytes => serde_json::from_slice(&bytes?)?,
        };
        ensure!(stored.version <= VERSION, "a later version of trimtab wrote it");
        Ok(stored.paused)
    }

    pub fn save(&self, state_dir: &Path) -> Result<()> {
        let path = state_dir.join(FILE);
        self.write(&path, state_dir).with_context(|| format!("cannot write {}", path.display()))
    }

    fn write(&self, path: &Path, folder: &Path) -> Result<()> {
        if *self != Self::default() {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            let stored = Stored { version: VERSION, paused: self.clone() };
            file.write_all(&serde_json::to_vec(&stored)?)?;
            file.as_file().sync_all()?;
            file.persist(path)?;
        } else if path.exists() {
            // This works on a full disk.
            std::fs::remove_file(path)?;
        }
        Ok(File::open(folder)?.sync_all()?)
    }

    /// A sentence, unless nothing is paused.
    pub fn describe(&self) -> Option<String> {
        let those = |paused: bool| {
            let names = self.services.iter().filter(move |(_, word)| **word == paused);
            names.map(|(name, _)| format!("{name:?}")).collect::<Vec<_>>().join(", ")
        };
        let held = if self.all { "every service".into() } else { those(true) };
        let freed = match those(false) {
            none if none.is_empty() => none,
            names => format!(" but {names}"),
        };
        (!held.is_empty()).then(|| format!("Paused until `trimtab resume`: {held}{freed}."))
    }
}

fn patterns(instance: &str) -> impl Iterator<Item = &str> {
    instance.rmatch_indices('/').map(|(at, _)| &instance[..at])
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const SERVICES: [&str; 3] = ["db", "web/1", "web/2"];

    proptest! {
        #[test]
        fn the_last_word_that_covers_a_service_holds(
            words in prop::collection::vec((prop::sample::select(&["", "db", "web", "web/1", "web/2"]), any::<bool>()), 0..8),
        ) {
            let mut paused = Paused::default();
            for (name, word) in &words {
                paused.set(Some(name.to_string()).filter(|name| !name.is_empty()).as_slice(), *word);
            }
            for service in SERVICES {
                let last = words.iter().rfind(|(name, _)| service.starts_with(name));
                prop_assert_eq!(paused.holds(service), last.is_some_and(|(_, word)| *word));
            }
        }
    }
}
