//! What may be left in the cgroup once the agent has gone.
//!
//! That is the last value that someone else wrote. But after a manager's reset it may be an earlier
//! one of theirs too, since that depends on whether the agent lived to repair the reset.

use crate::kernel::Group;
use trimtab_control::{Amount, Bandwidth, CpuSetting, Knob, Knobs, Limit, Quota, Weight};

/// The knobs that are put back.
pub const LENT: [Knob; 3] = [Knob::MemoryHigh, Knob::MemoryLow, Knob::Io];

/// The values that one file may hold, and all that it ever might.
pub struct Allowed<T> {
    pub now: Vec<T>,
    pub ever: Vec<T>,
}

impl<T: Copy + PartialEq> Allowed<T> {
    fn new(value: T) -> Self {
        Self { now: vec![value], ever: vec![value] }
    }

    pub fn only(&mut self, value: T) {
        self.now.clear();
        self.also(value);
    }

    pub fn also(&mut self, value: T) {
        for list in [&mut self.now, &mut self.ever] {
            list.extend((!list.contains(&value)).then_some(value));
        }
    }

    fn widen(&mut self) {
        self.now.clone_from(&self.ever);
    }
}

pub struct Theirs {
    pub quota: Allowed<Quota>,
    pub period_us: Allowed<u64>,
    pub burst_us: Allowed<u64>,
    pub weight: Allowed<Weight>,
    /// Empty for one that the cgroup does not have.
    pub knobs: Knobs<Allowed<Amount>>,
}

impl Theirs {
    pub fn new(group: &Group) -> Self {
        let CpuSetting { bandwidth, weight } = group.cpu;
        let absent = || Allowed { now: Vec::new(), ever: Vec::new() };
        Self {
            quota: Allowed::new(bandwidth.quota),
            period_us: Allowed::new(bandwidth.period_us),
            burst_us: Allowed::new(bandwidth.burst_us),
            weight: Allowed::new(weight),
            knobs: Knobs::from_fn(|knob| group.knobs[knob].map_or_else(absent, Allowed::new)),
        }
    }

    pub fn allow_earlier(&mut self) {
        self.quota.widen();
        self.period_us.widen();
        self.weight.widen();
        LENT.into_iter().for_each(|knob| self.knobs[knob].widen());
    }

    pub fn has_limit(&self, of: Bandwidth) -> bool {
        self.quota.now.contains(&of.quota) && self.period_us.now.contains(&of.period_us)
    }

    /// The least and the most that the original limit can be, in cores.
    pub fn range(&self) -> (f64, f64) {
        let limits = self.quota.now.iter().flat_map(|&quota| {
            let limit = move |&period_us| Bandwidth { quota, period_us, burst_us: 0 }.limit();
            self.period_us.now.iter().map(limit).map(cores)
        });
        limits.fold((f64::INFINITY, 0.0), |(least, most), it| (least.min(it), most.max(it)))
    }

    /// Panics unless nothing of the agent's is left, and nothing of anyone else's is lost.
    pub fn check(&self, group: &Group) {
        let (Self { quota, period_us, burst_us, weight, knobs }, found) = (self, group.cpu);
        // A burst that would not fit under a quota is cut to it, and may then be divided.
        let burst = found.bandwidth.burst_us;
        let is_cut_to =
            |it: &Quota| matches!(*it, Quota::Micros(us) if [us, us / 1000].contains(&burst));
        let cut = burst_us.now.iter().any(|it| *it > burst) && quota.ever.iter().any(is_cut_to);
        assert!(
            self.has_limit(found.bandwidth)
                && (burst_us.now.contains(&burst) || cut)
                && weight.now.contains(&found.weight),
            "not restored: {found:?}, for {:?}",
            (&quota.now, &period_us.now, &burst_us.now, &weight.now)
        );
        for knob in LENT {
            let (found, wanted) = (group.knobs[knob], &knobs[knob].now);
            let right = found.is_none_or(|found| wanted.contains(&found));
            assert!(right, "not restored: {knob:?} is {found:?}, for {wanted:?}");
        }
    }
}

pub fn cores(limit: Limit) -> f64 {
    limit.cores().map_or(f64::INFINITY, |cores| cores.0)
}
