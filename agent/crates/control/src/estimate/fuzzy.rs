//! AutoScale's Sugeno rules, which scale the Kalman filter's noise (Sun, Meng and Song,
//! equations 14 to 17 and table 1).
//!
//! The paper prints two of its nine consequents, and they disagree with its table. These follow
//! the table's directions. Residuals are divided by their predicted deviation first, so that a
//! well-tuned filter shows a mean of 0 and a variance of 1 in any units.

/// Residuals in a period.
const PERIOD: usize = 8;
/// The centres of "zero", "low" and "high".
const MEANS: [f64; 3] = [0.0, 0.7, 1.5];
const VARIANCES: [f64; 3] = [0.3, 1.0, 3.0];
const BOUNDS: (f64, f64) = (0.25, 16.0);

/// The paper's T and U.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Factors {
    pub process: f64,
    pub measurement: f64,
}

impl Factors {
    pub const NEUTRAL: Self = Self { process: 1.0, measurement: 1.0 };
}

#[derive(Clone, Copy)]
enum Rule {
    Stable,
    /// Measurements are better than assumed: trust them more.
    Small,
    /// They scatter: trust them less.
    Large,
    /// They scatter, and all to one side: the service has changed.
    Mixed,
}

/// By variance, then by mean.
const TABLE: [[Rule; 3]; 3] = [
    [Rule::Small, Rule::Stable, Rule::Stable],
    [Rule::Small, Rule::Stable, Rule::Large],
    [Rule::Large, Rule::Large, Rule::Mixed],
];

#[derive(Clone, Debug, Default)]
pub struct Tuner {
    residuals: [f64; PERIOD],
    seen: usize,
}

impl Tuner {
    pub fn observe(&mut self, normalised_residual: f64) {
        self.residuals[self.seen % PERIOD] = normalised_residual;
        self.seen += 1;
    }

    pub fn factors(&self) -> Factors {
        if self.seen < PERIOD {
            return Factors::NEUTRAL;
        }
        let average =
            |of: fn(f64) -> f64| self.residuals.map(of).iter().sum::<f64>() / PERIOD as f64;
        infer(average(|residual| residual).abs(), average(|residual| residual * residual))
    }
}

pub fn infer(mean: f64, variance: f64) -> Factors {
    let (mut process, mut measurement) = (0.0, 0.0);
    for (row, of_variance) in TABLE.iter().zip(memberships(variance, VARIANCES)) {
        for (rule, of_mean) in row.iter().zip(memberships(mean, MEANS)) {
            let (t, u) = match rule {
                Rule::Stable => (1.0, 1.0),
                Rule::Small => (1.2 + 0.1 * variance, 0.6 + 0.1 * variance),
                Rule::Large => (0.8, 1.0 + 0.4 * variance),
                Rule::Mixed => (4.0 + 4.0 * mean, 1.2),
            };
            process += of_variance * of_mean * t;
            measurement += of_variance * of_mean * u;
        }
    }
    let bounded = |factor: f64| factor.clamp(BOUNDS.0, BOUNDS.1);
    Factors { process: bounded(process), measurement: bounded(measurement) }
}

/// Triangles that sum to one.
fn memberships(value: f64, [zero, low, high]: [f64; 3]) -> [f64; 3] {
    let past = |from: f64, to: f64| ((value - from) / (to - from)).clamp(0.0, 1.0);
    [1.0 - past(zero, low), past(zero, low) - past(low, high), past(low, high)]
}
