//! Loads the embedded probes, and reads what they count.

mod lanes;
mod offsets;
mod pod;
mod watch;

pub use watch::{Traffic, Watched};

use crate::error::{Error, Result, root_cause};
use aya::maps::{Array, HashMap, Map, MapData, MapError, PerCpuArray, PerCpuHashMap, RingBuf};
use aya::programs::{BtfTracePoint, CgroupSkb, ProgramError};
use aya::{Btf, Ebpf, EbpfLoader};
use aya_log::EbpfLogger;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit};
use pod::Plain;
use std::collections::{BTreeMap, VecDeque};
use std::os::fd::{AsFd, BorrowedFd};
use trimtab_abi::{Alarm, Counters, Lane, Route, RouteKey, Rules, RunQueue, Tripwire};

static OBJECT: &[u8] = aya::include_bytes_aligned!("../../object/probes.o");
const INGRESS: &str = "trimtab_in";
const EGRESS: &str = "trimtab_out";
const SWITCH: &str = "trimtab_switch";

pub struct Probes {
    ebpf: Ebpf,
    /// Why there is no run-queue delay, and no alarm on a throttle.
    pub scheduler_failure: Option<String>,
    routes: HashMap<MapData, Plain<RouteKey>, Plain<Route>>,
    rules: Array<MapData, Plain<Rules>>,
    tripwires: Array<MapData, Plain<Tripwire>>,
    counters: PerCpuArray<MapData, Plain<Counters>>,
    run_queues: PerCpuHashMap<MapData, u64, Plain<RunQueue>>,
    /// How many cgroups `run_queues` has.
    followed: usize,
    lanes: HashMap<MapData, u64, Plain<Lane>>,
    alarms: RingBuf<MapData>,
    logger: EbpfLogger<&'static dyn log::Log>,
    /// By the id of the cgroup that they are on.
    attachments: BTreeMap<u64, watch::Attachment>,
    free_slots: VecDeque<u32>,
    capacity: u32,
    epoch: u32,
    cpus: usize,
}

impl Probes {
    /// Has room for `capacity` services. Only the scheduler probe sees anything until one is watched.
    pub fn load(capacity: u32) -> Result<Self> {
        crate::privileges::check()?;
        // Before 5.11, maps count as locked memory. Each service also holds several descriptors.
        setrlimit(Resource::RLIMIT_MEMLOCK, RLIM_INFINITY, RLIM_INFINITY).ok();
        getrlimit(Resource::RLIMIT_NOFILE)
            .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard))
            .ok();

        let offsets = offsets::read();
        let known = Plain(offsets.clone().unwrap_or_default());
        let mut loader = EbpfLoader::new();
        loader.override_global("OFFSETS", &known, true);
        for map in ["RULES", "TRIPWIRES", "BANKS", "COUNTERS"] {
            loader.map_max_entries(map, capacity + 1);
        }
        let mut ebpf = loader
            .load(OBJECT)
            .map_err(failed("cannot load the probes, which need kernel 5.10 or later"))?;
        let logger = EbpfLogger::init(&mut ebpf).map_err(failed("cannot read the probes' log"))?;
        for name in [INGRESS, EGRESS] {
            program::<CgroupSkb>(&mut ebpf, name)?
                .load()
                .map_err(refused("the kernel refused the socket probe"))?;
        }
        let scheduler =
            offsets.and_then(|_| attach_scheduler(&mut ebpf).map_err(|error| error.to_string()));
        let mut probes = Self {
            scheduler_failure: scheduler.err(),
            routes: map(&mut ebpf, "ROUTES")?,
            rules: map(&mut ebpf, "RULES")?,
            tripwires: map(&mut ebpf, "TRIPWIRES")?,
            counters: map(&mut ebpf, "COUNTERS")?,
            run_queues: map(&mut ebpf, "RUN_QUEUES")?,
            followed: 0,
            lanes: map(&mut ebpf, "LANES")?,
            alarms: map(&mut ebpf, "ALARMS")?,
            ebpf,
            logger,
            attachments: BTreeMap::new(),
            free_slots: (1..=capacity).collect(),
            capacity,
            epoch: 0,
            cpus: aya::util::nr_cpus()
                .map_err(|(_, error)| error)
                .map_err(failed("cannot count CPUs"))?
                .get() as usize,
        };
        probes.begin_epoch(trimtab_abi::NO_SLOT, Rules::default())?;
        Ok(probes)
    }

    pub fn counters(&self, watched: &Watched) -> Result<Counters> {
        let mut total = Counters::default();
        let copies =
            self.counters.get(&watched.slot, 0).map_err(failed("cannot read the counters"))?;
        copies.iter().for_each(|copy| total.merge(&copy.0));
        Ok(total)
    }

    pub fn arm(&mut self, watched: &Watched, tripwire: Option<Tripwire>) -> Result<()> {
        let tripwire = Plain(tripwire.unwrap_or_default());
        self.tripwires.set(watched.slot, &tripwire, 0).map_err(failed("cannot set the alarm"))
    }

    /// Takes the scheduler probe off, since its values cannot be trusted.
    pub fn stop_scheduler(&mut self, why: String) {
        program::<BtfTracePoint>(&mut self.ebpf, SWITCH).map(BtfTracePoint::unload).ok();
        self.scheduler_failure = Some(why);
    }

    /// Readable when there are alarms to take.
    pub fn alarm_descriptor(&self) -> BorrowedFd<'_> {
        self.alarms.as_fd()
    }

    pub fn take_alarms(&mut self) -> Vec<Alarm> {
        std::iter::from_fn(|| bytemuck::try_pod_read_unaligned(&self.alarms.next()?).ok()).collect()
    }

    /// Passes the probes' diagnostics on to the log.
    pub fn flush_log(&mut self) {
        self.logger.flush();
    }
}

fn attach_scheduler(ebpf: &mut Ebpf) -> Result<()> {
    let btf = Btf::from_sys_fs().map_err(failed("cannot read the kernel's BTF"))?;
    let switch = program::<BtfTracePoint>(ebpf, SWITCH)?;
    switch.load("sched_switch", &btf).map_err(refused("the kernel refused it"))?;
    switch.attach().map(drop).map_err(failed("cannot attach it"))
}

fn program<'a, P>(ebpf: &'a mut Ebpf, name: &'static str) -> Result<&'a mut P>
where
    &'a mut P: TryFrom<&'a mut aya::programs::Program, Error = ProgramError>,
{
    ebpf.program_mut(name).ok_or_else(|| absent(name))?.try_into().map_err(failed(name))
}

fn map<M: TryFrom<Map, Error = MapError>>(ebpf: &mut Ebpf, name: &'static str) -> Result<M> {
    ebpf.take_map(name).ok_or_else(|| absent(name))?.try_into().map_err(failed(name))
}

fn absent(what: &'static str) -> Error {
    Error::Probe { what, why: "not in the embedded object".into() }
}

fn failed<E: std::error::Error>(what: &'static str) -> impl Fn(E) -> Error {
    move |error| Error::Probe { what, why: root_cause(&error) }
}

/// The verifier's log is long. Its verdict is in the last lines.
fn refused(what: &'static str) -> impl Fn(ProgramError) -> Error {
    move |error| {
        let ProgramError::LoadError { io_error, verifier_log } = error else {
            return failed(what)(error);
        };
        let log = verifier_log.to_string();
        tracing::debug!("{log}");
        let summary = |line: &&str| {
            ["processed", "verification time", "stack depth", "subprog "]
                .iter()
                .any(|start| line.starts_with(start))
        };
        let verdict = log.lines().rev().find(|line| !summary(line)).unwrap_or_default();
        Error::Probe { what, why: format!("{io_error} {verdict}") }
    }
}
