//! What the client's events do, on a connection that answers in order or by turns.

use crate::connection::{Connection, Host, Sample};
use crate::grammar::{http1, tls};
use crate::pending::Kind;
use crate::reader::{Class, Event};
use trimtab_abi::{Count, Protocol};

/// Health checks that come faster than this each second are load, and are timed.
const MAX_CHECKS: u32 = 100;
/// Requests in one TLS record and the next are separate calls if this long passed between them.
const SEPARATE_US: u32 = 500;

impl Connection {
    #[inline(always)]
    pub(crate) fn request_event(&mut self, event: Event, host: &mut impl Host) {
        if self.protocol == Protocol::Tls {
            self.greeted |= event == Event::Hello;
            if self.request_shows_multiplexing(event, host) {
                self.give_up_on_tls(host);
            }
        }
        if self.protocol == Protocol::MultiplexedTls {
            if event != Event::Hello {
                host.count(Count::Untimed);
                host.counters().counts.saw(self.protocol);
            }
        } else if event == Event::Hello {
        } else if !self.protocol.timed_by_turn() || self.pending.is_empty() {
            self.release_sample(host);
            self.ask(host);
        }
    }

    #[inline(always)]
    fn ask(&mut self, host: &mut impl Host) {
        // The clock starts at a request's last byte, so a slow upload is not the server's time.
        // The wait for `100 Continue` is.
        let start_us = host.now_us().wrapping_sub(self.expected_us);
        (self.expecting_since_us, self.expected_us) = (0, 0);
        if core::mem::take(&mut self.answered_early) {
            return;
        }
        let class = match self.requests.class {
            Class::HealthCheck if checks_are_load(host) => Class::Timed,
            class => class,
        };
        let bodiless = self.protocol == Protocol::Http1 && self.requests.has(http1::BODILESS);
        if !self.pending.push(Kind { class, bodiless }, start_us) {
            let lost = self.abandon(host) + 1;
            return host.counters().counts.add(Count::Lost, lost);
        }
        match class {
            Class::Timed => self.arrive(host),
            Class::HealthCheck => host.count(Count::HealthChecks),
            Class::Excluded => host.count(Count::Excluded),
        }
    }

    #[inline(always)]
    pub(crate) fn note_expectation(&mut self, host: &mut impl Host) {
        let waits = http1::expects(&self.requests) && http1::uploading(&self.requests);
        if waits && self.expecting_since_us == 0 {
            self.expecting_since_us = host.now_us();
        }
    }

    /// Whether HTTP/2 inside this connection has not been ruled out.
    #[inline(always)]
    pub(crate) fn may_multiplex(&self, host: &impl Host) -> bool {
        (!self.greeted || self.requests.has(tls::OFFERS_HTTP2))
            && host.rules().pinned() != Protocol::Tls
    }

    /// TLS 1.3 hides which protocol the server picked, so this goes by what HTTP/2 cannot hide:
    /// tiny records of control frames, and requests that do not wait their turn.
    #[inline(always)]
    fn request_shows_multiplexing(&mut self, event: Event, host: &mut impl Host) -> bool {
        if !self.may_multiplex(host) {
            return false;
        }
        if self.requests.has(tls::ONLY_HTTP2)
            || !self.greeted && host.rules().notes.multiplexed_port == self.port
        {
            return true;
        }
        if event != Event::Trickle {
            return false;
        }
        let waited_us = self.pending.front().map(|(_, start)| host.now_us().wrapping_sub(start));
        if self.greeted {
            // The preface, and the acknowledgement of the server's settings, come early.
            self.arrivals <= 2 && matches!(self.requests.size, 25 | 26 | 33 | 40 | 41 | 48)
        } else {
            // A window update, a reset or a ping, under either version's overhead.
            matches!(self.requests.size, 30 | 34 | 37 | 41)
                || waited_us.is_some_and(|waited_us| waited_us > SEPARATE_US)
        }
    }

    #[inline(always)]
    pub(crate) fn give_up_on_tls(&mut self, host: &mut impl Host) {
        if self.sample == Sample::Revisable {
            host.counters().retract_latency(self.sample_us);
        }
        // Without a handshake the evidence is too weak to hold against other connections.
        if self.greeted {
            host.rules_mut().notes.multiplexed_port = self.port;
        }
        self.abandon(host);
        (self.protocol, self.sample) = (Protocol::MultiplexedTls, Sample::Final);
    }
}

#[inline(always)]
pub(crate) fn checks_are_load(host: &mut impl Host) -> bool {
    let second = host.now_us() >> 20;
    let notes = &mut host.rules_mut().notes;
    if notes.check_second != second {
        let adjacent = notes.check_second.wrapping_add(1) == second;
        notes.checks_before = if adjacent { notes.checks_now } else { 0 };
        (notes.check_second, notes.checks_now) = (second, 0);
    }
    notes.checks_now = notes.checks_now.wrapping_add(1);
    notes.checks_now.max(notes.checks_before) > MAX_CHECKS
}
