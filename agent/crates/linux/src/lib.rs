//! Everything that touches the kernel: probes, cgroups, and the journal that undoes our writes.

pub mod cgroup;
mod claim;
mod error;
mod journal;
mod listeners;
pub mod privileges;
pub mod probes;

pub use claim::{Claim, Restored, recover, restore_all};
pub use error::{Error, Result};
pub use journal::Journal;
pub use listeners::{Listener, listeners};
