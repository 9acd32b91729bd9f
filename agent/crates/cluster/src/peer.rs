//! One node: its membership, the services that it hosts, and those that it owns.

use crate::host::{Duty, Host, Sighting, hash_of};
use crate::keys::Keys;
use crate::members::{Identity, Members, NodeId};
use crate::message::{Card, FromOwner, Held, Message, Post, Received, ToOwner};
use crate::output::{Job, Output};
use crate::owner::{Owner, Planners, Promises};
use crate::report::Room;
use crate::roster::Standing;
use crate::seal::{Dropped, Seal};
use crate::view::{MemberView, ServiceView};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZero;
use std::time::Duration;

/// How often [`Peer::tick`] is called.
pub const TICK: Duration = Duration::from_millis(100);
const MAX_OWNED: usize = 1000;
const CARD_LIFE: Duration = Duration::from_secs(5);
/// Bytes of a card that its services may take.
const CARD_BYTES: usize = 1100;

/// What a reload may change.
#[derive(Clone)]
pub struct Settings {
    pub keys: Keys,
    pub seeds: Vec<SocketAddr>,
    pub size: NonZero<u32>,
    pub planners: Planners,
    /// The machine's name, for display. Up to 64 bytes.
    pub host: String,
}

/// Each `now` is from one clock that does not go back. No two nodes' clocks need agree.
pub struct Peer {
    pub room: Room,
    settings: Settings,
    members: Members,
    post: Post,
    hosted: BTreeMap<String, Host>,
    owned: BTreeMap<String, Owner>,
    /// The revision of the roster by which it owns those.
    revision: u64,
    promises: Promises,
    cards: BTreeMap<SocketAddr, (Duration, Card)>,
}

impl Peer {
    /// `run` must be random, and new at each start: it keeps nonces apart.
    pub fn new(
        now: Duration,
        id: NodeId,
        address: SocketAddr,
        run: [u8; 8],
        with: Settings,
    ) -> Self {
        let me = Identity { address, id, run, generation: 0 };
        let (room, outputs, own, hosted, owned, cards) = Default::default();
        let post = Post { seal: Seal::new(with.keys.clone(), run), outputs, own, me };
        let (mut members, promises) = (Members::new(me, with.size), Promises::new(now));
        members.seeds.clone_from(&with.seeds);
        Self { room, settings: with, members, post, hosted, owned, revision: 0, promises, cards }
    }

    pub fn configure(&mut self, settings: Settings) {
        self.post.seal.keys = settings.keys.clone();
        self.members.seeds.clone_from(&settings.seeds);
        self.members.resize(settings.size);
        self.settings = settings;
    }

    /// Takes the services of this node's config. The replicas of one that has gone stay as they are.
    pub fn serve(&mut self, duties: Vec<Duty>) {
        let mut before = std::mem::take(&mut self.hosted);
        for duty in duties {
            let mut host = before.remove(&duty.name).unwrap_or_else(|| Host::new(duty.clone()));
            host.renew(duty);
            self.hosted.insert(host.duty.name.clone(), host);
        }
    }

    /// Takes all of a service's replicas that run here, by port. Call it a few times a second.
    pub fn see(&mut self, now: Duration, service: &str, seen: BTreeMap<u16, Sighting>) {
        if let Some(host) = self.hosted.get_mut(service) {
            host.see(now, seen, &mut self.post);
        }
    }

    pub fn finished(&mut self, now: Duration, job: &Job, result: Result<(), String>) {
        if let Some(host) = self.hosted.get_mut(&job.service) {
            host.finished(now, job, result, &mut self.post);
        }
    }

    /// Takes the endpoints that are in force here, or `None` if that is not known.
    pub fn routed(&mut self, service: &str, endpoints: Option<&[SocketAddr]>) {
        if let Some(host) = self.hosted.get_mut(service) {
            host.routes.in_force = endpoints.map_or(0, hash_of);
        }
    }

    pub fn tick(&mut self, now: Duration) {
        self.members.tick(now, &mut self.post);
        let roster = &self.members.roster;
        self.post.me = roster.me;
        if std::mem::replace(&mut self.revision, roster.revision) != roster.revision {
            self.owned.retain(|service, _| roster.owner(service) == roster.me.address);
        }
        for host in self.hosted.values_mut() {
            host.tick(now, roster, self.room, &mut self.post);
        }
        self.hear_itself(now);
        for owner in self.owned.values_mut() {
            owner.tick(now, &self.members.roster, &self.settings.planners, &mut self.post);
        }
        self.hear_itself(now);
        self.owned.retain(|_, owner| !owner.is_vacant());
        self.cards.retain(|_, (at, _)| *at + CARD_LIFE > now);
    }

    pub fn receive(&mut self, now: Duration, packet: &[u8]) {
        let Some(opened) = self.post.seal.open(packet) else { return };
        let understood = match Received::decode(&opened.message) {
            Some(Received::Swim(data)) if opened.addressed => {
                self.members.receive(now, data, &mut self.post)
            }
            Some(Received::Direct(from, message))
                if from.address != self.post.me.address
                    && opened.addressed != matches!(message, Message::Hello) =>
            {
                self.hear(now, from, message);
                true
            }
            _ => false,
        };
        self.post.seal.dropped.malformed += u64::from(!understood);
    }

    pub fn take_outputs(&mut self) -> Vec<Output> {
        std::mem::take(&mut self.post.outputs)
    }

    fn hear_itself(&mut self, now: Duration) {
        while let Some(message) = self.post.own.pop_front() {
            self.hear(now, self.post.me, message);
        }
    }

    fn hear(&mut self, now: Duration, from: Identity, message: Message) {
        match message {
            Message::Hello | Message::Welcome { .. } if !self.members.has_room_for(&from) => {}
            Message::Hello => self.members.welcome(&from, true, &mut self.post),
            Message::Welcome { outdo, answer } => {
                if answer {
                    self.members.welcome(&from, false, &mut self.post);
                }
                self.members.join(now, from, outdo, &mut self.post);
            }
            Message::Who => self.post.send(&from, Message::Card(self.card())),
            Message::Card(card) => drop(self.cards.insert(from.address, (now, card))),
            Message::ToOwner(service, message) => self.hear_as_owner(now, from, service, message),
            Message::FromOwner(service, message) => self.hear_owner(now, from, service, message),
        }
    }

    fn hear_as_owner(&mut self, now: Duration, from: Identity, service: String, message: ToOwner) {
        let roster = &self.members.roster;
        if !self.owned.contains_key(&service)
            && self.owned.len() < MAX_OWNED
            && roster.owner(&service) == roster.me.address
        {
            self.owned.insert(service.clone(), Owner::new(now, service.clone()));
        }
        let member = roster.get(&from.address).is_some();
        if let Some(owner) = self.owned.get_mut(&service).filter(|_| member) {
            owner.hear(now, from, message, roster, &mut self.post);
        }
    }

    fn hear_owner(&mut self, now: Duration, from: Identity, service: String, message: FromOwner) {
        if self.members.roster.owner(&service) != from.address {
            return;
        }
        let (standing, post) = (self.members.roster.standing(), &mut self.post);
        match (message, self.hosted.get_mut(&service)) {
            (FromOwner::Poll { round }, host) => {
                if let Some(replicas) = host.map_or(Some(0), |host| host.count())
                    && standing != Standing::Minority
                    && self.promises.make(now, &service, &from, round)
                {
                    post.send(&from, Message::ToOwner(service, ToOwner::Vote { round, replicas }));
                }
            }
            (FromOwner::Order(order), Some(host)) => {
                let bound = self.promises.binds(now, &service, &from, order.round);
                if bound && standing == Standing::Majority {
                    host.obey(now, &from, order, post);
                }
            }
            (FromOwner::Digest { summary, routed }, Some(host)) => {
                host.digest(now, summary, routed)
            }
            (FromOwner::Endpoints(page), Some(host)) => host.page(page, post),
            (FromOwner::Missed, Some(_)) => {}
            (_, None) => post.send(&from, Message::ToOwner(service, ToOwner::Gone)),
        }
    }

    fn card(&self) -> Card {
        let mut services: Vec<Held> = self.hosted.values().map(Host::held).collect();
        services.sort_by_key(|held| held.replicas == 0);
        let mut bytes = 0;
        services.retain(|held| {
            bytes += held.name.len() + 4;
            bytes <= CARD_BYTES
        });
        let more = (self.hosted.len() - services.len()) as u32;
        Card { host: self.settings.host.clone(), room: self.room, services, more }
    }

    /// Asks each member whose card is not at hand. The answers show in [`Self::members`].
    pub fn ask_around(&mut self, now: Duration) {
        let fresh = |(at, _): &(Duration, Card)| now < *at + CARD_LIFE / 5;
        for member in self.members.roster.all() {
            if !self.cards.get(&member.address).is_some_and(fresh) {
                self.post.send(member, Message::Who);
            }
        }
        self.hear_itself(now);
    }

    /// This node comes first.
    pub fn members(&self) -> impl Iterator<Item = MemberView> {
        self.members.roster.all().map(|member| MemberView {
            id: member.id.to_string(),
            address: member.address,
            card: self.cards.get(&member.address).map(|(_, card)| card.clone()),
        })
    }

    pub fn member_count(&self) -> usize {
        self.members.roster.count()
    }

    pub fn services(&self, now: Duration) -> impl Iterator<Item = ServiceView> {
        self.hosted.values().map(move |host| host.view(now, &self.members.roster))
    }

    pub fn standing(&self) -> Standing {
        self.members.roster.standing()
    }

    pub fn dropped(&self) -> Dropped {
        self.post.seal.dropped
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::network::{Network, address};

    #[test]
    fn a_full_node_welcomes_only_its_members() {
        let keys = Keys::parse(&Keys::encode(&[1; 32])).unwrap();
        let mut network = Network::new(NonZero::<u32>::MIN, keys, 1);
        network.start(0);
        let mut peer = network.machines[0].peer.take().unwrap();
        let me = peer.post.me;
        let node = |at| Identity { address: address(at), ..me };
        (1..crate::MAX_MEMBERS as usize).for_each(|at| peer.members.roster.up(node(at)));
        let answers = [4999, 5000].map(|at| {
            peer.hear(Duration::ZERO, node(at), Message::Hello);
            peer.take_outputs().len()
        });
        assert_eq!(answers, [1, 0]);
    }
}
