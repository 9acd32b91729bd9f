//! The CPU that the slow layer may spend. All that its thread does counts; what can wait, does.

use nix::time::{ClockId, clock_gettime};
use std::time::{Duration, Instant};

/// The share of a core that it earns, and the more for each service: 0.05% for 10, 0.8% for 500.
const INCOME: (f64, f64) = (0.000_35, 0.000_015);
/// The CPU seconds that it starts with and can save up, which go on learning from the history.
const SAVINGS: f64 = 3.0;
/// The most for one round, so that the next is not kept waiting.
const ROUND: f64 = 0.5;

/// Two accounts, in CPU seconds. Either is overdrawn by a piece of work that was begun in credit.
pub struct Budget {
    chores: f64,
    /// It has half of the income unless chores are in debt, and all that they cannot save.
    training: f64,
    /// The thread's clock when an account was last charged.
    mark: f64,
    paid_at: Instant,
}

impl Budget {
    pub fn new() -> Self {
        Self { chores: SAVINGS, training: 0.0, mark: thread_seconds(), paid_at: Instant::now() }
    }

    pub fn begin_round(&mut self, services: usize) {
        self.training -= self.take_spent();
        let share = INCOME.0 + INCOME.1 * services as f64;
        let waited = std::mem::replace(&mut self.paid_at, Instant::now()).elapsed();
        let income = (share * waited.as_secs_f64()).min(ROUND);
        let saved =
            if self.chores > 0.0 { income / 2.0 } else { income }.min(SAVINGS - self.chores);
        self.chores += saved;
        self.training = self.training.min(0.0) + income - saved;
    }

    pub fn allows_chores(&self) -> bool {
        self.spent() < self.chores.min(ROUND)
    }

    /// The rest of the round is training's.
    pub fn end_chores(&mut self) {
        self.chores -= self.take_spent();
    }

    pub fn allows_training(&self) -> bool {
        self.spent() < self.training
    }

    fn spent(&self) -> f64 {
        thread_seconds() - self.mark
    }

    fn take_spent(&mut self) -> f64 {
        let spent = self.spent();
        self.mark += spent;
        spent
    }
}

fn thread_seconds() -> f64 {
    let clock = clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID);
    clock.map_or(0.0, |used| Duration::from(used).as_secs_f64())
}
