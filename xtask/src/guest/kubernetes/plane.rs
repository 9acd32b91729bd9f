//! etcd, the API server, the controller manager and the scheduler, on loopback.

use crate::shell::{Run, cache};
use anyhow::{Context, Result, ensure};
use serde_json::json;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// The `kubernetes` Service, which is the first address of the range. Only the guest can reach it.
pub const SERVICE: &str = "192.0.2.97:443";
const SERVICES: &str = "192.0.2.96/28";
const PATIENCE: Duration = Duration::from_secs(180);
/// What the chart's accounts ask, and nothing else.
const AUDIT: &str = "apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\n\
    rules: [{level: Metadata, userGroups: ['system:serviceaccounts:trimtab']}]";

const PACKAGES: [&str; 5] = [
    "kubernetes-server=1.34",
    "kubernetes-node=1.34",
    "kubernetes-client=1.34",
    "kubernetes-helm",
    "etcd",
];

/// One of Kubernetes' programs, which are installed on first use.
pub fn program(name: &str) -> Result<PathBuf> {
    let prefix = cache()?.join("kubernetes-1.34");
    let path = prefix.join("bin").join(name);
    if !path.exists() {
        crate::packages::conda(&prefix, &PACKAGES)
            .context("the Kubernetes tests need micromamba")?;
    }
    Ok(path)
}

/// Killed on drop.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

pub struct Plane {
    /// Shared with the test. It holds `kubeconfig`, `server.crt` and `audit.log`.
    pub desk: PathBuf,
    pub port: u16,
    etcd: String,
    api_server: Option<Process>,
    others: Vec<Process>,
    private: TempDir,
}

impl Plane {
    pub fn start(desk: &Path) -> Result<Self> {
        fs::create_dir_all(desk)?;
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0"));
        let [port, clients, peers] = listeners.map(|it| it?.local_addr().map(|it| it.port()));
        let [etcd, peers] = [clients?, peers?].map(|port| format!("http://127.0.0.1:{port}"));
        let (desk, port, private) = (desk.into(), port?, tempfile::tempdir()?);
        let mut plane = Self { desk, port, etcd, api_server: None, others: Vec::new(), private };
        plane.write_credentials()?;
        let etcd = format!(
            "etcd --unsafe-no-fsync --listen-peer-urls={peers} --listen-client-urls={0} --advertise-client-urls={0}",
            plane.etcd
        );
        plane.others.push(plane.spawn(&etcd)?);
        plane.start_api_server()?;
        let quiet = "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false";
        plane.others.push(plane.spawn(&format!("kube-scheduler {quiet}"))?);
        plane.others.push(plane.spawn(&format!(
            "kube-controller-manager {quiet} --service-account-private-key-file=accounts.key \
             --root-ca-file=apiserver.crt --node-monitor-grace-period=30m"
        ))?);
        Ok(plane)
    }

    fn write_credentials(&self) -> Result<()> {
        let file = |name: &str| self.private.path().join(name);
        let token = Command::new("openssl").args(["rand", "-hex", "24"]).read()?;
        Command::new("openssl").args(["genrsa", "-out"]).arg(file("accounts.key")).run()?;
        fs::write(file("tokens.csv"), format!("{token},admin,admin,system:masters\n"))?;
        fs::write(file("audit.yaml"), AUDIT)?;
        let cluster = json!({
            "server": format!("https://127.0.0.1:{}", self.port),
            "certificate-authority": self.desk.join("server.crt"),
        });
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        });
        let copies = [file("kubeconfig"), self.desk.join("kubeconfig")];
        Ok(copies.iter().try_for_each(|copy| fs::write(copy, config.to_string()))?)
    }

    /// The first start makes its certificate.
    pub fn start_api_server(&mut self) -> Result<()> {
        let (port, etcd, audit) = (self.port, &self.etcd, self.desk.join("audit.log"));
        let mut server = self.spawn(&format!(
            "kube-apiserver --etcd-servers={etcd} --bind-address=127.0.0.1 --secure-port={port} \
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=. \
             --service-cluster-ip-range={SERVICES} --token-auth-file=tokens.csv \
             --authorization-mode=RBAC --service-account-issuer=https://localhost \
             --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key \
             --audit-policy-file=audit.yaml --audit-log-path={}",
            audit.display()
        ))?;
        let start = Instant::now();
        while fs::copy(self.private.path().join("apiserver.crt"), self.desk.join("server.crt"))
            .is_err()
            || !self.client("kubectl")?.args(["get", "--raw=/readyz"]).output()?.status.success()
        {
            let starting = server.0.try_wait()?.is_none() && start.elapsed() < PATIENCE;
            ensure!(starting, "see target/kube-apiserver.log: it did not start");
            std::thread::sleep(Duration::from_secs(1));
        }
        self.api_server = Some(server);
        Ok(())
    }

    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    /// `kubectl` or `helm`, which can reach this control plane and no other.
    pub fn client(&self, name: &str) -> Result<Command> {
        let mut command = Command::new(program(name)?);
        command.env_clear().env("HOME", self.private.path());
        command.env("KUBECONFIG", self.private.path().join("kubeconfig"));
        Ok(command)
    }

    fn spawn(&self, line: &str) -> Result<Process> {
        let mut words = line.split_whitespace();
        let name = words.next().unwrap_or_default();
        let log = File::create(format!("target/{name}.log"))?;
        let mut command = Command::new("setpriv");
        command.arg("--pdeathsig=KILL").arg(program(name)?).args(words).current_dir(&self.private);
        Ok(Process(command.stdout(log.try_clone()?).stderr(log).spawn()?))
    }
}
