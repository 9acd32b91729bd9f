//! The open-loop workloads: a service, and a load for it.

use crate::Options;
use anyhow::{Context, Result};
use std::net::SocketAddr;
use std::time::Duration;
use trimtab_control::{Slo, Statistic};
use trimtab_rig::service::Work;
use trimtab_rig::{Dialect, Scratch};
use trimtab_sim::{Clients, Scenario, Trace};
use trimtab_tests::servers::{Nginx, Server};
use trimtab_tests::{built_in, clients, ms, scratch, steady};

pub const WARM_UP: Duration = Duration::from_secs(20);
pub const SECONDS: f64 = 60.0;
/// Each load peaks at this many cores, so that five arms can run side by side on two.
const PEAK_CORES: f64 = 0.25;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    KnownCost(Duration),
    Nginx,
    Redis,
    /// Two known-cost services of half a millisecond, of which the first calls the second.
    Chain,
}

pub struct Workload {
    pub name: &'static str,
    pub kind: Kind,
    pub shape: Trace,
    /// Whether the default policy's constants were chosen with this load in view.
    pub tuned_on: bool,
    pub slo: Slo,
}

/// A running service.
pub enum Running {
    BuiltIn(Vec<Scratch>, SocketAddr, Dialect),
    Nginx(Nginx),
    Redis(Server),
}

pub fn all(options: &Options) -> Result<Vec<Workload>> {
    let steps = Trace([1.0, 3.0, 1.0, 3.0].map(|rate| (15.0, rate)).into());
    let spikes = Trace(
        [(12.0, 1.0), (4.0, 25.0), (16.0, 1.0), (6.0, 40.0), (14.0, 1.0), (3.0, 30.0), (5.0, 1.0)]
            .into(),
    );
    let mut loads = vec![
        ("steps", Kind::KnownCost(ms(1)), steps, true),
        ("spikes", Kind::KnownCost(ms(1)), spikes, true),
    ];
    // The name, the service, the file, how many of its rows, and whether it was tuned on.
    let traces = [
        ("bursty", Kind::KnownCost(ms(1)), "autothrottle-bursty", usize::MAX, true),
        ("diurnal", Kind::KnownCost(ms(4)), "autothrottle-diurnal", usize::MAX, true),
        ("noisy", Kind::Nginx, "autothrottle-noisy", usize::MAX, false),
        ("clarknet", Kind::Redis, "clarknet", 864, false),
        ("azure", Kind::Chain, "azure-llm-conv", usize::MAX, false),
    ];
    for (folder, (name, kind, file, rows, tuned_on)) in
        options.traces.iter().flat_map(|folder| traces.map(|trace| (folder, trace)))
    {
        let path = folder.join(file).with_extension("csv");
        let mut trace = Trace::parse(
            &std::fs::read_to_string(&path).with_context(|| path.display().to_string())?,
        )?;
        trace.0.truncate(rows);
        loads.push((name, kind, trace.lasting(SECONDS), tuned_on));
    }
    loads.retain(|(name, ..)| {
        options.workloads.is_empty() || options.workloads.iter().any(|wanted| wanted == name)
    });
    let workload = |(name, kind, shape, tuned_on)| {
        let target = if kind == Kind::KnownCost(ms(4)) { ms(50) } else { ms(25) };
        Workload {
            name,
            kind,
            shape,
            tuned_on,
            slo: Slo { statistic: Statistic::Percentile(99.0), target },
        }
    };
    Ok(loads.into_iter().map(workload).collect())
}

impl Workload {
    pub fn label(&self) -> String {
        let service = match self.kind {
            Kind::KnownCost(cost) => format!("{cost:?}"),
            Kind::Nginx => "nginx".into(),
            Kind::Redis => "Redis".into(),
            Kind::Chain => "chain".into(),
        };
        format!("{}, {service}{}", self.name, if self.tuned_on { "" } else { " (held out)" })
    }

    /// What a request costs on paper.
    pub fn nominal_cost(&self) -> Duration {
        if let Kind::KnownCost(cost) = self.kind { cost } else { ms(1) }
    }

    /// What it costs on this machine, over all tiers.
    pub fn measured_cost(&self) -> Result<Duration> {
        let running = self.kind.start()?;
        let used =
            || running.tiers().iter().map(|tier| tier.used()).sum::<std::io::Result<Duration>>();
        let (before, (address, dialect)) = (used()?, running.entrance());
        let requests = clients::timed(
            address,
            dialect,
            steady(0.12 / self.nominal_cost().as_secs_f64(), 2.0),
        )?
        .len();
        Ok((used()? - before) / requests as u32)
    }

    pub fn trace(&self, cost: Duration) -> Trace {
        self.shape.peaking_at(PEAK_CORES / cost.as_secs_f64()).after_warm_up(WARM_UP.as_secs_f64())
    }

    /// One tier of it in the simulator, and that tier's target.
    pub fn scenario(&self, cost: Duration) -> (Scenario, Slo) {
        let tiers = if self.kind == Kind::Chain { 2 } else { 1 };
        let threads = if matches!(self.kind, Kind::Nginx | Kind::Redis) { 1 } else { 2 };
        let scenario = Scenario {
            threads,
            warm_up: WARM_UP,
            ..Scenario::new(Clients::Open(self.trace(cost)), cost / tiers)
        };
        (scenario, Slo { target: self.slo.target / tiers, ..self.slo })
    }
}

impl Kind {
    pub fn start(self) -> Result<Running> {
        Ok(match self {
            Self::KnownCost(cost) => {
                let (scratch, address) = built_in(scratch()?)?;
                Running::BuiltIn(vec![scratch], address, Work::cpu(cost).dialect())
            }
            Self::Chain => {
                let ((front, address), (back, behind)) =
                    (built_in(scratch()?)?, built_in(scratch()?)?);
                let work =
                    Work { calls: Some(behind.port()), ..Work::cpu(Duration::from_micros(500)) };
                Running::BuiltIn(vec![front, back], address, work.dialect())
            }
            Self::Nginx => Running::Nginx(Nginx::start()?),
            Self::Redis => Running::Redis(Server::redis()?),
        })
    }
}

impl Running {
    pub fn tiers(&self) -> Vec<&Scratch> {
        match self {
            Self::BuiltIn(tiers, ..) => tiers.iter().collect(),
            Self::Nginx(Nginx { server, .. }) | Self::Redis(server) => vec![&server.scratch],
        }
    }

    pub fn entrance(&self) -> (SocketAddr, Dialect) {
        match self {
            Self::BuiltIn(_, address, dialect) => (*address, dialect.clone()),
            Self::Nginx(nginx) => (nginx.server.address, clients::nginx_work()),
            Self::Redis(server) => (server.address, clients::redis_work()),
        }
    }
}
