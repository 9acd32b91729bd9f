//! Tells the shaper's classifier which cgroups belong to which class.

use super::pod::Plain;
use super::{Probes, failed, program, refused};
use crate::error::Result;
use aya::programs::{ProgramFd, SchedClassifier};
use trimtab_abi::Lane;

const CLASSIFIER: &str = "trimtab_classify";

impl Probes {
    /// It is loaded when first wanted, so that a kernel without it loses only shaping.
    pub fn classifier(&mut self) -> Result<ProgramFd> {
        let classifier = program::<SchedClassifier>(&mut self.ebpf, CLASSIFIER)?;
        if classifier.fd().is_err() {
            classifier.load().map_err(refused("the kernel refused the classifier"))?;
        }
        let loaded = classifier.fd().map_err(failed(CLASSIFIER))?;
        loaded.try_clone().map_err(failed(CLASSIFIER))
    }

    pub fn set_lane(&mut self, cgroup_id: u64, lane: Lane) -> Result<()> {
        self.lanes.insert(&cgroup_id, &Plain(lane), 0).map_err(failed("cannot shape more cgroups"))
    }

    pub fn remove_lane(&mut self, cgroup_id: u64) {
        self.lanes.remove(&cgroup_id).ok();
    }
}
