//! PARTIES (Chen et al., ASPLOS 2019), for one service and one resource.
//!
//! Departure: its unit is a step of quota, where the original moves whole cores.

use super::{PERIOD, set};
use std::collections::VecDeque;
use std::time::Duration;
use trimtab_control::policy::{Decision, Policy, View};

const UPSIZE_BELOW: f64 = 0.05;
const DOWNSIZE_ABOVE: f64 = 0.2;
const TRIAL_SAMPLES: u32 = 5;
const REST: Duration = Duration::from_secs(10);

pub struct Parties {
    step: f64,
    limit: f64,
    /// The last second's slacks.
    slacks: VecDeque<f64>,
    trial: Option<Trial>,
    rest_until: Duration,
}

struct Trial {
    downsized: bool,
    samples: u32,
    short: u32,
}

impl Parties {
    pub fn new(step: f64, first_limit: f64) -> Self {
        Self {
            step,
            limit: first_limit,
            slacks: VecDeque::new(),
            trial: None,
            rest_until: Duration::ZERO,
        }
    }

    fn act(&mut self, slack: f64, now: Duration) {
        let over_a_second = self.slacks.iter().sum::<f64>() / self.slacks.len() as f64;
        if let Some(trial) = &mut self.trial {
            trial.samples += 1;
            trial.short += u32::from(slack < UPSIZE_BELOW);
            let ended = self.trial.take_if(|trial| trial.samples >= TRIAL_SAMPLES);
            if ended.is_some_and(|trial| trial.downsized && 2 * trial.short > TRIAL_SAMPLES) {
                (self.limit, self.rest_until) = (self.limit + self.step, now + REST);
            }
            return;
        }
        let downsized = slack.min(over_a_second) > DOWNSIZE_ABOVE
            && now >= self.rest_until
            && self.limit > 1.5 * self.step;
        if downsized || slack.max(over_a_second) < UPSIZE_BELOW {
            self.limit += if downsized { -self.step } else { self.step };
            self.trial = Some(Trial { downsized, samples: 0, short: 0 });
        }
    }
}

impl Policy for Parties {
    fn decide(&mut self, view: &View) -> Decision {
        if let Some(ratio) = view.slo.and_then(|slo| view.sample.over_target(slo)) {
            self.slacks.push_front(1.0 - ratio);
            self.slacks.truncate(10);
            self.act(1.0 - ratio, view.now);
        }
        self.limit = self.limit.min(view.cpus.0);
        set(self.limit, PERIOD, false, PERIOD)
    }
}
