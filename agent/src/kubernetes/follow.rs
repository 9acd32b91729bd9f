//! Keeps the roster's pods in step with the API server. Through an outage they stay as they were.

use super::tenant::{Admitted, Home};
use super::{Node, Shared};
use crate::daemon::roster::Member;
use futures::StreamExt;
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::sync::watch;
use tracing::{info, warn};
use trimtab_control::Limit;
use trimtab_linux::cgroup::Tree;
use trimtab_workloads::LEAF;
use trimtab_workloads::kubernetes::{Pods, container_of, is_of_pod};

/// Changes come in bunches, which get one look.
const SETTLE: Duration = Duration::from_millis(100);

pub async fn follow(shared: &Shared, tree: &Tree, members: watch::Sender<Vec<Member>>) {
    let (latest, mut pods) = watch::channel(Pods::new());
    let mut config = shared.config.clone();
    let admit = async {
        let (mut cgroups, mut reloaded) = (Cgroups::default(), false);
        // Until the first list, no pods is not the truth.
        pods.changed().await.ok();
        loop {
            let caps = config.borrow().clone();
            shared.node.borrow_mut().admit(pods.borrow_and_update().clone(), &caps, reloaded);
            cgroups.update(&shared.node.borrow(), tree);
            let of_pod =
                |it: &Admitted| it.members(&caps, |id| cgroups.0.get(id).cloned().flatten());
            members.send_replace(shared.node.borrow().pods.values().flat_map(of_pod).collect());
            tokio::time::sleep(SETTLE).await;
            reloaded =
                tokio::select! { _ = pods.changed() => false, Ok(()) = config.changed() => true };
        }
    };
    let mut failing = false;
    let listen = shared.server.watch_node(&shared.name).for_each(|news| {
        match (&news, std::mem::replace(&mut failing, news.is_err())) {
            (Err(error), false) => {
                warn!("cannot watch this node's pods, so they stay as they were: {error}")
            }
            (Ok(_), true) => info!("watching this node's pods again"),
            _ => {}
        }
        news.map(|pods| latest.send_replace(pods)).ok();
        std::future::ready(())
    });
    tokio::select! { () = admit => {}, () = listen => {} }
}

impl Node {
    /// Reads again only the pods that have changed, and says each warning once.
    fn admit(&mut self, pods: Pods, config: &crate::config::Kubernetes, reloaded: bool) {
        let mut before = std::mem::take(&mut self.pods);
        for (uid, pod) in pods {
            let mut known = before.remove(&uid);
            let same = known.take_if(|known| !reloaded && known.pod == pod);
            let admitted = same.unwrap_or_else(|| {
                let (admitted, said) = (Admitted::new(pod, config), known.map(|it| it.warnings));
                let said = said.unwrap_or_default();
                for notice in admitted.warnings.iter().filter(|it| !said.contains(it)) {
                    warn!(pod = %notice.pod, "{}: {}", notice.subject, notice.note);
                    self.outbox.post(notice.clone());
                }
                admitted
            });
            self.pods.insert(uid, admitted);
        }
        self.outbox.retain(|uid| self.pods.contains_key(uid));
        self.listed = true;
    }
}

/// The cgroup of each tenant's container, by its id. A container that runs has one already, so the
/// tree is searched once for each.
#[derive(Default)]
struct Cgroups(BTreeMap<String, Option<Home>>);

impl Cgroups {
    fn update(&mut self, node: &Node, tree: &Tree) {
        let mut wanted = BTreeMap::new();
        for Admitted { pod, tenants, .. } in node.pods.values() {
            let ids = tenants.iter().filter_map(|it| it.container.id.as_deref());
            wanted.extend(ids.map(|id| (id, &pod.cgroup_uid)));
        }
        self.0.retain(|id, _| wanted.remove(id.as_str()).is_some());
        if wanted.is_empty() {
            return;
        }
        self.0.extend(wanted.keys().map(|id| (id.to_string(), None)));
        for cgroup in tree.all() {
            let found = container_of(&cgroup.name).and_then(|id| wanted.get_key_value(id));
            if let Some((id, _)) = found.filter(|(_, uid)| is_of_pod(&cgroup.name, uid)) {
                let leaf = tree.open(&format!("{}{LEAF}", cgroup.name)).ok();
                let cgroup = leaf
                    .filter(|_| cgroup.name.ends_with(".scope"))
                    .unwrap_or_else(|| cgroup.clone());
                let setting = tree.cpu_files(&cgroup, 0).and_then(|files| files.setting());
                let unlimited = setting.is_ok_and(|it| it.bandwidth.limit() == Limit::Unlimited);
                self.0.insert(id.to_string(), Some(Home { cgroup: cgroup.name, unlimited }));
            }
        }
    }
}
