//! Sorts packets into the shaper's classes by the cgroup that sent them.
//!
//! Hook: a `bpf` filter under trimtab's own qdisc.
//! Outputs: the class, and `ALARMS`.

use crate::alarm::now_ns;
use crate::maps::{ALARMS, LANES, value};
use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::__sk_buff;
use aya_ebpf::helpers::generated::bpf_skb_ancestor_cgroup_id;
use aya_ebpf::macros::classifier;
use aya_ebpf::programs::TcContext;
use trimtab_abi::{Lane, MAX_DEPTH, QDISC};

/// A class that does not exist, zero included, means the qdisc's default.
#[classifier]
fn trimtab_classify(context: TcContext) -> i32 {
    let skb = context.as_ptr().cast::<__sk_buff>();
    // SAFETY: the context is the kernel's, and a classifier may read and write these fields.
    let (bytes, carried) = unsafe { ((*skb).len, (*skb).tc_index) };
    // A container's packet has lost its socket when it reaches a shared link, but keeps its index.
    let minor = match find(skb) {
        Some(lane) if carried != lane.minor => {
            if lane.tripwire.interval_ns != 0
                && let Some(alarm) = lane.send(bytes, now_ns())
            {
                ALARMS.output(&alarm, 0).ok();
            }
            // SAFETY: as above.
            unsafe { (*skb).tc_index = lane.minor };
            lane.minor
        }
        _ => carried,
    };
    if minor == 0 { 0 } else { (u32::from(QDISC) << 16 | minor & 0xffff).cast_signed() }
}

#[inline(always)]
fn find(skb: *mut __sk_buff) -> Option<&'static mut Lane> {
    for level in 1..=MAX_DEPTH as u16 {
        // SAFETY: the helper only reads the context that the kernel passed.
        let cgroup = unsafe { bpf_skb_ancestor_cgroup_id(skb, level.into()) };
        if cgroup == 0 {
            break;
        }
        if let Some(lane) = value(LANES.get_ptr_mut(&cgroup)) {
            return Some(lane);
        }
    }
    None
}
