//! Pods come and go, and share one template. So a workload's container is advised as one service.

use crate::history::{Point, Profile, Sums};
use std::collections::BTreeMap;
use trimtab_control::Selector;

/// Each service's sums. A workload's are those of whichever pod was the busiest at each time.
pub fn totals(all: Vec<(&Profile, Vec<Point>)>) -> Vec<(Profile, Sums)> {
    let (mut totals, mut workloads) = (Vec::new(), BTreeMap::new());
    for (profile, points) in all {
        let Selector::Pod(name) = &profile.selector else {
            totals.push((profile.clone(), Point::total(&points)));
            continue;
        };
        let (_, of_all) = workloads.entry(name).or_insert((profile, Vec::new()));
        of_all.extend(points);
    }
    let advised = |(name, (profile, mut points)): (&String, (&Profile, Vec<Point>))| {
        let peak_working_set_kib = Point::total(&points).peak_working_set_kib;
        points.sort_by(|a, b| a.at.cmp(&b.at).then(b.sums.used().0.total_cmp(&a.sums.used().0)));
        points.dedup_by_key(|point| point.at);
        let mut sums = Point::total(&points);
        sums.peak_working_set_kib = peak_working_set_kib;
        (Profile { name: name.clone(), ..profile.clone() }, sums)
    };
    totals.extend(workloads.into_iter().map(advised));
    totals
}
