//! The latest report from each node, and what they add up to.

use crate::members::Identity;
use crate::report::{Rates, Report, Terms, Usage};
use crate::roster::Roster;
use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;
use trimtab_control::plan::Health;
use trimtab_control::{Cores, Sample};

/// How long after an order its node may be silent, before the order is taken to be lost.
const AWAITED: Duration = Duration::from_secs(10);

/// How long a report stands, from a node that sends one so often.
pub fn life(pace: Duration) -> Duration {
    3 * pace + Duration::from_millis(500)
}

pub struct Entry {
    pub from: Identity,
    pub report: Report,
    /// Its report has expired, but it is still a member. Its replicas count, and its load does not.
    pub silent: bool,
    /// A higher count that it has been ordered to, and may have reached unheard, and until when.
    pub ordered: Option<(u32, Duration)>,
    at: Duration,
    /// The sum of its rates since the last plan, and how many that is.
    gathered: (Rates, f64),
}

#[derive(Default)]
pub struct Ledger(pub BTreeMap<SocketAddr, Entry>);

/// All that is measured, over every node.
#[derive(Default)]
pub struct Total {
    pub usage: Usage,
    pub recent: Sample,
    /// The ready replicas that it covers.
    pub measured: u32,
}

impl Ledger {
    /// False for a report that a later one has overtaken.
    pub fn take(&mut self, now: Duration, from: Identity, report: Report) -> bool {
        let before = self.0.get(&from.address).filter(|entry| entry.from.run == from.run);
        if before.is_some_and(|entry| entry.report.stamp > report.stamp) {
            return false;
        }
        let mut gathered = before.map_or_default(|entry| entry.gathered);
        if let Some(usage) = &report.usage {
            gathered.0.add(usage.rates, 1.0);
            gathered.1 += 1.0;
        }
        let pending = |(count, _): &(u32, _)| (report.replicas + 1..=report.most).contains(count);
        let ordered = before.and_then(|entry| entry.ordered).filter(pending);
        let entry = Entry { from, report, silent: false, ordered, at: now, gathered };
        self.0.insert(from.address, entry);
        true
    }

    pub fn expire(&mut self, now: Duration, roster: &Roster) {
        self.0.retain(|address, entry| {
            entry.silent = now > entry.at + life(entry.report.pace);
            entry.ordered.take_if(|(_, until)| *until < now);
            // A balancer that is silent may still send traffic by its last list.
            let Report { replicas, routes, .. } = entry.report;
            let holds = replicas > 0 || routes.is_some() || entry.ordered.is_some();
            !entry.silent || holds && roster.get(address).is_some()
        });
    }

    /// Until the node says otherwise, no other is ordered in its place.
    pub fn order(&mut self, now: Duration, address: &SocketAddr, count: u32) {
        if let Some(entry) = self.0.get_mut(address).filter(|it| it.report.would.is_none()) {
            entry.ordered = (count > entry.report.replicas).then_some((count, now + AWAITED));
        }
    }

    pub fn reports(&self) -> impl Iterator<Item = &Report> {
        self.0.values().map(|entry| &entry.report)
    }

    /// No node acts, so those that observe are told what they would do. Otherwise they stay as
    /// they are.
    pub fn is_rehearsal(&self) -> bool {
        self.reports().all(|report| report.would.is_some() || report.least == report.most)
    }

    /// The configs that count. A node that observes has no say in what others do.
    pub fn terms(&self) -> impl Iterator<Item = &Terms> {
        let rehearsal = self.is_rehearsal();
        self.reports().filter(move |it| rehearsal || it.would.is_none()).map(|it| &it.terms)
    }

    pub fn heard(&self) -> impl Iterator<Item = &Entry> {
        self.0.values().filter(|entry| !entry.silent)
    }

    pub fn count(&self) -> u32 {
        self.reports().map(|report| report.replicas).sum()
    }

    pub fn count_at(&self, address: &SocketAddr) -> u32 {
        self.0.get(address).map_or(0, |entry| entry.report.replicas)
    }

    pub fn ready(&self) -> u32 {
        self.reports().map(Report::ready).sum()
    }

    pub fn silent(&self) -> u32 {
        self.count() - self.heard().map(|entry| entry.report.replicas).sum::<u32>()
    }

    pub fn endpoints(&self) -> Vec<SocketAddr> {
        Vec::from_iter(self.reports().flat_map(Report::endpoints).collect::<BTreeSet<_>>())
    }

    /// Rates are each node's mean since they were last forgotten, or else its latest.
    pub fn total(&self) -> Total {
        let mut total = Total::default();
        for Entry { report, gathered: (sum, count), .. } in self.heard() {
            let Some(usage) = &report.usage else { continue };
            let (rates, share) =
                if *count > 0.0 { (*sum, 1.0 / count) } else { (usage.rates, 1.0) };
            let all = &mut total.usage;
            all.rates.add(rates, share);
            all.worsen(usage.health());
            usage.spread.into_iter().for_each(|spread| all.widen(spread));
            all.limits.0 += usage.limits.0;
            all.ceiling = Cores(all.ceiling.0.max(usage.ceiling.0));
            usage.latency.add_to(&mut total.recent);
            total.measured += report.ready();
        }
        // Those that are not measured are taken to carry as much as those that are.
        let unseen = self.ready() - total.measured;
        if unseen > 0 {
            let (rates, each) = (total.usage.rates, 1.0 / f64::from(total.measured.max(1)));
            total.usage.rates.add(rates, f64::from(unseen) * each);
            total.usage.worsen(Health::Unknown);
        }
        total
    }

    pub fn forget_rates(&mut self) {
        self.0.values_mut().for_each(|entry| entry.gathered = Default::default());
    }
}
