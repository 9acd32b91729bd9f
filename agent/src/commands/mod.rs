//! Each command but `run`.

pub mod check;
pub mod demo;
pub mod doctor;
pub mod restore;
pub mod sim;
pub mod status;
