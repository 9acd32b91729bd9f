//! What a service's manager says that its limits are, which tells a reset from an override.

use crate::knob::{Amount, Knob};
use crate::setting::{Bandwidth, CpuSetting};
use crate::units::Limit;

/// runc rounds a container's limit up to this, in cores, when it tells systemd.
const ROUNDING: f64 = 0.0101;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Declared {
    pub bandwidth: Bandwidth,
    /// In the manager's own units, so it tells only of a change.
    pub weight: u64,
    pub memory_high: Amount,
    pub memory_low: Amount,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Manager {
    #[default]
    None,
    /// Someone has written to the cgroup, and the manager has yet to say whether it was a change.
    Asked,
    Declares(Declared),
}

impl Declared {
    pub fn amount(&self, knob: Knob) -> Option<Amount> {
        match knob {
            Knob::MemoryHigh => Some(self.memory_high),
            Knob::MemoryLow => Some(self.memory_low),
            Knob::Io => Some(Amount::Unlimited),
            Knob::MemoryMax | Knob::Bandwidth => None,
        }
    }

    /// Whether the manager's write, made over `ours`, could leave this quota and period.
    pub fn could_leave(&self, found: Bandwidth, ours: Bandwidth) -> bool {
        // On a hybrid host the kernel can take one of the two and refuse the other.
        let either = |same: &dyn Fn(&Bandwidth) -> bool| same(&ours) || same(&self.bandwidth);
        self.is_limit_of(found)
            || either(&|it| it.quota == found.quota)
                && either(&|it| it.period_us == found.period_us)
    }

    fn is_limit_of(&self, found: Bandwidth) -> bool {
        match (found.limit(), self.bandwidth.limit()) {
            (Limit::At(is), Limit::At(declared)) => (is.0 - declared.0).abs() <= ROUNDING,
            (is, declared) => is == declared,
        }
    }

    /// Whether each part of `found` is either one of ours, or what the manager would put back.
    pub fn explains(&self, found: CpuSetting, ours: &[CpuSetting], original: CpuSetting) -> bool {
        let (is, known) = (found.bandwidth, || ours.iter().chain([&original]));
        // A burst that has been divided twice is zero.
        let burst = known().any(|it| is.has_burst_of(&it.bandwidth))
            || is.burst_us == 0 && self.is_limit_of(is);
        ours.iter().any(|our| self.could_leave(is, our.bandwidth))
            && burst
            && known().any(|it| it.weight == found.weight)
    }
}
