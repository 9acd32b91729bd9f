//! The safety rules for CPU, and the halt that stops every resource.

use super::{Action, Mode, Move, Outcome, PROVEN};
use crate::declared::Manager;
use crate::estimate::Verdict;
use crate::policy::{Decision, Proposal};
use crate::reason::{Doubt, Motive, Reason};
use crate::sample::Reading;
use crate::setting::{Bandwidth, CpuSetting, Weight};
use crate::spec::Spec;
use crate::trail::{Change, Resource};
use crate::units::{Cores, Limit};
use std::time::Duration;

/// The floor when the config gives none.
const FLOOR: Cores = Cores(0.01);
/// The most that a weight is multiplied by.
pub const MAX_BOOST: f64 = 64.0;
/// After this many failed writes in a row, the agent lets go.
const MAX_FAILURES: u32 = 3;
const RETRY: Duration = Duration::from_secs(1);
/// Fast failures look like a fall in load for this long. Cuts made meanwhile are taken back.
const SECOND_THOUGHTS: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Guard {
    pub original: CpuSetting,
    /// What is in force or, for a service that is only observed, what would be.
    pub setting: CpuSetting,
    /// Why the agent keeps its hands off, until the next reload.
    pub halt: Option<Reason>,
    /// Something of ours may be in the cgroup.
    written: bool,
    /// It is being taken out again. Until that succeeds, the original stays the original.
    releasing: bool,
    /// The setting before the last command.
    previous: CpuSetting,
    failures: u32,
    retry_at: Duration,
    /// The limit under which the service was last seen healthy. Nothing else justifies a cut.
    proven: Limit,
    changed_at: Duration,
    /// The limit before the latest run of cuts, and when that began.
    before_cuts: Option<(Limit, Duration)>,
    /// What the manager has reset the cgroup to.
    pub reset: Option<CpuSetting>,
}

impl Guard {
    pub fn new(original: CpuSetting) -> Self {
        Self {
            original,
            setting: original,
            halt: None,
            written: false,
            releasing: false,
            previous: original,
            failures: 0,
            retry_at: Duration::ZERO,
            proven: original.bandwidth.limit(),
            changed_at: Duration::ZERO,
            before_cuts: None,
            reset: None,
        }
    }

    /// Compares the cgroup with what it should hold.
    pub fn watch(&mut self, reading: &Reading, outcome: Option<&Outcome>, now: Duration) {
        let found = reading.setting;
        self.reset = None;
        if let Some(Outcome::Failed(why)) = outcome {
            self.failures += 1;
            self.retry_at = now + RETRY * self.failures.min(30);
            if self.releasing {
                self.halt = Some(Reason::Stuck(why.clone()));
            } else if self.failures >= MAX_FAILURES {
                self.halt = Some(Reason::Refused(why.clone()));
            }
            // A write may half succeed.
            if found.lies_between(self.previous, self.setting, &reading.conditions) {
                self.setting = found;
            }
        } else if outcome.is_some() {
            self.failures = 0;
            self.written &= !self.releasing;
        }
        if !self.written && (self.releasing || found != self.original) {
            self.halt.take_if(|halt| matches!(halt, Reason::Stuck(_)));
            *self = Self { halt: self.halt.take(), ..Self::new(found) };
        } else if self.written && !self.releasing && found != self.setting {
            let left = found.restored(self.original, &[self.setting]);
            let (limit, original) = (left.bandwidth.limit(), self.original.bandwidth.limit());
            // After a failed write, the cgroup may have held either.
            let ours = [self.setting, if self.failures > 0 { self.previous } else { self.setting }];
            match reading.manager {
                Manager::Asked => {}
                Manager::Declares(its) if its.explains(found, &ours, self.original) => {
                    self.reset = Some(found)
                }
                _ => self.halt = Some(Reason::Overridden { limit, original }),
            }
        }
    }

    /// Ends a halt. A release that is under way goes on.
    pub fn renew(&mut self) {
        self.halt.take_if(|_| self.releasing || !self.written);
    }

    /// Forgets what a service would have been given, and so what it was never tried under, as
    /// it starts to be written.
    pub fn begin_writing(&mut self) {
        if !self.written {
            *self = Self::new(self.original);
        }
    }

    /// What the agent has put in force, if anything.
    pub fn in_force(&self) -> Option<CpuSetting> {
        (self.written && !self.releasing).then_some(self.setting)
    }

    pub fn writes(&self, spec: &Spec, reading: &Reading) -> bool {
        spec.mode != Mode::Observe && self.halt.is_none() && reading.conditions.refusal.is_none()
    }

    pub fn boost(&self) -> f64 {
        match (self.setting.weight, self.original.weight) {
            (Weight::Share(now), Weight::Share(original)) => now as f64 / original as f64,
            _ => 1.0,
        }
    }

    /// The original, unless the config says otherwise; and never above what an ancestor allows.
    pub fn ceiling(&self, spec: &Spec, reading: &Reading) -> Limit {
        let original = self.original.bandwidth.limit();
        let own = spec.max.filter(|_| spec.limit).map_or(original, Limit::At);
        let own = if spec.mode == Mode::GrowOnly { own.max(original) } else { own };
        match &reading.conditions.cap {
            Some(cap) if own > original => own.min(Limit::At(cap.cores)).max(original),
            _ => own,
        }
    }

    /// The least that the limit may be set to now.
    pub fn floor(
        &mut self,
        spec: &Spec,
        reading: &Reading,
        verdict: &Verdict,
        now: Duration,
    ) -> Limit {
        let limit = self.setting.bandwidth.limit();
        if *verdict == Verdict::Meeting && (limit < self.proven || now >= self.changed_at + PROVEN)
        {
            self.proven = limit;
        }
        let mut floor = Limit::At(spec.min.unwrap_or(FLOOR));
        self.before_cuts.take_if(|(_, at)| now > *at + SECOND_THOUGHTS);
        let failing = matches!(
            verdict,
            Verdict::Unknown(Doubt::Errors { .. } | Doubt::Aborts { .. } | Doubt::Cheaper { .. })
        );
        if let Some((before, _)) = self.before_cuts.take_if(|_| failing && !spec.bounds_only) {
            (self.proven, floor) = (before, floor.max(before));
        }
        if spec.mode == Mode::GrowOnly || !spec.limit {
            floor = floor.max(self.original.bandwidth.limit());
        }
        if *verdict != Verdict::Meeting && !spec.bounds_only {
            floor = floor.max(self.proven.min(limit));
        }
        floor.min(self.ceiling(spec, reading))
    }

    /// Turns a decision into what is safe to do about it.
    pub fn review(
        &mut self,
        decision: &Decision,
        bounds: &Bounds,
        reading: &Reading,
        writes: bool,
        now: Duration,
    ) -> Option<Move> {
        if self.written && (self.releasing || !writes) {
            let due = !std::mem::replace(&mut self.releasing, true) || now >= self.retry_at;
            return due.then_some((
                Action::Release,
                Change::Release(Resource::Cpu),
                Motive::Release,
            ));
        }
        if now < self.retry_at || reading.manager == Manager::Asked {
            return None;
        }
        let proposal = decision.limit.or_else(|| self.back_within(bounds));
        let bandwidth = proposal.map(|proposal| self.bounded(proposal, bounds, reading));
        let boost = decision.boost.unwrap_or(self.boost()).max(1.0).min(bounds.boost);
        let weight = match self.original.weight {
            _ if bounds.best_effort => reading.conditions.least_weight,
            Weight::Share(original) => Weight::Share(
                ((original as f64 * boost).round() as u64)
                    .min(reading.conditions.most_weight.max(original)),
            ),
            Weight::Idle => Weight::Idle,
        };
        let setting = CpuSetting { bandwidth: bandwidth.unwrap_or(self.setting.bandwidth), weight };
        let motive = match proposal {
            _ if setting == self.setting => self.reset.map(|_| Motive::Reset)?,
            Some(proposal) if setting.bandwidth != self.setting.bandwidth => {
                self.changed_at = now;
                if setting.bandwidth.limit() < self.setting.bandwidth.limit() {
                    self.before_cuts.get_or_insert((self.setting.bandwidth.limit(), now));
                }
                proposal.motive
            }
            _ if bounds.best_effort => Motive::BestEffort,
            _ => Motive::Contention,
        };
        (self.previous, self.setting) = (self.reset.unwrap_or(self.setting), setting);
        self.written |= writes;
        Some((Action::Set(setting), Change::Cpu { from: self.previous, to: setting }, motive))
    }

    /// Brings a limit of ours back inside bounds that a reload has moved, or that a change which
    /// failed half way has left.
    fn back_within(&self, bounds: &Bounds) -> Option<Proposal> {
        let now = self.setting.bandwidth;
        let cores = now.limit().cores().unwrap_or(Cores(f64::MAX));
        let slack = |factor| Limit::At(Cores(cores.0 * factor));
        let outside = slack(1.001) < bounds.floor || slack(0.999) > bounds.ceiling;
        (outside && now != self.original.bandwidth).then(|| Proposal {
            cores,
            period: now.period(),
            burst: now.burst(),
            motive: if bounds.reserved && Limit::At(cores) < bounds.floor {
                Motive::Reserve
            } else {
                Motive::Bounds
            },
        })
    }

    fn bounded(&self, proposal: Proposal, bounds: &Bounds, reading: &Reading) -> Bandwidth {
        let (original, now) = (self.original.bandwidth, self.setting.bandwidth);
        let wanted = if proposal.cores.0 > 0.0 { Limit::At(proposal.cores) } else { now.limit() };
        let limit = wanted.max(bounds.floor).min(bounds.ceiling);
        // A limit of every CPU, or of all that an ancestor allows, holds nothing back.
        let most = reading
            .conditions
            .cap
            .as_ref()
            .map_or(bounds.cpus, |cap| Cores(cap.cores.0.min(bounds.cpus.0)));
        match limit {
            _ if limit == original.limit() => original,
            Limit::At(cores)
                if cores >= most
                    && original.limit() > limit
                    && bounds.ceiling >= original.limit() =>
            {
                original
            }
            _ if limit == now.limit() && limit != wanted => now,
            Limit::At(cores) => {
                let burst =
                    if reading.conditions.can_burst { proposal.burst } else { Duration::ZERO };
                Bandwidth::new(cores, proposal.period, burst)
            }
            Limit::Unlimited => original,
        }
    }
}

pub struct Bounds {
    pub floor: Limit,
    /// Whether the floor is what the slow layer holds ready.
    pub reserved: bool,
    pub ceiling: Limit,
    pub cpus: Cores,
    /// The most that the weight may be multiplied by.
    pub boost: f64,
    pub best_effort: bool,
}
