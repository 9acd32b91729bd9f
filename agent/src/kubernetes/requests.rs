//! Puts settled needs into pods' CPU requests, in place. The original is recorded first.

use super::Shared;
use super::need::{Need, Spell};
use super::outbox::{Bucket, Pace};
use super::tenant::{Admitted, Tenant};
use crate::daemon::feed::Period;
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::sync::watch;
use tracing::{info, warn};
use trimtab_control::{Cores, State};
use trimtab_workloads::kubernetes::{
    Container, Error, Ledger, Millicores, Notice, Pod, Resize, Resources, Result, Steers,
};

/// A resize is two writes.
const RESIZES: Pace = Pace { burst: 10, every: Duration::from_secs(5) };
/// How long a pod is left alone after a refusal.
const REST: Duration = Duration::from_mins(10);

#[derive(Default)]
struct Requests {
    /// Read again after any failure.
    ledger: Option<Ledger>,
    /// By service. Paused and overridden ones have none.
    needs: BTreeMap<String, Need>,
    /// By UID.
    resting: BTreeMap<String, Duration>,
    /// The standing warning for each pod, by UID.
    said: BTreeMap<String, String>,
    bucket: Bucket,
}

struct Step<'a> {
    container: &'a Container,
    to: Millicores,
    why: String,
}

pub async fn resize(shared: &Shared, mut periods: watch::Receiver<Vec<Period>>) {
    let (mut requests, mut failing) = (Requests::default(), false);
    while periods.changed().await.is_ok() {
        requests.hear(&periods.borrow_and_update());
        if !shared.config.borrow().resize || !shared.node.borrow().listed {
            continue;
        }
        let result = requests.round(shared).await;
        if let (Err(error), false) = (&result, std::mem::replace(&mut failing, result.is_err())) {
            warn!("cannot resize pods for now: {error}");
        }
    }
}

impl Requests {
    fn hear(&mut self, periods: &[Period]) {
        let mut before = std::mem::take(&mut self.needs);
        let steered = |it: &&Period| !matches!(it.report.state, State::Paused | State::Overridden);
        for Period { report, tally, cause, .. } in periods.iter().filter(steered) {
            let mut need = before.remove(&report.name).unwrap_or_default();
            let reserve = report.forecast.as_ref().and_then(|it| it.reserve_cores);
            let used = Cores(tally.sample.used().0.max(reserve.unwrap_or_default().0));
            need.add(&Spell {
                span: tally.sample.span,
                used,
                state: report.state,
                cause: cause.as_ref(),
            });
            self.needs.insert(report.name.clone(), need);
        }
    }

    async fn round(&mut self, shared: &Shared) -> Result<()> {
        let mut ledger = match self.ledger.take() {
            Some(ledger) => ledger,
            None => shared.server.ledger(&shared.name).await?,
        };
        let pods = shared.node.borrow().pods.clone();
        ledger.pods.retain(|uid, _| pods.contains_key(uid));
        self.said.retain(|uid, _| pods.contains_key(uid));
        self.resting.retain(|_, until| *until > shared.start.elapsed());
        let mut due = Vec::new();
        for admitted in pods.values() {
            due.push((&admitted.pod, self.review(admitted, &ledger, shared).await?));
        }
        due.retain(|(_, steps)| !steps.is_empty());
        // Raises go first.
        due.sort_by_key(|(_, steps)| {
            steps.iter().all(|it| Some(it.to) < it.container.wanted.request)
        });
        for (pod, steps) in due {
            if self.bucket.has(0, RESIZES, shared.start.elapsed()) {
                self.bucket.take(RESIZES, shared.start.elapsed());
                self.carry_out(pod, &steps, &mut ledger, shared).await?;
            }
        }
        self.ledger = Some(ledger);
        Ok(())
    }

    async fn review<'a>(
        &mut self,
        admitted: &'a Admitted,
        ledger: &Ledger,
        shared: &Shared,
    ) -> Result<Vec<Step<'a>>> {
        let (Admitted { pod, tenants, .. }, uid) = (admitted, &admitted.pod.id.uid);
        let concerned = tenants.iter().any(|it| it.resize) || ledger.pods.contains_key(uid);
        if !concerned || pod.terminating || pod.is_resizing() || self.resting.contains_key(uid) {
            return Ok(Vec::new());
        }
        let ours = |it: &Container| {
            let request =
                ledger.original(&pod.id, it).map_or(it.wanted.request, |_| it.actual.request);
            Resources { request, ..it.wanted } == it.actual
        };
        // Someone else's resize is waiting, and ours would be tied to its fate.
        if !pod.containers.iter().all(ours) {
            return Ok(Vec::new());
        }
        let rival =
            shared.rival(&pod.workload, &[Steers::ReplicasByRequest, Steers::Requests]).await?;
        let standing = match (&rival, pod.pending) {
            (Some(rival), _) => Some((
                "StandingBack",
                format!(
                    "{} depends on them or sets them, so they are left as declared",
                    rival.name
                ),
            )),
            (_, Some(Resize::Deferred)) => Some((
                "ResizeDeferred",
                "the node has no room for a higher one; the kubelet applies it once there is"
                    .into(),
            )),
            _ => None,
        };
        self.stand(pod, standing, shared);
        let steps = pod.containers.iter().filter_map(|container| {
            let tenant = tenants.iter().find(|it| it.container.name == container.name);
            let tenant = tenant.filter(|it| it.resize && rival.is_none());
            self.step(pod, container, tenant, ledger, shared.config.borrow().settle)
        });
        Ok(steps.collect())
    }

    fn step<'a>(
        &mut self,
        pod: &Pod,
        container: &'a Container,
        tenant: Option<&Tenant>,
        ledger: &Ledger,
        settle: Duration,
    ) -> Option<Step<'a>> {
        let now = container.wanted.request?;
        let original = ledger.original(&pod.id, container).unwrap_or(now);
        let (to, why) = match tenant {
            _ if pod.pending == Some(Resize::Infeasible) => {
                (container.actual.request?, "the node can never fit it")
            }
            None => (original, "trimtab no longer resizes it"),
            Some(_) if !container.ready => (original, "it is not ready"),
            Some(Tenant { service, .. }) => {
                let need = self.needs.get_mut(&service.spec.name)?;
                let to = need.request(now, service.spec.min, original, settle)?;
                (to, if to < now { "its need has settled below it" } else { "its need has risen" })
            }
        };
        // Equal requests and limits could make the pod Guaranteed, if its limit was lowered since.
        let below_limit =
            |limit: Millicores| if limit < original { Millicores(limit.0 - 1) } else { limit };
        let to = container.wanted.limit.map_or(to, |limit| to.min(below_limit(limit).max(now)));
        let why = format!(
            "changed the CPU request from {now} to {to}, since {why}; it was declared as {original}"
        );
        (to != now).then_some(Step { container, to, why })
    }

    async fn carry_out(
        &mut self,
        pod: &Pod,
        steps: &[Step<'_>],
        ledger: &mut Ledger,
        shared: &Shared,
    ) -> Result<()> {
        steps.iter().for_each(|step| ledger.intend(&pod.id, step.container, step.to));
        shared.server.store(ledger).await?;
        let requests: Vec<_> = steps.iter().map(|it| (it.container, it.to)).collect();
        let result = shared.server.resize(pod, &requests).await;
        if pod.pending == Some(Resize::Infeasible) || matches!(result, Err(Error::Refused(_))) {
            self.resting.insert(pod.id.uid.clone(), shared.start.elapsed() + REST);
        }
        match result {
            Ok(()) => steps.iter().for_each(|step| self.done(pod, step, shared)),
            Err(Error::Refused(why)) => self.stand(pod, Some(("ResizeRefused", why)), shared),
            // The watch brings the pod as it is now, and the next round decides afresh.
            Err(Error::Conflict | Error::Gone) => {}
            Err(outage) => return Err(outage),
        }
        Ok(())
    }

    fn done(&mut self, pod: &Pod, Step { container, why, .. }: &Step, shared: &Shared) {
        let service = format!("{}/{}", pod.id, container.name);
        info!(service, "{why}");
        self.needs.remove(&service);
        let (pod, subject, note) = (pod.id.clone(), container.name.clone(), why.clone());
        shared.post(Notice { pod, warning: false, reason: "RequestChanged", subject, note });
    }

    /// Says a warning once for as long as it stands.
    fn stand(&mut self, pod: &Pod, warning: Option<(&'static str, String)>, shared: &Shared) {
        let Some((reason, note)) = warning else { return drop(self.said.remove(&pod.id.uid)) };
        if self.said.insert(pod.id.uid.clone(), note.clone()).as_ref() != Some(&note) {
            warn!(pod = %pod.id, "CPU requests: {note}");
            let (pod, subject) = (pod.id.clone(), "CPU requests".into());
            shared.post(Notice { pod, warning: true, reason, subject, note });
        }
    }
}
