//! One cgroup and one disk, with the kernel's rules for writes, and the faults that beset them.

use crate::dice::Dice;
use crate::outside::Outside;
use crate::theirs::Theirs;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::rc::{Rc, Weak};
use trimtab_control::{Amount, Bandwidth, Cores, CpuSetting, Knobs, Limit, Quota, Weight};
use trimtab_linux::cgroup::{Cgroup, CpuFiles};

/// What differs from one host to another.
#[derive(Clone, Copy, Debug, Default)]
pub struct Host {
    pub hybrid: bool,
    pub can_burst: bool,
    /// Before 6.10, each write of `cpu.max` divides the burst by 1,000 (`cpu_max_write`).
    pub divides_burst: bool,
    pub can_mark: bool,
    pub cap: Option<Cores>,
    pub managed: bool,
}

/// The kinds of call that can fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Read,
    Write,
    /// A write to the disk that needs room, and one that does not.
    Allocate,
    Disk,
    Mark,
}

#[derive(Clone, Debug, Default)]
pub struct Group {
    pub id: u64,
    /// On a hybrid host, that of the v1 group.
    pub files_id: u64,
    pub cpu: CpuSetting,
    pub knobs: Knobs<Option<Amount>>,
    pub mark: Option<Vec<u8>>,
    pub lock: Weak<()>,
}

#[derive(Default)]
pub struct File {
    pub bytes: Vec<u8>,
    /// Whether its bytes, and its name, have ever been synced.
    pub synced: bool,
    pub linked: bool,
}

pub struct Kernel {
    pub dice: Dice,
    pub host: Host,
    pub boot: u32,
    pub group: Group,
    pub disk: BTreeMap<PathBuf, Rc<RefCell<File>>>,
    pub outside: Outside,
    pub theirs: Theirs,
    /// The calls that fail, and how often.
    pub failing: Option<(Call, f64)>,
    /// The calls that the process has left to live. At zero, none has any effect.
    pub life: Option<u64>,
    /// An operator writes during the next sync.
    pub intruder: bool,
    /// The agent is moving a limit, and not restoring one.
    pub steering: bool,
    /// The agent's calls that have failed, and those that have changed anything.
    pub failures: u64,
    pub writes: u64,
    /// A rule that a call has broken.
    pub broken: Option<&'static str>,
}

impl Kernel {
    pub fn new(host: Host, group: Group, dice: Dice) -> Self {
        let (boot, disk, failing, life, intruder, steering, failures, writes, broken) =
            Default::default();
        let (outside, theirs) = (Outside::new(&group), Theirs::new(&group));
        Self {
            dice,
            host,
            boot,
            group,
            disk,
            outside,
            theirs,
            failing,
            life,
            intruder,
            steering,
            failures,
            writes,
            broken,
        }
    }

    /// The cgroup is removed and made again.
    pub fn replace(&mut self, group: Group) {
        (self.outside, self.theirs, self.group) =
            (Outside::new(&group), Theirs::new(&group), group);
    }

    pub fn cgroup(&self) -> Cgroup {
        Cgroup { name: "/web".into(), folder: "/cgroup/web".into(), id: self.group.id }
    }

    /// They are made as the journal stores them.
    pub fn files(&self) -> CpuFiles {
        let (v2, id, folder) = (!self.host.hybrid, self.group.files_id, "/cpu/web");
        let files = serde_json::json!(
            {"v2": v2, "root": "/cpu", "folder": folder, "id": id, "weighed": folder}
        );
        serde_json::from_value(files).expect("the journal's format")
    }

    pub fn is_dead(&self) -> bool {
        self.life == Some(0)
    }

    /// Every call of the agent's that can fail begins here.
    pub fn enter(&mut self, call: Call) -> io::Result<()> {
        let fails = |(kind, _): &(Call, f64)| *kind == call;
        if self.is_dead() || self.failing.filter(fails).is_some_and(|it| self.dice.chance(it.1)) {
            self.failures += 1;
            self.dice.tell(format_args!("    {call:?} fails; life {:?}", self.life));
            return Err(io::Error::other("a fault"));
        }
        if call != Call::Read {
            (self.life, self.writes) = (self.life.map(|life| life - 1), self.writes + 1);
        }
        Ok(())
    }

    pub fn require(&mut self, holds: bool, rule: &'static str) {
        self.broken = self.broken.or((!holds).then_some(rule));
    }

    pub fn is_journalled(&self) -> bool {
        let file = self.disk.get(&PathBuf::from(format!("/state/journal/{}.json", self.group.id)));
        file.is_some_and(|file| file.borrow().synced && file.borrow().linked)
    }

    pub fn default_weight(&self) -> Weight {
        Weight::Share(if self.host.hybrid { 1024 } else { 100 })
    }

    /// The ancestor's limit, where the kernel refuses one above it (`tg_cfs_schedulable_down`).
    pub fn hard_cap(&self) -> Option<Cores> {
        self.host.cap.filter(|_| self.host.hybrid)
    }

    /// Anyone's write of the quota, the period or both. Returns whether the kernel took it.
    pub fn write_limit(&mut self, quota: Option<Quota>, period_us: Option<u64>) -> bool {
        let was = self.group.cpu.bandwidth;
        self.write_bandwidth(Bandwidth {
            quota: quota.unwrap_or(was.quota),
            period_us: period_us.unwrap_or(was.period_us),
            burst_us: if self.host.divides_burst { was.burst_us / 1000 } else { was.burst_us },
        })
    }

    pub fn write_bandwidth(&mut self, bandwidth: Bandwidth) -> bool {
        let limit = bandwidth.limit();
        let capped = self.hard_cap().is_some_and(|cap| limit > Limit::At(cap));
        let taken = is_valid(bandwidth) && (!capped || limit == Limit::Unlimited);
        if taken {
            self.group.cpu.bandwidth = bandwidth;
        }
        taken
    }
}

/// As `tg_set_bandwidth` in `kernel/sched/core.c` has it.
pub fn is_valid(bandwidth: Bandwidth) -> bool {
    (1000..=1_000_000).contains(&bandwidth.period_us)
        && bandwidth.quota >= Quota::Micros(bandwidth.burst_us.max(1000))
}
