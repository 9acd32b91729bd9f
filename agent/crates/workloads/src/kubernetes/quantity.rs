//! Kubernetes' quantities, as in "250m", "1.5", "64Mi" and "1e3".

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::{Deserialize, Serialize};
use std::fmt;
use trimtab_control::Cores;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Millicores(pub u64);

impl Millicores {
    /// Rounded up, as Kubernetes does.
    pub fn at_least(cores: Cores) -> Self {
        Self((cores.0 * 1e3 - 1e-6).ceil() as u64)
    }

    pub fn cores(self) -> Cores {
        Cores(self.0 as f64 / 1e3)
    }
}

impl fmt::Display for Millicores {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}m", self.0)
    }
}

pub(super) fn value(Quantity(text): &Quantity) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let power =
        |letter: &str| ["K", "M", "G", "T", "P", "E"].iter().zip(1..).find(|it| *it.0 == letter);
    let factor = match &text[number.len()..] {
        "" => 1.0,
        "n" => 1e-9,
        "u" => 1e-6,
        "m" => 1e-3,
        "k" => 1e3,
        suffix => match suffix.strip_suffix('i') {
            Some(letter) => 1024_f64.powi(power(letter)?.1),
            None => 1e3_f64.powi(power(suffix)?.1),
        },
    };
    Some(number.parse::<f64>().ok()? * factor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_read() {
        let read = |text: &str| value(&Quantity(text.into()));
        for (text, milli) in
            [("2", 2000), ("0.1", 100), ("1500m", 1500), ("1500u", 2), ("1e-1", 100)]
        {
            assert_eq!(read(text).map(Cores).map(Millicores::at_least), Some(Millicores(milli)));
        }
        assert_eq!(["64Mi", "1G", "1k"].map(read), [67_108_864.0, 1e9, 1e3].map(Some));
        assert_eq!(["", "m", "1x", "1é"].map(read), [None; 4]);
    }

    #[test]
    fn millicores_survive_a_trip_through_cores() {
        assert!((1..200_000).map(Millicores).all(|it| Millicores::at_least(it.cores()) == it));
    }
}
