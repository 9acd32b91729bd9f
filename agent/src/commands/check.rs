//! `trimtab check`: what `run` would make of this config on this host.

use super::doctor::{Findings, Level};
use crate::config::{Config, Service};
use anyhow::Result;
use trimtab_control::{Limit, Mode};
use trimtab_linux::Error;
use trimtab_linux::cgroup::Tree;

pub fn run(config: &Config) -> Result<Findings> {
    let (tree, mut findings) = (Tree::discover()?, Findings::default());
    config.check_cgroups(&tree)?;
    crate::daemon::check_private(&config.state_dir)?;
    findings.add(
        "config",
        Level::Ok,
        format!("{} services, with state in {}", config.services.len(), config.state_dir.display()),
    );
    for service in &config.services {
        let (level, detail) = match describe(service, &tree) {
            Ok(found) => found,
            Err(error) if error.is_gone() => {
                (Level::Warning, format!("{} does not exist yet", service.target.cgroup))
            }
            Err(error @ Error::Empty(_)) => (Level::Warning, error.to_string()),
            Err(error) if service.spec.mode == Mode::Observe => {
                (Level::Warning, format!("can be observed but not enforced: {error}"))
            }
            Err(error) => (Level::Error, service.place.mistake(error).to_string()),
        };
        findings.add(&service.spec.name, level, detail);
    }
    Ok(findings)
}

fn describe(service: &Service, tree: &Tree) -> Result<(Level, String), Error> {
    let (spec, cgroup) = (&service.spec, tree.open(&service.target.cgroup)?);
    tree.check_steerable(&cgroup)?;
    let now = tree.cpu_files(&cgroup, service.target.weight_levels)?.setting()?.bandwidth.limit();
    let ceiling = spec.max.map_or(now, Limit::At);
    let goal = spec.slo.map_or("no target".into(), |slo| slo.to_string());
    Ok(match spec.mode {
        Mode::Observe => (Level::Ok, format!("{goal}; observed, and nothing is written")),
        _ if !spec.limit => (Level::Ok, format!("{goal}; only its weight is written")),
        Mode::GrowOnly if ceiling <= now => (
            Level::Warning,
            format!("{goal}; it has {now} and no cpu.max above that, so only its weight can grow"),
        ),
        _ if spec.min.is_some_and(|min| Limit::At(min) > ceiling) => (
            Level::Warning,
            format!("{goal}; cpu.min is above its ceiling of {ceiling}, which cpu.max can raise"),
        ),
        _ => (Level::Ok, format!("{goal}; it has {now}, and its ceiling is {ceiling}")),
    })
}
