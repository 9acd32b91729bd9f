//! `trimtab status`.

use crate::cli::Results;
use crate::daemon::Status;
use crate::daemon::socket::{Request, ask};
use crate::table::{optional, percent, printable, render};
use anyhow::{Context, Result};
use std::path::Path;
use trimtab_control::{Mode, Report};

pub fn run(state_dir: &Path) -> Result<Status> {
    let status = ask(state_dir, Request::Status)?;
    status.with_context(|| {
        format!("no agent is running in {}; start one with `trimtab run`", state_dir.display())
    })
}

impl Results for Status {
    fn text(&self) -> String {
        let header =
            ["SERVICE", "MODE", "STATE", "REQ/S", "PROTOCOL", "TIMED", "USED", "LIMIT", "REASON"];
        let failures = self.probes.iter().filter_map(|probe| {
            Some(format!("The {} probe failed: {}\n", probe.name, probe.reason.as_ref()?))
        });
        let reload = self
            .refused_reload
            .iter()
            .map(|why| format!("The last reload was refused: {}\n", printable(why)));
        render(header, self.services.iter().map(row)) + &failures.chain(reload).collect::<String>()
    }
}

fn row(report: &Report) -> [String; 9] {
    let (cpu, traffic) = (&report.cpu, &report.traffic);
    let mut limit = cpu.limit_cores.map_or("none".into(), |cores| format!("{:.3}", cores.0));
    if let Some(proposed) = cpu
        .proposed_cores
        .filter(|proposed| report.mode == Mode::Observe && Some(*proposed) != cpu.limit_cores)
    {
        limit += &format!(" (would be {:.3})", proposed.0);
    }
    let protocol = traffic
        .protocols
        .first()
        .map(|name| if traffic.batches { format!("{name} (by turn)") } else { name.clone() });
    [
        report.name.clone(),
        report.mode.name().into(),
        report.state.to_string(),
        format!("{:.0}", traffic.requests_per_second),
        optional(protocol),
        optional(traffic.timed_share.map(percent)),
        format!("{:.3}", cpu.used_cores.0),
        limit,
        report.reason.clone(),
    ]
}
