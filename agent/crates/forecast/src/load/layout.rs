//! Finds the time and the load among a table's columns, from its first rows.

use super::dates::{Dates, time_of_day};
use super::error::LoadError;
use super::numbers::{is_missing, roughly};
use super::{Hints, Unit};

/// Words for a length of time, and its seconds.
const LENGTHS: [(&[&str], f64); 7] = [
    (&["ns", "nanos", "nanoseconds"], 1e-9),
    (&["us", "µs", "micros", "microseconds"], 1e-6),
    (&["ms", "msec", "msecs", "millis", "millisecond", "milliseconds"], 1e-3),
    (&["s", "sec", "secs", "second", "seconds", "rps", "qps"], 1.0),
    (&["min", "mins", "minute", "minutes", "rpm"], 60.0),
    (&["h", "hr", "hour", "hours"], 3600.0),
    (&["day", "days"], 86_400.0),
];
/// Parts of a heading, the most telling first.
const LOADS: [&[&str]; 3] = [
    &["rps", "qps", "rate", "per sec", "/s"],
    &["req", "quer", "hits", "load", "views", "traffic", "calls"],
    &["count", "value", "total"],
];
const NOT_LOADS: [&str; 9] =
    ["err", "fail", "latency", "duration", "byte", "cpu", "mem", "bounce", "status"];
const TIMES: [&str; 4] = ["time", "date", "epoch", "sec"];

#[derive(Clone, Debug)]
pub struct Layout {
    /// The rows above the data.
    pub titles: usize,
    pub time: Column,
    /// The time of day, where the date has a column to itself.
    pub clock: Option<usize>,
    pub load: Column,
    /// The fields that the heading, or else the first row of data, accounts for.
    width: usize,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub place: usize,
    pub name: String,
    kind: Kind,
    /// Its numbers never turn round, as times do not.
    steady: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Date,
    Clock,
    Number,
    Missing,
    Text,
}

impl Kind {
    fn of(field: &str) -> Self {
        match field {
            _ if is_missing(field) => Self::Missing,
            _ if !field.contains(|each: char| each.is_ascii_digit()) => Self::Text,
            _ if Dates::is_date(field) => Self::Date,
            _ if roughly(field).is_some() => Self::Number,
            _ if time_of_day(field).is_some() => Self::Clock,
            _ => Self::Text,
        }
    }

    fn is_data(self) -> bool {
        matches!(self, Self::Date | Self::Clock | Self::Number)
    }
}

impl Layout {
    pub fn find(rows: &[Vec<String>], hints: &Hints) -> Result<Self, LoadError> {
        let kinds: Vec<Vec<_>> =
            rows.iter().map(|row| row.iter().map(|field| Kind::of(field)).collect()).collect();
        let data = |row: &Vec<Kind>| row.iter().filter(|kind| kind.is_data()).count();
        let most = kinds.iter().map(data).max().unwrap_or(0);
        let first =
            kinds.iter().position(|row| data(row) >= most.clamp(1, 2)).ok_or(LoadError::Short)?;
        let widest = rows[first..].iter().map(Vec::len).max().unwrap_or(0);
        let header = header(&rows[..first], &kinds, rows[first].len());
        let column = |place| Column::new(place, header, &rows[first..], &kinds[first..]);
        let mut columns = Vec::from_fn(widest, column);
        let time = take(&mut columns, time_column).ok_or(LoadError::Short)?;
        let dated = time.kind == Kind::Date && !rows[first..].iter().any(|row| time.has_clock(row));
        let clock =
            take(&mut columns, |columns| columns.iter().position(|each| dated && each.is_clock()));
        let load = load_column(columns, hints)?;
        let timed =
            |row: &Vec<Kind>| row.len() > load.place && row.get(time.place) == Some(&time.kind);
        let titles = kinds.iter().position(timed).unwrap_or(first);
        let width = if header.len() > load.place { header.len() } else { rows[first].len() };
        Ok(Self { titles, time, clock: clock.map(|clock| clock.place), load, width })
    }

    /// Whether the load, as the last field, runs on into another number: 1,234 with no quotes.
    pub fn is_overrun(&self, record: &csv::StringRecord) -> bool {
        self.load.place + 1 == self.width && record.get(self.width).and_then(roughly).is_some()
    }
}

impl Column {
    fn new(place: usize, header: &[String], rows: &[Vec<String>], kinds: &[Vec<Kind>]) -> Self {
        let count = |kind: &Kind| kinds.iter().filter(|row| row.get(place) == Some(kind)).count();
        let found = [Kind::Text, Kind::Number, Kind::Clock, Kind::Date].into_iter();
        let kind = found.filter(|kind| count(kind) > 0).max_by_key(count).unwrap_or(Kind::Missing);
        let numbers = Vec::from_iter(rows.iter().filter_map(|row| roughly(row.get(place)?)));
        let steady = numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b);
        Self { place, name: header.get(place).cloned().unwrap_or_default(), kind, steady }
    }

    /// The seconds in the length of time that the heading names.
    pub fn length(&self) -> Option<f64> {
        // The last word of a name such as timeMs is a word too.
        let hump = self.name.rfind(char::is_uppercase).unwrap_or(0);
        let humped = self.name[..hump].ends_with(char::is_lowercase);
        let name = format!("{} {}", self.name, if humped { &self.name[hump..] } else { "" });
        let name = name.to_lowercase();
        let has =
            |word: &&str| name.split(|each: char| !each.is_alphabetic()).any(|part| part == *word);
        LENGTHS.iter().find(|(words, _)| words.iter().any(has)).map(|(_, seconds)| *seconds)
    }

    pub fn says(&self, parts: &[&str]) -> bool {
        let name = self.name.to_lowercase().replace('_', " ");
        parts.iter().any(|part| name.contains(part))
    }

    pub fn unit(&self) -> Unit {
        match self.length().filter(|_| self.says(&["per", "/", "rp", "qps"])) {
            Some(seconds) => Unit::Per(seconds),
            None if self.says(&["count", "hits", "views"]) && !self.says(&["rate"]) => Unit::Count,
            None => Unit::Unstated,
        }
    }

    pub fn holds_numbers(&self) -> bool {
        self.kind == Kind::Number
    }

    pub fn holds_clock(&self) -> bool {
        self.kind == Kind::Clock
    }

    fn has_clock(&self, row: &[String]) -> bool {
        row.get(self.place).is_some_and(|field| field.contains(':'))
    }

    fn is_clock(&self) -> bool {
        self.holds_clock() || ["hour", "hr"].contains(&self.name.to_lowercase().as_str())
    }

    /// Lower is likelier to be the load.
    fn rank(&self) -> usize {
        match LOADS.iter().position(|parts| self.says(parts)) {
            _ if self.says(&NOT_LOADS) => LOADS.len() + 1,
            Some(rank) => rank,
            // A row's own number, as pandas writes it.
            None if self.name.is_empty() && self.steady && self.place == 0 => LOADS.len() + 1,
            None => LOADS.len(),
        }
    }
}

/// The nearest row above the data that names its columns.
fn header<'a>(above: &'a [Vec<String>], kinds: &[Vec<Kind>], width: usize) -> &'a [String] {
    let names = |kinds: &[Kind]| kinds.iter().filter(|kind| **kind == Kind::Text).count();
    let nearest = |least: usize, width: usize| {
        above.iter().zip(kinds).rfind(|(row, kinds)| names(kinds) >= least && row.len() >= width)
    };
    nearest(2, 2).or_else(|| nearest(1, width)).map_or(&[], |(row, _)| row)
}

fn take(columns: &mut Vec<Column>, find: impl Fn(&[Column]) -> Option<usize>) -> Option<Column> {
    Some(columns.remove(find(columns)?))
}

fn time_column(columns: &[Column]) -> Option<usize> {
    let free = |column: &Column| column.holds_numbers() && column.rank() == LOADS.len();
    // With no headings, the first column is the time even if it is out of order.
    let headed = columns.iter().any(|column| !column.name.is_empty());
    let tests: [&dyn Fn(&Column) -> bool; 7] = [
        &|column| column.kind == Kind::Date,
        &|column| column.holds_clock(),
        &|column| free(column) && column.says(&TIMES),
        &|column| column.kind == Kind::Text && column.says(&TIMES),
        &|column| free(column) && column.steady && !column.name.is_empty(),
        &|column| headed && column.holds_numbers() && column.steady && column.rank() >= LOADS.len(),
        &|column| column.holds_numbers(),
    ];
    tests.iter().find_map(|test| columns.iter().position(test))
}

fn load_column(mut columns: Vec<Column>, hints: &Hints) -> Result<Column, LoadError> {
    let names = |columns: &[Column]| columns.iter().map(|each| each.name.clone()).collect();
    if let Some(wanted) = &hints.column {
        let named = |each: &Column| each.name.to_lowercase() == wanted.trim().to_lowercase();
        return take(&mut columns, |columns| columns.iter().position(named))
            .ok_or_else(|| LoadError::NoColumn { wanted: wanted.clone(), found: names(&columns) });
    }
    // A column that is blank at first may still be the load, if it is named as one or stands alone.
    let numbers = columns.iter().any(Column::holds_numbers);
    let lone = columns.len() == 1;
    columns
        .retain(|each| each.holds_numbers() || (!numbers && (lone || each.rank() < LOADS.len())));
    let best = columns.iter().map(Column::rank).min().ok_or(LoadError::OneColumn)?;
    columns.retain(|each| each.rank() == best);
    if columns.iter().any(|each| !each.name.is_empty()) {
        columns.retain(|each| !each.name.is_empty());
    }
    match columns.len() > 1 && best >= LOADS.len() {
        true => Err(LoadError::WhichColumn(names(&columns))),
        false => Ok(columns.remove(0)),
    }
}
