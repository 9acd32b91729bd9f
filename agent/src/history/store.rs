//! Writes the history.
//!
//! A span is *rolled* into the next step once that step's span has ended. Every sample is therefore
//! in exactly one span that is not rolled, whatever restarts or jumps of the clock came between.

use super::file::{self, FILE_NAME, Result};
use super::tidy::{Budget, Tidier};
use super::{Entry, Profile, Step, Sums};
use rusqlite::{Connection, OptionalExtension, ToSql, params, params_from_iter};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

static SELECT_SPAN: LazyLock<String> = LazyLock::new(|| {
    format!("SELECT service, {} FROM samples WHERE step = ?1 AND at = ?2", Sums::COLUMNS)
});
static INSERT_SAMPLE: LazyLock<String> = LazyLock::new(|| {
    let (columns, marks) = (Sums::COLUMNS, ", ?".repeat(Sums::default().values().len()));
    format!("REPLACE INTO samples (step, at, service, {columns}) VALUES (?, ?, ?{marks})")
});
static INSERT_EVENT: LazyLock<String> = LazyLock::new(|| {
    let columns = Entry::COLUMNS;
    format!("INSERT INTO events (service, {columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")
});

/// One span's sums, by the service's id.
type Span = BTreeMap<i64, Sums>;

/// The one writer of a state folder's history. Each call is one transaction.
pub struct Store {
    db: Connection,
    path: PathBuf,
    tidier: Tidier,
}

impl Store {
    pub fn open(state_dir: &Path) -> Result<Self> {
        Self::with_budget(state_dir, Budget::default())
    }

    pub fn with_budget(state_dir: &Path, budget: Budget) -> Result<Self> {
        let path = state_dir.join(FILE_NAME);
        file::check_disk(&path)?;
        Ok(Self { db: file::open_to_write(&path)?, path, tidier: Tidier::new(budget) })
    }

    /// Adds to the span that holds `at`. The daemon writes the finest step; a history that is made
    /// up may use any, oldest first.
    pub fn add_samples(&mut self, step: Step, at: i64, samples: &[(&str, Sums)]) -> Result<()> {
        self.write(|db, tidier| {
            let mut span = Span::new();
            for (name, sums) in samples {
                span.entry(service_id(db, name, at)?).or_default().merge(sums);
            }
            add(db, step, at, span)?;
            tidier.after_samples(db, roll(db, at)?)
        })
    }

    pub fn add_entries(&mut self, entries: &[(&str, Entry)]) -> Result<()> {
        self.write(|db, tidier| {
            entries.iter().try_for_each(|(name, entry)| add_entry(db, name, entry))?;
            tidier.after_events(db, entries.len())
        })
    }

    /// Says that these services were seen at `at`. What was learned is kept until there is more.
    pub fn describe(&mut self, at: i64, profiles: &[Profile]) -> Result<()> {
        let update = "UPDATE services SET last_at = ?2, profile = json_set(?3, '$.learned',
                          json(coalesce(?3 ->> 'learned', iif(json_valid(profile), profile ->> 'learned'))))
                      WHERE id = ?1";
        self.write(|db, _| {
            for profile in profiles {
                let id = service_id(db, &profile.name, at)?;
                db.prepare_cached(update)?.execute(params![id, at, json(profile)])?;
            }
            Ok(())
        })
    }

    /// Empties the page cache, which otherwise fills with pages that are not read again.
    pub(super) fn shrink(&self) {
        self.db.release_memory().ok();
    }

    /// Moves all that is in the write-ahead log to the file.
    pub fn close(self) -> Result<()> {
        file::check_disk(&self.path)?;
        file::checkpoint(&self.db)
    }

    fn write(&mut self, work: impl FnOnce(&Connection, &mut Tidier) -> Result<()>) -> Result<()> {
        file::check_disk(&self.path)?;
        file::check_log(&self.path, &self.db)?;
        let transaction = self.db.transaction()?;
        self.tidier.make_room(&transaction)?;
        work(&transaction, &mut self.tidier)?;
        Ok(transaction.commit()?)
    }
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

fn service_id(db: &Connection, name: &str, at: i64) -> Result<i64> {
    let mut find = db.prepare_cached("SELECT id FROM services WHERE name = ?1")?;
    if let Some(id) = find.query_row([name], |row| row.get(0)).optional()? {
        return Ok(id);
    }
    let insert =
        "INSERT INTO services (name, first_at, last_at, profile) VALUES (?1, ?2, ?2, '{}')";
    Ok(db.prepare_cached(insert)?.insert(params![name, at])?)
}

fn add_entry(db: &Connection, name: &str, entry: &Entry) -> Result<()> {
    let Entry { at_ms, kind, resource, what, why, enforced, failure, evidence, node } = entry;
    let id = service_id(db, name, at_ms / 1000)?;
    let (kind, evidence) = (kind.name(), evidence.as_ref().map(json));
    let values = params![id, at_ms, kind, resource, what, why, enforced, failure, evidence, node];
    db.prepare_cached(&INSERT_EVENT)?.execute(values)?;
    Ok(())
}

/// Merges a stored span into `sums`.
fn gather(db: &Connection, step: Step, at: i64, sums: &mut Span) -> Result<()> {
    let mut select = db.prepare_cached(&SELECT_SPAN)?;
    let mut rows = select.query([step.seconds(), at])?;
    while let Some(row) = rows.next()? {
        sums.entry(row.get(0)?).or_default().merge(&Sums::read(row)?);
    }
    Ok(())
}

fn add(db: &Connection, step: Step, at: i64, mut span: Span) -> Result<()> {
    let key = [step.seconds(), step.floor(at)];
    let upsert = "INSERT INTO spans (step, at) VALUES (?1, ?2)
                  ON CONFLICT DO UPDATE SET rolled = rolled RETURNING rolled";
    let rolled: bool = db.prepare_cached(upsert)?.query_row(key, |row| row.get(0))?;
    if let Some(coarser) = step.coarser().filter(|_| rolled) {
        // The clock has gone back.
        add(db, coarser, at, span.clone())?;
    }
    gather(db, step, key[1], &mut span)?;
    let mut insert = db.prepare_cached(&INSERT_SAMPLE)?;
    for (service, sums) in &span {
        let key: [&dyn ToSql; 3] = [&key[0], &key[1], service];
        insert.execute(params_from_iter(key.into_iter().chain(sums.values())))?;
    }
    Ok(())
}

/// Rolls each span whose place in the next step does not hold `now`. True if there was one.
fn roll(db: &Connection, now: i64) -> Result<bool> {
    let due = "UPDATE spans SET rolled = 1
               WHERE step = ?1 AND NOT rolled AND at NOT BETWEEN ?2 AND ?3 RETURNING at";
    let mut any = false;
    for [step, coarser] in Step::ALL.array_windows().copied() {
        let open = coarser.floor(now);
        let bounds = [step.seconds(), open, open + coarser.seconds() - 1];
        let mut select = db.prepare_cached(due)?;
        let times = select.query_map(bounds, |row| row.get(0))?;
        let mut ended: BTreeMap<i64, Span> = BTreeMap::new();
        for at in times.collect::<rusqlite::Result<Vec<i64>>>()? {
            gather(db, step, at, ended.entry(coarser.floor(at)).or_default())?;
        }
        any |= !ended.is_empty();
        ended.into_iter().try_for_each(|(at, span)| add(db, coarser, at, span))?;
    }
    Ok(any)
}
