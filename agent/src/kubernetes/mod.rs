//! The agent as a DaemonSet's pod. A thread of its own talks to the API server, so that a slow one
//! holds up no limit.
//!
//! ```text
//! watch --> follow --members--> roster --> control loop
//!                                            |      |
//!     events <-- outbox <-- news <--happenings      periods--> need --> requests --> resize
//!                                                   pulses--> gossip --> replicas --> scale
//! ```

mod caps;
mod command;
mod follow;
mod gossip;
mod need;
mod news;
mod outbox;
mod replicas;
mod requests;
mod restore;
mod tenant;
#[cfg(test)]
mod tests;

pub use command::{Command, enter_host};

use crate::config::Kubernetes;
use crate::daemon::feed::{Event, Period};
use crate::daemon::roster::Member;
use anyhow::{Context, Result};
use gossip::{Hosted, Line, Pulses};
use outbox::Outbox;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};
use tenant::{Admitted, Tenant};
use tokio::sync::{mpsc, watch};
use tracing::error;
use trimtab_cluster::Planners;
use trimtab_linux::cgroup::Tree;
use trimtab_workloads::kubernetes::{
    self as api, Autoscaler, Notice, Pod, Server, Steers, Workload,
};

const NODE_NAME: &str = "NODE_NAME";
/// How long a namespace's list of autoscalers is trusted.
const FRESH: Duration = Duration::from_secs(30);

/// The daemon's end. The thread ends when this is dropped.
pub struct Pods {
    config: watch::Sender<Kubernetes>,
    periods: watch::Sender<Vec<Period>>,
    pulses: watch::Sender<Pulses>,
    events: mpsc::UnboundedSender<Event>,
    members: watch::Receiver<Vec<Member>>,
}

impl Pods {
    /// It does not wait for the API server.
    pub fn start(config: &Kubernetes, state_dir: &Path, planners: Planners) -> Result<Self> {
        let name = std::env::var(NODE_NAME)
            .with_context(|| format!("[kubernetes] needs this node's name in {NODE_NAME}"))?;
        let line = config.gossip.as_ref().map(|it| Line::open(it, state_dir, &name, planners));
        let (line, (pulses, felt)) = (line.transpose()?, watch::channel(Pulses::new()));
        let ((config, configured), (periods, ended)) =
            (watch::channel(config.clone()), watch::channel(Vec::new()));
        let ((events, happened), (roster, members)) =
            (mpsc::unbounded_channel(), watch::channel(Vec::new()));
        let (tree, runtime, (found, finding)) =
            (Tree::discover()?, runtime()?, std::sync::mpsc::channel());
        let work = async move || {
            let server = Server::find().await;
            found.send(server.clone().map(drop)).ok();
            let Ok(server) = server else { return };
            let (node, autoscalers) = Default::default();
            let shared = Shared {
                server,
                name,
                config: configured,
                start: Instant::now(),
                node,
                autoscalers,
            };
            tokio::select! {
                () = follow::follow(&shared, &tree, roster) => {}
                () = news::pick(&shared, happened) => {}
                () = news::send(&shared) => {}
                () = requests::resize(&shared, ended) => {}
                Some(Err(error)) = async { Some(line?.run(&shared, felt).await) } => error!("{error:#}"),
                () = replicas::steer(&shared) => {}
            }
        };
        std::thread::Builder::new()
            .name("kubernetes".into())
            .spawn(move || runtime.block_on(work()))?;
        finding.recv()??;
        Ok(Self { config, periods, pulses, events, members })
    }

    pub fn reload(&self, config: &Kubernetes) {
        self.config.send_replace(config.clone());
    }

    pub fn periods(&self, periods: &[Period]) {
        self.periods.send_replace(periods.to_vec());
    }

    pub fn gossips(&self) -> bool {
        self.config.borrow().gossip.is_some()
    }

    pub fn pulses(&self, pulses: Pulses) {
        self.pulses.send_replace(pulses);
    }

    pub fn events(&self, events: &[Event]) {
        events.iter().for_each(|event| drop(self.events.send(event.clone())));
    }

    /// Waits until the pods have changed. Off Kubernetes, that is never.
    pub async fn changed(pods: &mut Option<Self>) -> Result<Vec<Member>> {
        let Some(Self { members, .. }) = pods else { return std::future::pending().await };
        members.changed().await.context("the thread that follows the pods has ended")?;
        Ok(members.borrow_and_update().clone())
    }
}

fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// What the thread's tasks share.
struct Shared {
    server: Server,
    /// The node's.
    name: String,
    config: watch::Receiver<Kubernetes>,
    start: Instant,
    node: RefCell<Node>,
    /// By namespace, with when they were listed.
    autoscalers: RefCell<BTreeMap<String, (Instant, Vec<Autoscaler>)>>,
}

#[derive(Default)]
struct Node {
    /// By UID.
    pods: BTreeMap<String, Admitted>,
    /// Until then, a pod that is not here may well exist.
    listed: bool,
    hosted: BTreeMap<Workload, Hosted>,
    outbox: Outbox,
}

impl Shared {
    fn post(&self, notice: Notice) {
        self.node.borrow_mut().outbox.post(notice);
    }

    /// An autoscaler that steers the workload in one of these ways.
    async fn rival(&self, workload: &Workload, ways: &[Steers]) -> api::Result<Option<Autoscaler>> {
        let namespace = &workload.namespace;
        self.autoscalers.borrow_mut().retain(|_, (at, _)| at.elapsed() < FRESH);
        if !self.autoscalers.borrow().contains_key(namespace) {
            let listed = self.server.autoscalers(namespace).await?;
            self.autoscalers.borrow_mut().insert(namespace.clone(), (Instant::now(), listed));
        }
        let known = self.autoscalers.borrow();
        let mut all = known.get(namespace).into_iter().flat_map(|(_, all)| all);
        Ok(all.find(|it| it.target == *workload && ways.contains(&it.steers)).cloned())
    }
}

impl Node {
    fn tenant(&self, service: &str) -> Option<(&Pod, &Tenant)> {
        self.pods.values().find_map(|Admitted { pod, tenants, .. }| {
            Some((pod, tenants.iter().find(|it| it.service.spec.name == service)?))
        })
    }
}
