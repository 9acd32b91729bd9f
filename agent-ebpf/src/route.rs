//! Which service a socket belongs to, and which end of its connection it is. Found once for each.

use crate::maps::{BLANK, EARLY, ROUTES, RULES, SOCKETS, stored, value};
use crate::packet::Ends;
use aya_ebpf::bindings::{__sk_buff, BPF_NOEXIST, bpf_sock};
use aya_ebpf::helpers::generated::{
    bpf_sk_lookup_tcp, bpf_sk_release, bpf_skb_ancestor_cgroup_id, bpf_skb_cgroup_id,
};
use bytemuck::Zeroable;
use trimtab_abi::{ANY_PORT, MAX_DEPTH, NO_SLOT, Route, RouteKey};
use trimtab_protocols::Connection;

#[derive(Clone, Copy, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum Role {
    Ignored = 0,
    Accepted,
    Outbound,
}

#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Socket {
    pub slot: u32,
    /// The slot's epoch when the socket was routed. No slot's is ever zero.
    pub epoch: u32,
    pub role: Role,
    /// Outbound: when the call in progress began, or zero.
    pub call_start_us: u32,
    pub connection: Connection,
}

#[repr(C)]
pub struct EarlyKey {
    peer: [u32; 4],
    local: [u32; 4],
    ports: [u16; 2],
    slot: u32,
}

/// Sets up the socket's storage, or its entry in `EARLY` if `sk` is still the listener.
#[inline(always)]
pub fn open<const REPLY: bool>(skb: *mut __sk_buff, sk: *mut bpf_sock, early: bool) -> Option<()> {
    let ends = Ends::parse::<REPLY>(skb)?;
    let accepted = early || has_listener(skb, &ends);
    let port = u16::from_be(ends.local_port);
    let route = find(skb, if accepted { port.into() } else { ANY_PORT });
    let rules = RULES.get(route.slot)?;
    let peer: [u64; 2] = bytemuck::cast(ends.peer);
    let role = if route.slot == NO_SLOT {
        Role::Ignored
    } else if !accepted {
        Role::Outbound
    } else if route.timed == 0 || rules.peers.contains(&[peer[0], peer[1], 0, 0]) {
        Role::Ignored
    } else {
        Role::Accepted
    };
    let key = early_key(&ends, route.slot);
    let socket = if early {
        EARLY.insert(&key, BLANK.get(0)?, BPF_NOEXIST.into()).ok()?;
        value(EARLY.get_ptr_mut(&key))?
    } else {
        let socket = stored(&SOCKETS, sk, true)?;
        if let Some(earlier) = value(EARLY.get_ptr_mut(&key)) {
            copy(socket, earlier);
            EARLY.remove(&key).ok();
        }
        if socket.epoch != rules.epoch && socket.epoch != 0 {
            copy(socket, BLANK.get(0)?);
        }
        socket
    };
    (socket.slot, socket.epoch, socket.role) = (route.slot, rules.epoch, role);
    socket.connection.port = port;
    Some(())
}

/// The entry for a packet that came to a listener. After the `last`, it is free to be used again.
#[inline(always)]
pub fn early(skb: *mut __sk_buff, last: bool) -> Option<&'static mut Socket> {
    let ends = Ends::parse::<false>(skb)?;
    let route = find(skb, u16::from_be(ends.local_port).into());
    let key = early_key(&ends, route.slot);
    let socket = value(EARLY.get_ptr_mut(&key));
    if last {
        EARLY.remove(&key).ok();
    }
    socket
}

#[inline(always)]
fn early_key(ends: &Ends, slot: u32) -> EarlyKey {
    EarlyKey { peer: ends.peer, local: ends.local, ports: [ends.local_port, ends.peer_port], slot }
}

/// Copies by words, where the compiler would call a routine that goes by bytes.
#[inline(always)]
fn copy(to: &mut Socket, from: &Socket) {
    let (to, from) =
        (core::ptr::from_mut(to).cast::<u64>(), core::ptr::from_ref(from).cast::<u64>());
    for word in 0..size_of::<Socket>() / 8 {
        // SAFETY: a `Socket` is aligned to, and a whole number of, words.
        unsafe { to.add(word).write_volatile(from.add(word).read_volatile()) };
    }
}

/// The socket's own cgroup comes first: a service may have been handed a listener from there.
#[inline(always)]
fn find(skb: *mut __sk_buff, port: u64) -> Route {
    let route =
        |cgroup, port| value(ROUTES.get_ptr_mut(&RouteKey { cgroup, port })).map(|route| *route);
    // SAFETY: the helper only reads the context that the kernel passed.
    if let Some(route) = route(unsafe { bpf_skb_cgroup_id(skb) }, port) {
        return route;
    }
    for level in 1..=MAX_DEPTH as u16 {
        // SAFETY: as above.
        let cgroup = unsafe { bpf_skb_ancestor_cgroup_id(skb, level.into()) };
        if cgroup == 0 {
            break;
        }
        if let Some(route) = route(cgroup, port).or_else(|| route(cgroup, ANY_PORT)) {
            return route;
        }
    }
    Route { slot: NO_SLOT, timed: 0 }
}

/// A socket was accepted if something listens on its address. That holds for a connection of any
/// age, and whichever side speaks first.
#[inline(always)]
fn has_listener(skb: *mut __sk_buff, ends: &Ends) -> bool {
    const CURRENT_NAMESPACE: u64 = u64::MAX;
    // A `bpf_sock_tuple`. With no source port, only a listener can match.
    let ports = u32::from(ends.local_port) << 16;
    let (peer, local) = (ends.peer, ends.local);
    let lookup = |tuple: &mut [u32]| {
        // SAFETY: the tuple's size tells the helper its family. The socket is released at once.
        unsafe {
            let size = size_of_val(tuple) as u32;
            let found = bpf_sk_lookup_tcp(
                skb.cast(),
                tuple.as_mut_ptr().cast(),
                size,
                CURRENT_NAMESPACE,
                0,
            );
            if found.is_null() {
                return false;
            }
            bpf_sk_release(found.cast());
            true
        }
    };
    if ends.ipv6 {
        lookup(&mut [
            peer[0], peer[1], peer[2], peer[3], local[0], local[1], local[2], local[3], ports,
        ])
    } else {
        lookup(&mut [peer[3], local[3], ports])
    }
}
