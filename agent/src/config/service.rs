//! One `[[service]]` or `[[best_effort]]` table.

use super::document::{Place, Result, Value};
use super::replicas::{Scaling, parse_replicas};
use super::resources::parse_span;
use super::selector::{self, parse_cgroup, parse_selector};
use super::traffic::parse_traffic;
use std::path::Path;
use std::sync::Arc;
use trimtab_control::policy::{Maker, Policy, Trimtab, published};
use trimtab_control::{Cores, Mode, Selector, Spec};
use trimtab_linux::Error;
use trimtab_linux::cgroup::{Cgroup, CpuFiles, Tree};
use trimtab_linux::probes::Traffic;

const MAX_CALLS: usize = 32;
const MAX_NAME_BYTES: usize = 128;
pub(super) const MODES: [(Mode, &str); 3] = [
    (Mode::Observe, Mode::Observe.name()),
    (Mode::GrowOnly, Mode::GrowOnly.name()),
    (Mode::Enforce, Mode::Enforce.name()),
];
/// The keys that a pod's annotation has too.
pub(super) const TERMS: [&str; 11] = [
    "slo",
    "mode",
    "ports",
    "protocol",
    "exclude",
    "policy",
    "cpu",
    "memory",
    "bandwidth",
    "priority",
    "replicas",
];
const DEFAULT_POLICY: (Maker, &str) = (|| Box::new(Trimtab::default()), "trimtab");

#[derive(Clone)]
pub struct Service {
    pub spec: Spec,
    pub target: Target,
    pub policy: Arc<dyn Fn() -> Box<dyn Policy> + Send + Sync>,
    /// It need not exist when the agent starts.
    pub optional: bool,
    /// Present if its replicas are started and stopped.
    pub scaling: Option<Scaling>,
    /// Where its unit, container or cgroup is named.
    pub place: Place,
}

/// What is watched and how. A reload that changes any of it starts the service afresh.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Target {
    /// As the config gives it. The spec of a pattern's instance names that instance.
    pub selector: Selector,
    /// The cgroup at which its weight is set, if that is above its own.
    pub weight_at: Option<String>,
    /// Whether it may be given CPU burst, if the config says.
    pub burst: Option<bool>,
    pub traffic: Traffic,
    pub policy_name: String,
}

impl Target {
    /// Its path, if that is how it is named.
    pub fn cgroup(&self) -> Option<&str> {
        matches!(self.selector, Selector::Cgroup(_)).then(|| self.selector.text())
    }

    /// How many levels above `cgroup` its weight is set. `None` if `weight_at` is not above it.
    pub fn weight_levels(&self, cgroup: &str) -> Option<usize> {
        let level = Path::new(self.weight_at.as_deref().unwrap_or(cgroup));
        Path::new(cgroup).ancestors().position(|above| above == level)
    }
}

impl Service {
    /// A cgroup's path is one only where it stands for replicas.
    pub fn is_pattern(&self) -> bool {
        self.target.selector.is_pattern() || self.scaling.is_some()
    }

    /// The files that limit it, when it lives in `cgroup`.
    pub fn cpu_files(&self, tree: &Tree, cgroup: &Cgroup) -> std::result::Result<CpuFiles, Error> {
        let mistake = || Error::Write(format!("cpu.weight_at must be {} or above it", cgroup.name));
        tree.cpu_files(cgroup, self.target.weight_levels(&cgroup.name).ok_or_else(mistake)?)
    }

    pub(super) fn parse(table: Value) -> Result<Self> {
        refuse_stray(table)?;
        let own = ["optional", "calls"];
        let table = table.only(&[&["name"], &selector::KEYS[..], &TERMS, &own].concat())?;
        let name = table
            .get("name")
            .ok_or_else(|| table.mistake("it needs a name, as in name = \"web\""))?;
        Self::parse_terms(table, parse_name(name)?, parse_selector)
    }

    /// A pod's annotation, whose pod gives the name and the selector.
    pub(super) fn unnamed(table: Value) -> Result<Self> {
        Self::parse_terms(table, "", |table| Ok((Selector::default(), table.place())))
    }

    fn parse_terms(
        table: Value,
        name: &str,
        select: fn(Value) -> Result<(Selector, Place)>,
    ) -> Result<Self> {
        let mode = table.read("mode", |mode| mode.choice(&MODES))?.unwrap_or_default();
        let mut spec = Spec::new(name, table.read("slo", Value::parse)?, mode);
        let priority = |value: Value| {
            value.parse().map_err(|_| value.mistake("write a whole number; the higher wins"))
        };
        spec.priority = table.read("priority", priority)?.unwrap_or(0);
        spec.memory = table.read("memory", parse_span)?;
        spec.bandwidth = table.read("bandwidth", parse_span)?;
        let callee = |name: Value| parse_name(name).map(String::from);
        spec.calls = table.read("calls", |list| list.list(MAX_CALLS, callee))?.unwrap_or_default();
        let mut service = Self::new(select(table)?, spec);
        service.target.traffic = parse_traffic(table)?;
        if let Some(replicas) = table.get("replicas") {
            let (bounds, scaling) = parse_replicas(replicas, &service.target.selector)?;
            (service.spec.replicas, service.scaling) = (Some(bounds), scaling);
        }
        service.optional =
            table.read("optional", Value::flag)?.unwrap_or(false) || service.scaling.is_some();
        if let Some(policy) = table.get("policy") {
            (service.policy, service.target.policy_name) = (
                Arc::new(policy.choice(&[&[DEFAULT_POLICY], published::POLICIES].concat())?),
                policy.text()?.into(),
            );
            let more = service.spec.memory.is_some() || service.spec.bandwidth.is_some();
            if more && !["trimtab", "sonnet"].contains(&policy.text()?) {
                return Err(policy.mistake("it steers CPU alone; remove memory and bandwidth"));
            }
        }
        table.read("cpu", |cpu| service.parse_cpu(cpu))?;
        Ok(service)
    }

    /// To be listed here is the consent to be written, so its mode is `enforce` unless it says not.
    pub(super) fn parse_best_effort(table: Value) -> Result<Self> {
        refuse_stray(table)?;
        let table = table.only(&[&selector::KEYS[..], &["name", "mode"]].concat())?;
        let mode =
            table.read("mode", |mode| mode.choice(&[MODES[0], MODES[2]]))?.unwrap_or(Mode::Enforce);
        let mut service = Self::new(
            parse_selector(table)?,
            Spec { best_effort: true, limit: false, ..Spec::new("", None, mode) },
        );
        service.spec.name =
            table.read("name", parse_name)?.unwrap_or(service.target.selector.text()).into();
        Ok(Self { optional: true, ..service })
    }

    fn new((selector, place): (Selector, Place), spec: Spec) -> Self {
        let spec = Spec { selector: selector.clone(), ..spec };
        let target = Target { selector, policy_name: DEFAULT_POLICY.1.into(), ..Target::default() };
        let policy = Arc::new(DEFAULT_POLICY.0);
        Self { spec, target, policy, optional: false, scaling: None, place }
    }

    fn parse_cpu(&mut self, cpu: Value) -> Result<()> {
        let (cpu, spec) =
            (cpu.only(&["max", "min", "limit", "burst", "weight_at"])?, &mut self.spec);
        (spec.min, spec.max) =
            (cpu.read("min", Value::parse::<Cores>)?, cpu.read("max", Value::parse)?);
        spec.limit = cpu.read("limit", Value::flag)?.unwrap_or(true);
        if let Some((min, max)) = spec.min.zip(spec.max).filter(|(min, max)| min > max) {
            return Err(cpu.mistake(format!(
                "min ({min}) is above max ({max}); millicores are written \"500m\""
            )));
        }
        if !spec.limit && spec.min.or(spec.max).is_some() {
            return Err(
                cpu.mistake("with limit = false there is no quota to bound; remove min and max")
            );
        }
        self.target.burst = cpu.read("burst", Value::flag)?;
        if let Some(at) = cpu.get("weight_at") {
            self.target.weight_at = Some(parse_cgroup(at)?);
            if let Some(cgroup) =
                self.target.cgroup().filter(|it| self.target.weight_levels(it).is_none())
            {
                return Err(at.mistake(format!("name {cgroup} or a cgroup above it")));
            } else if self.is_pattern() {
                return Err(at.mistake("a pattern's instances cannot all set their weight there"));
            }
        }
        Ok(())
    }
}

fn refuse_stray(table: Value) -> Result<()> {
    let stray = table.get("state_dir");
    stray.map_or(Ok(()), |it| {
        Err(it.mistake("move it to the top of the file, above any [[service]]"))
    })
}

fn parse_name(value: Value<'_>) -> Result<&str> {
    let name = value.text()?;
    let fits = (1..=MAX_NAME_BYTES).contains(&name.len());
    fits.then_some(name)
        .ok_or_else(|| value.mistake(format!("write from 1 to {MAX_NAME_BYTES} bytes")))
}
