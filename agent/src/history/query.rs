//! What the commands that read the history share: which services, how far back, and how times look.

use super::{FILE_NAME, Known, Point, Reader, Step};
use crate::table::lasting;
use anyhow::{Context, Result, anyhow};
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp};
use std::path::Path;
use std::str::FromStr;

/// A span is read at the coarsest step that still gives this many points.
const ENOUGH_POINTS: i64 = 100;

/// A length of time on the command line.
#[derive(Clone, Copy, Debug)]
pub struct Length {
    pub seconds: i64,
}

impl FromStr for Length {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let span = text.trim().to_lowercase().parse::<Span>();
        let length = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        // To some, a capital M is months.
        let length = length.ok().filter(|_| !text.ends_with('M'));
        let seconds = length.map(|length| length.as_secs());
        let seconds = seconds.filter(|seconds| (1..=400 * 86_400).contains(seconds));
        seconds.map(|seconds| Self { seconds }).ok_or("write one like 90m, 24h or 7d, up to 400d")
    }
}

impl Length {
    /// The time this long ago.
    pub fn ago(self) -> i64 {
        super::now() - self.seconds
    }
}

/// Runs a query, and names the file in whatever goes wrong with it.
pub fn read<T>(state_dir: &Path, query: impl FnOnce(&Reader) -> Result<T>) -> Result<T> {
    let path = state_dir.join(FILE_NAME);
    let hint = |error: &super::Error| match error {
        super::Error::Damaged(_) => "; `trimtab run` sets it aside and begins a new one",
        super::Error::Io(_) | super::Error::Sqlite(_) if !nix::unistd::geteuid().is_root() => {
            "; run this as root"
        }
        _ => "",
    };
    Reader::open(state_dir).map_err(Into::into).and_then(|reader| query(&reader)).map_err(|error| {
        match error.downcast_ref::<super::Error>() {
            Some(cause) => anyhow!("{}: {cause}{}", path.display(), hint(cause)),
            None => error,
        }
    })
}

pub fn find(reader: &Reader, name: &str) -> Result<Known> {
    if let Some(known) = reader.service(name)? {
        return Ok(known);
    }
    let names = reader.services()?.into_iter().map(|known| known.profile.name);
    let nearest = names.min_by_key(|other| strsim::damerau_levenshtein(name, other));
    let hint = nearest.map_or_default(|near| format!("; the nearest is {near:?}"));
    Err(anyhow!("the history has no service {name:?}{hint}"))
}

/// Some services over the time up to now.
pub struct Window {
    pub services: Vec<Known>,
    /// No earlier than the first sample.
    pub since: i64,
    pub until: i64,
    pub step: Step,
}

impl Window {
    /// With no names, each service that was seen in that time.
    pub fn new(reader: &Reader, names: &[String], length: Length) -> Result<Self> {
        let (since, until) = (length.ago(), super::now());
        let mut services = reader.services()?;
        names.iter().try_for_each(|name| find(reader, name).map(drop))?;
        services.retain(|known| match names {
            // A profile can be a minute older than the last sample.
            [] => known.last_at + 60 >= since,
            _ => names.contains(&known.profile.name),
        });
        let first = services.iter().map(|known| known.first_at).min().with_context(|| {
            let length = lasting(length.seconds as f64);
            format!("no service was recorded in the last {length}; --since looks further back")
        })?;
        let since = since.max(first).min(until - 1);
        let enough = |step: &Step| (until - since) / step.seconds() >= ENOUGH_POINTS;
        let coarsest = Step::ALL.into_iter().rfind(enough).unwrap_or(Step::FiveSeconds);
        Ok(Self { services, since, until, step: coarsest.max(reader.finest_step(since)?) })
    }

    pub fn points(&self, reader: &Reader, service: &Known) -> Result<Vec<Point>> {
        Ok(reader.series(service, self.since, self.step)?)
    }
}

fn timestamp(at: i64) -> Timestamp {
    Timestamp::from_second(at).unwrap_or_default()
}

/// In the host's time zone, in a `strftime` format.
pub fn local(at: i64, format: &str) -> String {
    timestamp(at).to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}

/// Seconds by which the host's time zone is ahead of UTC.
pub fn local_offset(at: i64) -> i64 {
    TimeZone::system().to_offset(timestamp(at)).seconds().into()
}

/// As RFC 3339, for JSON.
pub fn utc(at: i64) -> String {
    timestamp(at).to_string()
}
