//! The guest as a node: containerd, a kubelet, and a look at what they have started.

use crate::cluster::{Cluster, text};
use anyhow::{Context, Result};
use nix::sched::{CloneFlags, setns};
use serde_json::{Value, json};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use trimtab::daemon::socket::{Request, ask};
use trimtab_control::Report;
use trimtab_linux::cgroup::{Cgroup, Tree};
use trimtab_rig::Load;
use trimtab_rig::service::Work;
use trimtab_tests::{ms, output, steady};

pub fn shell(script: &str) -> Result<String> {
    output(Command::new("bash").args(["-euc", script]))
}

/// `driver` is `systemd` or `cgroupfs`.
pub fn join(cluster: &Cluster, driver: &str) -> Result<()> {
    let mut config = cluster.kubeconfig()?;
    config["clusters"][0]["cluster"] =
        json!({"server": "https://192.0.2.97", "certificate-authority": "/job/desk/server.crt"});
    fs::write("/etc/kubeconfig", config.to_string())?;
    shell(&format!("driver={driver}\n{}", include_str!("join.sh")))?;
    let ready = || cluster.run("kubectl wait --for=condition=Ready --timeout=5s node/guest").ok();
    cluster.until("the node is ready", || Ok(ready())).map(drop)
}

/// What the containers have printed whose `NAMESPACE_POD_UID/NAME` matches a shell pattern.
pub fn log(pattern: &str) -> String {
    shell(&format!("cat /var/log/pods/{pattern}/*.log | cut -d' ' -f4-")).unwrap_or_default()
}

/// A container that runs.
pub struct Running {
    pub pod: String,
    pub name: String,
    pub cgroup: Cgroup,
    id: String,
}

impl Running {
    /// Waits until kubectl's selector finds one pod, and this container of it is ready.
    pub fn find(cluster: &Cluster, selector: &str, name: &str) -> Result<Self> {
        cluster.until(&format!("{name} is ready in {selector}"), || {
            let [pod] = &cluster.list(&format!("pods {selector}"))?[..] else { return Ok(None) };
            let lists = ["containerStatuses", "initContainerStatuses"]
                .map(|it| pod["status"][it].as_array());
            let is_it = |it: &&Value| it["name"] == name && it["ready"] == true;
            let Some(status) = lists.into_iter().flatten().flatten().find(is_it) else {
                return Ok(None);
            };
            let id = text(&status["containerID"]).trim_start_matches("containerd://");
            let cgroup =
                Tree::discover()?.all().find(|it| it.name.contains(id)).context("no cgroup")?;
            Ok(Some(Self {
                pod: text(&pod["metadata"]["name"]).into(),
                name: name.into(),
                cgroup,
                id: id.into(),
            }))
        })
    }

    fn file(&self, name: &str) -> PathBuf {
        self.cgroup.folder.join(name)
    }

    pub fn read(&self, file: &str) -> Result<String> {
        Ok(fs::read_to_string(self.file(file))?.trim().into())
    }

    /// Whether its files hold this limit as the kubelet writes it, with no burst.
    pub fn has_limit(&self, millicores: u32) -> Result<bool> {
        Ok(self.read("cpu.max")? == format!("{} 100000", millicores * 100)
            && self.read("cpu.max.burst")? == "0")
    }

    /// `None` while no agent follows it.
    pub fn report(&self) -> Option<Report> {
        let status = ask(Path::new("/var/lib/trimtab"), Request::Status).ok()??;
        status
            .services
            .into_iter()
            .find(|it| it.name == format!("default/{}/{}", self.pod, self.name))
    }

    /// As `kubectl exec` would, which cannot reach this kubelet.
    pub fn exec(&self, command: &str) -> Result<String> {
        shell(&format!("ctr --namespace k8s.io tasks exec --exec-id test {} {command}", self.id))
    }

    /// A command in its network namespace.
    pub fn inside(&self, command: &str) -> Result<String> {
        shell(&format!("nsenter --net={} {command}", self.network()?))
    }

    fn network(&self) -> Result<String> {
        Ok(format!("/proc/{}/ns/net", self.cgroup.processes().first().context("it is empty")?))
    }

    /// Requests of 5 ms each, from inside its pod, where the built-in service listens.
    pub fn load(&self, rate: f64) -> Result<Load> {
        let (network, pattern) =
            (File::open(self.network()?)?, format!("default_{}_*/{}", self.pod, self.name));
        trimtab_tests::eventually("its address", || Ok(!log(&pattern).is_empty()))?;
        let address = log(&pattern).trim().parse()?;
        let start = move || {
            setns(network, CloneFlags::CLONE_NEWNET)?;
            Ok(Load::start(address, Work::cpu(ms(5)).dialect(), steady(rate, 1500.0)))
        };
        std::thread::spawn(start).join().ok().context("cannot enter its pod")?
    }
}
