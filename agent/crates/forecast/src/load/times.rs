//! Turns a column of times into seconds.

use super::dates::{DateOrder, Dates, Moment, time_of_day};
use super::error::{Cell, LoadError};
use super::layout::Column;
use super::numbers::Marks;
use std::ops::Range;

/// The least Unix time of any year since 1973, in each unit.
const EPOCHS: [(f64, f64); 4] = [(1e17, 1e-9), (1e14, 1e-6), (1e11, 1e-3), (1e8, 1.0)];
/// A spreadsheet's numbers for the days from 1982 to 2091, and for the first day of 1970.
const SERIALS: Range<f64> = 30_000.0..70_000.0;
const SERIAL_EPOCH: f64 = 25_569.0;
const DAY: f64 = 86_400.0;
/// The hours between rows that people choose, and that in seconds are near a whole thousand.
const USUAL_HOURS: [f64; 7] = [3.0, 6.0, 8.0, 12.0, 24.0, 48.0, 168.0];

pub fn read<'a>(
    column: &Column,
    cells: impl Iterator<Item = Cell<'a>> + Clone,
    marks: Marks,
    order: Option<DateOrder>,
) -> Result<Vec<Moment>, LoadError> {
    let plain = |seconds| Moment { seconds, local: false };
    if column.holds_clock() {
        return cells
            .map(|cell| time_of_day(cell.text).map(plain).ok_or_else(|| no_time(cell)))
            .collect();
    }
    if !column.holds_numbers() {
        return dates(cells, order);
    }
    // Digits such as 2024030114 are a date only if every row's are.
    let compact =
        |cell: Cell| cell.text.len() >= 8 && cell.text.bytes().all(|each| each.is_ascii_digit());
    if cells.clone().all(compact)
        && let Ok(moments) = in_order(cells.clone(), DateOrder::DayFirst)
    {
        return Ok(moments);
    }
    let number = |cell| match marks.read(cell) {
        Ok(None) | Err(LoadError::Number { .. }) => Err(no_time(cell)),
        other => other.map(Option::unwrap_or_default),
    };
    let numbers: Vec<f64> = cells.map(number).collect::<Result<_, _>>()?;
    let convert = to_seconds(column, &numbers)?;
    Ok(numbers.into_iter().map(convert).collect())
}

fn to_seconds(
    column: &Column,
    numbers: &[f64],
) -> Result<impl Fn(f64) -> Moment + use<>, LoadError> {
    let (first, named) = (numbers.first().copied().unwrap_or(0.0), column.length());
    let fractional = numbers.get(1).is_some_and(|second| (second - first).abs() < 1.0);
    let serial = SERIALS.contains(&first)
        && named.is_none_or(|length| length == DAY)
        && (fractional || column.says(&["date", "day"]));
    let epoch = EPOCHS.iter().find(|(least, _)| first >= *least).map(|(_, unit)| *unit);
    let unit = named.filter(|length| *length < 1.0).or(epoch).or(named).unwrap_or(1.0);
    let spacing = median_gap(numbers.iter().copied());
    if unit == 1.0 && named.is_none() && !serial && suits_milliseconds(spacing) {
        return Err(LoadError::AmbiguousUnit(spacing));
    }
    Ok(move |number: f64| match serial {
        true => Moment { seconds: ((number - SERIAL_EPOCH) * DAY).round(), local: true },
        false if unit < 1.0 => Moment { seconds: number / unit.recip().round(), local: false },
        false => Moment { seconds: number * unit, local: false },
    })
}

/// Rows are often 1,000 or 60,000 ms apart, give or take, and hardly ever so many seconds.
fn suits_milliseconds(spacing: f64) -> bool {
    let near = |to: f64, share: f64| (spacing / to - 1.0).abs() < share;
    let usual = USUAL_HOURS.iter().any(|hours| near(3600.0 * hours, 0.002));
    near((spacing / 1e3).round() * 1e3, 0.02) && !usual
}

/// The usual step from one time to the next, whichever way they run.
pub fn median_gap(times: impl Iterator<Item = f64> + Clone) -> f64 {
    let mut gaps = Vec::from_iter(times.clone().zip(times.skip(1)).map(|(a, b)| (b - a).abs()));
    let Some(last) = gaps.len().checked_sub(1) else { return 0.0 };
    *gaps.select_nth_unstable_by(last / 2, f64::total_cmp).1
}

/// An order is believed only if it fits every row, and the other does not.
fn dates<'a>(
    cells: impl Iterator<Item = Cell<'a>> + Clone,
    order: Option<DateOrder>,
) -> Result<Vec<Moment>, LoadError> {
    let year_first = |cell: Cell| cell.text.bytes().take_while(u8::is_ascii_digit).count() >= 4;
    if let Some(order) = order.or(cells.clone().all(year_first).then_some(DateOrder::DayFirst)) {
        return in_order(cells, order).map_err(no_time);
    }
    let [day_first, month_first] =
        [DateOrder::DayFirst, DateOrder::MonthFirst].map(|order| in_order(cells.clone(), order));
    match (day_first, month_first) {
        (Ok(one), Ok(other)) => {
            match cells.zip(one.iter().zip(&other)).find(|(_, (a, b))| a != b) {
                Some((cell, _)) => {
                    Err(LoadError::AmbiguousDate { line: cell.line(), text: cell.quoted() })
                }
                None => Ok(one),
            }
        }
        (Ok(moments), Err(_)) | (Err(_), Ok(moments)) => Ok(moments),
        (Err(one), Err(other)) => Err(no_time(if one.offset > other.offset { one } else { other })),
    }
}

fn in_order<'a>(
    cells: impl Iterator<Item = Cell<'a>>,
    order: DateOrder,
) -> Result<Vec<Moment>, Cell<'a>> {
    let mut dates = Dates::new(order);
    cells.map(|cell| dates.read(cell.text).ok_or(cell)).collect()
}

fn no_time(cell: Cell) -> LoadError {
    LoadError::Time { line: cell.line(), text: cell.quoted() }
}
