//! Cores, bytes, bit rates and latency targets, as operators write them.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("{0:?} is not an amount of CPU; write cores as 0.5, or millicores as \"500m\"")]
    Cores(String),
    #[error("{0:?} is out of range; CPU runs from \"1m\" to 4096 cores")]
    CoresRange(String),
    #[error("{0:?} is not a time; write a number and a unit (us, ms or s), as in 20ms")]
    Duration(String),
    #[error("{0:?} is not a target; write one like \"p99 < 20ms\" or \"mean < 5ms\"")]
    Slo(String),
    #[error("{0:?} is not a statistic; write mean, or a percentile from p1 to p99.999")]
    Statistic(String),
    #[error("{0:?} is out of range; a target runs from 10us to 60s")]
    TargetRange(String),
    #[error("{0:?} is not a size; write one like \"64Mi\", \"500M\" or \"2Gi\", from 1Mi to 64Ti")]
    Bytes(String),
    #[error(
        "{0:?} is not a rate; write bits a second, like \"500kbit\", \"20Mbit\" or \"1Gbit\", from 64kbit to 800Gbit"
    )]
    BitRate(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Cores(pub f64);

impl FromStr for Cores {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let cores = match number_and_unit(text) {
            Some((number, "")) => number,
            Some((number, "m")) => number / 1000.0,
            _ => return Err(ParseError::Cores(text.into())),
        };
        let in_range = (0.001..=4096.0).contains(&cores);
        in_range.then_some(Self(cores)).ok_or_else(|| ParseError::CoresRange(text.into()))
    }
}

impl fmt::Display for Cores {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:.*} cores", if self.0 < 0.1 { 3 } else { 2 }, self.0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bytes(pub u64);

impl Bytes {
    pub const MIB: u64 = 1 << 20;

    pub fn scaled(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor) as u64)
    }
}

/// As Kubernetes reads them: `Mi` is a power of two, and `M` a power of ten.
impl FromStr for Bytes {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let bytes = number_and_unit(text).and_then(|(number, unit)| {
            let prefix = unit.trim_suffix('B');
            let (letter, base) = prefix.strip_suffix('i').map_or((prefix, 1e3), |it| (it, 1024.0));
            Some(number * power(letter, base)?)
        });
        let bytes = bytes.filter(|bytes| (1e6..=2f64.powi(46)).contains(bytes));
        bytes.map(|bytes| Self(bytes as u64)).ok_or_else(|| ParseError::Bytes(text.into()))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 as f64 / Self::MIB as f64 {
            mib @ ..10.0 => write!(f, "{mib:.1} MiB"),
            mib @ ..10_240.0 => write!(f, "{mib:.0} MiB"),
            mib => write!(f, "{:.1} GiB", mib / 1024.0),
        }
    }
}

/// Bits a second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BitRate(pub u64);

impl BitRate {
    pub fn from_bytes(per_second: f64) -> Self {
        Self((8.0 * per_second) as u64)
    }

    pub fn bytes(self) -> u64 {
        self.0 / 8
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor) as u64)
    }
}

/// The unit must say `bit`: `mbps` is bytes to tc, and bits to everyone else.
impl FromStr for BitRate {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let bits = number_and_unit(text).and_then(|(number, unit)| {
            let letter = unit.trim_suffix("/s").strip_suffix("bit")?;
            Some(number * power(&letter.to_uppercase(), 1e3)?)
        });
        let bits = bits.filter(|bits| (64e3..=800e9).contains(bits));
        bits.map(|bits| Self(bits as u64)).ok_or_else(|| ParseError::BitRate(text.into()))
    }
}

impl fmt::Display for BitRate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 as f64 / 1e6 {
            mega @ ..1.0 => write!(f, "{:.0} kbit/s", mega * 1e3),
            mega @ ..100.0 => write!(f, "{mega:.1} Mbit/s"),
            mega @ ..10_000.0 => write!(f, "{mega:.0} Mbit/s"),
            mega => write!(f, "{:.1} Gbit/s", mega / 1e3),
        }
    }
}

/// What a prefix multiplies by. A small `m` is milli, so it is not one.
fn power(letter: &str, base: f64) -> Option<f64> {
    let prefixes: [&[&str]; 5] = [&[""], &["K", "k"], &["M"], &["G"], &["T"]];
    Some(base.powf(prefixes.iter().position(|names| names.contains(&letter))? as f64))
}

/// Ordered by how much it allows.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Limit {
    At(Cores),
    Unlimited,
}

impl Limit {
    pub fn cores(self) -> Option<Cores> {
        match self {
            Self::At(cores) => Some(cores),
            Self::Unlimited => None,
        }
    }

    pub fn min(self, other: Self) -> Self {
        if other < self { other } else { self }
    }

    pub fn max(self, other: Self) -> Self {
        if other > self { other } else { self }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::At(cores) => cores.fmt(f),
            Self::Unlimited => f.write_str("no limit"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    Mean,
    /// From 1 to 99.999.
    Percentile(f64),
}

impl Statistic {
    /// The fewest samples that can support it: enough for one to lie above a percentile.
    pub fn samples_needed(self) -> f64 {
        match self {
            Self::Mean => 20.0,
            Self::Percentile(percent) => (100.0 / (100.0 - percent)).round(),
        }
    }
}

impl fmt::Display for Statistic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Mean => f.write_str("mean"),
            Self::Percentile(percent) => write!(f, "p{percent}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slo {
    pub statistic: Statistic,
    pub target: Duration,
}

impl FromStr for Slo {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (name, target) = text.split_once('<').ok_or_else(|| ParseError::Slo(text.into()))?;
        let (name, target) = (name.trim(), target.trim_start_matches('=').trim());
        let percent = name.strip_prefix(['p', 'P']).and_then(|digits| digits.parse().ok());
        let statistic = match percent {
            Some(percent) if (1.0..=99.999).contains(&percent) => Statistic::Percentile(percent),
            _ if name.eq_ignore_ascii_case("mean") => Statistic::Mean,
            _ => return Err(ParseError::Statistic(name.into())),
        };
        let duration = parse_duration(target)?;
        if !(Duration::from_micros(10)..=Duration::from_secs(60)).contains(&duration) {
            return Err(ParseError::TargetRange(target.into()));
        }
        Ok(Self { statistic, target: duration })
    }
}

impl fmt::Display for Slo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} < {}ms", self.statistic, self.target.as_nanos() as f64 / 1e6)
    }
}

pub fn parse_duration(text: &str) -> Result<Duration, ParseError> {
    let nanos = match number_and_unit(text) {
        Some((number, "us" | "µs" | "μs")) => number * 1e3,
        Some((number, "ms")) => number * 1e6,
        Some((number, "s")) => number * 1e9,
        _ => return Err(ParseError::Duration(text.into())),
    };
    Ok(Duration::from_nanos(nanos.round() as u64))
}

fn number_and_unit(text: &str) -> Option<(f64, &str)> {
    let text = text.trim();
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    Some((text[..text.len() - unit.len()].parse().ok()?, unit.trim_start()))
}

/// A latency, shown to two or three figures.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Millis(pub f64);

impl From<Duration> for Millis {
    fn from(duration: Duration) -> Self {
        Self(duration.as_nanos() as f64 / 1e6)
    }
}

impl fmt::Display for Millis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let scale = match self.0 {
            ..0.1 => 1000.0,
            ..1.0 => 100.0,
            ..100.0 => 10.0,
            _ => 1.0,
        };
        f.pad(&format!("{} ms", (self.0 * scale).round() / scale))
    }
}
