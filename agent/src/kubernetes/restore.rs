//! `trimtab kubernetes restore`: gives every pod in the cluster its declared requests again.

use crate::cli::Results;
use serde::Serialize;
use std::time::{Duration, Instant};
use trimtab_workloads::kubernetes::{Error, Ledger, Notice, PodId, Resize, Result, Server};

/// How long the kubelets have to answer, all together.
const PATIENCE: Duration = Duration::from_secs(90);
const LOOK: Duration = Duration::from_secs(1);
/// As client-go's `RetryOnConflict`.
const TRIES: usize = 5;

#[derive(Default, Serialize)]
pub struct Restoration {
    restored: Vec<String>,
    /// Each pod that still holds less than it declared, and why.
    not_restored: Vec<String>,
    errors: Vec<String>,
}

pub async fn run() -> anyhow::Result<Restoration> {
    let (server, mut restoration) = (Server::find().await?, Restoration::default());
    let mut ledgers = Vec::new();
    for ledger in server.ledgers().await? {
        match ledger {
            Ok(ledger) => ledgers.push(ledger),
            Err(error) => restoration.errors.push(error.to_string()),
        }
    }
    let mut asked = Vec::new();
    for ledger in &ledgers {
        let mut answers = Vec::new();
        for lowered in ledger.pods.values() {
            answers.push((&lowered.pod, ask(&server, ledger, &lowered.pod).await));
        }
        asked.push((ledger, answers));
    }
    let deadline = Instant::now() + PATIENCE;
    for (ledger, answers) in asked {
        let mut finished = true;
        for (pod, answer) in answers {
            finished &= restoration.conclude(&server, pod, answer, deadline).await;
        }
        // What the API server did not take can be tried again.
        if finished && let Err(error) = server.discard(ledger).await {
            restoration.errors.push(error.to_string());
        }
    }
    Ok(restoration)
}

/// Returns the requests that were asked for, in words. It is empty if all are as declared.
async fn ask(server: &Server, ledger: &Ledger, id: &PodId) -> Result<String> {
    for _ in 0..TRIES {
        let pod = server.pod(id).await?;
        let originals = pod.containers.iter().filter_map(|it| Some((it, ledger.original(id, it)?)));
        let due: Vec<_> = originals
            .filter(|(it, original)| [it.wanted.request, it.actual.request] != [Some(*original); 2])
            .collect();
        if due.is_empty() || pod.terminating {
            return Ok(String::new());
        }
        let words: Vec<_> =
            due.iter().map(|(it, original)| format!("{original} for {}", it.name)).collect();
        match server.resize(&pod, &due).await {
            Err(Error::Conflict) => {}
            result => return result.map(|()| words.join(" and ")),
        }
    }
    Err(Error::Conflict)
}

/// Waits for the kubelet, and returns why it has not applied the resize, if it has not.
async fn verdict(server: &Server, id: &PodId, deadline: Instant) -> Result<Option<&'static str>> {
    loop {
        let pod = server.pod(id).await?;
        match pod.pending {
            Some(Resize::Deferred) => {
                return Ok(Some(
                    "its node has no room now, and the kubelet applies it once there is",
                ));
            }
            Some(Resize::Infeasible) => return Ok(Some("its node is too small")),
            None if !pod.is_resizing() => return Ok(None),
            None if Instant::now() > deadline => return Ok(Some("its kubelet has yet to answer")),
            None => tokio::time::sleep(LOOK).await,
        }
    }
}

impl Restoration {
    /// Returns whether nothing more can be done for the pod.
    async fn conclude(
        &mut self,
        server: &Server,
        pod: &PodId,
        asked: Result<String>,
        deadline: Instant,
    ) -> bool {
        let answered = match asked {
            Ok(requests) if requests.is_empty() => return true,
            Ok(requests) => verdict(server, pod, deadline).await.map(|why| (requests, why)),
            Err(error) => Err(error),
        };
        let (list, note) = match &answered {
            Err(Error::Gone) => return true,
            Ok((requests, None)) => (&mut self.restored, format!("restored {requests}")),
            Ok((requests, Some(why))) => {
                (&mut self.not_restored, format!("cannot restore {requests}: {why}"))
            }
            Err(error @ Error::Refused(_)) => {
                (&mut self.not_restored, format!("cannot restore: {error}"))
            }
            Err(error) => (&mut self.errors, format!("cannot restore: {error}")),
        };
        list.push(format!("{pod}: {note}"));
        let warning = !matches!(answered, Ok((_, None)));
        let reason = if warning { "RequestNotRestored" } else { "RequestRestored" };
        let notice =
            Notice { pod: pod.clone(), warning, reason, subject: "CPU requests".into(), note };
        // The list above says it too.
        server.announce(&notice, "restore").await.ok();
        answered.is_ok()
    }
}

impl Results for Restoration {
    fn text(&self) -> String {
        let lines = [&self.restored[..], &self.not_restored, &self.errors].concat();
        if lines.is_empty() { "There is nothing to restore.".into() } else { lines.join("\n") }
    }

    fn succeeded(&self) -> bool {
        self.errors.is_empty()
    }
}
