//! Kubernetes' autoscalers, as controllers of one limit. `minute` scales their clocks to the run.

use super::{PERIOD, set};
use std::collections::VecDeque;
use std::time::Duration;
use trimtab_control::policy::{Decision, Policy, View};

const MINUTES_A_DAY: f64 = 1440.0;

/// The vertical autoscaler's recommender.
///
/// Departure: it recommends a request. The limit is `ratio` times that, as a pod's would stay.
pub struct Vpa {
    minute: Duration,
    ratio: f64,
    weights: [f64; 180],
    samples: f64,
    request: Option<f64>,
}

impl Vpa {
    pub fn new(minute: Duration, ratio: f64) -> Self {
        Self { minute, ratio, weights: [0.0; 180], samples: 0.0, request: None }
    }

    /// The end of the bucket that holds the percentile, with the 15% margin.
    fn recommend(&self, share: f64) -> f64 {
        let mut left = share * self.weights.iter().sum::<f64>();
        let bucket = self.weights.iter().position(|weight| {
            left -= weight;
            left <= 0.0
        });
        1.15 * 0.01 * 1.05_f64.powf(bucket.unwrap_or(self.weights.len()) as f64)
    }
}

impl Policy for Vpa {
    fn decide(&mut self, view: &View) -> Decision {
        let bucket = (view.sample.used().0 / 0.01).max(1.0).log(1.05).ceil() as usize;
        self.weights.iter_mut().for_each(|weight| *weight *= 0.5_f64.powf(1.0 / MINUTES_A_DAY));
        self.weights[bucket.min(self.weights.len() - 1)] += 1.0;
        self.samples += 1.0;
        let days = self.samples / MINUTES_A_DAY;
        let band = self.recommend(0.5) / (1.0 + 0.001 / days).powi(2)
            ..=self.recommend(0.95) * (1.0 + 1.0 / days);
        let request = self
            .request
            .filter(|request| band.contains(request))
            .unwrap_or_else(|| self.recommend(0.9));
        set(*self.request.insert(request) * self.ratio, PERIOD, false, self.minute)
    }
}

/// The horizontal autoscaler.
///
/// Departure: a replica is `unit` cores of one shared limit, and starts at once.
pub struct Hpa {
    minute: Duration,
    unit: f64,
    utilisation: f64,
    replicas: f64,
    /// The last five minutes' recommendations.
    wanted: VecDeque<f64>,
}

impl Hpa {
    pub fn new(minute: Duration, unit: f64, utilisation: f64) -> Self {
        Self { minute, unit, utilisation, replicas: 1.0, wanted: VecDeque::new() }
    }
}

impl Policy for Hpa {
    fn decide(&mut self, view: &View) -> Decision {
        let ratio = view.sample.used().0 / (self.replicas * self.unit * self.utilisation);
        let wanted = if (ratio - 1.0).abs() <= 0.1 {
            self.replicas
        } else {
            (self.replicas * ratio).ceil().max(1.0)
        };
        self.wanted.push_front(wanted);
        self.wanted.truncate(20);
        self.replicas = if wanted > self.replicas {
            wanted.min((2.0 * self.replicas).max(self.replicas + 4.0))
        } else {
            self.wanted.iter().copied().fold(1.0, f64::max).min(self.replicas)
        };
        set(self.replicas * self.unit, PERIOD, false, self.minute / 4)
    }
}
