//! Run-queue delay: how long a service's threads wait for a CPU that others hold.
//!
//! Hook: `tp_btf/sched_switch`. The kernel stamps a task as it joins a run queue
//! (`sched_info_enqueue` in `kernel/sched/stats.h`) and clears the stamp only after this
//! tracepoint, so no wakeup hook is needed.
//! Outputs: `COUNTERS` (the run queue), and `ALARMS` at the moment that a service is throttled.

use crate::alarm::{self, now_ns};
use crate::maps::{COUNTERS, RUN_QUEUES, value};
use aya_ebpf::macros::btf_tracepoint;
use aya_ebpf::programs::BtfTracePointContext;
use trimtab_abi::{Offsets, RunQueue};

#[unsafe(no_mangle)]
static OFFSETS: Offsets = bytemuck::zeroed();

macro_rules! field {
    ($base:expr, $offset:ident) => {
        field!($base, $offset, u64)
    };
    ($base:expr, $offset:ident, $type:ty) => {
        // SAFETY: the offset is this kernel's own, from its BTF. The verifier checks it against
        // the base's type, and turns a fault into a zero.
        unsafe {
            let offset = (&raw const OFFSETS.$offset).read_volatile();
            (($base + u64::from(offset)) as *const $type).read_volatile()
        }
    };
}

#[btf_tracepoint(function = "sched_switch")]
fn trimtab_switch(context: BtfTracePointContext) -> i32 {
    switch_from(context.arg(1));
    switch_to(context.arg(2));
    0
}

#[inline(always)]
fn queue_of(task: u64) -> Option<&'static mut RunQueue> {
    let cgroups = field!(task, task_cgroups);
    let cgroup = field!(cgroups, cgroups_default);
    let node = field!(cgroup, cgroup_node);
    value(RUN_QUEUES.get_ptr_mut(&field!(node, node_id)))
}

#[inline(always)]
fn switch_from(task: u64) -> Option<()> {
    let cfs_rq = field!(task, task_cfs_rq);
    if field!(cfs_rq, cfs_rq_throttle_count, u32) != 0 {
        let slot = queue_of(task)?.slot as u32;
        alarm::consider(slot, |bank, _| bank.alarm(slot, true, now_ns()));
    }
    None
}

#[inline(always)]
fn switch_to(task: u64) -> Option<()> {
    let queued_ns = field!(task, task_last_queued);
    if queued_ns == 0 {
        return None;
    }
    let queue = queue_of(task)?;
    let cfs_rq = field!(task, task_cfs_rq);
    let rq = field!(cfs_rq, cfs_rq_rq);
    let now_ns = field!(rq, rq_clock);
    // Older kernels leave a throttled task queued. Its wait for the quota is not contention, so
    // the wait counts only from the first switch after the throttle ended.
    let throttled_ns = field!(cfs_rq, cfs_rq_throttled);
    if throttled_ns != queue.throttled_ns {
        (queue.throttled_ns, queue.released_at_ns) = (throttled_ns, now_ns);
    }
    let delay_ns = now_ns.saturating_sub(queued_ns.max(queue.released_at_ns));
    value(COUNTERS.get_ptr_mut(queue.slot as u32))?.record_run_queue((delay_ns / 1000) as u32);
    None
}
