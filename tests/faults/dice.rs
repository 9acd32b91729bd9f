//! A schedule's only source of chance, and its story.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use std::fmt;
use std::ops::Range;

pub struct Dice {
    random: SmallRng,
    tells: bool,
}

impl Dice {
    pub fn new(seed: u64, tells: bool) -> Self {
        Self { random: SmallRng::seed_from_u64(seed), tells }
    }

    pub fn split(&mut self) -> Self {
        Self::new(self.random.random(), self.tells)
    }

    pub fn chance(&mut self, share: f64) -> bool {
        self.random.random_bool(share)
    }

    pub fn within(&mut self, range: Range<u64>) -> u64 {
        self.random.random_range(range)
    }

    pub fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        among[self.random.random_range(0..among.len())].clone()
    }

    /// Prints only in a replay.
    pub fn tell(&self, what: fmt::Arguments) {
        if self.tells {
            println!("{what}");
        }
    }
}
