//! Requests to one network namespace's kernel, which the caller waits for.
//!
//! Each takes the kernel's one `rtnl_lock`, which a driver or a namespace's teardown can hold for
//! many seconds. So another thread sends them, and the caller soon stops waiting.

use crate::namespace;
use futures::{FutureExt, StreamExt, TryStreamExt};
use nix::libc::{RTM_NEWLINK, RTM_NEWQDISC};
use rtnetlink::LinkUnspec;
use rtnetlink::packet_core::{
    NLM_F_ACK, NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload,
};
use rtnetlink::packet_route::RouteNetlinkMessage as Route;
use rtnetlink::packet_route::link::{InfoKind, LinkAttribute, LinkInfo, LinkMessage};
use rtnetlink::packet_route::tc::TcMessage;
use rtnetlink::proto::NetlinkProtoError::MalformedMessage;
use std::io;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::time::{Duration, Instant};
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinHandle;

/// Well within what the guardian allows the agent.
const PATIENCE: Duration = Duration::from_secs(1);
/// While a request is late, others fail at once for this long.
const REST: Duration = Duration::from_secs(5);
/// A list of interfaces fails if one comes or goes meanwhile (`NLM_F_DUMP_INTR`).
const TRIES: u32 = 20;

/// The last request that was late, and since when.
static LATE: Mutex<Option<(JoinHandle<()>, Instant)>> = Mutex::new(None);

/// One thread drives every connection, so a request works the same from any other.
static DRIVER: LazyLock<io::Result<Handle>> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_io().build()?;
    let handle = runtime.handle().clone();
    let driver = std::thread::Builder::new().name("netlink".into());
    let drive = move || runtime.block_on(std::future::pending::<()>());
    crate::priority::lend(|| driver.spawn(drive)).map(|_| handle)
});

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Interface {
    pub index: u32,
    pub name: String,
    pub is_veth: bool,
    /// The kernel changes a zero when a qdisc is added, and does not change it back.
    pub queue_length: u32,
}

#[derive(Clone)]
pub struct Netlink {
    pub namespace: u64,
    /// Whether to wait however long it takes.
    pub patient: bool,
    /// The kernel refuses a dump on a socket that has one under way, as a late one may be.
    handle: Arc<tokio::sync::Mutex<rtnetlink::Handle>>,
}

impl Netlink {
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let driver = driver()?;
        let (connection, handle, _) = namespace::inside(&path, || {
            let _context = driver.enter();
            rtnetlink::new_connection()
        })?;
        // It ends when the last handle is dropped.
        driver.spawn(connection.map(drop));
        Ok(Self {
            namespace: namespace::id(path)?,
            patient: false,
            handle: Arc::new(handle.into()),
        })
    }

    pub fn interfaces(&self) -> io::Result<Vec<Interface>> {
        let handle = Arc::clone(&self.handle);
        self.wait(async move {
            let handle = handle.lock().await;
            let list = || {
                let links = handle.link().dump().execute();
                let links = links.filter(|it| std::future::ready(!it.as_ref().is_err_and(is_odd)));
                links.map_ok(describe).try_collect()
            };
            for _ in 1..TRIES {
                if let Ok(listed) = list().await {
                    return Ok(listed);
                }
            }
            list().await.map_err(io::Error::other)
        })
    }

    pub fn restore_queue_length(&self, interface: &Interface) -> io::Result<()> {
        let link = LinkUnspec::new_with_ifindex(interface.index);
        self.change(Route::SetLink(link.txqueuelen(interface.queue_length).build()), 0)
    }

    pub fn change(&self, message: Route, flags: u16) -> io::Result<()> {
        self.request(message, flags | NLM_F_ACK).map(drop)
    }

    pub fn dump(&self, message: Route) -> io::Result<Vec<TcMessage>> {
        self.request(message, NLM_F_DUMP)
    }

    fn request(&self, message: Route, flags: u16) -> io::Result<Vec<TcMessage>> {
        let mut message = NetlinkMessage::from(message);
        message.header.flags = NLM_F_REQUEST | flags;
        let handle = Arc::clone(&self.handle);
        self.wait(async move {
            let handle = handle.lock().await;
            let replies = handle.request(message).map_err(io::Error::other)?;
            replies.filter_map(|reply| std::future::ready(result(reply))).try_collect().await
        })
    }

    fn wait<T: Send + 'static>(
        &self,
        answer: impl Future<Output = io::Result<T>> + Send + 'static,
    ) -> io::Result<T> {
        let late = || io::Error::new(io::ErrorKind::TimedOut, "the kernel's networking is stalled");
        let holds = |(task, since): &(JoinHandle<()>, Instant)| {
            !task.is_finished() && since.elapsed() < REST
        };
        if !self.patient && LATE.lock().is_ok_and(|last| last.as_ref().is_some_and(holds)) {
            return Err(late());
        }
        let (tell, told) = mpsc::channel();
        let task = driver()?.spawn(answer.map(move |answer| drop(tell.send(answer))));
        told.recv_timeout(if self.patient { Duration::MAX } else { PATIENCE }).unwrap_or_else(
            |_| {
                if let Ok(mut last) = LATE.lock() {
                    *last = Some((task, Instant::now()));
                }
                Err(late())
            },
        )
    }
}

fn driver() -> io::Result<&'static Handle> {
    DRIVER.as_ref().map_err(|error| io::Error::other(error.to_string()))
}

fn result(reply: Result<NetlinkMessage<Route>, rtnetlink::Error>) -> Option<io::Result<TcMessage>> {
    match reply.map(|reply| reply.payload) {
        Ok(NetlinkPayload::InnerMessage(
            Route::NewQdisc(found) | Route::NewClass(found) | Route::NewFilter(found),
        )) => Some(Ok(found)),
        Ok(NetlinkPayload::Error(error)) | Err(rtnetlink::Error::NetlinkError(error)) => {
            Some(Err(error.to_io()))
        }
        Ok(_) => None,
        Err(error) if is_odd(&error) => None,
        Err(error) => Some(Err(io::Error::other(error))),
    }
}

/// A link or qdisc that the library cannot parse. Their lists cover the namespace, so it may be anyone's.
fn is_odd(error: &rtnetlink::Error) -> bool {
    matches!(error, rtnetlink::Error::NetlinkProtoError(MalformedMessage { header, .. })
        if [RTM_NEWLINK, RTM_NEWQDISC].contains(&header.message_type))
}

fn describe(link: LinkMessage) -> Interface {
    let mut interface = Interface { index: link.header.index, ..Interface::default() };
    for attribute in link.attributes {
        match attribute {
            LinkAttribute::IfName(name) => interface.name = name,
            LinkAttribute::TxQueueLen(length) => interface.queue_length = length,
            LinkAttribute::LinkInfo(info) => {
                interface.is_veth = info.contains(&LinkInfo::Kind(InfoKind::Veth))
            }
            _ => {}
        }
    }
    interface
}
