//! Hosts, cgroups, configs and policies, drawn at random.

use crate::dice::Dice;
use crate::kernel::{Group, Host};
use std::time::Duration;
use trimtab_control::policy::{CALM, Decision, Policy, Proposal, Trimtab, View, published};
use trimtab_control::*;

pub fn host(dice: &mut Dice) -> Host {
    let (hybrid, can_burst) = (dice.chance(0.4), dice.chance(0.8));
    Host {
        hybrid,
        can_burst,
        divides_burst: can_burst && !hybrid && dice.chance(0.3),
        can_mark: dice.chance(0.8),
        cap: dice.chance(0.2).then_some(Cores(3.0)),
        managed: dice.chance(0.5),
    }
}

pub fn group(id: u64, host: Host, dice: &mut Dice) -> Group {
    let period = Duration::from_millis(dice.pick(&[100, 100, 100, 10, 1000]));
    let burst = period / 4 * u32::from(host.can_burst && dice.chance(0.2));
    let limited = Bandwidth::new(Cores(dice.pick(&[0.3, 1.0, 2.5])), period, burst);
    let bandwidth = if dice.chance(0.7) { limited } else { Bandwidth::UNLIMITED };
    let weight = Weight::Share(dice.pick(&[100, 1024, 59, 5000]));
    let mut knobs = Knobs::default();
    if !host.hybrid {
        let mut either =
            |unset, mib| Some(dice.pick(&[unset, Amount::At(mib * Bytes::MIB + 8192)]));
        knobs[Knob::MemoryMax] = either(Amount::Unlimited, 400);
        knobs[Knob::MemoryHigh] = either(Amount::Unlimited, 300);
        knobs[Knob::MemoryLow] = either(Amount::ZERO, 10);
        knobs[Knob::Io] = Some(Amount::Unlimited);
    }
    Group { id, files_id: id, cpu: CpuSetting { bandwidth, weight }, knobs, ..Group::default() }
}

pub fn spec(best_effort: bool, dice: &mut Dice) -> Spec {
    let mode =
        dice.pick(&[Mode::Observe, Mode::GrowOnly, Mode::Enforce, Mode::Enforce, Mode::Enforce]);
    if best_effort {
        return Spec { best_effort, limit: false, ..Spec::new("web", None, Mode::Enforce) };
    }
    let slo = dice.pick(&["p99 < 20ms", "p90 < 20ms", "mean < 10ms", ""]).parse().ok();
    let [min, max] = [[0, 64], [250, 900]].map(|sizes| {
        Some(Bytes(dice.pick(&sizes) * Bytes::MIB)).filter(|size| size.0 > 0 && dice.chance(0.6))
    });
    Spec {
        min: dice.pick(&[None, None, Some(0.001), Some(0.17)]).map(Cores),
        max: dice.pick(&[None, None, Some(0.7), Some(3.6)]).map(Cores),
        limit: dice.chance(0.9),
        memory: dice.chance(0.5).then_some(Span { min, max }),
        ..Spec::new("web", slo, mode)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Brain {
    Default,
    Published(usize),
    Wild(u64),
}

impl Brain {
    pub fn new(dice: &mut Dice) -> Self {
        let published = Self::Published(dice.within(0..published::POLICIES.len() as u64) as usize);
        let wild = Self::Wild(dice.within(0..u64::MAX));
        dice.pick(&[Self::Default, Self::Default, published, wild, wild])
    }

    pub fn policy(self) -> Box<dyn Policy> {
        match self {
            Self::Default => Box::new(Trimtab::default()),
            Self::Published(at) => published::POLICIES[at].0(),
            Self::Wild(seed) => Box::new(Wild(Dice::new(seed, false))),
        }
    }
}

/// It asks for anything, at any time. The rules bind any policy.
struct Wild(Dice);

impl Policy for Wild {
    fn decide(&mut self, _: &View) -> Decision {
        let (dice, motive) = (&mut self.0, Motive::Throttled);
        let absurd = dice.pick(&[f64::NAN, f64::INFINITY, -1.0, 0.0, 1e-9, 1e30]);
        let cores =
            if dice.chance(0.05) { absurd } else { dice.within(50_000..4_000_000) as f64 / 1e6 };
        let [period, burst] =
            [1_200_000, 600_000].map(|most| Duration::from_micros(dice.within(0..most)));
        let proposal = Proposal { cores: Cores(cores), period, burst, motive };
        let mut decision = Decision::new(dice.chance(0.5).then_some(proposal), CALM);
        decision.boost = dice.chance(0.2).then_some(30.0 * cores);
        decision.reclaim = Bytes(dice.pick(&[0, 0, 0, 90]) * Bytes::MIB);
        if dice.chance(0.5) {
            let amount = Amount::At(dice.within(0..600 * Bytes::MIB));
            decision.turn(dice.pick(&Knob::ALL), amount, motive);
        }
        decision
    }
}
