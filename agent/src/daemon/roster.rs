//! Turns the config's services into those that are tracked: one for each instance of a pattern.

use crate::config::{Config, Service, overlap};
use trimtab_control::Selector;
use trimtab_linux::cgroup::Tree;
use trimtab_workloads::{Error, Instance, Matches};

#[derive(Clone)]
pub struct Member {
    /// A pattern's instance is named `NAME/INSTANCE`.
    pub service: Service,
    /// Or why there is none. Absent until its manager has answered.
    pub instance: Option<Result<Instance, String>>,
}

impl Member {
    /// Its service's name in the config.
    pub fn listed_name(&self) -> &str {
        let (name, own) = (&self.service.spec.name, self.service.spec.selector.text());
        let is_instance = self.service.is_pattern() && matches!(self.instance, Some(Ok(_)));
        let listed = name.strip_suffix(own).and_then(|rest| rest.strip_suffix('/'));
        listed.filter(|_| is_instance).unwrap_or(name)
    }
}

#[derive(Default)]
pub struct Roster {
    pub services: Vec<Service>,
    /// The containers of annotated pods.
    pub pods: Vec<Member>,
    matches: Matches,
}

impl Roster {
    /// The members as they are now, for a command that does not follow them.
    pub fn look_once(config: &Config) -> Vec<Member> {
        let mut roster = Self { services: config.services.clone(), ..Self::default() };
        roster.learn(trimtab_workloads::find(&roster.selectors()));
        if let Ok(tree) = Tree::discover() {
            roster.look_for_cgroups(&tree);
        }
        roster.members()
    }

    pub fn selectors(&self) -> Vec<Selector> {
        self.services.iter().map(|service| service.target.selector.clone()).collect()
    }

    /// Returns whether anything has changed. What was running is not lost in a manager's outage.
    pub fn learn(&mut self, matches: Matches) -> bool {
        let (before, selectors) = (self.matches.clone(), self.selectors());
        for (selector, found) in matches {
            let known = self.matches.get(&selector).is_some_and(Result::is_ok);
            if !(known && found.as_ref().is_err_and(Error::is_outage)) {
                self.matches.insert(selector, found);
            }
        }
        self.matches.retain(|selector, _| selectors.contains(selector));
        self.matches != before
    }

    /// What a service's selector matches, unless its manager has yet to say.
    pub fn running(&self, service: &Service) -> Option<&[Instance]> {
        match self.matches.get(&service.target.selector)? {
            Ok(instances) => Some(instances),
            Err(error) => (!error.is_outage()).then_some(&[]),
        }
    }

    /// Replicas that are named by cgroup have no manager to ask: one runs while it has a process.
    pub fn look_for_cgroups(&mut self, tree: &Tree) -> bool {
        let runs = |name: &&str| tree.open(name).is_ok_and(|it| !it.processes().is_empty());
        let look = |service: &Service| {
            let (pattern, slots) = (service.target.cgroup()?, &service.scaling.as_ref()?.slots);
            let running = slots.iter().map(|(_, slot)| slot.text()).filter(runs);
            let found = Some(Vec::from_iter(running.map(Instance::of_cgroup)));
            let none = || Error::NoCgroupMatches(pattern.into());
            Some((
                service.target.selector.clone(),
                found.filter(|it| !it.is_empty()).ok_or_else(none),
            ))
        };
        let matches: Matches = self.services.iter().filter_map(look).collect();
        matches.iter().any(|(it, found)| self.matches.get(it) != Some(found)) && self.learn(matches)
    }

    /// A cgroup goes to the service that names it, and then to the first pattern that matches it.
    pub fn members(&self) -> Vec<Member> {
        let (patterns, named): (Vec<_>, Vec<_>) =
            self.services.iter().partition(|service| service.is_pattern());
        let mut members: Vec<Member> = Vec::new();
        for service in named.into_iter().chain(patterns) {
            let (selector, first) = (&service.target.selector, members.len());
            let found = match service.target.cgroup().filter(|_| !service.is_pattern()) {
                Some(cgroup) => Some(Ok(vec![Instance::of_cgroup(cgroup)])),
                None => self.matches.get(selector).cloned(),
            };
            let mut absence = found.as_ref().and_then(|it| it.as_ref().err()).map(Error::to_string);
            for instance in found.into_iter().flatten().flatten() {
                if let Some(owner) = holder(&members, &instance) {
                    absence = Some(format!("{} is in {owner:?} already", instance.selector.text()));
                    continue;
                }
                let mut service = service.clone();
                if service.is_pattern() {
                    service.spec.name += &format!("/{}", instance.selector.text());
                }
                service.spec.selector = instance.selector.clone();
                members.push(Member { service, instance: Some(Ok(instance)) });
            }
            if members.len() == first {
                members.push(Member { service: service.clone(), instance: absence.map(Err) });
            }
        }
        let is_free =
            |pod: &&Member| pod.instance.iter().flatten().all(|it| holder(&members, it).is_none());
        let pods: Vec<_> = self.pods.iter().filter(is_free).cloned().collect();
        members.extend(pods);
        members.sort_by_key(|member| member.service.spec.best_effort);
        members
    }
}

/// The name of the member whose cgroup overlaps this instance's.
fn holder<'a>(members: &'a [Member], instance: &Instance) -> Option<&'a str> {
    // The config has checked the paths that it gives against each other.
    let by_path = |it: &Instance| matches!(it.selector, Selector::Cgroup(_));
    let holds = |member: &&Member| match &member.instance {
        Some(Ok(held)) => {
            !(by_path(held) && by_path(instance)) && overlap(&held.cgroup, &instance.cgroup)
        }
        _ => false,
    };
    members.iter().find(holds).map(|member| member.service.spec.name.as_str())
}
