//! Agents that find each other by gossip, and agree on where each service's replicas run.
//!
//! ```text
//! host --report--> owner --poll--> every member
//!   ^                |  <--vote--
//!   +-----order------+   (once a majority of `size` has voted)
//! ```
//!
//! A [`Peer`] is one node. It reads no clock and has no socket: the daemon and the in-memory
//! [`Network`](network::Network) give it the time and packets, and carry out its [`Output`].

mod host;
mod keys;
mod members;
mod message;
pub mod network;
mod output;
mod owner;
mod peer;
mod report;
mod roster;
mod seal;
mod view;

pub use host::{Duty, Role, Sighting};
pub use keys::{KEY_BYTES, KeyError, Keys};
pub use members::{MAX_MEMBERS, NodeId};
pub use message::{Card, Held, Summary, Trouble};
pub use output::{Job, Note, Output, Task};
pub use owner::Planners;
pub use peer::{Peer, Settings, TICK};
pub use report::{MAX_PER_NODE, Room, Terms};
pub use roster::Standing;
pub use seal::{Dropped, MAX_PACKET};
pub use view::{MemberView, ServiceView, Stage};
