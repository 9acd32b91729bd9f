//! Shapes what a service sends, with a class of its own on each interface that it sends through.

mod htb;
mod netlink;
mod port;

pub use port::Site;

use crate::error::{AtPath, Error, Result};
use crate::journal::{Journal, Pledge};
use crate::namespace;
use netlink::Netlink;
use port::{FIRST_MINOR, Made, Port};
use std::os::fd::BorrowedFd;
use std::rc::{Rc, Weak};
use trimtab_control::{Amount, BitRate, Bytes, Meter, Meters, Queue};

/// A shared interface that the config names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    pub interface: String,
    pub rate: BitRate,
}

#[derive(Default)]
pub struct Shaper {
    pub links: Vec<Link>,
    ports: Vec<Weak<Port>>,
}

impl Shaper {
    pub fn new(links: Vec<Link>) -> Self {
        Self { links, ports: Vec::new() }
    }

    /// Where a process's packets can be shaped: its own veths if it has a namespace of its own,
    /// and then the links. Changes nothing.
    pub fn sites(&self, process: u32) -> Result<Vec<Site>> {
        let (theirs, mut sites) = (format!("/proc/{process}/ns/net"), Vec::new());
        let apart =
            namespace::id(&theirs).at(&theirs)? != namespace::id(namespace::OWN).at("/proc")?;
        let list = |path: &str| {
            let netlink = Netlink::open(path).at(path)?;
            netlink.interfaces().at(path).map(|interfaces| (netlink, interfaces))
        };
        if apart {
            let (netlink, interfaces) = list(&theirs)?;
            let site = |interface| Site { netlink: netlink.clone(), interface, link_rate: None };
            sites.extend(interfaces.into_iter().filter(|it| it.is_veth).map(site));
        }
        if !self.links.is_empty() {
            let (netlink, interfaces) = list(namespace::OWN)?;
            for Link { interface: name, rate } in &self.links {
                let interface = interfaces.iter().find(|interface| interface.name == *name);
                let interface = interface.ok_or_else(|| Error::NoInterface(name.clone()))?.clone();
                sites.push(Site { netlink: netlink.clone(), interface, link_rate: Some(*rate) });
            }
        }
        sites.iter().filter(|site| self.port(site).is_none()).try_for_each(Site::check_free)?;
        match sites.is_empty() {
            true => Err(if apart { Error::NoVeth } else { Error::NoLink }),
            false => Ok(sites),
        }
    }

    fn port(&self, site: &Site) -> Option<Rc<Port>> {
        let key = |site: &Site| (site.netlink.namespace, site.interface.index);
        self.ports.iter().filter_map(Weak::upgrade).find(|port| key(&port.site) == key(site))
    }

    /// Gives the service in `slot` a class with no limit.
    pub fn open(
        &mut self,
        sites: &[Site],
        (slot, best_effort): (u32, bool),
        classifier: BorrowedFd,
        journal: &Journal,
    ) -> Result<Classes> {
        self.ports.retain(|port| port.strong_count() > 0);
        let (minor, limit) = (FIRST_MINOR + slot as u16, Amount::Unlimited);
        let mut classes = Classes { ports: Vec::new(), minor, limit, best_effort };
        for site in sites {
            let port = match self.port(site) {
                Some(port) => port,
                None => {
                    let port = Rc::new(Port::open(site, classifier, journal)?);
                    self.ports.push(Rc::downgrade(&port));
                    port
                }
            };
            // First, since a request that is late may still make the class.
            classes.ports.push_mut(port).site.limit(minor, limit, best_effort, true)?;
        }
        Ok(classes)
    }
}

/// One service's classes. Dropping them takes away those that are still ours.
pub struct Classes {
    ports: Vec<Rc<Port>>,
    pub minor: u16,
    limit: Amount,
    best_effort: bool,
}

impl Classes {
    pub fn set(&mut self, limit: Amount) -> Result<()> {
        self.limit = limit;
        self.ports
            .iter()
            .try_for_each(|port| port.site.limit(self.minor, limit, self.best_effort, false))
    }

    /// The limit, which is an operator's if one has changed a class, and the longest queue.
    pub fn read(&self, meters: &mut Meters) -> Result<(Amount, Queue)> {
        let (mut limit, mut longest) = (self.limit, None::<Queue>);
        let (mut sent, mut drops) = ([0, 0], 0);
        for Port { site, .. } in self.ports.iter().map(Rc::as_ref) {
            let (interface, classes) = (site.interface.name.clone(), site.classes()?);
            let Some(class) = classes.iter().find(|class| class.minor == self.minor) else {
                let all = site.netlink.interfaces().map_err(site.failed())?;
                if self.limit == Amount::Unlimited
                    || all.iter().all(|it| it.index != site.interface.index)
                {
                    return Err(Error::Write(format!("its class on {interface} is gone")));
                }
                limit = Amount::Unlimited;
                continue;
            };
            if !class.is_ours {
                // The odd bit tells it from any limit of ours.
                limit = Amount::At(class.ceiling.0 + 1);
            }
            // A container's packet passes its veth, and then a link.
            sent[usize::from(site.link_rate.is_some())] += class.sent;
            drops += class.drops;
            let queue = Queue { interface, backlog: Bytes(class.backlog), rate: class.ceiling };
            longest = longest.filter(|longest| longest.wait() >= queue.wait()).or(Some(queue));
        }
        (meters[Meter::Sent], meters[Meter::Drops]) = (sent[0].max(sent[1]), drops);
        Ok((limit, longest.unwrap_or_default()))
    }

    /// Whether an operator has made one of them their own.
    pub fn is_overridden(&self) -> bool {
        let all = self.ports.iter().flat_map(|port| port.site.classes().unwrap_or_default());
        all.into_iter().any(|class| class.minor == self.minor && !class.is_ours)
    }
}

impl Drop for Classes {
    fn drop(&mut self) {
        let minor = self.minor;
        // A port's last class goes with its qdisc.
        for port in self.ports.iter().filter(|port| Rc::strong_count(port) > 1) {
            port.site.undo(move |site| {
                let is_ours = site.classes()?.iter().any(|it| it.minor == minor && it.is_ours);
                if is_ours { site.remove_class(minor) } else { Ok(()) }
            });
        }
    }
}

/// Takes off each qdisc that a dead agent left, and says what became of each interface.
pub fn restore_all(journal: &Journal) -> Vec<Result<String>> {
    let restore = |pledge: Pledge<Made>| {
        let Made { namespace, interface } = &pledge.made;
        let mut cleared = true;
        if let Some(path) = namespace::find(*namespace) {
            let mut netlink = Netlink::open(&path).at(path)?;
            netlink.patient = true;
            cleared = Site { netlink, interface: interface.clone(), link_rate: None }.clear()?;
        }
        pledge.redeem()?;
        let done = if cleared {
            "has its default qdisc back"
        } else {
            "was changed by someone else, and keeps its qdisc"
        };
        Ok(format!("{} {done}", interface.name))
    };
    journal.pledges(port::PLEDGE).into_iter().map(|pledge| restore(pledge?)).collect()
}
