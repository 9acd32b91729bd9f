//! Membership, by foca's SWIM. This gives it timers, and a way in: a greeting, which tells each
//! side the other's run.

use crate::message::{Message, Post};
use crate::roster::Roster;
use crate::seal::{ANYONE, MAX_MESSAGE, Run};
use foca::{Foca, NoCustomBroadcast, Notification, PeriodicParams, PostcardCodec, State, Timer};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::net::SocketAddr;
use std::num::NonZero;
use std::time::Duration;

/// A node that has so many lets no other join through it.
pub const MAX_MEMBERS: u32 = 5000;
/// How often a seed or a lost member is greeted, which is also how a partition heals.
const GREETING: Duration = Duration::from_secs(1);
/// Of the nodes that have joined, about so many greet a seed that they lack each time. If all did,
/// each seed would have to send the member list to every node.
const SEED_GREETERS: u32 = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeId(pub [u8; 8]);

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:016x}", u64::from_be_bytes(self.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub address: SocketAddr,
    pub id: NodeId,
    pub run: Run,
    /// Of two at one address the higher stands. It rises when a node hears that it is held dead.
    pub generation: u32,
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} at {}", self.id, self.address)
    }
}

impl foca::Identity for Identity {
    type Addr = SocketAddr;

    fn renew(&self) -> Option<Self> {
        Some(Self { generation: self.generation.checked_add(1)?, ..*self })
    }

    fn addr(&self) -> SocketAddr {
        self.address
    }

    fn win_addr_conflict(&self, other: &Self) -> bool {
        (self.generation, self.run) > (other.generation, other.run)
    }
}

type Swim = Foca<Identity, PostcardCodec, SmallRng, NoCustomBroadcast>;
type Timers = BinaryHeap<Reverse<(Duration, Timer<Identity>)>>;

pub struct Members {
    pub roster: Roster,
    pub seeds: Vec<SocketAddr>,
    swim: Swim,
    timers: Timers,
    next_greeting: Duration,
    random: SmallRng,
}

impl Members {
    pub fn new(me: Identity, size: NonZero<u32>) -> Self {
        let mut random = SmallRng::seed_from_u64(u64::from_be_bytes(me.run));
        let swim = Foca::new(me, config(size), SmallRng::from_rng(&mut random), PostcardCodec);
        let (seeds, timers, next_greeting) = Default::default();
        Self { roster: Roster::new(me, size.get()), seeds, swim, timers, next_greeting, random }
    }

    pub fn resize(&mut self, size: NonZero<u32>) {
        self.roster.size = size.get();
        // It refuses only a change of period, and those are fixed.
        self.swim.set_config(config(size)).ok();
    }

    pub fn tick(&mut self, now: Duration, post: &mut Post) {
        while self.timers.peek().is_some_and(|Reverse((due, _))| *due <= now) {
            let Some(Reverse((_, timer))) = self.timers.pop() else { break };
            self.drive(now, post, |swim, runtime| swim.handle_timer(timer, runtime));
        }
        self.roster.tick(now);
        if now >= self.next_greeting {
            self.next_greeting = now + GREETING;
            self.greet(post);
        }
    }

    /// False if foca could make nothing of it.
    pub fn receive(&mut self, now: Duration, data: &[u8], post: &mut Post) -> bool {
        self.drive(now, post, |swim, runtime| swim.handle_data(data, runtime))
    }

    fn greet(&mut self, post: &mut Post) {
        let lost = self.swim.iter_membership_state().filter(|it| it.state() == State::Down);
        let lost: Vec<_> = lost.map(|member| member.id().address).collect();
        let turn = self.random.random_range(0..self.roster.size) < SEED_GREETERS;
        let mut seeds = self.seeds.clone();
        seeds.retain(|seed| (turn || self.roster.count() == 1) && self.roster.get(seed).is_none());
        for absent in [seeds, lost].iter().filter(|absent| !absent.is_empty()) {
            let address = absent[self.random.random_range(0..absent.len())];
            post.send(&Identity { address, run: ANYONE, ..self.roster.me }, Message::Hello);
        }
    }

    pub fn has_room_for(&self, node: &Identity) -> bool {
        self.roster.count() < MAX_MEMBERS as usize || self.roster.get(&node.address).is_some()
    }

    /// Answers a greeting. It changes nothing here, since a greeting could be an old one.
    pub fn welcome(&self, to: &Identity, answer: bool, post: &mut Post) {
        let known = self.swim.iter_membership_state().find(|it| it.id().address == to.address);
        let rival = known.filter(|it| it.state() == State::Down || it.id().run != to.run);
        post.send(to, Message::Welcome { outdo: rival.map(|it| it.id().generation), answer });
    }

    pub fn join(&mut self, now: Duration, by: Identity, outdo: Option<u32>, post: &mut Post) {
        let me = self.roster.me;
        if let Some(rival) = outdo.filter(|rival| *rival >= me.generation) {
            let renewed = Identity { generation: rival.saturating_add(1), ..me };
            self.drive(now, post, |swim, runtime| swim.change_identity(renewed, runtime));
        }
        self.drive(now, post, |swim, runtime| swim.announce(by, runtime));
    }

    fn drive(
        &mut self,
        now: Duration,
        post: &mut Post,
        call: impl FnOnce(&mut Swim, Runtime) -> Result<(), foca::Error>,
    ) -> bool {
        let runtime = Runtime { now, timers: &mut self.timers, roster: &mut self.roster, post };
        let result = call(&mut self.swim, runtime);
        self.roster.me = *self.swim.identity();
        result.is_ok()
    }
}

/// foca's settings for a LAN, but for these.
fn config(size: NonZero<u32>) -> foca::Config {
    let count = |count| NonZero::new(count).unwrap_or(NonZero::<usize>::MIN);
    let every = |millis| {
        Some(PeriodicParams { frequency: Duration::from_millis(millis), num_members: count(1) })
    };
    let lan = foca::Config::new_lan(size.saturating_add(10));
    foca::Config {
        // At 10% loss, three would suspect a healthy member in one probe of 130; five, one of 1,100.
        num_indirect_probes: count(5),
        probe_rtt: Duration::from_millis(400),
        max_packet_size: count(MAX_MESSAGE - 1),
        // Every packet may be full of news, so these two bound what a node sends.
        periodic_gossip: every(200),
        periodic_announce: every(1000),
        periodic_announce_to_down_members: None,
        ..lan
    }
}

struct Runtime<'a> {
    now: Duration,
    timers: &'a mut Timers,
    roster: &'a mut Roster,
    post: &'a mut Post,
}

impl foca::Runtime<Identity> for Runtime<'_> {
    fn notify(&mut self, notification: Notification<'_, Identity>) {
        match notification {
            Notification::MemberUp(member) => self.roster.up(*member),
            Notification::MemberDown(member) => self.roster.down(self.now, member.address),
            Notification::Rename(_, member) => self.roster.rename(*member),
            _ => {}
        }
    }

    fn send_to(&mut self, to: Identity, data: &[u8]) {
        self.post.send_swim(&to, data);
    }

    fn submit_after(&mut self, timer: Timer<Identity>, after: Duration) {
        self.timers.push(Reverse((self.now + after, timer)));
    }
}
