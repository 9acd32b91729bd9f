//! Where this kernel keeps the fields that the scheduler probe reads. Rust probes get no CO-RE.

use btf_rs::{Btf, Struct, Type};
use trimtab_abi::Offsets;

pub fn read() -> Result<Offsets, String> {
    let btf = Btf::from_file("/sys/kernel/btf/vmlinux")
        .map_err(|error| format!("no BTF ({error}); use a kernel with CONFIG_DEBUG_INFO_BTF"))?;
    let at = |path: &str| offset(&btf, path).ok_or_else(|| format!("this kernel has no {path}"));
    Ok(Offsets {
        task_last_queued: at("task_struct.sched_info.last_queued")?,
        task_cgroups: at("task_struct.cgroups")?,
        task_cfs_rq: at("task_struct.se.cfs_rq")?,
        cgroups_default: at("css_set.dfl_cgrp")?,
        cgroup_node: at("cgroup.kn")?,
        node_id: at("kernfs_node.id")?,
        cfs_rq_rq: at("cfs_rq.rq")?,
        cfs_rq_throttled: at("cfs_rq.throttled_clock_pelt_time")
            .or_else(|_| at("cfs_rq.throttled_clock_task_time"))?,
        cfs_rq_throttle_count: at("cfs_rq.throttle_count")?,
        rq_clock: at("rq.clock")?,
    })
}

/// The offset of `structure.member.member`, where all but the last member are structures.
fn offset(btf: &Btf, path: &str) -> Option<u32> {
    let mut names = path.split('.');
    let mut within = btf.resolve_types_by_name(names.next()?).ok()?.into_iter().find_map(composite);
    names.try_fold(0, |total, name| {
        let (bits, found) = member(btf, &within.take()?, name)?;
        within = composite(found);
        Some(total + bits / 8)
    })
}

/// Looks inside unnamed structures and unions too.
fn member(btf: &Btf, within: &Struct, name: &str) -> Option<(u32, Type)> {
    within.members.iter().find_map(|each| {
        let found = btf.resolve_chained_type(each).ok()?;
        match btf.resolve_name(each).unwrap_or_default().as_str() {
            "" => member(btf, &composite(found)?, name)
                .map(|(bits, found)| (each.bit_offset() + bits, found)),
            own => (own == name).then(|| (each.bit_offset(), found)),
        }
    })
}

fn composite(found: Type) -> Option<Struct> {
    match found {
        Type::Struct(composite) | Type::Union(composite) => Some(composite),
        _ => None,
    }
}
