//! Numbers, with either mark for decimals and any for thousands.
//!
//! 1.234 and 1,234 can each be read two ways, so the rest of the file decides.

use super::error::{Cell, LoadError};
use super::is_amount;
use std::borrow::Cow;

const MISSING: [&str; 14] = [
    "",
    "-",
    "–",
    "na",
    "n/a",
    "nan",
    "null",
    "none",
    "undefined",
    "inf",
    "+inf",
    "-inf",
    "infinity",
    "-infinity",
];
/// As dashboards write them after a value.
const UNITS: [&str; 6] = ["req/s", "reqps", "ops/s", "rps", "qps", "c/s"];
const PREFIXES: [(&str, f64); 4] = [("K", 1e3), ("k", 1e3), ("Mil", 1e6), ("M", 1e6)];
const GROUPING: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// What the file's plainer numbers show about its marks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Marks {
    delimiter: u8,
    decimal_point: bool,
    decimal_comma: bool,
    grouping_point: bool,
    /// Whole numbers from 100 to 999, beside which 1,234 is likelier to be over a thousand.
    hundreds: bool,
}

impl Marks {
    pub fn new<'a>(delimiter: u8, fields: impl Iterator<Item = &'a str>) -> Self {
        let mut marks = Self { delimiter, ..Self::default() };
        for text in fields.map(|field| without_unit(field).0) {
            let Some(at) = text.rfind(['.', ',']) else {
                marks.hundreds |= text.len() == 3;
                continue;
            };
            let (before, point) = (&text[..at], text[at..].starts_with('.'));
            let repeated = before.contains(if point { '.' } else { ',' });
            if !reads_two_ways(text) && text.starts_with(|first: char| first.is_ascii_digit()) {
                marks.decimal_point |= point != repeated;
                marks.decimal_comma |= point == repeated;
                marks.grouping_point |= before.contains('.');
            }
        }
        marks
    }

    /// If the fields are in doubt, but all alike, marks that read them as decimals. The other
    /// reading makes each a thousand times as much.
    pub fn as_decimals<'a>(self, fields: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut fields = fields.filter(|field| !is_missing(field)).peekable();
        let point = fields.peek()?.contains('.');
        let alike = |field: &str| reads_two_ways(field) && field.contains('.') == point;
        (self.decimal_mark(point).is_none() && fields.all(alike)).then_some(Self {
            decimal_point: point,
            decimal_comma: !point,
            ..self
        })
    }

    /// A number of zero or more, or nothing where the file marks a value as missing.
    pub fn read(&self, cell: Cell) -> Result<Option<f64>, LoadError> {
        let (text, scale) = without_unit(cell.text);
        let unclear = || LoadError::AmbiguousNumber { line: cell.line(), text: cell.quoted() };
        let decimal = match reads_two_ways(text) {
            true => self.decimal_mark(text.contains('.')).ok_or_else(unclear)?,
            false => evident_mark(text),
        };
        match parse(text, decimal) {
            Some(number) if is_amount(&number) => Ok(Some(number * scale)),
            None if is_missing(text) => Ok(None),
            _ => Err(LoadError::Number { line: cell.line(), text: cell.quoted() }),
        }
    }

    /// For a number that reads two ways, and has a point or else a comma.
    fn decimal_mark(&self, has_point: bool) -> Option<char> {
        match (self.decimal_point, self.decimal_comma, has_point) {
            (true, true, _) => (has_point && self.delimiter == b',').then_some('.'),
            (true, false, _) => Some('.'),
            (false, true, true) => self.grouping_point.then_some(','),
            (false, true, false) => Some(','),
            (false, false, _) if self.delimiter == b',' => Some('.'),
            (false, false, true) => (self.delimiter != b';' && !self.hundreds).then_some('.'),
            (false, false, false) => (self.delimiter == b';' && !self.hundreds).then_some(','),
        }
    }
}

/// Its value on the likelier reading, for telling columns apart.
pub fn roughly(field: &str) -> Option<f64> {
    let (text, _) = without_unit(field);
    parse(text, evident_mark(text))
}

/// Empty, a word for "no value", or a spreadsheet's error such as #DIV/0!.
pub fn is_missing(text: &str) -> bool {
    text.starts_with('#') || MISSING.iter().any(|word| text.eq_ignore_ascii_case(word))
}

fn without_unit(field: &str) -> (&str, f64) {
    if field.ends_with(|last: char| last.is_ascii_digit()) {
        return (field, 1.0);
    }
    let text = UNITS.iter().find_map(|unit| field.strip_suffix(unit)).unwrap_or(field).trim_end();
    let scaled =
        |(prefix, scale): &(&str, f64)| Some((text.strip_suffix(prefix)?.trim_end(), *scale));
    PREFIXES.iter().find_map(scaled).unwrap_or((text, 1.0))
}

fn reads_two_ways(text: &str) -> bool {
    let digits = |part: &str| part.bytes().all(|each| each.is_ascii_digit());
    text.split_once(['.', ',']).is_some_and(|(whole, rest)| {
        let grouped = (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3;
        grouped && digits(whole) && digits(rest)
    })
}

/// The last mark is the decimal one, unless it comes more than once.
fn evident_mark(text: &str) -> char {
    let (point, comma) = (text.rfind('.'), text.rfind(','));
    match comma > point {
        true if text.find(',') == comma => ',',
        false if text.find('.') != point => ',',
        _ => '.',
    }
}

fn parse(text: &str, decimal: char) -> Option<f64> {
    let groups = |mark: char| GROUPING.contains(&mark) || (mark != decimal && ".,".contains(mark));
    let plain: Cow<str> = match text.bytes().all(|each| each.is_ascii_digit() || each == b'.') {
        true if decimal == '.' => text.into(),
        _ => {
            let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
            if whole.split(groups).skip(1).any(|group| group.len() != 3) {
                return None;
            }
            let point = if fraction.is_empty() { "" } else { "." };
            format!("{}{point}{fraction}", whole.replace(groups, "")).into()
        }
    };
    plain.parse().ok().filter(|number: &f64| number.is_finite())
}
