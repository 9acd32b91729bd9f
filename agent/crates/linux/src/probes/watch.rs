//! Points the probes at a service: a slot of counters, routes to it, and hooks on its cgroups.

use super::pod::Plain;
use super::{EGRESS, INGRESS, Probes, failed, program};
use crate::cgroup::Cgroup;
use crate::error::{AtPath, Error, Result};
use aya::maps::PerCpuValues;
use aya::programs::cgroup_skb::CgroupSkbLink;
use aya::programs::{CgroupAttachMode, CgroupSkb, CgroupSkbAttachType};
use nix::libc;
use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::AsRawFd;
use trimtab_abi::{ANY_PORT, Counters, MAX_CGROUPS, NO_SLOT, Route, RouteKey, Rules, RunQueue};

/// Each program, where it goes, and the kernel's number for that place.
const HOOKS: [(&str, CgroupSkbAttachType, u32); 2] =
    [(INGRESS, CgroupSkbAttachType::Ingress, 0), (EGRESS, CgroupSkbAttachType::Egress, 1)];

/// Which of a service's traffic is timed, and how.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Traffic {
    /// Empty for every port.
    pub ports: Vec<u16>,
    pub excluded_ports: Vec<u16>,
    pub rules: Rules,
}

impl Traffic {
    pub fn times(&self, port: u16) -> bool {
        (self.ports.is_empty() || self.ports.contains(&port))
            && !self.excluded_ports.contains(&port)
    }
}

/// Give it back with [`Probes::unwatch`].
pub struct Watched {
    pub slot: u32,
    routes: BTreeSet<RouteKey>,
    hooked: BTreeSet<u64>,
    family: BTreeSet<u64>,
}

impl Watched {
    pub fn has_adopted(&self, listener: &crate::Listener) -> bool {
        self.routes.contains(&RouteKey { cgroup: listener.cgroup_id, port: listener.port.into() })
    }
}

pub(super) struct Attachment {
    folder: File,
    /// Dropping a link detaches it, and so does the end of the process.
    links: Vec<(CgroupSkbLink, u32)>,
    users: u32,
}

impl Probes {
    pub fn watch(&mut self, cgroup: &Cgroup, traffic: &Traffic) -> Result<Watched> {
        let slot = self.free_slots.pop_front().ok_or(Error::Full(self.capacity))?;
        let (routes, hooked, family) = Default::default();
        let mut watched = Watched { slot, routes, hooked, family };
        match self.start(&mut watched, cgroup, traffic) {
            Ok(()) => Ok(watched),
            Err(error) => {
                self.unwatch(watched);
                Err(error)
            }
        }
    }

    fn start(&mut self, watched: &mut Watched, cgroup: &Cgroup, traffic: &Traffic) -> Result<()> {
        let zeros = self.on_each_cpu(Counters::default())?;
        self.counters.set(watched.slot, zeros, 0).map_err(failed("cannot clear the counters"))?;
        self.begin_epoch(watched.slot, traffic.rules)?;
        for port in traffic.ports.iter().chain(&traffic.excluded_ports) {
            self.route(watched, cgroup.id, (*port).into(), traffic.times(*port))?;
        }
        self.route(watched, cgroup.id, ANY_PORT, traffic.ports.is_empty())?;
        self.set_family(watched, &cgroup.family())?;
        self.hook(watched, cgroup)
    }

    /// Also times one port of another cgroup, which owns a listener of the service's.
    pub fn adopt(&mut self, watched: &mut Watched, owner: &Cgroup, port: u16) -> Result<()> {
        self.route(watched, owner.id, port.into(), true)?;
        self.hook(watched, owner)
    }

    /// Sets the cgroups whose run-queue delay counts as the service's.
    pub fn set_family(&mut self, watched: &mut Watched, family: &[u64]) -> Result<()> {
        let family: BTreeSet<u64> = family.iter().copied().collect();
        for gone in watched.family.extract_if(.., |id| !family.contains(id)) {
            self.run_queues.remove(&gone).ok();
            self.followed -= 1;
        }
        if self.followed + family.len() - watched.family.len() > MAX_CGROUPS {
            return Err(Error::Crowded(family.len()));
        }
        for id in &family - &watched.family {
            let queue =
                self.on_each_cpu(RunQueue { slot: watched.slot.into(), ..RunQueue::default() })?;
            self.run_queues.insert(&id, queue, 0).map_err(failed("cannot follow a cgroup"))?;
            watched.family.insert(id);
            self.followed += 1;
        }
        Ok(())
    }

    /// False if someone has taken the socket probes off one of the service's cgroups.
    pub fn is_attached(&self, watched: &Watched) -> bool {
        let mut attachments = watched.hooked.iter().filter_map(|id| self.attachments.get(id));
        attachments.all(|Attachment { folder, links, .. }| {
            links.iter().zip(HOOKS).all(|((_, id), (.., place))| {
                attached_programs(folder, place).is_none_or(|ids| ids.contains(id))
            })
        })
    }

    pub fn unwatch(&mut self, mut watched: Watched) {
        // Taking away can fail only for what is not there.
        self.arm(&watched, None).ok();
        self.set_family(&mut watched, &[]).ok();
        for key in &watched.routes {
            self.routes.remove(&Plain(*key)).ok();
        }
        self.begin_epoch(watched.slot, Rules::default()).ok();
        self.attachments.retain(|id, attachment| {
            attachment.users -= u32::from(watched.hooked.contains(id));
            attachment.users > 0
        });
        self.free_slots.push_back(watched.slot);
    }

    /// Makes each socket that remembers this slot look for its route again.
    pub(super) fn begin_epoch(&mut self, slot: u32, mut rules: Rules) -> Result<()> {
        self.epoch = self.epoch.wrapping_add(1).max(1);
        rules.epoch = self.epoch;
        self.rules.set(slot, &Plain(rules), 0).map_err(failed("cannot set the probes' rules"))
    }

    fn route(&mut self, watched: &mut Watched, cgroup: u64, port: u64, timed: bool) -> Result<()> {
        let (key, route) =
            (RouteKey { cgroup, port }, Route { slot: watched.slot, timed: timed.into() });
        if watched.routes.insert(key) {
            self.routes
                .insert(&Plain(key), &Plain(route), 0)
                .map_err(failed("cannot follow more ports"))?;
            self.begin_epoch(NO_SLOT, Rules::default())?;
        }
        Ok(())
    }

    fn hook(&mut self, watched: &mut Watched, cgroup: &Cgroup) -> Result<()> {
        if !self.attachments.contains_key(&cgroup.id) {
            let folder = File::open(&cgroup.folder).at(&cgroup.folder)?;
            let mut links = Vec::new();
            for (name, direction, _) in HOOKS {
                let program = program::<CgroupSkb>(&mut self.ebpf, name)?;
                // A link always shares its hook with other programs, and takes no flags.
                let link = program.attach(&folder, direction, CgroupAttachMode::Single);
                let link =
                    link.and_then(|link| Ok((program.take_link(link)?, program.info()?.id())));
                links.push(link.map_err(failed("cannot attach the socket probe"))?);
            }
            self.attachments.insert(cgroup.id, Attachment { folder, links, users: 0 });
        }
        let first_use = watched.hooked.insert(cgroup.id);
        self.attachments
            .entry(cgroup.id)
            .and_modify(|attachment| attachment.users += u32::from(first_use));
        Ok(())
    }

    fn on_each_cpu<T: bytemuck::Pod>(&self, value: T) -> Result<PerCpuValues<Plain<T>>> {
        vec![Plain(value); self.cpus].try_into().map_err(failed("cannot count CPUs"))
    }
}

/// The ids of the programs on one hook of a cgroup. aya does not offer this query for `cgroup_skb`.
#[expect(unsafe_code, reason = "a system call with no wrapper")]
fn attached_programs(cgroup: &File, place: u32) -> Option<Vec<u32>> {
    const BPF_PROG_QUERY: libc::c_long = 16;
    /// The start of `bpf_attr`'s query. Newer kernels write results further on.
    #[derive(Default)]
    #[repr(C)]
    struct Query {
        target: i32,
        place: u32,
        flags: [u32; 2],
        ids: u64,
        count: u32,
        rest: [u32; 9],
    }
    // The kernel allows 64 programs on a hook.
    let mut ids = [0_u32; 64];
    let mut query = Query {
        target: cgroup.as_raw_fd(),
        place,
        ids: ids.as_mut_ptr() as u64,
        count: 64,
        ..Query::default()
    };
    // SAFETY: the kernel writes only within `query`, and at most `count` ids. Both outlive the call.
    let result =
        unsafe { libc::syscall(libc::SYS_bpf, BPF_PROG_QUERY, &raw mut query, size_of::<Query>()) };
    (result == 0).then(|| ids.into_iter().take(query.count as usize).collect())
}
