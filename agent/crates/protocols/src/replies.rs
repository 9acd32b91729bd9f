//! What the server's events do, on a connection that answers in order or by turns.

use crate::connection::{Connection, Host, Sample};
use crate::grammar::{http1, tls};
use crate::reader::{Class, Event};
use crate::streams::Pace;
use bytemuck::Zeroable;
use trimtab_abi::{Count, Protocol};

/// After this much silence, more output is the server's own news and not the same reply.
const TURN_OVER_US: u32 = 2_000_000;
/// A session ticket's record is no larger than this.
const TICKET_BYTES: u64 = 512;
/// The sizes of a record that holds only HTTP/2's opening settings, and no HTTP/1 reply.
const SETTINGS_BYTES: core::ops::RangeInclusive<u64> = 25..=73;

impl Connection {
    #[inline(always)]
    pub(crate) fn reply_event(&mut self, event: Event, host: &mut impl Host) {
        if self.protocol.timed_by_turn() {
            self.reply_by_turn(event, host);
        } else if event == Event::Interim {
            if self.expecting_since_us != 0 {
                self.expected_us = host.now_us().wrapping_sub(self.expecting_since_us);
            }
        } else if event != Event::End && self.protocol != Protocol::MultiplexedTls {
            self.reply_in_order(event, host);
        }
    }

    /// Pairs a reply, or a piece of one, with the oldest request.
    #[inline(always)]
    pub(crate) fn reply_in_order(&mut self, event: Event, host: &mut impl Host) {
        let is_piece = matches!(event, Event::Trickle | Event::Bulk);
        let Some((kind, start_us)) = self.pending.front() else {
            if !is_piece && self.protocol == Protocol::Http1 && http1::uploading(&self.requests) {
                self.answered_early = true;
                host.count(if event == Event::Failure { Count::Errors } else { Count::Untimed });
            }
            return;
        };
        if kind.class == Class::Timed {
            let age_us = host.now_us().wrapping_sub(start_us);
            if !self.pace.begun() {
                self.settle(host);
            }
            if is_piece && !self.pace.note(event, age_us) {
                return;
            }
            let stream = is_piece || self.pace.outlasted(age_us);
            self.conclude(if stream { Event::Stream } else { event }, age_us, host);
            self.pace = Pace::zeroed();
        } else if is_piece {
            return;
        }
        self.pending.pop();
        if self.protocol == Protocol::Http1 && host.rules().notes.http_port != self.port {
            host.rules_mut().notes.http_port = self.port;
        }
    }

    /// Nothing marks a reply's end. So its first piece makes a sample, and later ones move it.
    #[inline(always)]
    fn reply_by_turn(&mut self, event: Event, host: &mut impl Host) {
        let opening = self.protocol == Protocol::Tls && self.greeted && self.arrivals == 1;
        if opening && SETTINGS_BYTES.contains(&self.replies.size) && self.may_multiplex(host) {
            return self.give_up_on_tls(host);
        }
        let now_us = host.now_us();
        if let Some((kind, start_us)) = self.pending.front() {
            self.pending.pop();
            if kind.class != Class::Timed {
                return;
            }
            self.settle(host);
            (self.sample, self.sample_start_us) = (Sample::Held, start_us);
            self.pace = Pace::zeroed();
        } else if self.sample == Sample::Revisable {
            if now_us.wrapping_sub(self.sample_start_us).wrapping_sub(self.sample_us) > TURN_OVER_US
            {
                return self.sample = Sample::Final;
            }
            host.counters().retract_latency(self.sample_us);
        } else if self.sample == Sample::Final {
            return;
        }
        self.sample_us = now_us.wrapping_sub(self.sample_start_us);
        let may_be_ticket = opening
            && self.requests.has(tls::TICKETS)
            && self.sample == Sample::Held
            && self.replies.size <= TICKET_BYTES;
        if event == Event::Failure || self.pace.note(event, self.sample_us) {
            host.count(if event == Event::Failure { Count::Errors } else { Count::Streams });
            self.sample = Sample::Final;
        } else if !may_be_ticket {
            host.counters().record_latency(self.sample_us);
            self.sample = Sample::Revisable;
        }
    }

    /// Ends the last turn: a sample that was held was the reply after all.
    #[inline(always)]
    pub(crate) fn release_sample(&mut self, host: &mut impl Host) {
        if self.sample == Sample::Held {
            host.counters().record_latency(self.sample_us);
        }
        self.sample = Sample::Final;
    }
}
