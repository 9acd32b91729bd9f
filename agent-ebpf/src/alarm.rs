//! Wakes the agent.

use crate::maps::{ALARMS, BANKS, TRIPWIRES, value};
use aya_ebpf::helpers::generated::bpf_ktime_get_ns;
use trimtab_abi::{Alarm, Bank, Tripwire};

/// Sends the alarm that `check` returns. It is called only if the service's tripwire is armed.
#[inline(always)]
pub fn consider(slot: u32, check: impl FnOnce(&mut Bank, &Tripwire) -> Option<Alarm>) {
    if let Some(tripwire) = TRIPWIRES.get(slot)
        && tripwire.interval_ns != 0
        && let Some(bank) = value(BANKS.get_ptr_mut(slot))
        && let Some(alarm) = check(bank, tripwire)
    {
        // A full ring means that the agent has been woken already.
        ALARMS.output(&alarm, 0).ok();
    }
}

#[inline(always)]
pub fn now_ns() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_ktime_get_ns() }
}
