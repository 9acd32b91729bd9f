//! Everything that touches the kernel: probes, cgroups, the shaper, and the journal that undoes our writes.

pub mod cgroup;
mod claim;
mod error;
pub mod file;
mod journal;
mod listeners;
mod lock;
mod machine;
mod namespace;
pub mod priority;
pub mod privileges;
pub mod probes;
pub mod resident;
pub mod shaper;
pub mod shelter;

pub use claim::{Claim, Part, Restored, recover, restore_all};
pub use error::{Error, Result};
pub use journal::{Journal, Pledge};
pub use listeners::{Listener, listeners};
pub use machine::{Linux, Machine};
