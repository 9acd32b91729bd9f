//! The safety rules. Every proposal passes through here, and nothing else can make a command.

mod cpu;
mod dial;
mod knobs;
mod memory;

pub use cpu::{Bounds, Guard, MAX_BOOST};
pub use knobs::Dials;

use crate::knob::{Amount, Knob};
use crate::node::ServiceId;
use crate::reason::Motive;
use crate::setting::CpuSetting;
use crate::trail::Change;
use crate::units::Bytes;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A raise that has stood this long on a healthy service is no longer on trial.
const PROVEN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    #[default]
    Observe,
    GrowOnly,
    Enforce,
}

impl Mode {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Observe => "observe",
            Self::GrowOnly => "grow-only",
            Self::Enforce => "enforce",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Set(CpuSetting),
    /// Puts back the original CPU setting, wherever the value is still ours.
    Release,
    Turn(Knob, Amount),
    /// Puts back a knob's original, if the value is still ours.
    Return(Knob),
    Reclaim(Bytes),
}

/// A change, and the action that makes it.
pub type Move = (Action, Change, Motive);

/// Cannot be made outside this crate.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Command {
    pub service: ServiceId,
    pub action: Action,
    pub motive: Motive,
}

/// What became of a CPU command. A knob that cannot be written is absent from the next reading.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done,
    Failed(String),
}
