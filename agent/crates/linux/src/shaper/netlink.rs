//! Requests to one network namespace's kernel, which the caller waits for.

use crate::namespace;
use futures::executor::{block_on, block_on_stream};
use futures::{FutureExt, TryStreamExt};
use rtnetlink::LinkUnspec;
use rtnetlink::packet_core::{
    NLM_F_ACK, NLM_F_DUMP, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload,
};
use rtnetlink::packet_route::RouteNetlinkMessage as Route;
use rtnetlink::packet_route::link::{InfoKind, LinkAttribute, LinkInfo, LinkMessage};
use rtnetlink::packet_route::tc::TcMessage;
use std::io;
use std::path::Path;
use std::sync::LazyLock;
use tokio::runtime::{Builder, Handle};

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
    handle: rtnetlink::Handle,
}

impl Netlink {
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let driver = DRIVER.as_ref().map_err(|error| io::Error::other(error.to_string()))?;
        let (connection, handle, _) = namespace::inside(&path, || {
            let _context = driver.enter();
            rtnetlink::new_connection()
        })?;
        // It ends when the last handle is dropped.
        driver.spawn(connection.map(drop));
        Ok(Self { namespace: namespace::id(path)?, handle })
    }

    pub fn interfaces(&self) -> io::Result<Vec<Interface>> {
        let links: Vec<_> =
            block_on(self.handle.link().get().execute().try_collect()).map_err(io::Error::other)?;
        Ok(links.into_iter().map(describe).collect())
    }

    pub fn restore_queue_length(&self, interface: &Interface) -> io::Result<()> {
        let link = LinkUnspec::new_with_index(interface.index);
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
        let replies = self.handle.clone().request(message).map_err(io::Error::other)?;
        let found = block_on_stream(Box::pin(replies)).filter_map(|reply| match reply.payload {
            NetlinkPayload::InnerMessage(
                Route::NewQueueDiscipline(found)
                | Route::NewTrafficClass(found)
                | Route::NewTrafficFilter(found),
            ) => Some(Ok(found)),
            NetlinkPayload::Error(error) if error.code.is_some() => Some(Err(error.to_io())),
            _ => None,
        });
        found.collect()
    }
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
