//! Load over time, and the Poisson arrivals that it gives.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use std::time::Duration;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TraceError {
    #[error("line {line}: {text:?} is not a time in seconds and a rate, as in 60,12.5")]
    Row { line: u64, text: String },
    #[error(
        "line {line}: the point in {text} may mark decimals or thousands; write a decimal comma, or no point"
    )]
    Ambiguous { line: u64, text: String },
    #[error("line {0}: its time is not after that of the row before")]
    Order(u64),
    #[error("it needs at least two rows of seconds and requests a second, as in 60,12.5")]
    Short,
    #[error("{0}")]
    Unreadable(String),
}

/// Steps: each lasts so many seconds, at so many requests a second.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace(pub Vec<(f64, f64)>);

impl Trace {
    /// Reads rows of a time and the mean rate from then on. Rows above the first of those are titles.
    pub fn parse(text: &str) -> Result<Self, TraceError> {
        let last = text
            .lines()
            .rfind(|line| line.contains(|c: char| c.is_ascii_digit()))
            .unwrap_or_default();
        let delimiter =
            [b'\t', b';'].into_iter().find(|each| last.as_bytes().contains(each)).unwrap_or(b',');
        let mut reader = csv::ReaderBuilder::new();
        reader.has_headers(false).flexible(true).trim(csv::Trim::All).delimiter(delimiter);
        let (mut rows, mut columns): (Vec<(f64, f64)>, Option<[usize; 2]>) = (Vec::new(), None);
        for record in reader.from_reader(text.as_bytes()).records() {
            let record = record.map_err(|error| TraceError::Unreadable(error.to_string()))?;
            let line = record.position().map_or(0, csv::Position::line);
            let mut fields: Vec<_> = match columns {
                Some([time, rate]) => {
                    record.get(time).into_iter().chain(record.get(rate)).collect()
                }
                None => record.iter().collect(),
            };
            fields.retain(|field| !field.is_empty());
            let numbers = fields.iter().map(|field| number(field, delimiter, line));
            match *numbers.collect::<Result<Vec<_>, _>>()? {
                [Some(at), _] if rows.last().is_some_and(|(before, _)| at <= *before) => {
                    return Err(TraceError::Order(line));
                }
                [Some(at), Some(rate)] => rows.push((at, rate)),
                [] => {}
                [None] | [None, None, ..] if rows.is_empty() => {
                    columns = named_columns(&record).or(columns)
                }
                _ => {
                    return Err(TraceError::Row {
                        line,
                        text: fields.join(&char::from(delimiter).to_string()),
                    });
                }
            }
        }
        let mut steps: Vec<_> =
            rows.array_windows().map(|[(from, rate), (to, _)]| (to - from, *rate)).collect();
        let ((seconds, _), (_, rate)) = steps.last().zip(rows.last()).ok_or(TraceError::Short)?;
        steps.push((*seconds, *rate));
        Ok(Self(steps))
    }

    /// A swell with a step and a spike in it, for when there is no file.
    pub fn generated() -> Self {
        let rate = |second: f64| {
            let swell = 160.0 - 70.0 * (second / 300.0 * std::f64::consts::TAU).cos();
            swell
                * if (100.0..130.0).contains(&second) {
                    1.7
                } else if (230.0..236.0).contains(&second) {
                    2.5
                } else {
                    1.0
                }
        };
        Self((0..300).map(|second| (1.0, rate(second.into()))).collect())
    }

    pub fn seconds(&self) -> f64 {
        self.0.iter().map(|(seconds, _)| seconds).sum()
    }

    pub fn requests(&self) -> f64 {
        self.0.iter().map(|(seconds, rate)| seconds * rate).sum()
    }

    pub fn peak(&self) -> f64 {
        self.0.iter().map(|(_, rate)| *rate).fold(0.0, f64::max)
    }

    /// Squeezed or stretched to last `seconds`. Steps that become shorter than 1 s are averaged.
    pub fn lasting(&self, seconds: f64) -> Self {
        let scale = seconds / self.seconds();
        let mut steps: Vec<(f64, f64)> = Vec::new();
        for (length, rate) in self.0.iter().map(|(length, rate)| (length * scale, *rate)) {
            match steps.last_mut().filter(|(so_far, _)| *so_far < 0.999) {
                Some((so_far, mean)) => {
                    (*so_far, *mean) =
                        (*so_far + length, (*mean * *so_far + rate * length) / (*so_far + length))
                }
                None => steps.push((length, rate)),
            }
        }
        Self(steps)
    }

    pub fn peaking_at(&self, peak: f64) -> Self {
        let scale = peak / self.peak().max(f64::MIN_POSITIVE);
        Self(self.0.iter().map(|(seconds, rate)| (*seconds, rate * scale)).collect())
    }

    /// With `seconds` at its first rate in front, for a controller to learn in.
    pub fn after_warm_up(&self, seconds: f64) -> Self {
        Self(
            self.0
                .first()
                .map(|(_, rate)| (seconds, *rate))
                .into_iter()
                .chain(self.0.iter().copied())
                .collect(),
        )
    }

    pub fn arrivals(&self, seed: u64) -> Vec<Duration> {
        let (mut random, mut arrivals, mut start) =
            (SmallRng::seed_from_u64(seed), Vec::new(), 0.0);
        for (seconds, rate) in &self.0 {
            let mut gap = || -(1.0 - random.random::<f64>()).ln() / rate;
            let times = std::iter::successors(Some(gap()), |at| Some(at + gap()))
                .take_while(|at| at < seconds);
            arrivals.extend(times.map(|at| Duration::from_secs_f64(start + at)));
            start += seconds;
        }
        arrivals
    }
}

/// Where semicolons part the fields, a comma is a decimal point, and a point may group thousands.
fn number(field: &str, delimiter: u8, line: u64) -> Result<Option<f64>, TraceError> {
    let may_group = field.split_once('.').is_some_and(|(whole, rest)| {
        (1..=3).contains(&whole.len()) && whole != "0" && rest.len() == 3
    });
    let text = if delimiter == b';' { field.replace(',', ".") } else { field.into() };
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    if delimiter == b';' && may_group && number.is_some() {
        return Err(TraceError::Ambiguous { line, text });
    }
    Ok(number)
}

/// The places of the time and of the rate, if this row names them.
fn named_columns(header: &csv::StringRecord) -> Option<[usize; 2]> {
    let names =
        |name: &str, words: &[&str]| words.iter().any(|word| name.to_lowercase().contains(word));
    let is_rate = |name: &str| names(name, &["rate", "req", "rps", "qps"]);
    let time = header.iter().position(|name| !is_rate(name) && names(name, &["sec", "time"]))?;
    Some([time, header.iter().position(is_rate)?])
}
