//! The Docker API, which Podman also serves.

use crate::systemd::{self, Bus};
use crate::{Error, Instance, Matches, Owner, PATIENCE, Result};
use bollard::errors::Error::DockerResponseServerError as Refused;
use bollard::query_parameters::{EventsOptionsBuilder, ListContainersOptions};
use bollard::{API_DEFAULT_VERSION, Docker};
use futures::StreamExt;
use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, SystemTime};
use trimtab_control::{Amount, Bandwidth, Cores, Declared, Selector};
use wildmatch::WildMatch;

const SOCKETS: [&str; 2] = ["/run/docker.sock", "/run/podman/podman.sock"];
/// crun puts a container's processes, and its limits, in this cgroup below its scope.
pub const LEAF: &str = "/container";

pub fn names(selectors: &[Selector]) -> Vec<String> {
    let containers = selectors.iter().filter(|selector| matches!(selector, Selector::Container(_)));
    containers.map(|container| container.text().into()).collect()
}

impl From<bollard::errors::Error> for Error {
    fn from(error: bollard::errors::Error) -> Self {
        Self::Engine(error.to_string())
    }
}

async fn connect(socket: &str, bus: &Bus) -> Result<Docker> {
    check_awake(socket, bus).await?;
    let docker = Docker::connect_with_unix(socket, PATIENCE.as_secs(), API_DEFAULT_VERSION)?;
    let docker = docker.negotiate_version().await?;
    check_awake(socket, bus).await.map(|()| docker)
}

/// Each engine that answers, by its socket.
#[derive(Default)]
pub struct Engines {
    pub(crate) engines: Vec<(String, Docker)>,
    /// Each container's first process when last asked, by its id.
    processes: HashMap<String, i64>,
    bus: Bus,
}

impl Engines {
    pub async fn connect() -> Result<Self> {
        let mut engines = Self::default();
        engines.reconnect().await.map(|()| engines)
    }

    pub async fn reconnect(&mut self) -> Result<()> {
        let sockets = match std::env::var("DOCKER_HOST") {
            Ok(host) if host.starts_with("unix://") => vec![host],
            Ok(_) => return Err(Error::NoEngine("DOCKER_HOST must start with unix://".into())),
            Err(_) => SOCKETS.map(String::from).into(),
        };
        self.engines.clear();
        for socket in &sockets {
            let engine = connect(socket, &self.bus).await;
            self.engines.extend(engine.map(|docker| (socket.clone(), docker)));
        }
        let answered = !self.engines.is_empty();
        answered.ok_or_else(|| Error::NoEngine(format!("tried {}", sockets.join(" and "))))
    }

    /// Ends when a container has started, ended or been renamed since then, or an engine has gone.
    pub async fn changed(&self, since: SystemTime) {
        let since = since.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let since = format!("{}.{:09}", since.as_secs(), since.subsec_nanos());
        let filters = [("type", vec!["container"]), ("event", vec!["start", "die", "rename"])];
        let options =
            EventsOptionsBuilder::new().since(&since).filters(&HashMap::from(filters)).build();
        let next = async |(socket, docker): &(String, Docker)| {
            check_awake(socket, &self.bus).await.ok()?;
            docker.events(Some(options.clone())).boxed().next().await
        };
        let each = self.engines.iter().map(|engine| Box::pin(next(engine)));
        let (event, ..) = futures::future::select_all(each).await;
        if !matches!(event, Some(Ok(_))) {
            // An engine that lists containers may still refuse its events, each time that it is asked.
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }

    pub async fn find(&mut self, names: &[String]) -> Result<Matches> {
        let patterns: Vec<_> = names.iter().map(|name| WildMatch::new(name)).collect();
        let (mut running, known) = (Vec::new(), std::mem::take(&mut self.processes));
        for (socket, docker) in &self.engines {
            for listed in docker.list_containers(None::<ListContainersOptions>).await? {
                // A name with a second slash is a link's.
                let mut own =
                    listed.names.iter().flatten().map(|name| name.trim_start_matches('/'));
                let own = own.find(|name| !name.contains('/'));
                let wanted =
                    own.filter(|name| patterns.iter().any(|pattern| pattern.matches(name)));
                let (Some(name), Some(id)) = (wanted, &listed.id) else { continue };
                let process = match known.get(id).filter(|pid| cgroup_of(**pid, id).is_some()) {
                    Some(pid) => Some(*pid),
                    None => {
                        check_awake(socket, &self.bus).await?;
                        first_process(docker, id).await?
                    }
                };
                self.processes.extend(process.map(|pid| (id.clone(), pid)));
                let Some(cgroup) = process.map(|pid| cgroup_of(pid, id)) else { continue };
                let owner = Some(Owner::Container { socket: socket.clone(), id: id.clone() });
                let selector = Selector::Container(name.into());
                running.push((
                    name.to_owned(),
                    cgroup.map(|cgroup| Instance { selector, cgroup, owner }),
                ));
            }
        }
        running.sort_by(|a, b| a.0.cmp(&b.0));
        running.dedup_by(|a, b| a.0 == b.0);
        let found = names.iter().zip(&patterns).map(|(name, pattern)| {
            let matched: Vec<_> = running.iter().filter(|(own, _)| pattern.matches(own)).collect();
            let instances: Vec<_> = matched.iter().filter_map(|(_, it)| it.clone()).collect();
            let found = match matched.first() {
                None => Err(Error::NoContainerMatches(name.clone())),
                Some((own, _)) if instances.is_empty() => Err(Error::Hidden(own.clone())),
                Some(_) => Ok(instances),
            };
            (Selector::Container(name.clone()), found)
        });
        Ok(found.collect())
    }
}

/// A call to its socket would start again a Docker that the operator has stopped. Each call is a
/// connection of its own, so this comes before each. With no bus to ask, Docker is taken to run.
async fn check_awake(socket: &str, bus: &Bus) -> Result<()> {
    let path = std::fs::canonicalize(socket.trim_start_matches("unix://"));
    if !systemd::is_booted() || !path.is_ok_and(|path| path == Path::new(SOCKETS[0])) {
        return Ok(());
    }
    let by_hand = || {
        let pid = std::fs::read_to_string("/run/docker.pid");
        let pid = pid.ok().and_then(|pid| pid.trim().parse::<u32>().ok());
        pid.is_some_and(|pid| Path::new(&format!("/proc/{pid}")).exists())
    };
    match bus.ask(|systemd| async move { systemd.is_dormant("docker", by_hand).await }).await {
        Ok(true) => Err(Error::NoEngine("docker.service is stopped".into())),
        Err(Error::Silent) => Err(Error::Silent),
        _ => Ok(()),
    }
}

/// `None` if it has just ended, or waits for its restart: Docker lists such a one as running.
async fn first_process(docker: &Docker, id: &str) -> Result<Option<i64>> {
    match docker.inspect_container(id, None).await {
        Err(Refused { status_code: 404, .. }) => Ok(None),
        inspected => Ok(inspected?.state.and_then(|state| state.pid).filter(|pid| *pid > 0)),
    }
}

/// Its first process may have moved further down, as an init does, so the path is cut at the id.
fn cgroup_of(pid: i64, id: &str) -> Option<String> {
    let memberships = std::fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?;
    let path = memberships.lines().find_map(|line| line.strip_prefix("0::"))?;
    let at = path.find(id).filter(|_| !path.starts_with("/.."))?;
    let end = path[at..].find('/').map_or(path.len(), |length| at + length);
    let leaf =
        if format!("{}/", &path[end..]).starts_with(&format!("{LEAF}/")) { LEAF } else { "" };
    Some(format!("{}{leaf}", &path[..end]))
}

pub async fn declared(socket: &str, id: &str, bus: &Bus) -> Result<Declared> {
    let inspected = connect(socket, bus).await?.inspect_container(id, None).await?;
    let config = inspected.host_config.unwrap_or_default();
    let set = |number: Option<i64>| number.filter(|number| *number > 0).map(i64::cast_unsigned);
    let period =
        set(config.cpu_period).map_or(Bandwidth::UNLIMITED.period(), Duration::from_micros);
    let by_quota =
        set(config.cpu_quota).map(|quota_us| quota_us as f64 / period.as_micros() as f64);
    let cores = set(config.nano_cpus).map(|nanos| nanos as f64 / 1e9).or(by_quota);
    Ok(Declared {
        bandwidth: cores.map_or(Bandwidth::UNLIMITED, |cores| {
            Bandwidth::new(Cores(cores), period, Duration::ZERO)
        }),
        weight: set(config.cpu_shares).unwrap_or(0),
        memory_high: Amount::Unlimited,
        memory_low: Amount::At(set(config.memory_reservation).unwrap_or(0)),
    })
}
