//! One node of a [`Lab`](super::Lab).

use crate::{Agent, built, cores, eventually, output, scratch};
use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use std::fs::{self, File};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use trimtab::daemon::Cluster;
use trimtab_rig::{Network, Scratch};

/// The first replica's. There are cgroups for three.
pub const PORT: u16 = 8001;

pub struct Node {
    pub host: IpAddr,
    /// Its config and its commands. The process itself is in `home`.
    pub agent: Agent,
    pub awake: bool,
    /// The CPU that it offers, and its own keys of `[cluster]` and of `replicas`.
    pub cpu: f64,
    pub cluster: String,
    pub replicas: String,
    /// The command that stands for `trimtab`.
    pub program: Vec<String>,
    home: Scratch,
    slots: Vec<Scratch>,
    pub(super) parent: Scratch,
    pub network: Network,
}

impl Node {
    pub(super) fn new(at: usize, hub: &Network, key: &str) -> Result<Self> {
        let (network, parent, host) =
            (Network::new()?, scratch()?, [192, 0, 2, at as u8 + 1].into());
        network.join(("eth0", &format!("{host}/24")), hub, (&format!("node{at}"), ""))?;
        hub.shell(&format!("ip link set node{at} master bridge0"))?;
        let slot = |port| {
            let slot = parent.child(&format!("web-{port}"))?;
            slot.set_bandwidth(cores(super::CEILING)).map(|()| slot)
        };
        let slots = (PORT..PORT + 3).map(slot).collect::<Result<_, _>>()?;
        let (agent, home) = (Agent::prepare("")?, parent.child("agent")?);
        let program = vec![built("trimtab")?.display().to_string()];
        let (awake, cluster, replicas) = Default::default();
        let node = Self {
            host,
            agent,
            awake,
            cpu: 1.0,
            cluster,
            replicas,
            program,
            home,
            slots,
            parent,
            network,
        };
        node.set_keys(key).map(|()| node)
    }

    pub fn gossip(&self) -> SocketAddr {
        (self.host, 7946).into()
    }

    /// The cgroup of its first replica, its second or its third.
    pub fn slot_name(&self, at: usize) -> &str {
        &self.slots[at].name
    }

    pub fn key_file(&self) -> PathBuf {
        self.agent.config().with_file_name("key")
    }

    pub fn set_keys(&self, keys: &str) -> Result<()> {
        fs::write(self.key_file(), keys)?;
        Ok(fs::set_permissions(self.key_file(), PermissionsExt::from_mode(0o600))?)
    }

    pub fn launch(&mut self) -> Result<()> {
        let log = self.agent.config().with_file_name("log");
        let mut command = self.home.command("nsenter");
        command.arg(format!("--net={}", self.network.path())).args(&self.program);
        command.args(["run", "--config"]).arg(self.agent.config());
        self.home.spawn(command.stderr(File::options().create(true).append(true).open(log)?))?;
        self.awake = true;
        eventually("the agent to start", || Ok(self.cluster().is_ok())).with_context(|| self.log())
    }

    /// Signals the agent and its guardian, and leaves its replicas alone.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        self.awake = signal == Signal::SIGCONT;
        self.home.signal(signal)?;
        let ends = matches!(signal, Signal::SIGTERM | Signal::SIGKILL);
        eventually("the agent to end", || Ok(!ends || !runs(&self.home)))
    }

    /// As when the machine loses power.
    pub fn die(&mut self) -> Result<()> {
        self.signal(Signal::SIGKILL)?;
        self.slots.iter().try_for_each(|slot| Ok(slot.signal(Signal::SIGKILL)?))
    }

    pub fn count(&self) -> usize {
        self.slots.iter().filter(|slot| runs(slot)).count()
    }

    pub fn cluster(&self) -> Result<Cluster> {
        Ok(self.agent.status()?.cluster)
    }

    /// What a command of the real binary prints.
    pub fn ask(&self, subcommand: &str, arguments: &[&str]) -> Result<String> {
        output(self.agent.command(subcommand)?.args(arguments))
    }

    pub fn log(&self) -> String {
        self.agent.log()
    }

    /// Drops the packets that come in and match any of these nftables rules, and no others.
    pub fn block(&self, rules: &[String]) -> Result<()> {
        let rules: String = rules.iter().map(|rule| format!("{rule} drop; ")).collect();
        let chain = format!("chain in {{ type filter hook input priority 0; {rules}}}");
        let script =
            format!("table ip faults\ndelete table ip faults\ntable ip faults {{ {chain}\n}}");
        Ok(self.network.shell(&format!("echo '{script}' | nft -f -")).map(drop)?)
    }
}

fn runs(cgroup: &Scratch) -> bool {
    fs::read_to_string(cgroup.folder.join("cgroup.procs")).is_ok_and(|pids| !pids.is_empty())
}
