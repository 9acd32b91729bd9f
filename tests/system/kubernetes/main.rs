//! Tests on a real control plane, which `cargo xtask guest kubernetes` starts afresh for each.

mod cluster;
mod guest;
mod host;
mod objects;

use anyhow::{Result, ensure};
use cluster::Cluster;

#[test]
#[ignore = "needs helm"]
fn the_manifests_are_what_the_chart_renders() -> Result<()> {
    let cluster = Cluster::find()?;
    let rendered = cluster.run(&format!("helm template trimtab {} -n trimtab", cluster::CHART))?;
    ensure!(
        rendered == include_str!("../../../configs/kubernetes/trimtab.yaml"),
        "render configs/kubernetes/trimtab.yaml again, with `helm template`"
    );
    cluster.run("kubectl create namespace trimtab")?;
    cluster.run("kubectl apply -f configs/kubernetes/trimtab.yaml").map(drop)
}
