//! Tells which parts of a CPU setting are the agent's, when others write the same files.

use crate::sample::Conditions;
use crate::setting::{Bandwidth, CpuSetting, Quota};

impl Bandwidth {
    /// Whether its burst is that of `written`, or what became of it. Until kernel 6.10, each write
    /// of `cpu.max` divides the burst by 1,000 (`cpu_max_write` in `kernel/sched/core.c`).
    pub(crate) fn has_burst_of(&self, written: &Self) -> bool {
        [written.burst_us, written.burst_us / 1000].contains(&self.burst_us)
    }

    /// Whether whoever wrote its quota had the `original` period in mind, and not the one in force.
    /// People write whole hundredths of a core, and the agent's periods are not round.
    fn is_meant_for(&self, original: &Self) -> bool {
        let Quota::Micros(quota_us) = self.quota else { return true };
        let is_round_now = (quota_us + 1) * 100 % self.period_us <= 200;
        self.quota == original.quota
            || (quota_us * 100).is_multiple_of(original.period_us) && !is_round_now
    }
}

impl CpuSetting {
    /// Whether a change from `from` to `to` could have stopped here.
    pub(crate) fn lies_between(self, from: Self, to: Self, conditions: &Conditions) -> bool {
        let (found, capped) = (self.bandwidth, conditions.cap.is_some());
        let path = from.bandwidth.path_to(to.bandwidth, conditions.separate_files, capped);
        let stopped_at = |step: &Bandwidth| {
            (step.quota, step.period_us) == (found.quota, found.period_us)
                && found.has_burst_of(step)
        };
        (found == from.bandwidth || path.iter().any(stopped_at))
            && [from.weight, to.weight].contains(&self.weight)
    }

    /// What to leave behind: `original` wherever the value is still one of `ours`.
    /// Someone else's quota stays, with the period that it was meant for.
    pub fn restored(self, original: Self, ours: &[Self]) -> Self {
        let (mut result, now, first) = (self, self.bandwidth, original.bandwidth);
        let wrote = |same: &dyn Fn(&Bandwidth) -> bool| ours.iter().any(|our| same(&our.bandwidth));
        // On a hybrid host a manager's period can land while its quota is refused.
        let is_our_period = |our: &Bandwidth| our.period_us == now.period_us;
        if wrote(&|our| our.quota == now.quota && (is_our_period(our) || is_our_period(&first))) {
            result.bandwidth = Bandwidth { burst_us: now.burst_us, ..first };
        } else if wrote(&is_our_period) && now.is_meant_for(&first) {
            result.bandwidth.period_us = first.period_us;
        }
        if wrote(&|our| now.has_burst_of(our)) {
            result.bandwidth.burst_us = first.burst_us;
        }
        if let Quota::Micros(quota_us) = result.bandwidth.quota {
            result.bandwidth.burst_us = result.bandwidth.burst_us.min(quota_us);
        }
        if ours.iter().any(|our| our.weight == self.weight) {
            result.weight = original.weight;
        }
        result
    }
}
