//! Reads a history of load, as people and their tools save one: a table, or Prometheus's JSON.

mod dates;
mod error;
mod layout;
mod numbers;
mod order;
mod prometheus;
mod table;
mod times;

pub use dates::DateOrder;
pub use error::LoadError;

pub const MOST_ROWS: usize = 10_000_000;
/// In a table, where each field of a row takes memory.
const MOST_LINE_BYTES: usize = 1 << 20;
/// Even a count for each year is far below this, and no sum of such numbers can overflow.
const MOST_NUMBER: f64 = 1e30;
/// A running total falls only when it is reset: in fewer than this share of its rows.
const RESETS: f64 = 0.02;

/// What the user knows about a file that the file does not say.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    /// The name of the column that holds the load.
    pub column: Option<String>,
    pub dates: Option<DateOrder>,
    /// The values are a running total.
    pub counter: bool,
    /// The notes will be shown, and only ratios matter. So rows may be sorted, and a column whose
    /// every value reads two ways may be taken as decimals.
    pub lenient: bool,
    /// A row with no value is a mistake, and not an unknown.
    pub complete: bool,
}

/// At least two rows, in order of time.
#[derive(Clone, Debug, PartialEq)]
pub struct Load {
    pub rows: Vec<Row>,
    /// The heading of the column, or the metric.
    pub name: Option<String>,
    pub unit: Unit,
    /// What was done to the file's contents that the user may not expect.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    /// Unix time where the file has dates. One with no zone is taken as UTC.
    pub seconds: f64,
    /// The load from then on, if it is known.
    pub value: Option<f64>,
}

/// What a value counts, as far as the file says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    /// Requests in so many seconds.
    Per(f64),
    /// Requests until the next row.
    Count,
    Unstated,
}

impl Load {
    pub fn parse(text: &str, hints: &Hints) -> Result<Self, LoadError> {
        let text = text.trim_start_matches('\u{feff}');
        if text.contains('\0') {
            return Err(LoadError::NotText);
        }
        let load = match prometheus::body(text) {
            Some(json) => prometheus::read(json, hints)?,
            None => table::read(text, hints)?,
        };
        match load.rows.iter().filter(|row| row.value.is_some()).count() {
            0 if load.rows.len() > 1 => Err(LoadError::NoValues),
            0 | 1 => Err(LoadError::Short),
            _ => Ok(load),
        }
    }

    /// The median time from one row to the next, in seconds.
    pub fn spacing(&self) -> f64 {
        times::median_gap(self.rows.iter().map(|row| row.seconds))
    }

    /// What to divide a value by, for requests a second. With no unit, it is taken to be that.
    pub fn seconds_in_unit(&self) -> f64 {
        match self.unit {
            Unit::Per(seconds) => seconds,
            Unit::Count => self.spacing(),
            Unit::Unstated => 1.0,
        }
    }

    /// Whether the values rise as a running total does.
    pub fn keeps_rising(&self) -> bool {
        let changes =
            self.rows.array_windows().filter_map(|[row, next]| Some(next.value? - row.value?));
        let (rises, falls) = changes.fold((0.0, 0.0), |(rises, falls), change| {
            (rises + f64::from(change > 0.0), falls + f64::from(change < 0.0))
        });
        rises >= 10.0 && falls < RESETS * rises
    }

    /// Turns a running total into a rate, if the user or its name says that it is one.
    fn without_counter(mut self, hints: &Hints) -> Self {
        let name = self.name.as_deref().unwrap_or_default().to_lowercase();
        let named = ["_total", "_count", "counter"].iter().any(|end| name.ends_with(end))
            || name.contains("cumul");
        if hints.counter || (named && self.rows.len() > 20 && self.keeps_rising()) {
            self.notes.push("the values are a running total, and were turned into a rate".into());
            let rate = |[row, next]: &[Row; 2]| {
                let rise = row.value.zip(next.value).map(|(from, to)| to - from);
                let rate = rise.map(|rise| rise / (next.seconds - row.seconds));
                Row { value: rate.filter(is_amount), ..*row }
            };
            (self.rows, self.unit) =
                (self.rows.array_windows().map(rate).collect(), Unit::Per(1.0));
        }
        self
    }
}

fn is_amount(number: &f64) -> bool {
    (0.0..=MOST_NUMBER).contains(number)
}
