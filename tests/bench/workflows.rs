//! Autoscalers on workflows, simulated: the four experiments of Versluis, Neacsu and Iosup.

use crate::{heading, median, row};
use anyhow::{Context, Result, ensure};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use trimtab::plot::{Mark, Panel, Series, chart, supply};
use trimtab_sim::elasticity::Elasticity;
use trimtab_sim::workflows::policy::Entrant;
use trimtab_sim::workflows::{Allocation, Measures, Setup, Workload};

const ASKALON: &str = "askalon-ee.gwf.gz";
/// Table IV implies these sizes, which are not those that the paper's text gives.
const ON_ASKALON: Setup = Setup::new(32);
const ON_CHRONOS: Setup = Setup::new(3);

/// The published Table IV. On Chronos every policy has this row, but for 17.7 in Plan's two A_O.
const PAPER_CHRONOS: [f64; 12] =
    [70.7, 17.6, 27.8, 17.6, 45.9, 50.5, 0.0, 0.0, 36.0, 202.3, 3467.9, 21.0];
const PAPER_ASKALON: [(&str, [f64; 12]); 7] = [
    ("react", [211.5, 16.1, 32.4, 47.6, 40.0, 56.0, 4.0, 1.0, 16.7, 1319.9, 2121.3, 58.9]),
    ("reg", [210.0, 16.1, 33.1, 45.6, 40.7, 53.6, 2.0, 2.0, 16.7, 1312.4, 2109.2, 59.0]),
    ("adapt", [211.5, 17.6, 32.4, 47.5, 40.0, 56.0, 4.0, 1.0, 18.2, 1353.6, 2175.4, 60.4]),
    ("hist", [211.5, 56.2, 31.4, 56.2, 39.0, 60.0, 7.0, 0.0, 57.8, 2218.3, 3565.2, 99.0]),
    ("conpaas", [211.5, 50.4, 31.4, 55.8, 39.0, 60.0, 7.0, 0.0, 51.0, 2088.1, 3355.9, 93.2]),
    ("token", [211.5, 16.8, 31.4, 51.4, 39.0, 60.0, 7.0, 0.0, 17.4, 1335.3, 2146.1, 59.6]),
    ("plan", [210.0, 17.8, 33.1, 45.9, 40.7, 53.6, 2.0, 2.0, 18.4, 1350.0, 2169.6, 60.7]),
];
const MEAN_SUPPLY: usize = 9;

#[derive(clap::Args)]
pub struct Options {
    /// The folder that holds askalon-ee.gwf.gz and chronos.gwf.
    #[arg(long, value_name = "FOLDER")]
    traces: PathBuf,
    /// Where plots go.
    #[arg(long, value_name = "FOLDER", default_value = "target/bench")]
    out: PathBuf,
}

pub fn run(options: &Options) -> Result<()> {
    std::fs::create_dir_all(&options.out)?;
    let (askalon, chronos) = (options.read(ASKALON)?, options.read("chronos.gwf")?);
    let burst = Workload::read(copies(&chronos, 22, 0)?.as_bytes())?;
    domain(&askalon, &chronos)?;
    bursts(&burst)?;
    allocation(&[("Askalon EE", &askalon), ("Chronos × 22", &burst)])?;
    options.save("workflows-utilization.svg", utilization(&askalon)?)?;
    options.save("workflows-trade-off.svg", trade_off(&askalon)?)?;
    let over_time = supply::over_time(ON_ASKALON, &all(&askalon, ON_ASKALON)?);
    options.save("workflows-supply.svg", chart("Askalon EE, simulated", &[over_time])?)?;
    speed(&askalon, &options.traces.join(ASKALON))
}

impl Options {
    fn read(&self, name: &str) -> Result<Workload> {
        let path = self.traces.join(name);
        let read = || anyhow::Ok(Workload::read(std::fs::File::open(&path)?)?);
        read().with_context(|| path.display().to_string())
    }

    fn save(&self, name: &str, svg: String) -> Result<()> {
        Ok(std::fs::write(self.out.join(name), svg)?)
    }
}

fn all(workload: &Workload, setup: Setup) -> Result<Vec<Measures>> {
    Entrant::ALL.into_iter().map(|entrant| Ok(Measures::take(workload, setup, entrant)?)).collect()
}

/// GWF for so many copies, each `gap` seconds after the one before.
fn copies(workload: &Workload, count: usize, gap: u64) -> Result<String> {
    let mut text = String::from("WorkflowID,JobID,SubmitTime,RunTime,NProcs,Dependencies\n");
    for copy in 0..count {
        let (first, workflows) = (copy * workload.tasks().len(), copy * workload.workflows().len());
        for (index, task) in workload.tasks().iter().enumerate() {
            let (workflow, submit) = (workflows + task.workflow, task.submit + gap * copy as u64);
            write!(text, "{workflow},{},{submit},{},{},", first + index, task.seconds, task.slots)?;
            workload
                .parents(index)
                .iter()
                .try_for_each(|parent| write!(text, " {}", first + parent))?;
            text.push('\n');
        }
    }
    Ok(text)
}

fn domain(askalon: &Workload, chronos: &Workload) -> Result<()> {
    let symbols = Elasticity::default().columns().map(|(symbol, _)| symbol);
    let columns =
        [&["Policy"][..], &symbols, &["Paper's V", "V differs by", "Largest gap"]].concat();
    heading("Domain: Chronos, 3 clusters", &columns);
    for run in all(chronos, ON_CHRONOS)? {
        let mut paper = PAPER_CHRONOS;
        if run.policy == "plan" {
            (paper[1], paper[3]) = (17.7, 17.7);
        }
        beside_paper(&run, (run.policy != "trimtab").then_some(paper));
    }
    heading("Domain: Askalon EE, 32 clusters", &columns);
    for run in all(askalon, ON_ASKALON)? {
        let paper = PAPER_ASKALON.iter().find(|(policy, _)| *policy == run.policy);
        beside_paper(&run, paper.map(|(_, cells)| *cells));
    }
    Ok(())
}

fn beside_paper(run: &Measures, paper: Option<[f64; 12]>) {
    let own = run.elasticity.columns().map(|(_, value)| value);
    let gaps = paper.map_or_default(|paper| {
        let worst =
            own.iter().zip(paper).map(|(own, paper)| (own - paper).abs()).fold(0.0, f64::max);
        let change = 100.0 * (own[MEAN_SUPPLY] / paper[MEAN_SUPPLY] - 1.0);
        [format!("{:.1}", paper[MEAN_SUPPLY]), format!("{change:+.1}%"), format!("{worst:.2}")]
    });
    row(&[&[run.policy.into()][..], &own.map(|value| format!("{value:.1}")), &gaps].concat());
}

/// A table with a column for each policy.
fn by_policy(title: &str, first: &str) {
    heading(title, &[&[first][..], &Entrant::ALL.map(Entrant::name)].concat());
}

fn across(label: &str, runs: &[Measures], cell: impl Fn(&Measures) -> String) {
    row(&[label.into()].into_iter().chain(runs.iter().map(cell)).collect::<Vec<_>>());
}

/// Mean supply and NSL, with a star if another policy beats it.
fn standings(label: &str, runs: &[Measures]) {
    across(label, runs, |run| {
        let star = if runs.iter().any(|other| other.beats(run)) { "\\*" } else { "" };
        format!("{:.0} / {:.3}{star}", run.elasticity.mean_supply, run.normalized_schedule_length)
    });
}

fn bursts(burst: &Workload) -> Result<()> {
    let setup = Setup::new(burst.clusters_for(0.7, ON_CHRONOS.slots));
    by_policy(&format!("Bursts: Chronos × 22, {} clusters", setup.clusters), "Measure");
    let runs = all(burst, setup)?;
    across("overall NSL", &runs, |run| format!("{:.2}", run.overall_schedule_length));
    across("run, s", &runs, |run| run.seconds.to_string());
    across("cumulative delay, h", &runs, |run| format!("{:.0}", run.cumulative_delay / 3600.0));
    standings("supply / NSL", &runs);
    let roomy = Setup::new(burst.clusters_for(0.3, setup.slots));
    by_policy(&format!("Bursts: mean supply / NSL, {} clusters", roomy.clusters), "Start-up");
    for start_up_seconds in [0, 60] {
        let runs = all(burst, Setup { start_up_seconds, ..roomy })?;
        standings(&format!("{start_up_seconds} s"), &runs);
    }
    Ok(())
}

fn allocation(workloads: &[(&str, &Workload)]) -> Result<()> {
    by_policy("Allocation: mean supply / NSL, 50 clusters", "Workload and allocation");
    for (name, workload) in workloads {
        for allocation in Allocation::ALL {
            let runs = all(workload, Setup { allocation, ..Setup::new(50) })?;
            standings(&format!("{name}, {}", allocation.name()), &runs);
        }
    }
    Ok(())
}

fn utilization(askalon: &Workload) -> Result<String> {
    by_policy("Utilisation: mean supply / NSL on Askalon EE", "Utilisation, clusters");
    let mut levels = Vec::new();
    for percent in (10..=90).step_by(10).map(f64::from) {
        let setup = Setup::new(askalon.clusters_for(percent / 100.0, ON_ASKALON.slots));
        let runs = all(askalon, setup)?;
        standings(&format!("{percent}%, {}", setup.clusters), &runs);
        levels.push((percent, runs));
    }
    let panel = |label, of: fn(&Measures) -> f64| {
        let line = |(index, entrant): (usize, Entrant)| {
            let points = levels.iter().map(|(percent, runs)| (*percent, of(&runs[index])));
            Series::new(entrant.name(), Mark::Line, points)
        };
        Panel::new(
            "utilisation, %",
            label,
            Entrant::ALL.into_iter().enumerate().map(line).collect(),
        )
    };
    let panels = [
        panel("normalised schedule length", |run| run.normalized_schedule_length),
        panel("normalised A_O, %", |run| run.elasticity.over_accuracy_normalized),
    ];
    chart("Askalon EE by utilisation, simulated", &panels)
}

fn trade_off(askalon: &Workload) -> Result<String> {
    by_policy("Trade-off: mean supply / NSL on Askalon EE, 32 clusters", "Setting");
    let settings = [
        ("the paper's settings", ON_ASKALON),
        ("60 s start-up", Setup { start_up_seconds: 60, ..ON_ASKALON }),
        ("best-fit", Setup { allocation: Allocation::BestFit, ..ON_ASKALON }),
    ];
    let mut panels = Vec::new();
    for (name, setup) in settings {
        let runs = all(askalon, setup)?;
        standings(name, &runs);
        panels.push(supply::trade_off(name, &runs));
    }
    chart("Askalon EE, simulated: lower and further left is better", &panels)
}

/// Through the command, reading included. Ten times the tasks come all at once, or one after another.
fn speed(askalon: &Workload, trace: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (wide, long) = (folder.path().join("wide.gwf"), folder.path().join("long.gwf"));
    std::fs::write(&wide, copies(askalon, 10, 0)?)?;
    std::fs::write(&long, copies(askalon, 10, askalon.whole().ideal_end)?)?;
    heading("Speed: median of five runs", &["Policy", "Askalon EE", "10 at once", "10 in a row"]);
    for policy in Entrant::ALL.map(Entrant::name) {
        let once = seconds(policy, trace, ON_ASKALON.clusters)?;
        let tenfold = [
            seconds(policy, &wide, 10 * ON_ASKALON.clusters)?,
            seconds(policy, &long, ON_ASKALON.clusters)?,
        ];
        let [wide, long] = tenfold.map(|seconds| format!("{:.1} times", seconds / once));
        row(&[policy.into(), format!("{:.0} ms", 1e3 * once), wide, long]);
    }
    Ok(())
}

fn seconds(policy: &str, trace: &Path, clusters: u64) -> Result<f64> {
    let mut command = Command::new(trimtab_tests::built("trimtab")?);
    command
        .args(["sim", "workflows", "--policy", policy, "--clusters", &clusters.to_string()])
        .arg(trace);
    let time = |_| {
        let start = Instant::now();
        ensure!(!trimtab_tests::output(&mut command)?.is_empty(), "it printed nothing");
        Ok(start.elapsed().as_secs_f64())
    };
    Ok(median((0..5).map(time).collect::<Result<_>>()?))
}
