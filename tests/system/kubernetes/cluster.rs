//! The control plane, by way of the folder in which `xtask` takes orders.

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use trimtab_tests::{in_guest, pause, within};

pub const CHART: &str = "configs/kubernetes/chart";
/// A kubelet in an emulated guest is slow.
const PATIENCE: Duration = Duration::from_secs(240);

pub struct Cluster {
    pub desk: PathBuf,
    start: Instant,
}

impl Cluster {
    pub fn find() -> Result<Self> {
        let desk =
            if in_guest() { Some("/job/desk".into()) } else { std::env::var_os("TRIMTAB_DESK") };
        let desk = desk.context("run this with `cargo xtask guest kubernetes`")?.into();
        Ok(Self { desk, start: Instant::now() })
    }

    /// Words are separated by spaces, and nothing quotes them.
    pub fn run(&self, line: &str) -> Result<String> {
        self.feed(line, "")
    }

    pub fn feed(&self, line: &str, input: &str) -> Result<String> {
        let [draft, ask, answer] =
            ["ask.draft", "ask.json", "answer.json"].map(|it| self.desk.join(it));
        let words: Vec<_> = line.split_whitespace().collect();
        fs::write(&draft, json!({"words": words, "input": input}).to_string())?;
        fs::rename(draft, ask)?;
        within(2 * PATIENCE, line, || {
            pause(0.1);
            Ok(answer.exists())
        })?;
        let reply: Result<String, String> = serde_json::from_slice(&fs::read(&answer)?)?;
        fs::remove_file(answer)?;
        reply.map_err(|errors| anyhow!("{line}: {errors}"))
    }

    pub fn create(&self, items: &[Value]) -> Result<()> {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        self.feed("kubectl create --validate=false -f -", &list.to_string()).map(drop)
    }

    pub fn get(&self, what: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(&format!("kubectl get {what} -o json"))?)?)
    }

    pub fn list(&self, what: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(what)?["items"].take())?)
    }

    /// Installs the chart, or upgrades it.
    pub fn install(&self, values: &str) -> Result<()> {
        let helm = format!("helm upgrade --install trimtab {CHART} -n trimtab --create-namespace");
        self.run(&format!("{helm} --set {values}"))?;
        self.until("the default account", || Ok(self.get("serviceaccount default").ok())).map(drop)
    }

    /// trimtab's events about a pod, each as its type, its reason and its note.
    pub fn events(&self, pod: &str) -> Result<Vec<String>> {
        let fields = format!("involvedObject.name={pod},reportingComponent=trimtab");
        let line = |it: &Value| ["type", "reason", "message"].map(|key| text(&it[key])).join(" ");
        Ok(self.list(&format!("events --field-selector {fields}"))?.iter().map(line).collect())
    }

    pub fn await_event(&self, pod: &str, words: &str) -> Result<String> {
        let find = || Ok(self.events(pod)?.into_iter().find(|event| event.contains(words)));
        self.until(&format!("an event on {pod}: {words}"), find)
            .inspect(|it| println!("      {it}"))
    }

    /// The kubeconfig, as JSON.
    pub fn kubeconfig(&self) -> Result<Value> {
        Ok(serde_json::from_slice(&fs::read(self.desk.join("kubeconfig"))?)?)
    }

    /// What the chart's accounts have asked of the API server.
    pub fn audit(&self) -> Result<Vec<Value>> {
        let log = fs::read_to_string(self.desk.join("audit.log"))?;
        Ok(log.lines().flat_map(serde_json::from_str).collect())
    }

    /// Looks every second or so, and prints the time at which it was found.
    pub fn until<T>(&self, what: &str, mut find: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            if let Some(found) = find()? {
                self.note(what);
                return Ok(found);
            }
            pause(1.0);
        }
        bail!("waited {PATIENCE:?} for {what}")
    }

    pub fn note(&self, what: &str) {
        println!("{:4}s {what}", self.start.elapsed().as_secs());
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
