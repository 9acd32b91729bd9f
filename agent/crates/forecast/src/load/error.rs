//! Why a file is not a history of load.

use super::MOST_ROWS;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum LoadError {
    #[error(
        "line {line}: {text:?} is not a time and a load, as in 60,12.5 or 2024-03-01 14:00,12.5"
    )]
    Row { line: u64, text: String },
    #[error("line {line}: {text:?} is not a number of zero or more")]
    Number { line: u64, text: String },
    #[error("line {line}: {text:?} is not a time; write seconds, or a date as in 2024-03-01 14:00")]
    Time { line: u64, text: String },
    #[error(
        "line {line}: {text} is ambiguous: its mark may be for decimals or thousands; save it with no mark for thousands, and commas between the fields"
    )]
    AmbiguousNumber { line: u64, text: String },
    #[error(
        "line {line}: the date {text:?} is ambiguous: it could be read day first or month first; write dates as 2024-03-01"
    )]
    AmbiguousDate { line: u64, text: String },
    #[error(
        "its rows are {0} apart, which may be seconds or milliseconds; name the unit in the heading of its times, as in time_s or time_ms"
    )]
    AmbiguousUnit(f64),
    #[error("line {line}: {text:?} gives no load")]
    Blank { line: u64, text: String },
    #[error("it gives no load for the time {0}")]
    BlankAt(f64),
    #[error(
        "line {0}: its time is not after that of the row before; give one series, in order of time"
    )]
    Order(u64),
    #[error("it is too short: it needs at least two rows of a time and a load, as in 60,12.5")]
    Short,
    #[error("the column of the load has no values")]
    NoValues,
    #[error("it has one column of numbers or dates, and needs two: a time and a load")]
    OneColumn,
    #[error("any of the columns {0:?} could be the load; call one of them requests")]
    WhichColumn(Vec<String>),
    #[error("it has no column {wanted:?}; its columns are {found:?}")]
    NoColumn { wanted: String, found: Vec<String> },
    #[error("it has more than the limit of {MOST_ROWS} rows")]
    TooLong,
    #[error("it has a line over the limit of 1 MiB")]
    TooWide,
    #[error("it is not UTF-8 text; unpack it, or save it as CSV")]
    NotText,
    #[error("it is not the JSON of a Prometheus range query: {0}")]
    Prometheus(String),
}

/// A field, and where its row begins in the text.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a str,
    pub offset: usize,
    pub file: &'a str,
}

impl Cell<'_> {
    /// Counted only for an error, and by any kind of line end.
    pub fn line(&self) -> u64 {
        let (before, after) = self.file.as_bytes().split_at(self.offset.min(self.file.len()));
        let blank = after.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
        let before = &self.file.as_bytes()[..before.len() + blank];
        let ends = |(at, byte): &(usize, &u8)| {
            **byte == b'\n' || (**byte == b'\r' && before.get(at + 1) != Some(&b'\n'))
        };
        1 + before.iter().enumerate().filter(ends).count() as u64
    }

    /// Enough of it to recognise.
    pub fn quoted(&self) -> String {
        self.text.chars().take(60).collect()
    }
}
