//! Writes the fleet's count to a workload's scale subresource, if this agent holds its Lease.
//!
//! The holder renews the Lease only to write, so a calm workload costs no writes. Another agent
//! takes it once a change has been due for a whole term, by its own clock, with no renewal.

use super::Shared;
use super::gossip::Hosted;
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::time::sleep;
use tracing::{info, warn};
use trimtab_cluster::Summary;
use trimtab_control::Replicas;
use trimtab_workloads::kubernetes::{Error, LEASE, Notice, Pod, Result, Scale, Steers, Workload};

/// How often the fleet's wish is looked at, and how long a count that was read is trusted.
const EAGER: Duration = Duration::from_secs(3);
const CALM: Duration = Duration::from_secs(60);
/// An HPA waits as long before it scales in.
const LONGEST_WAIT: Duration = Duration::from_mins(5);

/// In gossip, and of its Lease.
pub fn name(Workload { namespace, kind, name }: &Workload) -> String {
    format!("{}.{namespace}.{name}", kind.to_lowercase())
}

#[derive(Default)]
pub struct Writer {
    /// When the declared count was read, how many replicas ran then, and the count.
    read: Option<(Duration, u32, u32)>,
    /// Since when fewer replicas have been enough, and the most that were wanted meanwhile.
    surplus: Option<(Duration, u32)>,
    /// The version of another's Lease, and since when a change has been due under it.
    awaited: Option<(Option<String>, Duration)>,
    said: Option<String>,
    resting_until: Duration,
}

pub async fn steer(shared: &Shared) {
    let mut writers = BTreeMap::<Workload, Writer>::new();
    loop {
        sleep(EAGER).await;
        let hosted = shared.node.borrow().hosted.clone();
        writers.retain(|workload, _| hosted.contains_key(workload));
        for (workload, hosted) in &hosted {
            let writer = writers.entry(workload.clone()).or_default();
            if writer.resting_until > shared.start.elapsed() {
                continue;
            }
            match writer.look(workload, hosted, shared).await {
                // The next look starts from what is there now.
                Ok(()) | Err(Error::Conflict | Error::Gone) => {}
                Err(error) => writer.warn(hosted, "ScaleFailed", error.to_string(), shared),
            }
        }
    }
}

impl Writer {
    async fn look(&mut self, workload: &Workload, hosted: &Hosted, shared: &Shared) -> Result<()> {
        let now = shared.start.elapsed();
        let Some(fleet) = hosted.fleet.as_ref().filter(|it| it.wanted > 0) else {
            (self.surplus, self.awaited) = (None, None);
            return Ok(());
        };
        let wait = shared.config.borrow().settle.min(LONGEST_WAIT);
        let known = self.read.filter(|(at, ran, _)| now < *at + CALM && *ran == fleet.replicas);
        if known.is_some_and(|(.., declared)| {
            self.count(declared, fleet, hosted.bounds, wait, now).is_none()
        }) {
            self.awaited = None;
            return Ok(());
        }
        if let Some(rival) =
            shared.rival(workload, &[Steers::Replicas, Steers::ReplicasByRequest]).await?
        {
            self.warn(hosted, "StandingBack", format!("{} sets them", rival.name), shared);
            return Ok(());
        }
        let scale = shared.server.scale(workload).await?;
        let from = scale.wanted();
        self.read = Some((now, fleet.replicas, from));
        let mut due = self.count(from, fleet, hosted.bounds, wait, now);
        if due.is_some_and(|to| to < from) && !sees_all(workload, &scale, fleet, shared).await? {
            (due, self.surplus) = (None, None);
        }
        let Some(to) = due else {
            self.awaited = None;
            return Ok(());
        };
        if self.hold(workload, shared).await? {
            shared.server.rescale(workload, scale, to).await?;
            (self.read, self.surplus, self.said) = (None, None, None);
            tell(workload, hosted, fleet, [from, to], shared);
        }
        Ok(())
    }

    /// The count that should take the place of `declared`, if any.
    pub fn count(
        &mut self,
        declared: u32,
        fleet: &Summary,
        bounds: Replicas,
        wait: Duration,
        now: Duration,
    ) -> Option<u32> {
        let wanted = fleet.wanted.clamp(bounds.min, bounds.max);
        if wanted < declared {
            let (since, most) = self.surplus.get_or_insert((now, wanted));
            *most = wanted.max(*most).min(declared - 1);
            return (now >= *since + wait).then_some(*most);
        }
        self.surplus = None;
        // A planner that is unsure keeps what runs, and in a rolling update that is more than is
        // declared. Zero is an operator's word that nothing should run.
        let more = wanted > declared.max(fleet.replicas) || declared < bounds.min;
        (more && declared > 0).then_some(wanted)
    }

    /// Whether this agent has just taken or renewed the Lease.
    async fn hold(&mut self, workload: &Workload, shared: &Shared) -> Result<bool> {
        let (lease, now) = (shared.server.lease(&name(workload)).await?, shared.start.elapsed());
        if lease.holder().is_some_and(|holder| holder != shared.name) {
            self.awaited.take_if(|(version, _)| *version != lease.version());
            if now < self.awaited.get_or_insert((lease.version(), now)).1 + LEASE {
                return Ok(false);
            }
        }
        self.awaited = None;
        shared.server.hold(lease, &shared.name).await.map(|()| true)
    }

    /// Says it once for as long as it stands, and leaves the API server in peace for a while.
    fn warn(&mut self, hosted: &Hosted, reason: &'static str, note: String, shared: &Shared) {
        (self.surplus, self.awaited) = (None, None);
        self.resting_until = shared.start.elapsed() + LEASE;
        if self.said.replace(note.clone()).as_ref() != Some(&note) {
            warn!(pod = %hosted.pod, "replicas: {note}");
            shared.post(Notice {
                pod: hosted.pod.clone(),
                warning: true,
                reason,
                subject: "replicas".into(),
                note,
            });
        }
    }
}

/// Load on a pod that gossip does not hear of would pass for no load, and a rolling update
/// takes pods away as it is.
async fn sees_all(
    workload: &Workload,
    scale: &Scale,
    fleet: &Summary,
    shared: &Shared,
) -> Result<bool> {
    let serves = |pod: &&Pod| !pod.terminating && pod.containers.iter().all(|it| it.ready);
    let pods = shared.server.replicas(workload, scale).await?;
    let rolling =
        scale.present() > scale.wanted() || pods.iter().any(|it| it.revision != pods[0].revision);
    let ready = pods.iter().filter(serves).count();
    Ok(fleet.ready as usize >= ready && fleet.trouble.is_none() && !rolling)
}

fn tell(
    workload: &Workload,
    hosted: &Hosted,
    fleet: &Summary,
    [from, to]: [u32; 2],
    shared: &Shared,
) {
    let Summary { requests_per_second: rate, used_cores: used, ready, .. } = fleet;
    let note = format!(
        "scaled from {from} to {to}; {ready} ready took {rate:.0} requests a second on {used}"
    );
    let subject = format!("{} {}", workload.kind, workload.name);
    info!(namespace = workload.namespace, "{subject}: {note}");
    shared.post(Notice {
        pod: hosted.pod.clone(),
        warning: false,
        reason: "Scaled",
        subject,
        note,
    });
}
