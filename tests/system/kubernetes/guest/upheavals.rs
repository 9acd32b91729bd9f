//! What happens to a node in its working life. The client's target must hold through each.

use super::node::{Running, log, shell};
use super::web::Web;
use crate::cluster::Cluster;
use anyhow::{Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use trimtab_control::Mode;
use trimtab_tests::{pause, within};

pub fn outage_and_kubelet_restart(cluster: &Cluster, web: &Web) -> Result<()> {
    web.served_through(cluster, "an API server outage, with twice the load", || {
        cluster.run("stop-api-server")?;
        let _more = web.app.load(20.0)?;
        pause(15.0);
        ensure!(web.app.report().is_some_and(|it| it.mode == Mode::Enforce));
        ensure!(log("trimtab_*/agent").contains("so they stay as they were"));
        cluster.run("start-api-server").map(drop)
    })?;
    web.served_through(cluster, "a kubelet restart", || {
        shell("systemctl restart kubelet")?;
        pause(20.0);
        web.await_squeezed(cluster).map(drop)
    })
}

/// The new agent is allowed more, and takes it up.
pub fn agent_update(cluster: &Cluster, web: &Web) -> Result<()> {
    web.served_through(cluster, "an update of the DaemonSet", || {
        cluster.install(
            "metrics.port=9477,allow.weights=true,allow.memory=true,allow.bandwidth=true",
        )?;
        cluster.until("the old agent restores the limit", || {
            Ok(web.app.has_limit(1500)?.then_some(()))
        })?;
        web.await_squeezed(cluster).map(drop)
    })?;
    let agent = Running::find(cluster, "-n trimtab", "agent")?;
    let series = format!("trimtab_compliance_ratio{{service=\"default/{}/app\"}} 0.", web.app.pod);
    let exported =
        || Ok(agent.inside("curl -s localhost:9477/metrics")?.contains(&series).then_some(()));
    cluster.until("its compliance is exported", exported)?;
    let shaped = || Ok(web.app.inside("tc qdisc")?.contains("htb").then_some(()));
    cluster.until("its bandwidth is shaped", shaped)?;
    cluster.until("its memory is steered", || {
        Ok((web.app.read("memory.high")? != "max").then_some(()))
    })
}

pub fn workload_update(cluster: &Cluster, old: Web) -> Result<Web> {
    old.served_through(cluster, "an update of the workload", || {
        cluster.run("kubectl rollout restart deployment web")?;
        // It has three seconds to live once it is told to stop.
        let lifted = || {
            Ok(old.app.has_limit(1500)?
                && old.app.report().is_some_and(|it| it.mode == Mode::Observe))
        };
        within(std::time::Duration::from_secs(240), "the old pod's limit to be lifted", || {
            pause(0.3);
            lifted()
        })
    })?;
    drop(old);
    let new = Web::start(cluster)?;
    new.await_squeezed(cluster).map(|_| new)
}

/// The kernel refuses a quota below the burst, so the agent has to make way for the kubelet.
pub fn lower_limit(cluster: &Cluster, web: &Web) -> Result<()> {
    let burst = || Ok(web.app.read("cpu.max.burst")?.parse::<u32>().ok().filter(|us| *us > 11_000));
    let limit = cluster.until("it has a burst", burst)?.min(60_000) / 100 - 10;
    let resize = |limit: u32| {
        let resources = crate::objects::cpu(&format!("{limit}m"), &format!("{limit}m"));
        let patch =
            serde_json::json!({"spec": {"containers": [{"name": "app", "resources": resources}]}});
        cluster
            .run(&format!("kubectl patch pod {} --subresource resize -p {patch}", web.app.pod))?;
        cluster.until(&format!("a limit of {limit}m is the new original"), || {
            let steered = web.app.report().filter(|it| it.mode == Mode::Enforce);
            let original = steered.and_then(|it| it.cpu.original_cores);
            Ok(original.filter(|it| (it.0 * 1e3 - f64::from(limit)).abs() < 10.0))
        })
    };
    resize(limit).and_then(|_| resize(1500)).map(drop)
}

pub fn agent_hang(cluster: &Cluster, web: &Web) -> Result<()> {
    web.await_squeezed(cluster)?;
    let agent = Running::find(cluster, "-n trimtab", "agent")?.cgroup.processes()[0];
    kill(Pid::from_raw(agent.cast_signed()), Signal::SIGSTOP)?;
    let restored = || Ok(log("trimtab_*/guardian").contains("the agent hung").then_some(()));
    cluster.until("the guardian's container kills a hung agent", restored)?;
    let said = log("trimtab_*/guardian");
    ensure!(said.contains(&format!("{} is back to", web.app.cgroup.name)), "{said}");
    web.await_squeezed(cluster).map(drop)
}
