//! Finds requests and replies in TCP payloads, and times them.
//!
//! This runs inside the probes, and on the host under test. A [`Connection`] is fed segments.
//! Its two `Reader`s cut the bytes into tokens wherever the segments happen to end, and a grammar
//! for each protocol turns tokens into events. The connection pairs those into latency samples.
//!
//! The verifier shapes the style: state lives in map memory, loops have fixed bounds, nothing
//! can panic, and all is inlined into [`Connection::advance`].
#![no_std]

mod connection;
mod grammar;
mod pending;
mod reader;
mod replies;
mod requests;
mod sniff;
mod streams;
mod word;

pub use connection::{Connection, Direction, Host, Segment};
pub use reader::{WINDOW_BYTES, Window};
pub use streams::Streams;
