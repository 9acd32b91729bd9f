//! Those that need cgroup v2's memory and disk controllers, systemd, Docker or Podman.

mod containers;
mod memory;
mod neighbours;
mod units;

use crate::guest::shell;
use anyhow::{Result, ensure};
use trimtab_control::{Report, State};
use trimtab_tests::{Agent, eventually};

/// A table that enforces an easy target on what `selector` names.
fn enforced(name: &str, selector: &str) -> String {
    let slo = crate::EASY;
    format!("[[service]]\nname = {name:?}\nslo = {slo:?}\nmode = \"enforce\"\n{selector}\n")
}

fn await_named(
    agent: &Agent,
    name: &str,
    what: &str,
    holds: impl Fn(&Report) -> bool,
) -> Result<Report> {
    let mut found = None;
    let waited = eventually(what, || {
        found = agent.status()?.services.into_iter().find(|it| it.name == name);
        Ok(found.as_ref().is_some_and(&holds))
    });
    ensure!(waited.is_ok(), "waited for {what}: {found:?}\n{}", agent.log());
    found.ok_or_else(|| anyhow::anyhow!("no {name}"))
}

fn await_held(agent: &Agent, name: &str) -> Result<Report> {
    await_named(agent, name, "a limit and the target", |report| {
        report.state == State::Meeting && report.cpu.limit_cores != report.cpu.original_cores
    })
}

/// Sends requests until it is dropped, through any restart.
struct Traffic(
    #[expect(dead_code, reason = "the thread ends when it is dropped")] std::sync::Arc<()>,
);

impl Traffic {
    fn start(address: &str, dialect: trimtab_rig::Dialect) -> Result<Self> {
        let (address, alive) = (address.parse()?, std::sync::Arc::new(()));
        let watched = std::sync::Arc::downgrade(&alive);
        std::thread::spawn(move || {
            while watched.strong_count() > 0 {
                let pace = trimtab_tests::steady(30.0, 2.0);
                if trimtab_rig::Load::start(address, dialect.clone(), pace).finish().is_err() {
                    trimtab_tests::pause(0.3);
                }
            }
        });
        Ok(Self(alive))
    }
}
