//! The cgroup's other writers: an operator, and the service's manager.

use crate::kernel::{Group, Kernel};
use crate::theirs::{LENT, cores};
use trimtab_control::{Amount, Bandwidth, Bytes, Declared, Knob, Quota, Weight};

pub struct Outside {
    pub declared: Declared,
    declared_weight: Weight,
    /// The agent has yet to hear of that declaration.
    pub unheard: bool,
    /// Someone has written the quota, or tried to, since the agent looked.
    pub touched: bool,
    pub operated: bool,
    /// The operator's last write to a CPU file is still there, and no manager would have made it.
    pub overriding: bool,
}

impl Outside {
    pub fn new(group: &Group) -> Self {
        let declared = Declared {
            bandwidth: Bandwidth { burst_us: 0, ..group.cpu.bandwidth },
            weight: 0,
            memory_high: group.knobs[Knob::MemoryHigh].unwrap_or(Amount::Unlimited),
            memory_low: group.knobs[Knob::MemoryLow].unwrap_or(Amount::ZERO),
        };
        let (unheard, touched, operated, overriding) = Default::default();
        Self { declared, declared_weight: group.cpu.weight, unheard, touched, operated, overriding }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Write {
    Limit(Quota, u64),
    /// The quota alone, for so many hundredths of a core by the period from before the agent.
    BlindQuota(u64),
    /// The same, by the period that is there now.
    CarefulQuota(u64),
    Burst(u64),
    Weight(Weight),
    Knob(Knob, Amount),
}

impl Kernel {
    /// Values that the agent would not choose, since it could not tell those from its own.
    pub fn operate_at_random(&mut self) {
        let period_us = self
            .theirs
            .period_us
            .ever
            .iter()
            .filter(|it| **it < 101_000)
            .fold(100_000, |a, b| a.max(*b))
            + 3;
        let dice = &mut self.dice;
        let memory = Amount::At(dice.within(100..380) * Bytes::MIB + 4096);
        let writes = [
            Write::Limit(Quota::Micros(dice.within(20..390) * 1000 + 7), period_us),
            Write::Limit(Quota::Unlimited, period_us),
            Write::BlindQuota(5 * dice.within(4..60) + 1),
            Write::CarefulQuota(5 * dice.within(4..60) + 2),
            Write::Burst(1001 * (self.theirs.burst_us.ever.len() as u64 + 1)),
            Write::Weight(Weight::Share(dice.within(3..50))),
            Write::Knob(dice.pick(&LENT), memory),
        ];
        let write = dice.pick(&writes);
        self.operate(write);
    }

    pub fn operate(&mut self, write: Write) {
        let (before, old_quotas) = (self.group.cpu, self.theirs.quota.ever.clone());
        self.carry_out(write);
        let (now, declared) = (self.group.cpu, self.outside.declared.bandwidth);
        let (is, was) = (now.bandwidth, before.bandwidth);
        // Beside a new declaration that the kernel may have refused, nothing tells which came last.
        let unclear = Quota::Micros(is.burst_us) > declared.quota || old_quotas.contains(&is.quota);
        let like_manager = is.quota == declared.quota
            || (cores(is.limit()) - cores(declared.limit())).abs() < 0.02
            || self.outside.unheard && unclear;
        let like_manager = like_manager && self.host.managed;
        if like_manager {
            self.theirs.allow_earlier();
        }
        if (is.quota, is.period_us, now.weight) != (was.quota, was.period_us, before.weight) {
            self.outside.overriding = !like_manager;
        }
        self.outside.operated = true;
        self.dice.tell(format_args!("  the operator: {write:?} leaves {now:?}"));
    }

    fn carry_out(&mut self, write: Write) {
        let (bandwidth, weights) = (self.group.cpu.bandwidth, &self.theirs.weight.ever);
        match write {
            Write::Limit(quota, period_us) => {
                if self.write_limit(Some(quota), Some(period_us)) {
                    self.wrote_limit(quota, &[period_us]);
                }
            }
            Write::BlindQuota(share) => self.write_quota(share, self.theirs.period_us.now[0]),
            Write::CarefulQuota(share) => self.write_quota(share, bandwidth.period_us),
            Write::Burst(burst_us) => {
                if self.host.can_burst && self.write_bandwidth(Bandwidth { burst_us, ..bandwidth })
                {
                    self.theirs.burst_us.only(burst_us);
                }
            }
            Write::Weight(it) if self.group.cpu.weight == Weight::Idle || weights.contains(&it) => {
            }
            Write::Weight(weight) => {
                self.group.cpu.weight = weight;
                self.theirs.weight.only(weight);
            }
            Write::Knob(knob, _) if self.group.knobs[knob].is_none() => {}
            Write::Knob(knob, amount) => {
                self.group.knobs[knob] = Some(amount);
                self.theirs.knobs[knob].only(amount);
            }
        }
    }

    /// Where the quota could as well be meant for another period, that one will do too.
    fn write_quota(&mut self, hundredths: u64, meant_us: u64) {
        let (quota_us, was) = (hundredths * meant_us / 100, self.group.cpu.bandwidth);
        let (quota, earlier) = (Quota::Micros(quota_us), &self.theirs.period_us.ever);
        let round = |period_us: u64| (quota_us + 1) * 100 % period_us <= 200;
        let plain = *earlier == [meant_us] && meant_us.is_multiple_of(100);
        let mut periods = vec![meant_us];
        if round(was.period_us) || !plain || self.hard_cap().is_some() {
            periods.push(was.period_us);
        }
        let was_quota = self.theirs.quota.ever.contains(&quota);
        periods
            .extend(earlier.iter().filter(|it| was_quota || round(**it) && !round(was.period_us)));
        if quota != was.quota && self.write_limit(Some(quota), None) {
            self.wrote_limit(quota, &periods);
        }
    }

    fn wrote_limit(&mut self, quota: Quota, periods: &[u64]) {
        self.theirs.quota.only(quota);
        self.theirs.period_us.only(periods[0]);
        periods.iter().for_each(|period_us| self.theirs.period_us.also(*period_us));
        self.touched_limit();
    }

    fn touched_limit(&mut self) {
        self.outside.touched = true;
        let bursts = &mut self.theirs.burst_us;
        if self.host.divides_burst {
            // Once divided, one writer's burst can look like another's.
            for burst in bursts.ever.clone() {
                bursts.also(burst);
                bursts.also(burst / 1000);
            }
            bursts.also(0);
        }
    }

    /// The manager writes all that it declares, and only logs what the kernel refuses.
    pub fn reset(&mut self) {
        let Outside { declared, declared_weight, .. } = self.outside;
        let Bandwidth { quota, period_us, .. } = declared.bandwidth;
        if self.host.hybrid {
            self.write_limit(None, Some(period_us));
        }
        self.write_limit(Some(quota), (!self.host.hybrid).then_some(period_us));
        self.touched_limit();
        self.theirs.quota.also(quota);
        // Half of its write, where the original period is an operator's, is like no one's value.
        if self.host.hybrid && self.theirs.period_us.ever != [period_us] {
            self.theirs.quota.also(self.group.cpu.bandwidth.quota);
            self.theirs.period_us.also(self.group.cpu.bandwidth.period_us);
        }
        if self.group.cpu.weight != Weight::Idle {
            self.group.cpu.weight = declared_weight;
        }
        for knob in LENT {
            self.group.knobs[knob] = self.group.knobs[knob].and(declared.amount(knob));
            self.group.knobs[knob].into_iter().for_each(|it| self.theirs.knobs[knob].also(it));
        }
        self.theirs.allow_earlier();
        self.outside.overriding = false;
        self.dice.tell(format_args!("  the manager leaves {:?}", self.group.cpu));
    }

    pub fn declare(&mut self, hundredths: u64, memory_high: Amount) {
        let declared = &mut self.outside.declared;
        let quota_us = (hundredths * declared.bandwidth.period_us / 100).max(1000);
        (declared.bandwidth.quota, declared.memory_high) = (Quota::Micros(quota_us), memory_high);
        self.theirs.burst_us.also(0);
        self.outside.unheard = true;
        self.reset();
    }
}
