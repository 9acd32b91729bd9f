//! The agent: its commands, its config and the daemon's loop. The benchmarks use it as a library.

mod cli;
mod commands;
pub mod config;
pub mod daemon;
pub mod fleet;
mod foresight;
pub mod history;
mod kubernetes;
mod logging;
mod metrics;
pub mod plot;
mod record;
pub mod table;

pub use cli::Cli;
pub use record::record;
