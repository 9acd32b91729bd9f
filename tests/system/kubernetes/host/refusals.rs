//! An API server that turns the agent away, by its own access rules and its own rate limits.

use super::stage::Stage;
use super::{annotated, play};
use crate::cluster::{Cluster, text};
use anyhow::{Result, ensure};
use serde_json::json;
use std::process::Stdio;
use trimtab_tests::{pause, scratch};

const SECONDS: usize = 20;

/// Starts an agent, counts the answers with this code, and then sees it recover.
fn refused(cluster: &Cluster, code: u16, relent: impl FnOnce() -> Result<()>) -> Result<usize> {
    let stage = Stage::start(cluster, "one", "")?;
    let _played = play(cluster, &stage, vec![annotated("web", "")])?;
    pause(SECONDS as f64);
    let refusals =
        cluster.audit()?.iter().filter(|it| it["responseStatus"]["code"] == code).count();
    cluster.note(&format!("{refusals} answers of {code} in {SECONDS} s"));
    ensure!(refusals > 0 && stage.agent.status()?.services.is_empty());
    relent()?;
    let followed = || Ok((stage.agent.status()?.services.len() == 1).then_some(refusals));
    cluster.until("the pod is followed", followed)
}

#[test]
#[ignore = "needs a control plane"]
fn a_list_that_is_forbidden_is_tried_ever_more_slowly() -> Result<()> {
    let cluster = Cluster::find()?;
    cluster.install("metrics.port=0")?;
    cluster.run("kubectl delete clusterrolebinding trimtab")?;
    // Waits of at least 0.8, 1.6, 3.2, 6.4 and 12.8 s.
    ensure!(refused(&cluster, 403, || cluster.install("metrics.port=0"))? <= 6);
    Ok(())
}

#[test]
#[ignore = "needs a control plane"]
fn a_rate_limit_is_waited_out() -> Result<()> {
    let cluster = Cluster::find()?;
    cluster.install("metrics.port=0")?;
    let object = |kind: &str, spec| {
        let version = "flowcontrol.apiserver.k8s.io/v1";
        json!({"apiVersion": version, "kind": kind, "metadata": {"name": "jail"}, "spec": spec})
    };
    let seats = json!({"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    let rule = json!({
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"name": "trimtab", "namespace": "trimtab"}}],
        "resourceRules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "clusterScope": true, "namespaces": ["*"]}],
    });
    cluster.create(&[
        object("PriorityLevelConfiguration", json!({"type": "Limited", "limited": seats})),
        object("FlowSchema", json!({"matchingPrecedence": 100, "priorityLevelConfiguration": {"name": "jail"}, "rules": [rule]})),
    ])?;
    // Even a level with no share has one seat. An upload that never ends takes it.
    let (access, mut scratch) = (cluster.kubeconfig()?, scratch()?);
    let token = cluster.run("kubectl create token trimtab -n trimtab")?;
    let server = text(&access["clusters"][0]["cluster"]["server"]);
    let mut upload = scratch.command("curl");
    upload.args(["-sXPOST", "-T-", "--oauth2-bearer", token.trim(), "--cacert"]);
    upload.arg(cluster.desk.join("server.crt")).stdin(Stdio::piped()).stdout(Stdio::null());
    scratch
        .spawn(upload.arg(format!("{server}/apis/events.k8s.io/v1/namespaces/default/events")))?;
    pause(1.0);
    // The server's `Retry-After` is at least a second.
    let relent = || cluster.run("kubectl delete flowschema jail").map(drop);
    ensure!(refused(&cluster, 429, relent)? <= SECONDS + 2);
    Ok(())
}
