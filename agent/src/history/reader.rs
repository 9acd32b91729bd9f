//! Reads the history, with or without a daemon. It cannot write, and holds no lock between calls.

use super::file::{self, FILE_NAME, Result};
use super::{Entry, Profile, Step, Sums};
use rusqlite::{Connection, OptionalExtension, Row};
use std::collections::BTreeMap;
use std::path::Path;

/// A service that the history has.
#[derive(Clone, Debug)]
pub struct Known {
    id: i64,
    pub first_at: i64,
    /// When the profile was written, which is at least once a minute.
    pub last_at: i64,
    pub profile: Profile,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    /// The start of its span.
    pub at: i64,
    pub sums: Sums,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arrivals {
    /// The start of its span.
    pub at: i64,
    /// For how long the service was watched.
    pub seconds: f64,
    pub requests: f64,
}

impl Arrivals {
    pub fn rate(&self) -> f64 {
        self.requests / self.seconds.max(1e-3)
    }
}

pub struct Reader {
    db: Connection,
}

const SELECT_KNOWN: &str = "SELECT id, first_at, last_at, name, profile FROM services";

impl Known {
    fn read(row: &Row) -> rusqlite::Result<Self> {
        let stored = serde_json::from_str(&row.get::<_, String>(4)?).unwrap_or_default();
        let profile = Profile { name: row.get(3)?, ..stored };
        Ok(Self { id: row.get(0)?, first_at: row.get(1)?, last_at: row.get(2)?, profile })
    }
}

impl Reader {
    pub fn open(state_dir: &Path) -> Result<Self> {
        Ok(Self { db: file::open_to_read(&state_dir.join(FILE_NAME))? })
    }

    /// In order of name.
    pub fn services(&self) -> Result<Vec<Known>> {
        let mut select = self.db.prepare_cached(&format!("{SELECT_KNOWN} ORDER BY name"))?;
        Ok(select.query_map([], Known::read)?.collect::<rusqlite::Result<_>>()?)
    }

    pub fn service(&self, name: &str) -> Result<Option<Known>> {
        let mut select = self.db.prepare_cached(&format!("{SELECT_KNOWN} WHERE name = ?1"))?;
        Ok(select.query_row([name], Known::read).optional()?)
    }

    /// The finest step that has all that is kept from `since` on.
    pub fn finest_step(&self, since: i64) -> Result<Step> {
        let first = "SELECT min(first_at) FROM services";
        let first: Option<i64> = self.db.query_row(first, [], |row| row.get(0))?;
        let since = since.max(first.unwrap_or(since));
        // Whether a coarser step covers some time after `since` and before this one begins.
        let lacks = "SELECT EXISTS (SELECT 1 FROM spans WHERE step > ?1 AND at + step > ?2
                         AND max(at, ?2) + 2 * ?1 < ifnull((SELECT min(at) FROM spans WHERE step = ?1), 1e18))";
        for step in Step::ALL {
            if !self.db.query_row(lacks, [step.seconds(), since], |row| row.get::<_, bool>(0))? {
                return Ok(step);
            }
        }
        Ok(Step::ThreeHours)
    }

    /// Oldest first, from the span that holds `since`. A span in which the service was not watched
    /// is left out, and the last may be incomplete: see [`Sums::seconds`].
    pub fn series(&self, service: &Known, since: i64, step: Step) -> Result<Vec<Point>> {
        let add = |sums: &mut Sums, row: &Row| Sums::read(row).map(|more| sums.merge(&more));
        let spans = self.spans((service, since, step), Sums::COLUMNS, add)?;
        Ok(spans.into_iter().map(|(at, sums)| Point { at, sums }).collect())
    }

    /// The same spans with only their requests, in a hundredth of the memory.
    pub fn arrivals(&self, service: &Known, since: i64, step: Step) -> Result<Vec<Arrivals>> {
        let add = |(watched_ms, requests): &mut (f64, f64), row: &Row| {
            *watched_ms += row.get::<_, f64>(1)?;
            row.get(2).map(|more: f64| *requests += more)
        };
        let spans = self.spans((service, since, step), "watched_ms, requests", add)?;
        let arrivals = |(at, (ms, requests))| Arrivals { at, seconds: ms / 1e3, requests };
        Ok(spans.into_iter().map(arrivals).collect())
    }

    /// `add` is given each row's time, and then `columns`.
    fn spans<T: Default>(
        &self,
        (service, since, step): (&Known, i64, Step),
        columns: &str,
        add: impl Fn(&mut T, &Row) -> rusqlite::Result<()>,
    ) -> Result<BTreeMap<i64, T>> {
        let mut select = self.db.prepare_cached(&format!(
            "SELECT spans.at, {columns} FROM spans CROSS JOIN samples USING (step, at)
             WHERE spans.step <= ?1 AND (spans.step = ?1 OR NOT rolled) AND spans.at >= ?2
                 AND service = ?3"
        ))?;
        let mut rows = select.query([step.seconds(), step.floor(since), service.id])?;
        let mut spans = BTreeMap::new();
        while let Some(row) = rows.next()? {
            add(spans.entry(step.floor(row.get(0)?)).or_default(), row)?;
        }
        Ok(spans)
    }

    /// The same with each age at the finest step that has it, so that later spans are shorter.
    pub fn finest_arrivals(&self, service: &Known, mut since: i64) -> Result<Vec<Arrivals>> {
        let (mut all, finest) = (Vec::new(), self.finest_step(since)?);
        for step in Step::ALL.into_iter().rev().filter(|step| *step <= finest) {
            let finer = "SELECT min(at) FROM spans WHERE step = (SELECT max(step) FROM spans WHERE step < ?1)";
            let finer: Option<i64> =
                self.db.query_row(finer, [step.seconds()], |row| row.get(0))?;
            let until = finer.map(|oldest| step.floor(oldest + step.seconds() - 1));
            let points = self.arrivals(service, since, step)?.into_iter();
            all.extend(points.filter(|point| until.is_none_or(|until| point.at < until)));
            let Some(until) = until else { break };
            since = since.max(until);
        }
        Ok(all)
    }

    /// The latest `most` from `since` on, oldest first.
    pub fn entries(&self, service: &Known, since: i64, most: u32) -> Result<Vec<Entry>> {
        let mut select = self.db.prepare_cached(&format!(
            "SELECT {} FROM events WHERE service = ?1 AND at_ms >= ?2 ORDER BY id DESC LIMIT ?3",
            Entry::COLUMNS
        ))?;
        let rows = select.query_map((service.id, since.saturating_mul(1000), most), Entry::read)?;
        let mut entries = rows.collect::<rusqlite::Result<Vec<_>>>()?;
        entries.reverse();
        Ok(entries)
    }
}

impl Point {
    pub fn total<'a>(points: impl IntoIterator<Item = &'a Self>) -> Sums {
        let mut total = Sums::default();
        points.into_iter().for_each(|point| total.merge(&point.sums));
        total
    }
}
