//! The answer to a Prometheus range query. Several series are added together.

use super::error::LoadError;
use super::{Hints, Load, MOST_ROWS, Row, Unit, is_amount};
use serde::Deserialize;

/// Of the marks that begin a list, an object or an item. A row has three, and labels have a few.
const MOST_MARKS: usize = 4 * MOST_ROWS;

/// As the HTTP API gives it, or its `data` alone.
#[derive(Deserialize)]
struct Answer {
    data: Option<Box<Answer>>,
    result: Option<Vec<Series>>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Series {
    #[serde(default)]
    metric: Metric,
    values: Option<Vec<(Number, Number)>>,
}

#[derive(Default, Deserialize)]
struct Metric {
    #[serde(rename = "__name__")]
    name: Option<String>,
}

/// Prometheus quotes values and not times. Other tools do otherwise.
#[derive(Deserialize)]
#[serde(try_from = "serde_json::Value")]
struct Number(Option<f64>);

impl TryFrom<serde_json::Value> for Number {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Self, String> {
        match value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()) {
            Some(number) if !number.is_finite() => Ok(Self(None)),
            Some(number) if is_amount(&number) => Ok(Self(Some(number))),
            None if value.is_null() => Ok(Self(None)),
            _ => Err(format!("{:.60} is not a number of zero or more", value.to_string())),
        }
    }
}

/// The text, if it is JSON.
pub fn body(text: &str) -> Option<&str> {
    let preamble = |line: &&str| ["//", "#", "```"].iter().any(|mark| line.starts_with(mark));
    let skipped: usize = text.split_inclusive('\n').take_while(preamble).map(str::len).sum();
    let text = text[skipped..].trim().trim_end_matches('`');
    let listed =
        text.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', '[', ']']));
    (text.starts_with('{') || listed).then_some(text)
}

pub fn read(json: &str, hints: &Hints) -> Result<Load, LoadError> {
    if json.bytes().filter(|byte| b"[{,".contains(byte)).count() > MOST_MARKS {
        return Err(LoadError::TooLong);
    }
    let all = series(json).map_err(LoadError::Prometheus)?;
    if all.iter().flat_map(|series| &series.values).map(Vec::len).sum::<usize>() > MOST_ROWS {
        return Err(LoadError::TooLong);
    }
    let mut loads = all.into_iter().map(|series| series.load(hints));
    let mut sum = loads.next().ok_or(LoadError::Prometheus("its result is empty".into()))??;
    if loads.len() > 0 {
        sum.notes.push(format!("its {} series were added together", loads.len() + 1));
    }
    for load in loads {
        sum.rows.extend(load?.rows);
    }
    sum.rows.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let added = |rows: &[Row]| Row {
        value: rows.iter().filter_map(|row| row.value).reduce(|a, b| a + b),
        ..rows[0]
    };
    sum.rows = sum.rows.chunk_by(|a, b| a.seconds == b.seconds).map(added).collect();
    Ok(sum)
}

fn series(json: &str) -> Result<Vec<Series>, String> {
    // promtool prints the list alone.
    if json.starts_with('[') {
        return serde_json::from_str(json).map_err(|mistake| mistake.to_string());
    }
    let answer: Answer = serde_json::from_str(json).map_err(|mistake| mistake.to_string())?;
    if let Some(error) = answer.error {
        return Err(format!("the query failed with {error:?}"));
    }
    answer.data.and_then(|data| data.result).or(answer.result).ok_or("it has no data.result".into())
}

impl Series {
    fn load(self, hints: &Hints) -> Result<Load, LoadError> {
        let instant =
            || LoadError::Prometheus("a series has no values; use /api/v1/query_range".into());
        let row = |(Number(at), Number(value))| {
            let seconds = at.map(|at| if at >= 1e11 { at / 1e3 } else { at });
            let untimed = || LoadError::Prometheus("a value has no time".into());
            Ok(Row { seconds: seconds.ok_or_else(untimed)?, value })
        };
        let mut rows: Vec<_> =
            self.values.ok_or_else(instant)?.into_iter().map(row).collect::<Result<_, _>>()?;
        rows.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        rows.dedup_by_key(|row| row.seconds);
        if let Some(blank) = rows.iter().find(|row| hints.complete && row.value.is_none()) {
            return Err(LoadError::BlankAt(blank.seconds));
        }
        // By Prometheus's rules for names, this is a counter, however little it has risen.
        let name = self.metric.name;
        let counts = name.as_ref().is_some_and(|name| name.ends_with("_total"));
        let rising = rows.iter().filter_map(|row| row.value).is_sorted();
        let hints = Hints { counter: hints.counter || (counts && rising), ..Hints::default() };
        Ok(Load { rows, name, unit: Unit::Unstated, notes: Vec::new() }.without_counter(&hints))
    }
}
