//! Memory, bandwidth and disks, and services that systemd or Docker manages.

mod files;
mod guest;
mod long;
mod managers;
mod qdiscs;
