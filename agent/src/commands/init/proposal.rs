//! What `init` saw of each service, the target that follows from it, and the config that says so.

use crate::cli::Results;
use crate::daemon::feed::Period;
use crate::table::{percent, printable};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use trimtab_control::{Cores, Millis, Selector};

/// The target is this many times the latency seen, since a few seconds miss the busy hour.
const MARGIN: f64 = 3.0;
/// Round figures to choose from. Below the first, one late wakeup of a thread would be a breach.
const TARGETS_MS: [u32; 13] =
    [5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 60_000];
const GUESS: &str = "p90 < 200ms";
/// The agent judges on 30 s of samples. At this rate it has three times what a p99 needs.
const P99_RATE: f64 = 10.0;
const FEWEST_SAMPLES: f64 = 10.0;

#[derive(Serialize)]
pub struct Proposal {
    watched_seconds: u64,
    pub services: Vec<Candidate>,
    /// By the reason.
    left_out: BTreeMap<&'static str, Vec<Selector>>,
}

#[derive(Serialize)]
pub struct Candidate {
    pub name: String,
    selector: Selector,
    pub cgroup: String,
    ports: BTreeSet<u16>,
    slo: String,
    seen: Seen,
}

#[derive(Default, Serialize)]
pub struct Seen {
    protocol: Option<String>,
    requests_per_second: f64,
    timed_share: Option<f64>,
    used_cores: Cores,
    percentile: u8,
    /// Absent with too few samples.
    latency_ms: Option<Millis>,
}

impl Seen {
    pub fn of(Period { report, tally, .. }: &Period) -> Self {
        let (latency, seconds) = (&tally.sample.latency, tally.sample.seconds().max(1.0));
        let percentile = if latency.count() >= P99_RATE * seconds.max(10.0) { 99 } else { 90 };
        let enough = latency.count() >= FEWEST_SAMPLES;
        Self {
            protocol: report.traffic.protocols.first().cloned(),
            requests_per_second: latency.count() / seconds,
            timed_share: report.traffic.timed_share,
            used_cores: tally.sample.used(),
            percentile,
            latency_ms: latency.percentile(percentile.into()).filter(|_| enough),
        }
    }

    fn target(&self) -> Option<String> {
        let wanted = MARGIN * self.latency_ms?.0;
        let round = TARGETS_MS.into_iter().find(|ms| f64::from(*ms) >= wanted).unwrap_or(60_000);
        Some(format!("p{} < {round}ms", self.percentile))
    }
}

impl Candidate {
    pub fn new(name: String, selector: Selector, cgroup: String, ports: BTreeSet<u16>) -> Self {
        Self { name, selector, cgroup, ports, slo: GUESS.into(), seen: Seen::default() }
    }

    pub fn judge(&mut self, seen: Seen) {
        (self.slo, self.seen) = (seen.target().unwrap_or(GUESS.into()), seen);
    }

    fn table(&self) -> String {
        let Seen { requests_per_second: rate, used_cores, percentile, .. } = self.seen;
        let ports: Vec<_> = self.ports.iter().map(u16::to_string).collect();
        let protocol = self.seen.protocol.as_deref().unwrap_or("nothing seen");
        let mut notes =
            format!("# Listens on {} ({protocol}), and used {used_cores}.\n", ports.join(", "));
        notes += &match self.seen.latency_ms {
            Some(seen) => {
                format!("# Its p{percentile} was {seen}, at {rate:.1} requests a second.\n")
            }
            None => "# Too few requests were timed, so this target is a guess.\n".into(),
        };
        if let Some(timed) = self.seen.timed_share.filter(|timed| *timed < 0.9) {
            notes += &format!("# Only {} of its traffic can be timed.\n", percent(timed));
        }
        let key = match self.selector {
            Selector::Unit(_) => "unit",
            Selector::Container(_) | Selector::Pod(_) => "container",
            Selector::Cgroup(_) => "cgroup",
        };
        let [name, value, slo] = [&self.name, self.selector.text(), &self.slo].map(quoted);
        format!(
            "{notes}[[service]]\nname = {name}\n{key} = {value}\nslo = {slo}\nmode = \"observe\"\noptional = true\n"
        )
    }
}

impl Proposal {
    pub fn new(watched_seconds: u64) -> Self {
        Self { watched_seconds, services: Vec::new(), left_out: BTreeMap::new() }
    }

    pub fn leave_out(&mut self, why: &'static str, selector: Selector) {
        self.left_out.entry(why).or_default().push(selector);
    }
}

impl Results for Proposal {
    fn text(&self) -> String {
        let mut parts = vec![match self.services.is_empty() {
            true => "# `trimtab init` found no service to add. It looks at systemd's units, and at Docker's\n\
                     # and Podman's containers; name anything else by its cgroup.\n"
                .into(),
            false => format!(
                "# Proposed by `trimtab init`, from {} s of watching.\n\
                 # Each target is at least {MARGIN} times the latency seen: change it to what your users need.\n\
                 # \"observe\" writes nothing. Once you trust `trimtab explain NAME`, make it \"enforce\".\n\
                 # \"optional\" lets the agent start before the service does.\n",
                self.watched_seconds
            ),
        }];
        parts.extend(self.services.iter().map(Candidate::table));
        parts.extend(self.left_out.iter().map(|(why, selectors)| {
            let line = |each| format!("#   {}\n", printable(Selector::text(each)));
            format!("# Left out ({why}):\n{}", selectors.iter().map(line).collect::<String>())
        }));
        parts.join("\n")
    }
}

/// A JSON string is a TOML string too, but for DEL, which TOML wants escaped.
pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use proptest::prelude::*;
    use trimtab_control::Mode;

    proptest! {
        #[test]
        fn a_proposal_loads_only_observes_and_leaves_a_margin(name in "(?s).{1,30}", ms in 0.001..20_000.0) {
            let (mut proposal, cgroup) = (Proposal::new(15), Selector::Cgroup("/web".into()));
            let mut candidate = Candidate::new(name.clone(), cgroup, "/web".into(), [80].into());
            candidate.judge(Seen { percentile: 99, latency_ms: Some(Millis(ms)), ..Seen::default() });
            proposal.services.push(candidate);
            proposal.leave_out("a reason", Selector::Unit(format!("{name}\n[[service]]")));
            let services = Config::parse("t.toml".as_ref(), &proposal.text())?.services;
            let spec = &services[0].spec;
            prop_assert_eq!((services.len(), &spec.name, spec.mode), (1, &name, Mode::Observe));
            prop_assert!(spec.slo.is_some_and(|slo| Millis::from(slo.target).0 >= MARGIN * ms));
        }
    }
}
