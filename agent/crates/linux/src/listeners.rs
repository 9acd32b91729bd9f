//! The TCP listeners that a service's processes hold, and the cgroup that each belongs to.
//!
//! A socket stays in the cgroup that made it. So a listener from socket activation, or one made
//! before its process was moved, is not in the service's cgroup, and nor is what it accepts.

use crate::error::{AtPath, Result};
use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload, Nla as _};
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::constants::{AF_INET, AF_INET6, IPPROTO_TCP};
use netlink_packet_sock_diag::inet::nlas::Nla;
use netlink_packet_sock_diag::inet::{
    ExtensionFlags, InetRequest, InetResponse, SocketId, StateFlags,
};
use netlink_sys::Socket;
use nix::libc::NETLINK_SOCK_DIAG;
use std::collections::{BTreeMap, BTreeSet};
use std::{fs, io};

/// Listeners are opened early, and by a service's first processes. This bounds the search.
const MAX_PROCESSES: usize = 32;
const MAX_DESCRIPTORS: usize = 256;
const INET_DIAG_CGROUP_ID: u16 = 21;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listener {
    pub port: u16,
    pub cgroup_id: u64,
}

pub fn listeners(processes: &[u32]) -> Result<BTreeSet<Listener>> {
    let (mut inodes, mut namespaces) = (BTreeSet::new(), BTreeMap::new());
    for pid in processes.iter().take(MAX_PROCESSES) {
        let (namespace, descriptors) = (format!("/proc/{pid}/ns/net"), format!("/proc/{pid}/fd"));
        match fs::read_link(&namespace).at(&namespace) {
            Ok(name) => namespaces.insert(name, namespace),
            Err(error) if error.is_gone() => continue,
            Err(error) => return Err(error),
        };
        let open = fs::read_dir(descriptors).into_iter().flatten().flatten().take(MAX_DESCRIPTORS);
        inodes.extend(open.filter_map(|descriptor| {
            let target = fs::read_link(descriptor.path()).ok()?;
            target.to_str()?.strip_circumfix("socket:[", ']')?.parse::<u32>().ok()
        }));
    }
    let mut found = BTreeSet::new();
    for path in namespaces.into_values() {
        let socket =
            crate::namespace::inside(&path, || Socket::new(NETLINK_SOCK_DIAG)).at(&path)?;
        for family in [AF_INET, AF_INET6] {
            let listening = dump(&socket, family).at(&path)?;
            found.extend(
                listening
                    .iter()
                    .filter(|each| inodes.contains(&each.header.inode))
                    .filter_map(describe),
            );
        }
    }
    Ok(found)
}

fn dump(socket: &Socket, family: u8) -> io::Result<Vec<InetResponse>> {
    let mut request = NetlinkMessage::from(SockDiagMessage::InetRequest(InetRequest {
        family,
        protocol: IPPROTO_TCP,
        extensions: ExtensionFlags::empty(),
        states: StateFlags::LISTEN,
        socket_id: if family == AF_INET { SocketId::new_v4() } else { SocketId::new_v6() },
    }));
    request.header.flags = NLM_F_REQUEST | NLM_F_DUMP;
    request.finalize();
    let mut bytes = vec![0; request.buffer_len()];
    request.serialize(&mut bytes);
    socket.send(&bytes, 0)?;
    let mut responses = Vec::new();
    loop {
        let (bytes, _) = socket.recv_from_full()?;
        let mut rest = bytes.as_slice();
        while !rest.is_empty() {
            let message = NetlinkMessage::deserialize(rest).map_err(io::Error::other)?;
            rest = rest.get(message.header.length as usize..).unwrap_or_default();
            match message.payload {
                NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(response)) => {
                    responses.push(*response)
                }
                NetlinkPayload::Done(done) if done.code == 0 => return Ok(responses),
                _ => {
                    return Err(io::Error::other(
                        "the kernel does not list TCP sockets (tcp_diag)",
                    ));
                }
            }
        }
    }
}

fn describe(response: &InetResponse) -> Option<Listener> {
    let is_id = |nla: &&Nla| nla.kind() == INET_DIAG_CGROUP_ID && nla.value_len() == 8;
    let mut id = [0; 8];
    response.nlas.iter().find(is_id)?.emit_value(&mut id);
    Some(Listener {
        port: response.header.socket_id.source_port,
        cgroup_id: u64::from_ne_bytes(id),
    })
}
