//! Request latency.
//!
//! Hooks: `cgroup_skb` ingress and egress, on each service's cgroup.
//! Outputs: `COUNTERS` (all but the run queue), and `ALARMS`.
//!
//! The exported functions are global ones, which the verifier checks once however often they are
//! called. They can take only the context and numbers, so each finds its socket again.

use crate::alarm::{self, now_ns};
use crate::maps::{COUNTERS, RULES, SCRATCH, SCRATCHES, SOCKETS, STREAMS, Scratch, stored, value};
use crate::packet::Packet;
use crate::route::{self, Role, Socket};
use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::{__sk_buff, BPF_TCP_LISTEN, bpf_sock};
use aya_ebpf::helpers::generated::{bpf_sk_fullsock, bpf_skb_load_bytes};
use aya_ebpf::macros::cgroup_skb;
use aya_ebpf::programs::SkBuffContext;
use aya_log_ebpf::warn;
use core::hint::black_box;
use trimtab_abi::{Count, Counters, Rules, opaque};
use trimtab_protocols::{Direction, Host, Streams, WINDOW_BYTES, Window};

const PASS: i32 = 1;
/// The bound on work for one packet: this many events, or windows without one.
const MAX_ROUNDS: u32 = 2048;

/// What a round asks of its caller.
const DONE: u32 = 0;
const MORE: u32 = 1;
const OPEN: u32 = 2;

#[cgroup_skb(ingress)]
fn trimtab_in(context: SkBuffContext) -> i32 {
    observe(&context, trimtab_round_in, trimtab_open_in);
    PASS
}

#[cgroup_skb(egress)]
fn trimtab_out(context: SkBuffContext) -> i32 {
    observe(&context, trimtab_round_out, trimtab_open_out);
    PASS
}

/// Takes the context, and the index of the packet's scratch.
type Round = extern "C" fn(*mut __sk_buff, u32) -> u32;
type Open = extern "C" fn(*mut __sk_buff) -> u32;

#[inline(always)]
fn observe(context: &SkBuffContext, round: Round, open: Open) -> Option<()> {
    let skb = context.as_ptr().cast::<__sk_buff>();
    let packet = Packet::parse(skb)?;
    let (index, scratch) = claim_scratch()?;
    (scratch.packet, scratch.now_ns, scratch.window.len) = (packet, 0, 0);
    let mut next = round(skb, index);
    if next == OPEN {
        next = open(skb);
        if next == OPEN {
            warn!(context, "no kernel memory to follow a connection");
        }
    }
    if next == MORE {
        // What is left unread shows as a gap in the next packet, and is counted as lost there.
        (0..MAX_ROUNDS).all(|_| round(skb, index) == MORE);
    }
    scratch.busy = false;
    None
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn trimtab_round_in(skb: *mut __sk_buff, scratch: u32) -> u32 {
    black_box(round::<{ Direction::IN }>(skb, scratch).unwrap_or(DONE))
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn trimtab_round_out(skb: *mut __sk_buff, scratch: u32) -> u32 {
    black_box(round::<{ Direction::OUT }>(skb, scratch).unwrap_or(DONE))
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn trimtab_open_in(skb: *mut __sk_buff) -> u32 {
    black_box(open::<{ Direction::IN }>(skb).unwrap_or(OPEN))
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn trimtab_open_out(skb: *mut __sk_buff) -> u32 {
    black_box(open::<{ Direction::OUT }>(skb).unwrap_or(OPEN))
}

/// The packet's socket, and whether that is a listener.
#[inline(always)]
fn owner(skb: *mut __sk_buff) -> Option<(*mut bpf_sock, bool)> {
    // SAFETY: each pointer comes from the kernel, and is checked for null before its use.
    unsafe {
        let sk = core::ptr::NonNull::new((*skb).__bindgen_anon_2.sk)?;
        let sk = core::ptr::NonNull::new(bpf_sk_fullsock(sk.as_ptr()))?;
        Some((sk.as_ptr(), sk.as_ref().state == BPF_TCP_LISTEN))
    }
}

#[inline(always)]
fn open<const REPLY: bool>(skb: *mut __sk_buff) -> Option<u32> {
    let (sk, listener) = owner(skb)?;
    route::open::<REPLY>(skb, sk, !REPLY && listener).map(|()| MORE)
}

#[inline(always)]
fn round<const REPLY: bool>(skb: *mut __sk_buff, scratch: u32) -> Option<u32> {
    let scratch = value(SCRATCH.get_ptr_mut(scratch))?;
    let mut packet = scratch.packet;
    let (sk, listener) = owner(skb)?;
    // A client that leaves before it has a socket will get no reply.
    packet.segment.reset |= listener && packet.segment.fin && packet.segment.len == 0;
    let socket = match listener {
        false => stored(&SOCKETS, sk, false),
        // With `TCP_DEFER_ACCEPT` or a full backlog, the first bytes come to the listener.
        true if !REPLY => route::early(skb, packet.segment.reset),
        true => None,
    };
    let Some(socket) = socket else {
        return (!listener || !REPLY && packet.segment.len > 0).then_some(OPEN);
    };
    let rules = value(RULES.get_ptr_mut(socket.slot))?;
    if socket.epoch != rules.epoch {
        return Some(OPEN);
    }
    let counters = value(COUNTERS.get_ptr_mut(socket.slot))?;
    if socket.role != Role::Accepted {
        if socket.role == Role::Outbound && packet.segment.len > 0 {
            time_call::<REPLY>(socket, counters);
        }
        return None;
    }
    if scratch.now_ns == 0 {
        scratch.now_ns = now_ns();
    }
    let mut kernel = Kernel { skb, sk, listener, slot: socket.slot, rules, counters, scratch };
    socket.connection.advance::<REPLY>(&packet.segment, &mut kernel).then_some(MORE)
}

/// A call of the service's own lasts from its first byte out to the first byte back.
#[inline(always)]
fn time_call<const SENDING: bool>(socket: &mut Socket, counters: &mut Counters) {
    if SENDING == (socket.call_start_us == 0) {
        let now_us = (now_ns() / 1000) as u32 | 1;
        if !SENDING {
            counters.counts.add(Count::Calls, 1);
            counters
                .counts
                .add(Count::CallWaitUs, now_us.wrapping_sub(socket.call_start_us).into());
        }
        socket.call_start_us = if SENDING { now_us } else { 0 };
    }
}

#[inline(always)]
fn claim_scratch() -> Option<(u32, &'static mut Scratch)> {
    let mut index = 0;
    while index < SCRATCHES {
        let scratch = value(SCRATCH.get_ptr_mut(index))?;
        if !scratch.busy {
            scratch.busy = true;
            return Some((index, scratch));
        }
        index += 1;
    }
    None
}

struct Kernel {
    skb: *mut __sk_buff,
    sk: *mut bpf_sock,
    listener: bool,
    slot: u32,
    rules: &'static mut Rules,
    counters: &'static mut Counters,
    scratch: &'static mut Scratch,
}

impl Host for Kernel {
    #[inline(always)]
    fn load(&mut self, offset: u32, len: u32) -> bool {
        let len = (opaque(u64::from(len).wrapping_sub(1)) % WINDOW_BYTES as u64 + 1) as u32;
        let (offset, window) =
            (self.scratch.packet.payload_offset + offset, self.scratch.window.bytes.as_mut_ptr());
        // SAFETY: `len` is at most the window's size.
        unsafe { bpf_skb_load_bytes(self.skb.cast(), offset, window.cast(), len) == 0 }
    }

    #[inline(always)]
    fn window(&self) -> &Window {
        &self.scratch.window
    }

    #[inline(always)]
    fn window_mut(&mut self) -> &mut Window {
        &mut self.scratch.window
    }

    #[inline(always)]
    fn now_us(&mut self) -> u32 {
        (self.scratch.now_ns / 1000) as u32
    }

    #[inline(always)]
    fn rules(&self) -> &Rules {
        self.rules
    }

    #[inline(always)]
    fn rules_mut(&mut self) -> &mut Rules {
        self.rules
    }

    #[inline(always)]
    fn counters(&mut self) -> &mut Counters {
        self.counters
    }

    #[inline(always)]
    fn streams(&mut self) -> Option<&mut Streams> {
        if self.listener { None } else { stored(&STREAMS, self.sk, true) }
    }

    #[inline(always)]
    fn arrived(&mut self) {
        alarm::consider(self.slot, |bank, tripwire| {
            bank.arrive(tripwire, self.slot, self.scratch.now_ns)
        });
    }
}
