//! A service with a queue and some threads, under CFS and a shaper, steered by the real `step`.

use crate::cfs::Cfs;
use crate::scenario::{Clients, Scenario};
use crate::score::Record;
use crate::shaper::Shaper;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use std::collections::VecDeque;
use std::time::Duration;
use trimtab_abi::{Alarm, Bank, Count, Tripwire};
use trimtab_control::policy::Policy;
use trimtab_control::{
    Action, Amount, Conditions, CpuSetting, Input, Knob, Meter, Node, Observation, Outcome,
    Reading, ServiceId, Spec, Weight,
};

/// Seconds from an alarm to the agent's write.
const REACTION: f64 = 0.0005;
const EPSILON: f64 = 1e-9;

pub fn simulate(
    scenario: &Scenario,
    spec: Spec,
    policy: impl Fn() -> Box<dyn Policy> + Send + 'static,
) -> Record {
    let mut node = Node::new(scenario.cpus);
    let id = node.add(spec, policy);
    let mut world = World::new(scenario);
    world.run_until(scenario.warm_up.as_secs_f64(), &mut node, id);
    let (first, used) = (world.cfs.bandwidth, world.used);
    world.record.writes.clear();
    world.record.rates =
        world.shaper.limit.map(|limit| (Duration::ZERO, limit)).into_iter().collect();
    world.run_until(scenario.span().as_secs_f64(), &mut node, id);
    // Requests that are still waiting count with the wait that they have had.
    let waiting: Vec<f64> = world
        .queue
        .iter()
        .chain(&world.running)
        .map(|job| job.arrived)
        .chain(world.shaper.arrivals())
        .collect();
    waiting.into_iter().for_each(|arrived| world.log(arrived, world.now - arrived));
    Record { first, used: Duration::from_secs_f64(world.used - used), ..world.record }
}

struct Job {
    arrived: f64,
    work: f64,
}

struct World<'a> {
    scenario: &'a Scenario,
    random: SmallRng,
    now: f64,
    /// When requests will arrive, soonest first.
    coming: VecDeque<f64>,
    /// Closed loop: the clients that exist now.
    clients: usize,
    queue: VecDeque<Job>,
    running: Vec<Job>,
    cfs: Cfs,
    shaper: Shaper,
    used: f64,
    queued: f64,
    reading: Reading,
    bank: Bank,
    tripwire: Option<Tripwire>,
    alarm: Option<Alarm>,
    outcome: Option<Outcome>,
    next_sample: f64,
    record: Record,
}

impl<'a> World<'a> {
    fn new(scenario: &'a Scenario) -> Self {
        let coming = match &scenario.clients {
            Clients::Open(trace) => {
                trace.arrivals(scenario.seed).iter().map(Duration::as_secs_f64).collect()
            }
            Clients::Closed { .. } => VecDeque::new(),
        };
        let conditions = Conditions {
            can_burst: scenario.can_burst,
            separate_files: scenario.hybrid,
            most_weight: 10_000,
            ..Conditions::default()
        };
        let (cfs, span) =
            (Cfs::new(scenario.original), scenario.span().saturating_sub(scenario.warm_up));
        Self {
            scenario,
            random: SmallRng::seed_from_u64(!scenario.seed),
            now: 0.0,
            coming,
            clients: 0,
            queue: VecDeque::new(),
            running: Vec::new(),
            used: 0.0,
            queued: 0.0,
            reading: Reading {
                conditions,
                setting: CpuSetting { bandwidth: scenario.original, ..CpuSetting::default() },
                ..Reading::default()
            },
            bank: Bank::default(),
            tripwire: None,
            alarm: None,
            outcome: None,
            next_sample: 0.0,
            record: Record {
                span,
                cpus: scenario.cpus,
                used: Duration::ZERO,
                first: cfs.bandwidth,
                writes: Vec::new(),
                rates: Vec::new(),
                requests: Vec::new(),
            },
            cfs,
            shaper: Shaper::default(),
        }
    }

    fn run_until(&mut self, end: f64, node: &mut Node, id: ServiceId) {
        while self.now < end {
            let arrival = self.coming.front().copied().unwrap_or(f64::INFINITY);
            let event = arrival.min(self.cfs.next_refill).min(self.shaper.next_send(self.now));
            self.work_until(event.min(self.next_sample).min(end));
            while let Some(arrived) = self.shaper.pop(self.now) {
                self.deliver(arrived);
            }
            if self.now >= self.cfs.next_refill {
                self.cfs.end_period(self.now);
                self.add_clients();
            }
            if self.now >= arrival {
                self.arrive();
            }
            if self.now >= self.next_sample {
                self.step(node, id);
            }
        }
    }

    /// Runs the threads until `until`, or until one finishes or the quota runs out.
    fn work_until(&mut self, until: f64) {
        while self.running.len() < self.scenario.threads
            && let Some(job) = self.queue.pop_front()
        {
            self.running.push(job);
        }
        if self.running.is_empty() || self.cfs.is_throttled() {
            self.now = until;
            return;
        }
        let (threads, speed) = (self.running.len() as f64, self.speed());
        let least =
            self.running.iter().map(|job| job.work).fold(self.cfs.runtime / threads, f64::min);
        let end = until.min(self.now + least / speed);
        let (elapsed, done) =
            (end - self.now, if end < until { least } else { (end - self.now) * speed });
        (self.now, self.used) = (end, self.used + done * threads);
        self.queued += (elapsed - done).max(0.0) * threads;
        self.cfs.runtime -= done * threads;
        self.running.iter_mut().for_each(|job| job.work -= done);
        while let Some(at) = self.running.iter().position(|job| job.work <= EPSILON) {
            let job = self.running.swap_remove(at);
            self.reply(job.arrived);
        }
        if self.cfs.runtime <= EPSILON {
            self.cfs.throttle(self.now);
            let alarm =
                self.tripwire.and_then(|_| self.bank.alarm(0, true, (self.now * 1e9) as u64));
            self.raise(alarm);
        }
    }

    /// The share of a CPU that each running thread gets.
    fn speed(&self) -> f64 {
        let Weight::Share(weight) = self.reading.setting.weight else { return 0.01 };
        weight as f64 / (weight + self.scenario.rival_weight) as f64
    }

    fn arrive(&mut self) {
        self.coming.pop_front();
        let variation = 1.0 + self.scenario.spread * self.random.random_range(-1.0..=1.0);
        self.queue.push_back(Job {
            arrived: self.now,
            work: self.scenario.request(self.now).0.as_secs_f64() * variation,
        });
        self.reading.counters.counts.add(Count::Arrivals, 1);
        let alarm = self
            .tripwire
            .and_then(|tripwire| self.bank.arrive(&tripwire, 0, (self.now * 1e9) as u64));
        self.raise(alarm);
    }

    fn raise(&mut self, alarm: Option<Alarm>) {
        if alarm.is_some() {
            (self.alarm, self.next_sample) = (alarm, self.next_sample.min(self.now + REACTION));
        }
    }

    /// The probe's clock stops here, before the shaper.
    fn reply(&mut self, arrived: f64) {
        let latency = self.now - arrived + self.scenario.wait.as_secs_f64();
        self.reading.counters.counts.add(Count::Settled, 1);
        self.reading.counters.record_latency((latency * 1e6) as u32);
        if self.shaper.limit.is_none() {
            return self.deliver(arrived);
        }
        let alarm = self.shaper.push(arrived, self.scenario.request(arrived).1.0, self.now);
        self.raise(alarm);
    }

    fn deliver(&mut self, arrived: f64) {
        let mut latency = self.now - arrived + self.scenario.wait.as_secs_f64();
        if let Clients::Closed { think, .. } = self.scenario.clients {
            latency += think.as_secs_f64();
            if self.clients > self.clients_wanted() {
                self.clients -= 1;
            } else {
                self.coming.push_back(arrived + latency);
            }
        }
        self.log(arrived, latency);
    }

    fn log(&mut self, arrived: f64, latency: f64) {
        if let Some(due) = Duration::from_secs_f64(arrived).checked_sub(self.scenario.warm_up) {
            self.record.requests.push((due, Duration::from_secs_f64(latency)));
        }
    }

    fn clients_wanted(&self) -> usize {
        let Clients::Closed { steps, .. } = &self.scenario.clients else { return 0 };
        steps
            .iter()
            .find(|(_, until)| self.now < until.as_secs_f64())
            .map_or(0, |(clients, _)| *clients)
    }

    fn add_clients(&mut self) {
        while self.clients < self.clients_wanted() {
            self.clients += 1;
            self.coming.push_front(self.now);
        }
    }

    fn step(&mut self, node: &mut Node, service: ServiceId) {
        self.reading.cpu = self.cfs.stat;
        self.reading.cpu.used = Duration::from_secs_f64(self.used);
        self.reading.counters.counts[Count::RunQueueUs] = (self.queued * 1e6) as u64;
        self.reading.knobs[Knob::Bandwidth] = self.shaper.limit.or(Some(Amount::Unlimited));
        self.reading.meters[Meter::Sent] = self.shaper.sent as u64;
        self.reading.queue = self.shaper.queue();
        let (alarm, outcome, now) =
            (self.alarm.take(), self.outcome.take(), Duration::from_secs_f64(self.now));
        let observations =
            &[Observation { service, reading: Ok(self.reading.clone()), alarm, outcome }];
        let output = node.step(&Input { now, observations });
        for command in output.commands {
            let setting = match command.action {
                Action::Set(setting) => setting,
                Action::Turn(_, limit) => {
                    self.shaper.limit = Some(limit);
                    self.record.rates.push((now.saturating_sub(self.scenario.warm_up), limit));
                    continue;
                }
                _ => CpuSetting { bandwidth: self.scenario.original, ..CpuSetting::default() },
            };
            for bandwidth in
                self.cfs.bandwidth.path_to(setting.bandwidth, self.scenario.hybrid, false)
            {
                self.cfs.write(bandwidth, self.now);
                self.record
                    .writes
                    .push((now.saturating_sub(self.scenario.warm_up), setting.bandwidth));
            }
            (self.reading.setting, self.outcome) = (setting, Some(Outcome::Done));
        }
        for watch in output.watches {
            (self.next_sample, self.tripwire) = (watch.next_sample.as_secs_f64(), watch.tripwire);
            self.shaper.arm(watch.lane);
        }
    }
}
