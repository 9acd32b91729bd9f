//! Finds the level of the tree at which a service meets the work that competes with it.

use super::{Cgroup, Gauges, usage};
use std::path::Path;
use std::time::Duration;

#[derive(Debug, Default)]
pub struct Lineage {
    /// The CPU used by the cgroup, by its parent, and so on up to the root, when last looked at.
    used: Vec<Duration>,
}

impl Lineage {
    /// How many levels up is the cgroup whose siblings have used the most CPU since the last
    /// call, and its name. Weight counts only among siblings, so that is where it would help.
    pub fn busiest_level(&mut self, cgroup: &Cgroup) -> Option<(usize, String)> {
        let names: Vec<_> = Path::new(&cgroup.name).ancestors().collect();
        let used = cgroup
            .folder
            .ancestors()
            .take(names.len())
            .map(|folder| usage(folder, &mut Gauges::default()).ok());
        let before = std::mem::replace(&mut self.used, used.collect::<Option<_>>()?);
        let spent: Vec<_> =
            self.used.iter().zip(before).map(|(now, then)| now.saturating_sub(then)).collect();
        let by_siblings = spent.array_windows().map(|[own, parent]| parent.saturating_sub(*own));
        let (level, _) = by_siblings.enumerate().max_by_key(|(_, spent)| *spent)?;
        Some((level, names[level].display().to_string()))
    }
}
