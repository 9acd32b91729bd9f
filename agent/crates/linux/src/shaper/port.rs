//! Our qdisc on one interface, from when it replaces the kernel's default until it is taken off.
//!
//! On a shared link, every class borrows from one at the link's rate: services first, then all that
//! is not configured, then best-effort work. On a container's veth a service's class stands alone,
//! and nothing else is shaped.

use super::htb::{self, Class, Shown, handle, message};
use super::netlink::{Interface, Netlink};
use crate::error::{Error, Result};
use crate::journal::{Journal, Pledge};
use nix::errno::Errno;
use rtnetlink::packet_core::{NLM_F_CREATE, NLM_F_EXCL};
use rtnetlink::packet_route::RouteNetlinkMessage as Route;
use rtnetlink::packet_route::tc::{TcAttribute, TcFilterBpfOption, TcHandle, TcMessage, TcOption};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::Arc;
use trimtab_abi::QDISC;
use trimtab_control::{Amount, BitRate, SHAPER_BURST};

pub const PLEDGE: &str = "qdisc";
const NEW: u16 = NLM_F_CREATE | NLM_F_EXCL;
const TRUNK: u16 = 1;
const REST: u16 = 2;
/// Services' classes are numbered from here.
pub const FIRST_MINOR: u16 = 0x10;
/// The qdisc under `REST`.
const FAIR: TcHandle = TcHandle::new(QDISC + 1, 0);
/// Our filter's priority, and every protocol in network order.
const FILTER_INFO: u32 = (QDISC as u32) << 16 | 3_u16.to_be() as u32;
/// Shaping to this share of a link keeps the queue here, where it can be ordered.
const USABLE: f64 = 0.96;
/// The shares of a link that a service, and the rest, can count on whatever the others send.
const ASSURED: (f64, f64) = (0.002, 0.1);
/// The seconds of the link's rate that can pass at once, and so wait in the device.
const LINK_BURST: f64 = 0.002;
const UNLIMITED: BitRate = BitRate(1_000_000_000_000);

/// An interface on which a service's packets can be shaped.
#[derive(Clone)]
pub struct Site {
    pub(super) netlink: Netlink,
    pub interface: Interface,
    /// Absent for a container's own veth.
    pub(super) link_rate: Option<BitRate>,
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Made {
    pub namespace: u64,
    pub interface: Interface,
}

impl Site {
    pub(super) fn failed(&self) -> impl Fn(io::Error) -> Error {
        |error| Error::Netlink { interface: self.interface.name.clone(), error }
    }

    fn message(&self, handle: TcHandle, parent: TcHandle, with: Vec<TcAttribute>) -> TcMessage {
        let mut message = message(self.interface.index, handle, parent);
        message.attributes = with;
        message
    }

    /// The most that can be sent here.
    pub(super) fn capacity(&self) -> BitRate {
        self.link_rate.map_or(UNLIMITED, |rate| rate.scaled(USABLE))
    }

    fn dump(&self, request: fn(TcMessage) -> Route) -> Result<Vec<TcMessage>> {
        let all = request(self.message(TcHandle::UNSPEC, TcHandle::UNSPEC, Vec::new()));
        let mut found = self.netlink.dump(all).map_err(self.failed())?;
        found.retain(|each| each.header.index == self.interface.index.cast_signed());
        Ok(found)
    }

    pub(super) fn classes(&self) -> Result<Vec<Shown>> {
        let classes = self.dump(Route::GetClass)?;
        Ok(classes.iter().filter(|it| it.header.handle.major == QDISC).map(Shown::parse).collect())
    }

    /// Refuses an interface on which anyone has set anything up. The kernel's defaults have no handle.
    pub(super) fn check_free(&self) -> Result<()> {
        let qdiscs = self.dump(Route::GetQdisc)?;
        if qdiscs.iter().any(|qdisc| qdisc.header.handle == handle(0)) {
            return Err(Error::Shaped(self.interface.name.clone()));
        }
        let what = match qdiscs.iter().find(|qdisc| qdisc.header.handle != TcHandle::UNSPEC) {
            Some(qdisc) => Some(format!("a qdisc ({})", htb::kind(qdisc))),
            None => (self.dump(Route::GetFilter)?.first())
                .map(|filter| format!("a filter ({})", htb::kind(filter))),
        };
        what.map_or(Ok(()), |what| {
            Err(Error::Foreign { interface: self.interface.name.clone(), what })
        })
    }

    fn put_class(&self, minor: u16, class: Class, flags: u16) -> Result<()> {
        let parent = if self.link_rate.is_none() || minor == TRUNK { 0 } else { TRUNK };
        let message = self.message(handle(minor), handle(parent), class.attributes());
        self.netlink.change(Route::NewClass(message), flags).map_err(self.failed())
    }

    /// Makes a service's class if it is `new`, and otherwise changes it.
    pub(super) fn limit(
        &self,
        minor: u16,
        limit: Amount,
        best_effort: bool,
        new: bool,
    ) -> Result<()> {
        let ceiling = BitRate(limit.finite().unwrap_or(u64::MAX)).min(self.capacity());
        let rate = self.link_rate.map_or(ceiling, |link| link.scaled(ASSURED.0).min(ceiling));
        let class =
            Class { rate, ceiling, burst: SHAPER_BURST, priority: if best_effort { 7 } else { 0 } };
        self.put_class(minor, class, if new { NEW } else { 0 })
    }

    pub(super) fn remove_class(&self, minor: u16) -> Result<()> {
        let message = self.message(handle(minor), TcHandle::UNSPEC, Vec::new());
        self.netlink.change(Route::DelClass(message), 0).map_err(self.failed())
    }

    /// Undoes something of ours. If the kernel is stalled, a thread waits to do it.
    pub(super) fn undo(&self, work: impl Fn(&Self) -> Result<()> + Send + 'static) {
        let report = |site: &Self, error: &dyn std::error::Error| {
            tracing::error!("cannot restore {}: {error}", site.interface.name);
        };
        match work(self) {
            Err(error) if error.is_late() => {
                let mut site = self.clone();
                site.netlink.patient = true;
                let later = move || work(&site).unwrap_or_else(|error| report(&site, &error));
                if let Err(error) = std::thread::Builder::new().spawn(later) {
                    report(self, &error);
                }
            }
            result => result.unwrap_or_else(|error| report(self, &error)),
        }
    }

    fn add(&self, request: Route, module: &'static str) -> Result<()> {
        self.netlink.change(request, NEW).map_err(|error| {
            match error.raw_os_error().map(Errno::from_raw) {
                Some(Errno::ENOENT) => Error::NoModule(module),
                _ => self.failed()(error),
            }
        })
    }

    fn furnish(&self, classifier: BorrowedFd) -> Result<()> {
        if self.link_rate.is_some() {
            let (ceiling, burst) = (self.capacity(), LINK_BURST);
            self.put_class(TRUNK, Class { rate: ceiling, ceiling, burst, priority: 0 }, NEW)?;
            let rate = ceiling.scaled(ASSURED.1);
            self.put_class(REST, Class { rate, ceiling, burst, priority: 3 }, NEW)?;
            // Where the kernel has it, this keeps the rest fair, as most defaults do.
            let fair = self.message(FAIR, handle(REST), vec![TcAttribute::Kind("fq_codel".into())]);
            self.add(Route::NewQdisc(fair), "sch_fq_codel").ok();
        }
        let options = [
            TcFilterBpfOption::ProgFd(classifier.as_raw_fd().cast_unsigned()),
            TcFilterBpfOption::ProgName("trimtab".into()),
        ];
        let options = TcAttribute::Options(options.map(TcOption::Bpf).into());
        let mut filter = self.message(
            TcHandle::UNSPEC,
            handle(0),
            vec![TcAttribute::Kind("bpf".into()), options],
        );
        filter.header.info = FILTER_INFO;
        self.add(Route::NewFilter(filter), "cls_bpf")
    }

    /// Takes our qdisc off. If an operator has changed or added something under it, only our limits
    /// go, and the result is false.
    pub(super) fn clear(&self) -> Result<bool> {
        let qdiscs = self.dump(Route::GetQdisc)?;
        if !qdiscs
            .iter()
            .any(|it| (it.header.handle, it.header.parent) == (handle(0), TcHandle::ROOT))
        {
            return Ok(true);
        }
        let classes = self.classes()?;
        let grafted = |qdisc: &TcMessage| {
            qdisc.header.parent.major == QDISC
                && ![FAIR, TcHandle::UNSPEC].contains(&qdisc.header.handle)
        };
        if classes.iter().any(|class| !class.is_ours)
            || qdiscs.iter().any(grafted)
            || self.dump(Route::GetFilter)?.iter().any(|it| it.header.info != FILTER_INFO)
        {
            let mut ours = classes.iter().filter(|it| it.is_ours && it.minor >= FIRST_MINOR);
            return ours.try_for_each(|class| self.remove_class(class.minor)).map(|()| false);
        }
        let root = self.message(handle(0), TcHandle::ROOT, Vec::new());
        self.netlink.change(Route::DelQdisc(root), 0).map_err(self.failed())?;
        if self.interface.queue_length == 0 {
            self.netlink.restore_queue_length(&self.interface).map_err(self.failed())?;
        }
        Ok(true)
    }
}

/// Dropping it restores the interface.
pub struct Port {
    pub site: Site,
    pledge: Arc<Pledge<Made>>,
}

impl Port {
    pub fn open(site: &Site, classifier: BorrowedFd, journal: &Journal) -> Result<Self> {
        site.check_free()?;
        let made = Made { namespace: site.netlink.namespace, interface: site.interface.clone() };
        let name = format!("{}-{}", made.namespace, made.interface.index);
        let pledge = journal.pledge(PLEDGE, &name, made)?;
        // The kernel refuses this if someone has got there first.
        let default = if site.link_rate.is_some() { REST } else { 0 };
        let root = site.message(handle(0), TcHandle::ROOT, htb::qdisc(default));
        match site.add(Route::NewQdisc(root), "sch_htb") {
            Err(error) if !error.is_late() => pledge.redeem().and(Err(error)),
            added => {
                let port = Self { site: site.clone(), pledge: pledge.into() };
                added.and_then(|()| site.furnish(classifier)).map(|()| port)
            }
        }
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        let pledge = Arc::clone(&self.pledge);
        self.site.undo(move |site| site.clear().and_then(|_| pledge.redeem()));
    }
}
