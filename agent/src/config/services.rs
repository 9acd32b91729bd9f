//! The services of all the config's files together, and what must hold among them.

use super::document::{Mistake, Value, nearest};
use super::resources::{parse_link, parse_prices};
use super::{Config, MAX_SERVICES, Service};
use std::fmt;
use std::path::Path;
use trimtab_linux::cgroup::Tree;

/// The top-level keys that `Config::add` reads. A file in `conf.d` may have only these.
pub(super) const KEYS: &[&str] = &["service", "best_effort", "link", "prices"];
const MAX_LINKS: usize = 16;

impl Config {
    /// Adds what one file lists.
    pub(super) fn add(&mut self, root: Value) -> Result<(), Mistake> {
        let tables =
            |key, most| root.read(key, |it| it.list(most, Ok)).map(Option::unwrap_or_default);
        let full = |table: Value, most| table.mistake(format!("the most is {most}, in all files"));
        let parsers = [Service::parse, Service::parse_best_effort];
        for (key, parse) in ["service", "best_effort"].into_iter().zip(parsers) {
            for table in tables(key, MAX_SERVICES)? {
                if self.services.len() == MAX_SERVICES {
                    return Err(full(table, MAX_SERVICES));
                }
                self.services.push(parse(table)?);
            }
        }
        for table in tables("link", MAX_LINKS)? {
            if self.links.len() == MAX_LINKS {
                return Err(full(table, MAX_LINKS));
            }
            self.links.push(parse_link(table, &self.links)?);
        }
        if let Some(table) = root.get("prices")
            && self.prices.replace(parse_prices(table)?).is_some()
        {
            return Err(table.mistake("another file has them too; keep one [prices] table"));
        }
        Ok(())
    }

    /// Orders and checks the whole, once every file is added.
    pub(super) fn finish(mut self) -> Result<Self, Mistake> {
        let prices = self.prices.unwrap_or_default();
        self.services.iter_mut().for_each(|service| service.spec.prices = prices);
        self.kubernetes.iter_mut().for_each(|caps| caps.prices = prices);
        self.services.sort_by_key(|service| service.spec.best_effort);
        for (index, service) in self.services.iter().enumerate() {
            self.services[..index].iter().try_for_each(|earlier| distinct(earlier, service))?;
        }
        Ok(self)
    }

    /// Checks that each cgroup exists, unless its service is optional.
    pub fn check_cgroups(&self, tree: &Tree) -> Result<(), Mistake> {
        let mut needed = self.services.iter().filter(|service| !service.optional);
        let missing = needed.find_map(|service| {
            Some((service.target.cgroup().filter(|it| tree.open(it).is_err())?, &service.place))
        });
        let Some((cgroup, place)) = missing else { return Ok(()) };
        let names: Vec<String> = tree.all().map(|each| each.name).collect();
        let namesake =
            names.iter().find(|name| Path::new(name).file_name() == Path::new(cgroup).file_name());
        let fix = match namesake.or_else(|| nearest(cgroup, names.iter())) {
            Some(near) => format!("did you mean {near:?}?"),
            None => "copy the path from the line that starts with 0:: in the service's /proc/PID/cgroup.".into(),
        };
        let mount = tree.unified.display();
        Err(place.mistake(format!(
            "cgroup: {cgroup:?} is not in {mount}; {fix} If it starts later, add optional = true"
        )))
    }
}

/// Whether one of two cgroups is the other, or lies below it.
pub fn overlap(one: &str, other: &str) -> bool {
    Path::new(one).starts_with(other) || Path::new(other).starts_with(one)
}

fn shared_port(one: &Service, other: &Service) -> Option<u16> {
    let (one, other) = one.scaling.as_ref().zip(other.scaling.as_ref())?;
    let taken = |port: &u16| other.slots.iter().any(|(its, _)| its == port);
    one.slots.iter().map(|(port, _)| *port).find(taken).filter(|_| one.address == other.address)
}

fn distinct(earlier: &Service, service: &Service) -> Result<(), Mistake> {
    let [first, second] = [earlier, service].map(|each| &each.target);
    let weighed = [first, second].map(|each| each.weight_at.as_deref().or(each.cgroup()));
    let name = &earlier.spec.name;
    let line = fmt::from_fn(|f| f.write_str(&earlier.place.seen_from(&service.place)));
    let problem = if first
        .cgroup()
        .zip(second.cgroup())
        .is_some_and(|(one, other)| overlap(one, other))
    {
        format!(
            "cgroup: it overlaps that of {name:?} on {line}; a cgroup, with all below it, can be in one service"
        )
    } else if first.selector == second.selector {
        format!("{:?} is named by {name:?} on {line} too; keep one of them", first.selector.text())
    } else if *name == service.spec.name {
        format!("the name {name:?} is taken by the service on {line}; choose another")
    } else if let Some(port) = shared_port(earlier, service) {
        format!("replicas: {name:?} on {line} may have port {port} too; choose another port")
    } else if weighed[0].is_some() && weighed[0] == weighed[1] {
        format!("weight_at: {name:?} on {line} sets its weight there too; keep it on one of them")
    } else {
        return Ok(());
    };
    Err(service.place.mistake(problem))
}
