//! Sonnet's first-order low-pass filter (Ma et al., equation 23), for uneven sampling periods.

#[derive(Clone, Copy, Debug)]
pub struct LowPass {
    /// τ, in seconds.
    time_constant: f64,
    value: Option<f64>,
}

impl LowPass {
    pub const fn new(time_constant: f64) -> Self {
        Self { time_constant, value: None }
    }

    pub const fn starting_at(value: f64, time_constant: f64) -> Self {
        Self { time_constant, value: Some(value) }
    }

    /// The first input, and the first after a `reset`, passes through unchanged.
    pub fn update(&mut self, input: f64, seconds: f64) -> f64 {
        let before = self.value.unwrap_or(input);
        *self.value.insert(before + (input - before) * seconds / (self.time_constant + seconds))
    }

    pub fn reset(&mut self) {
        self.value = None;
    }

    pub fn value(&self) -> Option<f64> {
        self.value
    }
}
