//! The maps. The agent sets the sizes that are given here as 1.

use crate::packet::Packet;
use crate::route::{EarlyKey, Socket};
use aya_ebpf::bindings::{BPF_F_NO_PREALLOC, BPF_F_WRONLY, BPF_SK_STORAGE_GET_F_CREATE, bpf_sock};
use aya_ebpf::btf_maps::{
    Array, HashMap, LruHashMap, PerCpuArray, PerCpuHashMap, RingBuf, SkStorage,
};
use aya_ebpf::helpers::generated::bpf_sk_storage_get;
use aya_ebpf::macros::btf_map;
use core::ptr;
use trimtab_abi::{
    Alarm, Bank, Counters, Lane, MAX_CGROUPS, Route, RouteKey, Rules, RunQueue, Tripwire,
};
use trimtab_protocols::{Streams, Window};

/// User space cannot read a map with this flag. It is set on those that hold payload.
const SEALED: usize = BPF_F_WRONLY as usize;
const SPARSE: usize = BPF_F_NO_PREALLOC as usize;

#[btf_map]
pub static ROUTES: HashMap<RouteKey, Route, 16384, SPARSE> = HashMap::new();
#[btf_map]
pub static RULES: Array<Rules, 1> = Array::new();
#[btf_map]
pub static TRIPWIRES: Array<Tripwire, 1> = Array::new();
#[btf_map]
pub static BANKS: Array<Bank, 1> = Array::new();
#[btf_map]
pub static COUNTERS: PerCpuArray<Counters, 1> = PerCpuArray::new();
#[btf_map]
pub static ALARMS: RingBuf<Alarm, 65536> = RingBuf::new();
/// By cgroup id: each service's cgroup, and those below it.
#[btf_map]
pub static RUN_QUEUES: PerCpuHashMap<u64, RunQueue, MAX_CGROUPS, SPARSE> = PerCpuHashMap::new();

/// By cgroup id: each service that is shaped.
#[btf_map]
pub static LANES: HashMap<u64, Lane, 4096, SPARSE> = HashMap::new();

/// These two live and die with their socket, so the number of connections has no limit.
#[btf_map]
pub static SOCKETS: SkStorage<Socket> = SkStorage::new();
#[btf_map]
pub static STREAMS: SkStorage<Streams> = SkStorage::new();
/// Connections whose first bytes came before they had a socket of their own.
#[btf_map]
pub static EARLY: LruHashMap<EarlyKey, Socket, 1024, SEALED> = LruHashMap::new();
/// A socket of zeros, which is too large for the stack.
#[btf_map]
pub static BLANK: Array<Socket, 1> = Array::new();

/// What lasts for one packet. A send can be interrupted by another on its CPU, so there are several.
#[repr(C)]
pub struct Scratch {
    pub busy: bool,
    pub packet: Packet,
    /// Zero until it is needed.
    pub now_ns: u64,
    pub window: Window,
}

pub const SCRATCHES: u32 = 8;
#[btf_map]
pub static SCRATCH: PerCpuArray<Scratch, { SCRATCHES as usize }, SEALED> = PerCpuArray::new();

/// Turns the result of a lookup into a reference.
#[inline(always)]
pub fn value<T>(found: Option<*mut T>) -> Option<&'static mut T> {
    // SAFETY: a map's value outlives the program's run, and the verifier bounds each access to it.
    // CPUs that share a value race only on plain integers.
    found.map(|pointer| unsafe { &mut *pointer })
}

/// A socket's value in `map`. aya's own accessor takes only an address hook's context.
#[inline(always)]
pub fn stored<T>(map: &SkStorage<T>, sk: *mut bpf_sock, create: bool) -> Option<&'static mut T> {
    let (map, flags) =
        (ptr::from_ref(map).cast_mut(), if create { BPF_SK_STORAGE_GET_F_CREATE } else { 0 });
    // SAFETY: `sk` is a full socket. A new value is all zeros, which is valid for both maps' types.
    unsafe {
        bpf_sk_storage_get(map.cast(), sk.cast(), ptr::null_mut(), flags.into())
            .cast::<T>()
            .as_mut()
    }
}
