//! The `[cluster]` table.

use super::document::{Place, Result, Value};
use std::net::SocketAddr;
use std::num::NonZero;
use std::path::PathBuf;
use trimtab_cluster::MAX_MEMBERS;
use trimtab_control::Cores;

const MAX_SEEDS: usize = 64;

#[derive(Clone, Debug)]
pub struct Cluster {
    pub listen: SocketAddr,
    /// Where peers reach this node.
    pub advertise: SocketAddr,
    pub seeds: Vec<SocketAddr>,
    /// With where it is named.
    pub key_file: (PathBuf, Place),
    pub size: NonZero<u32>,
    /// The CPU that replicas may use here. Without it, they may use what is idle.
    pub cpu: Option<Cores>,
}

pub(super) fn parse_cluster(table: Value) -> Result<Cluster> {
    let table = table.only(&["listen", "advertise", "seeds", "key_file", "size", "cpu"])?;
    let needed = |key, fix| table.get(key).ok_or_else(|| table.mistake(format!("it needs {fix}")));
    let listen = needed("listen", r#"this node's address, as in listen = "192.0.2.1:7946""#)?;
    let key_file = needed(
        "key_file",
        r#"a key; run `trimtab keygen /etc/trimtab/key`, copy that file to each node, and write key_file = "/etc/trimtab/key""#,
    )?;
    let size = needed("size", "the number of nodes, as in size = 3")?;
    let advertise = parse_peer(table.get("advertise").unwrap_or(listen))?;
    let seed = |value: Value| match parse_peer(value)? {
        seed if seed.is_ipv4() == advertise.is_ipv4() => Ok(seed),
        _ => Err(value.mistake("a cluster is all IPv4 or all IPv6")),
    };
    let count = size.parse().ok().filter(|size: &NonZero<u32>| size.get() <= MAX_MEMBERS);
    Ok(Cluster {
        listen: parse_address(listen)?,
        advertise,
        seeds: table.read("seeds", |list| list.list(MAX_SEEDS, seed))?.unwrap_or_default(),
        key_file: (parse_path(key_file)?, key_file.place()),
        size: count
            .ok_or_else(|| size.mistake(format!("write a number from 1 to {MAX_MEMBERS}")))?,
        cpu: table.read("cpu", Value::parse)?,
    })
}

fn parse_address(value: Value) -> Result<SocketAddr> {
    let address = value.parse().ok().filter(|address: &SocketAddr| address.port() != 0);
    let fix = r#"write an IP address and a port, as in "192.0.2.1:7946" or "[2001:db8::1]:7946""#;
    address.ok_or_else(|| value.mistake(fix))
}

fn parse_peer(value: Value) -> Result<SocketAddr> {
    let address = parse_address(value)?;
    let fix = "peers cannot reach that address; write the node's own, here or as advertise";
    let reachable = !address.ip().is_unspecified() && !address.ip().is_multicast();
    reachable.then(|| (address.ip(), address.port()).into()).ok_or_else(|| value.mistake(fix))
}

pub(super) fn parse_path(value: Value) -> Result<PathBuf> {
    let text = value.text()?;
    let fix = "write a file's whole path, from /";
    (text.starts_with('/') && !text.ends_with('/')).then(|| text.into()).ok_or(value.mistake(fix))
}
