//! The agent with all that it feeds, and what an operator can ask of them.

use super::feed::Period;
use super::socket::{Reply, Request};
use super::{Agent, Paused, Status};
use crate::config::Config;
use crate::fleet::{Fleet, Setup};
use crate::foresight::Foresight;
use crate::history::Recorder;
use crate::kubernetes::Pods;
use crate::metrics::{Exporter, Health};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use tracing::{error, info};
use trimtab_cluster::Planners;

pub struct Daemon {
    /// First, so that the originals are back before anything else is wound up.
    pub agent: Agent,
    pub fleet: Fleet,
    /// What the fleet was last given, before pauses.
    setup: Setup,
    pub pods: Option<Pods>,
    recorder: Recorder,
    foresight: Foresight,
    exporter: Exporter,
    path: PathBuf,
    config: Config,
    refused_reload: Option<String>,
    /// By `pause`, which lasts.
    paused: Paused,
    /// By `restore`, which a reload or a restart ends.
    restored: Paused,
}

impl Daemon {
    pub fn start(path: &Path, config: Config, planners: Planners) -> Result<Self> {
        let (fleet, setup) = Fleet::start(&config, planners.clone())?;
        let pods = |caps| Pods::start(caps, &config.state_dir, planners);
        let mut exporter = Exporter::default();
        exporter.listen(config.metrics)?;
        let mut daemon = Self {
            agent: Agent::start(&config, Path::new("/proc/self/exe"))?,
            fleet,
            setup,
            pods: config.kubernetes.as_ref().map(pods).transpose()?,
            recorder: Recorder::start(&config.state_dir),
            foresight: Foresight::start(&config.state_dir),
            exporter,
            path: path.into(),
            refused_reload: None,
            paused: Paused::load(&config.state_dir),
            restored: Paused::default(),
            config,
        };
        daemon.agent.recall(daemon.recorder.learned().into_iter().collect());
        daemon.apply_pauses();
        info!(
            version = env!("CARGO_PKG_VERSION"),
            services = daemon.config.services.len(),
            "started"
        );
        daemon.paused.describe().inspect(|pauses| info!("{pauses}"));
        Ok(daemon)
    }

    pub fn end_period(&mut self) {
        let mut periods = self.agent.take_periods();
        self.foresight.exchange(&periods, &mut self.agent);
        self.pods.iter().for_each(|pods| pods.periods(&periods));
        self.exporter.periods(&periods, self.health());
        periods.extend(self.wholes(&periods));
        self.recorder.periods(periods);
    }

    /// For each service with replicas here, a period with no samples under its own name, which is
    /// where `explain` looks for their starts and stops.
    fn wholes(&self, periods: &[Period]) -> Vec<Period> {
        let cluster = self.fleet.status();
        let whole = |name: &String| {
            let first = self.agent.instances(name).next().filter(|first| first != name)?;
            let mut period = periods.iter().find(|it| it.report.name == first)?.clone();
            (period.report.name, period.report.reason) = (name.clone(), cluster.describe(name)?);
            Some(Period { tally: Default::default(), learned: None, ..period })
        };
        cluster.services.iter().filter_map(|service| whole(&service.name)).collect()
    }

    pub fn has_replicas(&self) -> bool {
        self.fleet.has_services() || self.pods.as_ref().is_some_and(Pods::gossips)
    }

    pub fn pulse(&mut self) {
        self.pods.iter().for_each(|pods| pods.pulses(self.agent.pod_pulses()));
        self.recorder.events(self.fleet.exchange(&mut self.agent, &mut self.foresight));
    }

    pub fn pass_on_events(&mut self) {
        let events = self.agent.take_events();
        self.pods.iter().for_each(|pods| pods.events(&events));
        self.exporter.events(&events);
        self.recorder.events(events);
    }

    /// A pause takes effect at once, even if it cannot be saved, and is answered once it has been.
    pub fn answer(&mut self, request: &Request, reply: Reply) {
        match (self.obey(request), request) {
            (Ok(status), Request::Pause(_) | Request::Resume(_)) => {
                let state_dir = self.config.state_dir.clone();
                self.agent.scribe().run(move || {
                    let saved = status.paused.save(&state_dir).map(|()| status);
                    reply.send(saved.context("it is done, but only until a restart")).ok();
                });
            }
            (answer, _) => drop(reply.send(answer)),
        }
    }

    fn obey(&mut self, request: &Request) -> Result<Status> {
        match request {
            Request::Status => {}
            Request::Peers => self.fleet.ask_around(),
            Request::Reload => self.reload()?,
            Request::Pause(names) => self.pause(names, true)?,
            Request::Resume(names) => self.pause(names, false)?,
            Request::Restore => {
                self.restored = Paused::ALL;
                self.apply_pauses();
            }
        }
        let mut status = self.status();
        status.cluster.peers.retain(|_| *request == Request::Peers);
        Ok(status)
    }

    pub fn reload(&mut self) -> Result<()> {
        let loaded = self.load_again();
        self.refused_reload = loaded.as_ref().err().map(|mistake| format!("{mistake:#}"));
        let Some(mistake) = &self.refused_reload else {
            info!(services = self.config.services.len(), "reloaded {}", self.path.display());
            return Ok(());
        };
        let refusal = format!("{mistake}; the last good config stays in force");
        error!("{refusal}");
        self.exporter.listen(self.config.metrics).inspect_err(|error| error!("{error:#}")).ok();
        anyhow::bail!(refusal)
    }

    fn load_again(&mut self) -> Result<()> {
        let config = Config::load(&self.path)?;
        ensure!(
            config.state_dir == self.config.state_dir,
            "{}: state_dir changes only with a restart",
            self.path.display()
        );
        let gossip = |config: &Config| config.kubernetes.as_ref().map(|it| it.gossip.clone());
        ensure!(
            gossip(&config) == gossip(&self.config),
            "{}: [kubernetes] comes, goes and changes its gossip only with a restart",
            self.path.display()
        );
        let setup = self.fleet.prepare(&config)?;
        self.exporter.listen(config.metrics)?;
        self.agent.reload(&config)?;
        self.agent.reserve(&Default::default());
        self.setup = setup;
        self.pods.iter().zip(&config.kubernetes).for_each(|(pods, caps)| pods.reload(caps));
        (self.config, self.restored) = (config, Paused::default());
        self.apply_pauses();
        Ok(())
    }

    fn pause(&mut self, names: &[String], paused: bool) -> Result<()> {
        let running: Vec<_> = self.agent.names().map(String::from).collect();
        self.paused.check(names, &running.iter().map(String::as_str).collect::<Vec<_>>())?;
        self.paused.set(names, paused);
        if !paused {
            self.restored.set(names, false);
            let resumed = if names.is_empty() { &running } else { names };
            resumed.iter().for_each(|name| self.agent.renew(name));
        }
        self.apply_pauses();
        let whom = if names.is_empty() { "every service".into() } else { format!("{names:?}") };
        info!("{} {whom} on request", if paused { "paused" } else { "resumed" });
        Ok(())
    }

    fn apply_pauses(&mut self) {
        let holds = [self.paused.clone(), self.restored.clone()];
        let paused = move |name: &str| holds.iter().any(|each| each.holds(name));
        if let Err(error) = self.fleet.apply(self.setup.clone(), &paused) {
            error!("no replica will start or stop: {error:#}");
        }
        self.agent.set_pauses(Box::new(paused));
    }

    fn health(&self) -> Health {
        Health {
            probes: self.agent.probes(),
            reloaded: self.refused_reload.is_none(),
            recording: self.recorder.is_recording(),
            cluster: self.fleet.status(),
        }
    }

    fn status(&self) -> Status {
        Status {
            services: self.agent.reports(),
            probes: self.agent.probes(),
            cluster: self.fleet.status(),
            refused_reload: self.refused_reload.clone(),
            history_trouble: self.recorder.trouble(),
            paused: self.paused.clone(),
        }
    }
}
