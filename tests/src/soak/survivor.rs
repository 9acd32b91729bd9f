//! An agent that steers loaded services while all around it changes.

use super::Limits;
use crate::{Agent, SmallDisk, built, built_in, ms, output, scratch, service};
use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use rand::RngExt;
use rand::seq::IndexedRandom;
use std::fs::File;
use std::net::SocketAddr;
use trimtab_control::State;
use trimtab_rig::service::Work;
use trimtab_rig::{Load, Pace, Scratch};
use trimtab_sim::Trace;

const SERVICES: usize = 4;
/// The optional services whose cgroups come and go. Each has a cgroup below it too.
const VISITORS: usize = 10;
const TABLE: &str = "mode = \"enforce\"\noptional = true";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Upheaval {
    RestartInPlace,
    RestartInANewCgroup,
    CgroupsComeOrGo,
    GoodReload,
    BadReload,
    DiskFillsOrEmpties,
    PauseAndResume,
}

/// How often each is drawn. A service needs some time between restarts to be steered at all.
const UPHEAVALS: [(Upheaval, u32); 7] = [
    (Upheaval::RestartInPlace, 1),
    (Upheaval::RestartInANewCgroup, 1),
    (Upheaval::CgroupsComeOrGo, 8),
    (Upheaval::GoodReload, 3),
    (Upheaval::BadReload, 2),
    (Upheaval::DiskFillsOrEmpties, 1),
    (Upheaval::PauseAndResume, 1),
];

struct Served {
    _load: Load,
    cgroup: Scratch,
    original: Limits,
}

pub struct Survivor {
    filler: Option<File>,
    disk: SmallDisk,
    pub agent: Agent,
    served: Vec<Served>,
    visitors: Vec<[Scratch; 2]>,
    parent: Scratch,
    seconds: f64,
}

impl Survivor {
    /// The load lasts for so many seconds.
    pub fn start(seconds: f64, random: &mut impl RngExt) -> Result<Self> {
        let agent = Agent::prepare("")?;
        let disk = SmallDisk::mount(agent.state_dir(), "80m")?;
        let (filler, served, visitors) = Default::default();
        let mut survivor =
            Self { filler, disk, agent, served, visitors, parent: scratch()?, seconds };
        for number in 0..SERVICES {
            let served = survivor.serve(number, random)?;
            survivor.served.push(served);
        }
        survivor.configure(random)?;
        survivor.agent.launch().map(|()| survivor)
    }

    fn serve(&self, number: usize, random: &mut impl RngExt) -> Result<Served> {
        let (cgroup, address) = built_in(self.parent.child(&format!("service-{number}"))?)?;
        let original = Limits::set(&cgroup, 110_001)?;
        Ok(Served { _load: self.load(address, random), cgroup, original })
    }

    /// A new rate every five seconds.
    fn load(&self, address: SocketAddr, random: &mut impl RngExt) -> Load {
        let steps = (0..=self.seconds as u64 / 5).map(|_| (5.0, random.random_range(3.0..20.0)));
        let arrivals = Trace(steps.collect()).arrivals(random.random());
        Load::start(address, Work::cpu(ms(1)).dialect(), Pace::Open(arrivals))
    }

    /// With other targets each time, and names that have not been used before.
    fn configure(&self, random: &mut impl RngExt) -> Result<()> {
        let mut tables = String::new();
        for Served { cgroup, .. } in &self.served {
            tables +=
                &service(cgroup, &format!("p90 < {}ms", random.random_range(200..900)), TABLE);
        }
        for number in 0..random.random_range(VISITORS / 2..=VISITORS) {
            let (name, parent) = (random.random::<u64>(), &self.parent.name);
            tables += &format!(
                "[[service]]\nname = \"{name}\"\ncgroup = \"{parent}/visitor-{number}\"\n{TABLE}\n"
            );
        }
        self.agent.configure(&tables)
    }

    pub fn upset(&mut self, random: &mut impl RngExt) -> Result<Upheaval> {
        let upheaval = UPHEAVALS.choose_weighted(random, |it| it.1)?.0;
        let number = random.random_range(0..SERVICES);
        match upheaval {
            Upheaval::RestartInPlace => {
                let cgroup = &mut self.served[number].cgroup;
                cgroup.signal(Signal::SIGKILL)?;
                let address = trimtab_rig::service::start(cgroup, &built("trimtab")?)?;
                self.served[number]._load = self.load(address, random);
            }
            Upheaval::RestartInANewCgroup => {
                self.served.remove(number);
                let served = self.serve(number, random)?;
                self.served.insert(number, served);
            }
            Upheaval::CgroupsComeOrGo if self.visitors.is_empty() => {
                self.visitors =
                    (0..VISITORS).map(|number| self.visit(number)).collect::<Result<_>>()?;
            }
            Upheaval::CgroupsComeOrGo => self.visitors.clear(),
            Upheaval::GoodReload => {
                self.configure(random)?;
                output(&mut self.agent.command("reload")?)?;
            }
            Upheaval::BadReload => {
                self.agent.configure("[[service]]\nnmae = \"web\"")?;
                ensure!(output(&mut self.agent.command("reload")?).is_err(), "it took a bad file");
                self.configure(random)?;
            }
            Upheaval::DiskFillsOrEmpties => match self.filler.take() {
                None => self.filler = Some(self.disk.fill()?),
                // It lets go of a service whose first write has failed, until it is told otherwise.
                Some(filler) => {
                    drop(filler);
                    output(&mut self.agent.command("resume")?)?;
                }
            },
            Upheaval::PauseAndResume => {
                let Served { cgroup, original, .. } = &self.served[number];
                let paused = output(self.agent.command("pause")?.arg(&cgroup.name));
                ensure!(paused.is_ok() || self.filler.is_some(), "{paused:?}");
                ensure!(Limits::of(cgroup) == *original, "a pause left {:?}", Limits::of(cgroup));
                output(&mut self.agent.command("resume")?)?;
            }
        }
        let reports = self.agent.status()?.services;
        // Removing a cgroup here lifts its limit first, which is a true override.
        let mut limited = reports.iter().filter(|report| report.cpu.limit_cores.is_some());
        let overridden = limited.find(|report| report.state == State::Overridden);
        ensure!(overridden.is_none(), "it took its own write for another's: {overridden:?}");
        Ok(upheaval)
    }

    fn visit(&self, number: usize) -> Result<[Scratch; 2]> {
        let visitor = self.parent.child(&format!("visitor-{number}"))?;
        let mut below = visitor.child("below")?;
        below.spawn(below.command("sleep").arg("infinity"))?;
        Ok([below, visitor])
    }

    /// How many of the loaded services have other limits than their originals.
    pub fn steered(&self) -> usize {
        self.served.iter().filter(|it| Limits::of(&it.cgroup) != it.original).count()
    }

    pub fn stop(mut self) -> Result<()> {
        ensure!(self.agent.stop(Signal::SIGTERM)?.success(), "{}", self.agent.log());
        ensure!(self.steered() == 0, "a stop left limits behind");
        Ok(())
    }
}
