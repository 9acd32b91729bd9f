//! HAProxy's runtime API (its management guide, section 9.3), which needs no reload.
//!
//! Only servers named `trimtab` and a number are touched, as `server-template trimtab` makes them.
//! One that is put into maintenance finishes the requests that it has.

use anyhow::{Context, Result, bail, ensure};
use std::net::SocketAddr;
use std::path::Path;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

const PREFIX: &str = "trimtab";
const MAX_REPLY_BYTES: u64 = 8 << 20;
/// The bit of `srv_admin_state` that `state maint` and `disabled` set.
const MAINTENANCE: u32 = 1;

struct Server {
    name: String,
    address: Option<SocketAddr>,
    enabled: bool,
}

pub async fn update(socket: &Path, backend: &str, endpoints: &[SocketAddr]) -> Result<()> {
    let mut servers = list(socket, backend).await?;
    let (orders, unplaced) = changes(&servers, endpoints);
    let mut said = String::new();
    for order in &orders {
        said = ask(socket, &format!("set server {backend}/{order}")).await?;
    }
    if !orders.is_empty() {
        servers = list(socket, backend).await?;
    }
    let count = endpoints.len();
    ensure!(
        unplaced == 0,
        "backend {backend} needs `server-template {PREFIX} {count} unset.invalid:1 init-addr last,0.0.0.0 check disabled`, or a higher number"
    );
    let done = changes(&servers, endpoints).0.is_empty();
    ensure!(done, "it answered {:?}; its socket needs `level admin`", said.trim());
    Ok(())
}

/// What to set, with additions first, and how many endpoints have no server.
fn changes(servers: &[Server], endpoints: &[SocketAddr]) -> (Vec<String>, usize) {
    let mut free: Vec<&Server> = servers.iter().collect();
    // Those that are in use are taken last, and so are first found for their own endpoints.
    free.sort_by_key(|server| server.enabled);
    let (mut orders, mut new) = (Vec::new(), Vec::new());
    for endpoint in endpoints {
        match free.iter().rposition(|it| it.address == Some(*endpoint)).map(|at| free.remove(at)) {
            Some(Server { enabled: true, .. }) => {}
            Some(Server { name, .. }) => orders.push(format!("{name} state ready")),
            None => new.push(endpoint),
        }
    }
    for (endpoint, Server { name, .. }) in new.iter().zip(&free) {
        orders.push(format!("{name} addr {} port {}", endpoint.ip(), endpoint.port()));
        orders.push(format!("{name} state ready"));
    }
    let unwanted = free.iter().skip(new.len()).filter(|server| server.enabled);
    orders.extend(unwanted.map(|server| format!("{} state maint", server.name)));
    (orders, new.len().saturating_sub(free.len()))
}

async fn list(socket: &Path, backend: &str) -> Result<Vec<Server>> {
    let reply = ask(socket, &format!("show servers state {backend}")).await?;
    let mut rows = reply.lines().skip(1).map(|line| line.trim_start_matches("# ").split(' '));
    let header: Vec<_> = rows.next().into_iter().flatten().collect();
    let columns = ["srv_name", "srv_addr", "srv_port", "srv_admin_state"];
    let [Some(name), Some(host), Some(port), Some(state)] =
        columns.map(|column| header.iter().position(|each| *each == column))
    else {
        bail!("asked for backend {backend}, it answered {:?}", reply.lines().next().unwrap_or(""))
    };
    let server = |row: Vec<&str>| {
        row.get(name)?.strip_prefix(PREFIX)?.parse::<u32>().ok()?;
        let address = row.get(host)?.parse().ok().zip(row.get(port)?.parse().ok());
        Some(Server {
            name: row[name].into(),
            address: address.map(|(host, port)| SocketAddr::new(host, port)),
            enabled: row.get(state)?.parse::<u32>().ok()? & MAINTENANCE == 0,
        })
    };
    Ok(rows.filter_map(|row| server(row.collect())).collect())
}

async fn ask(socket: &Path, command: &str) -> Result<String> {
    let reach = || format!("cannot reach {}", socket.display());
    let (mut stream, mut reply) =
        (UnixStream::connect(socket).await.with_context(reach)?, Vec::new());
    stream.write_all(format!("{command}\n").as_bytes()).await?;
    stream.take(MAX_REPLY_BYTES).read_to_end(&mut reply).await?;
    Ok(String::from_utf8_lossy_owned(reply))
}
