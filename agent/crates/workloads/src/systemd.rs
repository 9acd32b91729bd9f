//! systemd's D-Bus API, as `org.freedesktop.systemd1(5)` describes it.

use crate::{Error, Instance, Matches, Owner, Result, patiently};
use futures::{Stream, StreamExt};
use std::path::Path;
use std::time::Duration;
use trimtab_control::{Amount, Bandwidth, Bytes, Cores, Declared, Selector};
use zbus::{Connection, MatchRule, MessageStream};
use zbus::{OwnedObjectPath, OwnedVariant, Variant};

const NAME: &str = "org.freedesktop.systemd1";
const PATH: &str = "/org/freedesktop/systemd1";
const MANAGER: &str = "org.freedesktop.systemd1.Manager";
/// The kinds of unit that have a cgroup of processes, each with its interface.
const KINDS: [(&str, &str); 3] =
    [(".service", "Service"), (".scope", "Scope"), (".slice", "Slice")];
/// How systemd writes "infinity" and "not set".
const UNSET: u64 = u64::MAX;

/// Its name, description, load state, active state, sub-state, the unit that it follows and its
/// path, and then its job's number, type and path.
type Listed =
    (String, String, String, String, String, String, OwnedObjectPath, u32, String, OwnedObjectPath);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Controller {
    Cpu,
    Memory,
    Io,
}

pub enum Signal {
    /// A job has ended.
    Job {
        path: OwnedObjectPath,
        unit: String,
    },
    Reloaded,
}

pub fn names(selectors: &[Selector]) -> Vec<String> {
    let units = selectors.iter().filter(|selector| matches!(selector, Selector::Unit(_)));
    units.map(|unit| unit.text().into()).collect()
}

fn interface(unit: &str) -> Option<String> {
    let kind = KINDS.iter().find(|(suffix, _)| unit.ends_with(suffix))?;
    Some(format!("{NAME}.{}", kind.1))
}

/// As `sd_booted(3)` tells.
pub fn is_booted() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

/// The unit that a cgroup is named after, if systemd runs here.
pub fn owner(cgroup: &str) -> Option<Owner> {
    let name = cgroup.rsplit('/').next().map(unescape).filter(|name| interface(name).is_some())?;
    is_booted().then(|| Owner::Unit { name: name.into(), cgroup: cgroup.into() })
}

/// A name that could be a kernel file's, such as `io.service`, gets an underscore (`cg_escape`).
fn unescape(folder: &str) -> &str {
    folder.trim_prefix('_')
}

impl std::fmt::Display for Controller {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Controller {
    /// A name for a slice beside `cgroup`. Once any unit has a controller, systemd gives it to each
    /// of that unit's siblings. What lies below anything but slices, as a user's own units do, has
    /// another manager.
    pub fn slice_beside(self, cgroup: &str, tag: &str) -> Option<String> {
        owner(cgroup)?;
        let above = cgroup.rsplit_terminator('/').skip(1).filter(|folder| !folder.is_empty());
        let stems = above.map(|folder| unescape(folder).strip_suffix(".slice"));
        let stems: Vec<_> = stems.collect::<Option<_>>()?;
        let stem = stems.first().map_or_default(|parent| format!("{parent}-"));
        Some(format!("{stem}trimtab_{self}_{tag}.slice"))
    }
}

#[derive(Clone)]
pub struct Systemd(pub(crate) Connection);

/// A connection that is made when first needed, and again after any failure.
#[derive(Default)]
pub struct Bus(tokio::sync::Mutex<Option<Systemd>>);

impl Bus {
    pub async fn ask<T, F: Future<Output = Result<T>>>(
        &self,
        question: impl FnOnce(Systemd) -> F,
    ) -> Result<T> {
        let mut kept = self.0.lock().await;
        let systemd = match kept.take() {
            Some(systemd) => systemd,
            None => patiently(Systemd::connect()).await?,
        };
        patiently(question(systemd.clone())).await.inspect(|_| *kept = Some(systemd))
    }
}

impl From<zbus::Error> for Error {
    fn from(error: zbus::Error) -> Self {
        Self::Systemd(error.to_string())
    }
}

impl Systemd {
    pub async fn connect() -> Result<Self> {
        Connection::system().await.map(Self).map_err(|error| Error::NoBus(error.to_string()))
    }

    pub(crate) async fn call<R: serde::de::DeserializeOwned + zbus::Type>(
        &self,
        method: &str,
        arguments: &(impl serde::Serialize + zbus::Type),
    ) -> zbus::Result<R> {
        self.0
            .call_method(Some(NAME), PATH, Some(MANAGER), method, arguments)
            .await?
            .body()
            .deserialize()
    }

    async fn get<T: TryFrom<OwnedVariant, Error = zbus::Error>>(
        &self,
        (unit, path): (&str, &OwnedObjectPath),
        property: &str,
    ) -> zbus::Result<T> {
        let (properties, asked) =
            ("org.freedesktop.DBus.Properties", (interface(unit).unwrap_or_default(), property));
        let reply = self.0.call_method(Some(NAME), path, Some(properties), "Get", &asked).await?;
        reply.body().deserialize::<OwnedVariant>()?.try_into()
    }

    pub async fn signals(&self) -> Result<impl Stream<Item = Signal> + use<>> {
        let stream = async |member: &'static str| {
            let rule = MatchRule::builder().msg_type(zbus::message::Type::Signal);
            // Anyone may send a signal of this interface.
            let rule = rule.sender(NAME).interface(MANAGER).member(member);
            MessageStream::for_match_rule(rule.build()?, &self.0, None).await
        };
        let both = futures::stream::select(stream("JobRemoved").await?, stream("Reloading").await?);
        self.call::<()>("Subscribe", &()).await?;
        Ok(both.filter_map(|message| {
            let signal =
                message.ok().and_then(|message| match message.body().deserialize::<bool>() {
                    Ok(reloading) => (!reloading).then_some(Signal::Reloaded),
                    Err(_) => {
                        let job =
                            message.body().deserialize::<(u32, OwnedObjectPath, String, String)>();
                        job.ok().map(|(_, path, unit, _)| Signal::Job { path, unit })
                    }
                });
            std::future::ready(signal)
        }))
    }

    pub async fn find(&self, names: &[String]) -> Result<Matches> {
        let mut matches = Matches::new();
        for name in names {
            let selector = Selector::Unit(name.clone());
            // Only the second follows an alias, and tells a unit that is stopped from none at all.
            let listed: Vec<Listed> = match selector.is_pattern() {
                true => self.call("ListUnitsByPatterns", &(&[] as &[&str], &[name][..])).await?,
                false => self.call("ListUnitsByNames", &(&[name][..],)).await?,
            };
            let mut instances = Vec::new();
            for (unit, _, _, state, _, _, path, ..) in &listed {
                let runs = !["inactive", "failed", "deactivating"].contains(&state.as_str());
                if runs && interface(unit).is_some() {
                    // A unit that has gone meanwhile gives "", so a failure is the manager's.
                    let cgroup = self.get::<String>((unit, path), "ControlGroup").await?;
                    let owner = Some(Owner::Unit { name: unit.clone(), cgroup: cgroup.clone() });
                    let instance =
                        Instance { selector: Selector::Unit(unit.clone()), cgroup, owner };
                    instances.extend((instance.cgroup.len() > 1).then_some(instance));
                }
            }
            instances.sort_by(|a, b| a.selector.cmp(&b.selector));
            let found = match listed.first() {
                _ if !instances.is_empty() => Ok(instances),
                _ if selector.is_pattern() => Err(Error::NoUnitMatches(name.clone())),
                Some((_, _, load, ..)) if load != "not-found" => Err(Error::Stopped(name.clone())),
                _ => Err(Error::NoUnit(name.clone())),
            };
            matches.insert(selector, found);
        }
        Ok(matches)
    }

    /// Whether a connection to this service's socket would start it. One that comes while it is
    /// stopping waits in the socket, and starts it again. A daemon that was started `by_hand` has
    /// put its own socket in that one's place.
    pub async fn is_dormant(&self, stem: &str, by_hand: fn() -> bool) -> Result<bool> {
        let names = ["socket", "service"].map(|kind| format!("{stem}.{kind}"));
        let listed: Vec<Listed> = self.call("ListUnitsByNames", &(&names[..],)).await?;
        let [(_, _, _, socket, ..), (_, _, _, service, .., job, _)] = &listed[..] else {
            return Ok(false);
        };
        let stopped = ["inactive", "failed"].contains(&service.as_str()) && !by_hand();
        Ok(socket == "active" && (stopped || service == "deactivating" || job == "stop"))
    }

    /// A unit of that name in another cgroup, such as a user's own, is an error.
    async fn unit_in(&self, name: &str, cgroup: &str) -> Result<OwnedObjectPath> {
        let path = self.call("GetUnit", &name).await?;
        let same = self.get::<String>((name, &path), "ControlGroup").await? == cgroup;
        same.then_some(path).ok_or_else(|| Error::NoUnit(name.into()))
    }

    pub async fn declared(&self, name: &str, cgroup: &str) -> Result<Declared> {
        let path = self.unit_in(name, cgroup).await?;
        let get = async |property| self.get::<u64>((name, &path), property).await;
        let amount = |bytes| if bytes == UNSET { Amount::Unlimited } else { Amount::At(bytes) };
        let period = match get("CPUQuotaPeriodUSec").await? {
            UNSET => Bandwidth::UNLIMITED.period(),
            period_us => Duration::from_micros(period_us),
        };
        let bandwidth = match get("CPUQuotaPerSecUSec").await? {
            UNSET => Bandwidth::UNLIMITED,
            quota_us => Bandwidth::new(Cores(quota_us as f64 / 1e6), period, Duration::ZERO),
        };
        Ok(Declared {
            bandwidth,
            weight: get("CPUWeight").await?,
            memory_high: amount(get("MemoryHigh").await?),
            memory_low: amount(get("MemoryLow").await?),
        })
    }

    /// As a runtime property, which a reload keeps, where it would reset the file.
    pub async fn set_memory_max(&self, name: &str, cgroup: &str, bytes: Bytes) -> Result<()> {
        // An order that has waited may be smaller than what is there by now.
        let path = self.unit_in(name, cgroup).await?;
        if self.get::<u64>((name, &path), "MemoryMax").await? >= bytes.0 {
            return Ok(());
        }
        let properties = [("MemoryMax", Variant::from(bytes.0))];
        Ok(self.call("SetUnitProperties", &(name, true, &properties[..])).await?)
    }

    /// Starts an empty slice that asks for the controller. No other unit is changed.
    pub async fn enable(&self, slice: &str, controller: Controller) -> Result<()> {
        let wish = match controller {
            Controller::Cpu => ("CPUWeight", Variant::from(100_u64)),
            Controller::Memory => ("MemoryAccounting", Variant::from(true)),
            Controller::Io => ("IOAccounting", Variant::from(true)),
        };
        let properties =
            [wish, ("Description", Variant::from("Keeps a controller on for trimtab"))];
        let others: &[(&str, &[(&str, Variant)])] = &[];
        let started = (slice, "fail", &properties[..], others);
        self.call::<OwnedObjectPath>("StartTransientUnit", &started).await?;
        Ok(())
    }

    /// Returns the job, unless there is no such unit.
    pub async fn stop(&self, unit: &str) -> Result<Option<OwnedObjectPath>> {
        match self.call("StopUnit", &(unit, "replace")).await {
            Err(zbus::Error::MethodError(name, ..)) if name.ends_with(".NoSuchUnit") => Ok(None),
            job => Ok(Some(job?)),
        }
    }
}
