//! The part of the member that owns a service: it hears reports, decides, and gives orders.

mod ballot;
mod decider;
mod layout;
mod ledger;

pub use ballot::Promises;
pub use ledger::life;

use crate::host::hash_of;
use crate::members::Identity;
use crate::message::{FromOwner, Message, Order, PAGE, Page, Post, ToOwner};
use crate::report::Report;
use crate::roster::{Roster, Standing};
use ballot::Ballot;
use decider::Decider;
use ledger::Ledger;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use trimtab_control::plan::Planner;

/// Makes the planner of the policy with such a name.
pub type Planners = Arc<dyn Fn(&str) -> Option<Box<dyn Planner>> + Send + Sync>;

/// A new owner first lets the member list settle, and reports come in.
const NEW: Duration = Duration::from_millis(1500);
const REPEAT: Duration = Duration::from_millis(300);
const SECOND: Duration = Duration::from_secs(1);

pub struct Owner {
    service: String,
    from: Duration,
    ledger: Ledger,
    ballot: Ballot,
    decider: Decider,
    /// The ready endpoints and their hash, once every member has been counted.
    routes: Option<(Vec<SocketAddr>, u64)>,
    next_orders: Duration,
    next_call: Duration,
    next_decision: Duration,
}

impl Owner {
    pub fn new(now: Duration, service: String) -> Self {
        let (ledger, ballot, decider, routes, zero) = Default::default();
        let (from, next_orders, next_call, next_decision) = (now + NEW, zero, zero, zero);
        Self {
            service,
            from,
            ledger,
            ballot,
            decider,
            routes,
            next_orders,
            next_call,
            next_decision,
        }
    }

    pub fn is_vacant(&self) -> bool {
        self.ledger.0.is_empty()
    }

    pub fn hear(
        &mut self,
        now: Duration,
        from: Identity,
        message: ToOwner,
        roster: &Roster,
        post: &mut Post,
    ) {
        match message {
            ToOwner::Report(report) => self.take(now, from, *report, post),
            ToOwner::Gone => drop(self.ledger.0.remove(&from.address)),
            ToOwner::Vote { round, replicas } => {
                let known = replicas == self.ledger.count_at(&from.address);
                self.ballot.vote(from.address, round, known, roster);
            }
        }
    }

    fn take(&mut self, now: Duration, from: Identity, report: Report, post: &mut Post) {
        let before = self.ledger.0.get(&from.address).map(|entry| &entry.report);
        let presses = report.presses() && !before.is_some_and(Report::presses);
        let facts = |it: &Report| (it.replicas, it.ready(), it.least, it.most);
        let news = presses || before.map(facts) != Some(facts(&report));
        let (stamp, has) = (report.stamp, report.routes);
        if !self.ledger.take(now, from, report) {
            return;
        }
        if presses {
            self.decider.hurry();
        }
        if news {
            self.next_decision = now;
        }
        let Some((endpoints, list)) = &self.routes else { return };
        let everywhere = self.ledger.reports().all(|it| it.routes.is_none_or(|has| has == *list));
        let routed = (everywhere && self.ledger.endpoints() == *endpoints).then_some(stamp);
        self.send(&from, FromOwner::Digest { summary: self.decider.summary.clone(), routed }, post);
        if has.is_some_and(|has| has != *list) {
            self.send_routes(&from, post);
        }
    }

    pub fn tick(&mut self, now: Duration, roster: &Roster, planners: &Planners, post: &mut Post) {
        let before = self.ledger.count();
        self.ledger.expire(now, roster);
        if self.ledger.count() < before {
            self.decider.hold(now, self.decider.summary.wanted);
            self.next_decision = now;
        }
        if roster.standing() == Standing::Minority {
            // What it knew, and what it meant to do, may be overtaken on the other side.
            let ledger = std::mem::take(&mut self.ledger);
            *self = Self { ledger, ..Self::new(now, self.service.clone()) };
        }
        if now < self.from {
            return;
        }
        self.ballot.follow(now, roster);
        if self.routes.is_none() && self.ballot.is_counted() {
            let known = self.ledger.reports().map(|report| report.known).max();
            self.decider.hold(now, known.unwrap_or(0));
        }
        if (self.routes.is_some() || self.ballot.is_counted()) && now >= self.next_decision {
            self.next_decision = now + SECOND / 2;
            self.route(now, post);
            self.decider.decide(now, &mut self.ledger, planners);
        }
        self.carry_out(now, roster, post);
        self.call_the_silent(now, post);
    }

    fn route(&mut self, now: Duration, post: &mut Post) {
        let endpoints = self.ledger.endpoints();
        if self.routes.as_ref().is_some_and(|(before, _)| *before == endpoints) {
            return;
        }
        let list = hash_of(&endpoints);
        self.routes = Some((endpoints, list));
        self.decider.load_moves(now);
        for entry in self.ledger.heard().filter(|entry| entry.report.routes.is_some()) {
            self.send_routes(&entry.from, post);
        }
    }

    /// An empty list has no page, so the last one stands: its replicas may have lost only their
    /// agents, and no traffic is better off with none.
    fn send_routes(&self, to: &Identity, post: &mut Post) {
        let Some((all, list)) = &self.routes else { return };
        for page in all.chunks(PAGE) {
            let page = Page { list: *list, length: all.len() as u32, endpoints: page.into() };
            self.send(to, FromOwner::Endpoints(page), post);
        }
    }

    /// The nodes whose count should change now. Nothing stops until all that is to start is ready.
    fn changes(&self) -> Vec<(SocketAddr, u32)> {
        let (wanted, rehearsal) = (&self.decider.wanted, self.ledger.is_rehearsal());
        let report = |at| self.ledger.0.get(at).filter(|it| !it.silent).map(|it| &it.report);
        let each = || wanted.iter().filter_map(|(at, count)| Some((*at, *count, report(at)?)));
        let filled = each().all(|(_, count, report)| report.ready() >= count);
        let differs = |(_, count, report): &(_, u32, &Report)| match report.would {
            Some(would) => rehearsal && would != *count,
            None => *count > report.replicas || *count < report.replicas && filled,
        };
        each().filter(differs).map(|(at, count, _)| (at, count)).collect()
    }

    fn carry_out(&mut self, now: Duration, roster: &Roster, post: &mut Post) {
        let frozen = roster.standing() != Standing::Majority;
        let changes = if frozen { Vec::new() } else { self.changes() };
        if changes.is_empty() && self.ballot.is_counted() {
            return;
        }
        let needed: Vec<_> = changes.iter().map(|(address, _)| *address).collect();
        for member in self.ballot.ask(now, roster, &needed) {
            self.send(&member, FromOwner::Poll { round: self.ballot.round }, post);
        }
        if !self.ballot.is_counted()
            || !self.ballot.is_carried(now, roster)
            || now < self.next_orders
        {
            return;
        }
        let why = self.decider.why.map_or_default(|why| why.to_string());
        for (address, replicas) in changes {
            let entry = self.ledger.0.get(&address).filter(|_| self.ballot.has_voted(&address));
            let Some(to) = entry.map(|entry| entry.from) else { continue };
            let (round, evidence) = (self.ballot.round, self.decider.evidence);
            self.send(
                &to,
                FromOwner::Order(Order { round, replicas, why: why.clone(), evidence }),
                post,
            );
            self.ledger.order(now, &address, replicas);
            self.next_orders = now + REPEAT;
        }
    }

    /// A node whose config has lost the service says so, and is then not waited for.
    fn call_the_silent(&mut self, now: Duration, post: &mut Post) {
        if now >= self.next_call {
            self.next_call = now + SECOND;
            for entry in self.ledger.0.values().filter(|entry| entry.silent) {
                self.send(&entry.from, FromOwner::Missed, post);
            }
        }
    }

    fn send(&self, to: &Identity, message: FromOwner, post: &mut Post) {
        post.send(to, Message::FromOwner(self.service.clone(), message));
    }
}
