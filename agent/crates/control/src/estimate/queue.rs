//! AutoScale's queueing model, tracked by an extended Kalman filter (Sun, Meng and Song,
//! equations 1 to 11).
//!
//! The state is a random walk of four terms:
//!
//! - `cost`: CPU seconds for each request, the paper's T;
//! - `transit`: seconds of latency that are not CPU or queueing for it, the paper's d;
//! - `idle`: cores used with no requests, the paper's u₀;
//! - `crowding`: the utilisation that one core of use amounts to, the paper's τ.
//!
//! The measurements are `use = idle + rate × cost` and
//! `latency = transit + cost / (1 − crowding × use)`.
//!
//! Departures: the paper takes u₀ and τ as given, but nobody tells us how many threads a service
//! has, so they are learned. All noise is relative, so one tuning fits any service. The model has
//! no term for throttling, so latency is left out of a throttled window. A residual far outside
//! its prediction opens the variance of the term that could explain it, lest a slow dependency be
//! learned as CPU.

use super::fuzzy::{Factors, Tuner};
use crate::units::Cores;
use nalgebra::{Matrix4, RowVector4, Vector4};

const COST: usize = 0;
const TRANSIT: usize = 1;
const IDLE: usize = 2;
const CROWDING: usize = 3;

/// How far each term wanders in a second, as a share of cost, latency, use and crowding.
const DRIFT: [f64; 4] = [0.01, 0.005, 0.002, 0.003];
/// The noise that remains in a measurement however many requests it covers, as a share.
const NOISE_FLOOR: f64 = 0.02;
/// A residual of this many deviations is a jump.
const JUMP: f64 = 4.0;
/// The queueing term is held finite above this utilisation.
const MAX_UTILISATION: f64 = 0.95;

#[derive(Clone, Copy, Debug)]
pub struct Measurement {
    pub seconds: f64,
    pub requests: f64,
    pub used: Cores,
    /// The mean in seconds, unless the service was throttled.
    pub latency: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct QueueModel {
    state: Vector4<f64>,
    covariance: Matrix4<f64>,
    /// One for use and one for latency, unless the noise is fixed.
    tuners: Option<[Tuner; 2]>,
}

impl QueueModel {
    /// Starts by putting all use down to requests, which errs high when load rises.
    pub fn new(first: &Measurement, fuzzy: bool) -> Self {
        let used = first.used.0.max(1e-4);
        let cost = used * first.seconds / first.requests.max(1.0);
        let crowding = 0.5 / used.max(1.0);
        let latency = first.latency.unwrap_or(cost);
        let transit = latency - cost / (1.0 - crowding * used);
        let deviations = Vector4::new(0.3 * cost, latency, 0.1 * used, crowding);
        Self {
            state: Vector4::new(cost, transit, 0.0, crowding),
            covariance: Matrix4::from_diagonal(&deviations.component_mul(&deviations)),
            tuners: fuzzy.then(Default::default),
        }
    }

    /// CPU seconds for each request.
    pub fn cost(&self) -> f64 {
        self.state[COST]
    }

    pub fn idle(&self) -> Cores {
        Cores(self.state[IDLE])
    }

    /// The CPU that `rate` requests a second would use with no limit.
    pub fn demand(&self, rate: f64) -> Cores {
        Cores(self.state[IDLE] + rate * self.cost())
    }

    /// The mean latency in seconds at `rate` requests a second, with no limit.
    pub fn latency(&self, rate: f64) -> f64 {
        (self.state[TRANSIT] + self.cost() / self.spare(rate)).max(1e-6)
    }

    fn spare(&self, rate: f64) -> f64 {
        1.0 - (self.state[CROWDING] * self.demand(rate).0).min(MAX_UTILISATION)
    }

    /// The two measurements' noises are independent, so they are applied one after the other.
    pub fn update(&mut self, measured: &Measurement) {
        let (rate, requests) = (measured.requests / measured.seconds, measured.requests.max(1.0));
        let factors =
            |at: usize| self.tuners.as_ref().map_or(Factors::NEUTRAL, |t| t[at].factors());
        let (of_use, of_latency) = (factors(0), factors(1));
        let demand = self.demand(rate).0.max(1e-4);
        let scales = [self.cost(), self.latency(rate), demand, self.state[CROWDING].max(0.05)];
        for (term, factors) in [of_use, of_latency, of_use, of_latency].iter().enumerate() {
            let variance = (DRIFT[term] * scales[term]).powi(2) * measured.seconds;
            self.covariance[(term, term)] += factors.process * variance;
        }

        let noise = demand.powi(2) * (0.5 / requests + NOISE_FLOOR.powi(2)) * of_use.measurement;
        let slope = RowVector4::new(rate, 0.0, 1.0, 0.0);
        let suspect = if measured.requests >= 1.0 { COST } else { IDLE };
        self.correct(0, measured.used.0 - self.demand(rate).0, slope, noise, suspect);

        if let Some(latency) = measured.latency {
            let (predicted, spare) = (self.latency(rate), self.spare(rate));
            let queueing = self.cost() / spare.powi(2);
            let by_use = queueing * self.state[CROWDING];
            let by_crowding = queueing * self.demand(rate).0;
            let slope = RowVector4::new(1.0 / spare + by_use * rate, 1.0, by_use, by_crowding);
            // Waits in one busy period are alike, so a loaded queue's mean is noisier.
            let noise =
                predicted.powi(2) * (2.0 / (requests * spare.powi(2)) + NOISE_FLOOR.powi(2));
            self.correct(1, latency - predicted, slope, noise * of_latency.measurement, TRANSIT);
        }
    }

    fn correct(
        &mut self,
        tuner: usize,
        residual: f64,
        slope: RowVector4<f64>,
        noise: f64,
        suspect: usize,
    ) {
        let spread = |covariance: &Matrix4<f64>| (slope * covariance * slope.transpose()).x + noise;
        let deviations = residual / spread(&self.covariance).sqrt();
        if let Some(tuners) = &mut self.tuners {
            tuners[tuner].observe(deviations.clamp(-JUMP, JUMP));
        }
        if deviations.abs() > JUMP {
            self.covariance[(suspect, suspect)] += (0.5 * residual / slope[suspect]).powi(2);
        }
        let gain = self.covariance * slope.transpose() / spread(&self.covariance);
        self.state += gain * residual;
        // Joseph's form keeps the covariance symmetric and positive.
        let kept = Matrix4::identity() - gain * slope;
        self.covariance =
            kept * self.covariance * kept.transpose() + gain * noise * gain.transpose();
        self.state[COST] = self.state[COST].max(1e-8);
        self.state[IDLE] = self.state[IDLE].max(0.0);
        self.state[CROWDING] = self.state[CROWDING].clamp(0.0, 4.0);
    }
}
