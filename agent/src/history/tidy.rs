//! Keeps the file within its bound.
//!
//! Spans go by their number and not by their age, so a wrong clock cannot erase the history.

use super::Step;
use super::file::{PAGE_BYTES, Result};
use crate::config::MAX_SERVICES;
use rusqlite::Connection;
use std::cmp::Reverse;
use std::collections::HashMap;

/// What the history may hold.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub bytes: i64,
    pub events: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self { bytes: 155_000_000, events: 100_000 }
    }
}

/// Services come and go, so more are remembered than can run at once.
const KNOWN_SERVICES: usize = 4 * MAX_SERVICES;
const LEAST_SHARE: f64 = 1e-4;

pub(super) struct Tidier {
    budget: Budget,
    /// How much of each step's full length there is room for.
    share: f64,
    /// Events since the last cull; the first comes at the first write.
    unculled: usize,
}

impl Tidier {
    pub fn new(budget: Budget) -> Self {
        Self { budget, share: 1.0, unculled: budget.events }
    }

    /// Shortens everything, a tenth at a time, until it fits.
    pub fn make_room(&mut self, db: &Connection) -> Result<()> {
        while used_bytes(db)? > self.budget.bytes && self.share > LEAST_SHARE {
            self.share *= 0.9;
            self.drop_spans(db)?;
            if used_bytes(db)? > self.budget.bytes {
                self.cull_events(db)?;
            }
        }
        Ok(())
    }

    pub fn after_samples(&mut self, db: &Connection, rolled: bool) -> Result<()> {
        if !rolled {
            return Ok(());
        }
        if used_bytes(db)? < self.budget.bytes / 20 * 19 {
            self.share = (self.share * 1.02).min(1.0);
        }
        self.drop_spans(db)?;
        let forget = "DELETE FROM services WHERE id IN
                      (SELECT id FROM services ORDER BY last_at DESC, id DESC LIMIT -1 OFFSET ?1)";
        db.prepare_cached(forget)?.execute([KNOWN_SERVICES.cast_signed()])?;
        Ok(())
    }

    pub fn after_events(&mut self, db: &Connection, added: usize) -> Result<()> {
        self.unculled += added;
        if self.unculled > self.budget.events / 10 { self.cull_events(db) } else { Ok(()) }
    }

    fn drop_spans(&self, db: &Connection) -> Result<()> {
        let oldest = "DELETE FROM spans WHERE (rolled OR ?3) AND id IN
                      (SELECT id FROM spans WHERE step = ?1 ORDER BY id DESC LIMIT -1 OFFSET ?2)
                      RETURNING at";
        let mut oldest = db.prepare_cached(oldest)?;
        let mut samples = db.prepare_cached("DELETE FROM samples WHERE step = ?1 AND at = ?2")?;
        for step in Step::ALL {
            // What leaves the last step is gone for good, so it gives way least.
            let last = step.coarser().is_none();
            let share = if last { self.share.sqrt() } else { self.share };
            let keep = (share * (step.kept() / step.seconds()) as f64).ceil() as i64;
            for at in oldest.query_map((step.seconds(), keep, last), |row| row.get(0))? {
                samples.execute([step.seconds(), at?])?;
            }
        }
        Ok(())
    }

    /// Keeps the latest of each service, kind and resource in turn, until the budget is spent. So a
    /// decision a second never pushes out a quiet service's decisions, or its own changes of state.
    fn cull_events(&mut self, db: &Connection) -> Result<()> {
        let keep = (self.share.sqrt() * self.budget.events as f64) as i64;
        if db.query_row("SELECT count(*) > ?1 FROM events", [keep], |row| row.get(0))? {
            let mut turns = turns(db)?;
            turns.sort_unstable();
            let mut delete = db.prepare_cached("DELETE FROM events WHERE id = ?1")?;
            let culled = turns.split_at_mut_checked(keep as usize).unwrap_or_default().1;
            // In the order of the file, so that each page is written once.
            culled.sort_unstable_by_key(|(_, id)| *id);
            culled.iter().try_for_each(|(_, Reverse(id))| delete.execute([id]).map(drop))?;
        }
        self.unculled = 0;
        Ok(())
    }
}

/// For each event, how many of its service, kind and resource are later, and its id. SQLite's
/// `row_number` would take several times the memory.
fn turns(db: &Connection) -> Result<Vec<(u32, Reverse<i64>)>> {
    let mut later: HashMap<(i64, String, Option<String>), u32> = HashMap::new();
    let mut select =
        db.prepare("SELECT service, kind, resource, id FROM events ORDER BY id DESC")?;
    let turns = select.query_map([], |row| {
        let count = later.entry((row.get(0)?, row.get(1)?, row.get(2)?)).or_default();
        Ok((std::mem::replace(count, *count + 1), Reverse(row.get(3)?)))
    })?;
    Ok(turns.collect::<rusqlite::Result<_>>()?)
}

fn used_bytes(db: &Connection) -> Result<i64> {
    let pages = "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count";
    Ok(PAGE_BYTES * db.prepare_cached(pages)?.query_row([], |row| row.get::<_, i64>(0))?)
}
