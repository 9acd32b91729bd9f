//! What peers say to each other, in postcard. None of it can name a program, a unit or a file.
//!
//! A later release may add variants, and fields at the end of a message. Anything else needs a new
//! version of the envelope.

use crate::members::{Identity, MAX_MEMBERS};
use crate::output::Output;
use crate::report::{MAX_PER_NODE, Report, Room};
use crate::seal::{MAX_MESSAGE, Seal};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;
use trimtab_control::{Cores, Evidence, Millis};

/// The first byte of a message says whether the rest is foca's or ours.
const SWIM: u8 = 0;
const DIRECT: u8 = 1;
/// Endpoints in one message.
pub const PAGE: usize = 48;
/// An answer names its service too, and must still fit in a packet.
const MAX_NAME_BYTES: usize = 256;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Message {
    Hello,
    /// `outdo` is a generation held at the recipient's address that is dead, or another run's.
    Welcome {
        outdo: Option<u32>,
        answer: bool,
    },
    Who,
    Card(Card),
    ToOwner(String, ToOwner),
    FromOwner(String, FromOwner),
}

/// These two are about the service that is named with them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToOwner {
    Report(Box<Report>),
    Vote {
        round: u64,
        replicas: u32,
    },
    /// The sender's config does not have the service.
    Gone,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FromOwner {
    Poll {
        round: u64,
    },
    Order(Order),
    /// The answer to a report. `routed` says that every balancer has the endpoints as they stood
    /// after the report with that stamp.
    Digest {
        summary: Summary,
        routed: Option<Duration>,
    },
    Endpoints(Page),
    /// The recipient's reports have stopped.
    Missed,
}

/// It gives a count and not a step, so to hear it twice does no harm.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    pub round: u64,
    pub replicas: u32,
    pub why: String,
    pub evidence: Evidence,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Page {
    /// A hash of the whole list, and its length.
    pub list: u64,
    pub length: u32,
    pub endpoints: Vec<SocketAddr>,
}

/// A service over all nodes, as its owner sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// Ready or starting.
    pub replicas: u32,
    pub ready: u32,
    pub wanted: u32,
    pub requests_per_second: f64,
    pub used_cores: Cores,
    /// The target's statistic over the last 5 s, from the sum of all replicas' histograms.
    pub latency_ms: Option<Millis>,
    /// That, as a multiple of the target.
    pub compliance: Option<f64>,
    /// The plan keeps each replica's limit at or above this.
    pub reserve_cores: Option<Cores>,
    pub trouble: Option<Trouble>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "lowercase")]
pub enum Trouble {
    #[error(
        "its load is uneven: one replica gets {most:.0} requests a second and another {least:.0}, so no more start; clients may be pinned"
    )]
    Uneven { least: f64, most: f64 },
    #[error("nothing is heard of {replicas} of its replicas, so none stops")]
    Silent { replicas: u32 },
    #[error("it needs more replicas than its bounds and its nodes' spare CPU allow")]
    Full,
}

/// A node, for `trimtab peers`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    pub host: String,
    pub room: Room,
    pub services: Vec<Held>,
    /// Services that did not fit in the message.
    pub more: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Held {
    pub name: String,
    pub replicas: u32,
    pub ready: u32,
}

pub enum Received<'a> {
    Swim(&'a [u8]),
    Direct(Identity, Message),
}

impl<'a> Received<'a> {
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        match bytes.split_first()? {
            (&SWIM, data) => Some(Self::Swim(data)),
            (&DIRECT, data) => {
                let (from, message): (_, Message) = postcard::from_bytes(data).ok()?;
                message.is_sound().then_some(Self::Direct(from, message))
            }
            _ => None,
        }
    }
}

impl Message {
    fn is_sound(&self) -> bool {
        match self {
            Self::ToOwner(name, _) | Self::FromOwner(name, _) if name.len() > MAX_NAME_BYTES => {
                false
            }
            Self::FromOwner(_, FromOwner::Endpoints(page)) => {
                page.length <= MAX_MEMBERS * MAX_PER_NODE
            }
            Self::ToOwner(_, ToOwner::Report(report)) => report.is_sound(),
            Self::FromOwner(_, FromOwner::Digest { summary, .. }) => {
                summary.reserve_cores.is_none_or(|cores| crate::report::is_amount(cores.0))
            }
            _ => true,
        }
    }
}

/// All that leaves a peer.
pub struct Post {
    pub seal: Seal,
    pub outputs: Vec<Output>,
    /// What it has sent to itself.
    pub own: VecDeque<Message>,
    pub me: Identity,
}

impl Post {
    pub fn send(&mut self, to: &Identity, message: Message) {
        if to.address == self.me.address {
            self.own.push_back(message);
        } else if let Ok(bytes) = postcard::to_vec(&(DIRECT, self.me, message)) {
            self.seal_and_send(to, &bytes);
        }
    }

    pub fn send_swim(&mut self, to: &Identity, data: &[u8]) {
        self.seal_and_send(to, &[&[SWIM], data].concat());
    }

    fn seal_and_send(&mut self, to: &Identity, message: &[u8]) {
        debug_assert!(message.len() <= MAX_MESSAGE, "each kind of message is bounded");
        let packet = self.seal.close(to.run, message);
        self.outputs.extend(packet.map(|packet| Output::Send(to.address, packet)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_or_a_list_that_no_node_could_have_is_unsound() {
        let poll = |bytes| Message::FromOwner("n".repeat(bytes), FromOwner::Poll { round: 1 });
        let page = |length| {
            let page = Page { list: 1, length, endpoints: Vec::new() };
            Message::FromOwner("web".into(), FromOwner::Endpoints(page))
        };
        let messages = [poll(256), poll(1270), page(160_000), page(u32::MAX)];
        assert_eq!(messages.map(|it| it.is_sound()), [true, false, true, false]);
    }
}
