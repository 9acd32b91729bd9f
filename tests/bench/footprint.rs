//! What the agent and its guardian cost together, with every default on.

use crate::crowd::{self, Crowd};
use crate::{commands, heading, made_up, row};
use anyhow::{Result, ensure};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sys::signal::Signal;
use std::f64::consts::TAU;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use trimtab_control::Mode;
use trimtab_sim::Trace;
use trimtab_tests::{Agent, PATIENCE, Usage, built, eventually, pause, within};

const TABLE: &str = "slo = \"p90 < 100ms\"\nmode = \"enforce\"";
const DAYS: i64 = 30;
/// By then the last 30 s of samples are full, and the first cuts are over.
const WARM_UP: Duration = Duration::from_secs(35);

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, value_delimiter = ',', default_value = "10,500", value_parser = clap::value_parser!(u16).range(1..=1000))]
    services: Vec<u16>,
    /// How long each is measured for.
    #[arg(long, default_value_t = 60)]
    seconds: u16,
    /// Measure this executable, such as a package's.
    #[arg(long, value_name = "FILE")]
    agent: Option<PathBuf>,
    /// Keep the made-up histories in this folder, or use those that are there.
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
    /// Do not time the commands.
    #[arg(long)]
    no_commands: bool,
}

/// Rows of a table: each has its heading and one cell.
type Column = Vec<(&'static str, String)>;

pub fn run(options: &Options) -> Result<()> {
    let (mut costs, mut times) = (Vec::new(), Vec::new());
    for count in options.services.iter().copied().map(usize::from) {
        // Half a core in all for few services, and ten requests a second each for many.
        let (rate, cost) = if count <= 10 { (50.0, 1000) } else { (10.0, 20) };
        let temporary = tempfile::tempdir()?;
        let past = options.keep.as_deref().unwrap_or(temporary.path()).join(count.to_string());
        made_up::history(&past, &crowd::names(count), DAYS, rate)?;
        let swell = |second| (1.0, rate * (1.0 + 0.5 * (f64::from(second) / 60.0 * TAU).sin()));
        let load = Trace((0..u32::from(options.seconds) + 300).map(swell).collect());
        let crowd = Crowd::start(count, count, Duration::from_micros(cost), &load)?;
        let mut agent = crowd::agent_with_history("", &past)?;
        let program = options.agent.clone().map_or_else(|| built("trimtab"), Ok)?;
        agent.program = Some(uncached_copy(&program, temporary.path())?);
        learn_models(&mut agent, &crowd.tables(TABLE))?;

        let start = Instant::now();
        agent.spawn().and_then(|()| agent.await_start())?;
        let mut timed = vec![("run", start.elapsed().as_millis().to_string())];
        costs.push(measure(&agent, options.seconds)?);
        if !options.no_commands {
            timed.extend(commands::of_an_agent(&agent)?);
        }
        times.push(timed);
    }
    show("The agent and its guardian together", &options.services, &costs);
    show("Commands, in ms", &options.services, &times);
    Ok(())
}

/// It is as after a boot. The page cache keeps a file that has just been written in pieces of up to
/// 2 MB, which count as resident whole. No other process shares a copy, either.
fn uncached_copy(program: &Path, folder: &Path) -> Result<PathBuf> {
    let copy = folder.join("trimtab");
    std::fs::copy(program, &copy)?;
    let file = File::open(&copy)?;
    file.sync_all()?;
    posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
    Ok(copy)
}

/// Has it learn one service's model from the history, and gives each service a copy, as if it had
/// been running all along.
fn learn_models(agent: &mut Agent, tables: &[String]) -> Result<()> {
    let names = crowd::names(tables.len());
    agent.configure(&tables[0])?;
    agent.launch()?;
    let first = agent.model_file(&names[0]);
    eventually("a model", || Ok(first.exists()))?;
    agent.stop(Signal::SIGTERM)?;
    for name in &names[1..] {
        std::fs::copy(&first, agent.model_file(name))?;
    }
    agent.configure(&tables.concat())
}

fn measure(agent: &Agent, seconds: u16) -> Result<Column> {
    let pair = [agent.pid()?, agent.guardian()?];
    let usage = || pair.into_iter().map(Usage::of).collect::<Result<Vec<_>>>();
    let sum = |usages: &[Usage], of: fn(&Usage) -> f64| usages.iter().map(of).sum::<f64>();
    let logged = |words: &str| agent.log().matches(words).count();
    let started = usage()?;
    pair.into_iter().try_for_each(Usage::forget_peak)?;
    pause(WARM_UP.as_secs_f64());
    within(2 * PATIENCE, "every forecast", || {
        let all = agent.status()?.services.iter().all(|each| each.forecast.is_some());
        pause(if all { 0.0 } else { 5.0 });
        Ok(all)
    })?;

    let counts = || [logged("trained its LSTM"), logged("the CPU limit")];
    let (earlier, before, start) = (counts(), usage()?, Instant::now());
    pause(seconds.into());
    let (after, span, later) = (usage()?, start.elapsed().as_secs_f64(), counts());
    let [iterations, changes] = [0, 1].map(|at| later[at] - earlier[at]);
    ensure!(iterations > 0, "no LSTM was in training; measure for longer");
    let status = agent.status()?;
    ensure!(status.history_trouble.is_none(), "{:?}", status.history_trouble);
    let steered = status.services.iter().filter(|each| {
        each.mode == Mode::Enforce && each.cpu.limit_cores != each.cpu.original_cores
    });
    let cpu = |usages| sum(usages, |it| it.cpu.as_secs_f64());
    let megabytes = |usages, of| format!("{:.1}", sum(usages, of));
    Ok(vec![
        ("CPU, share of a core", format!("{:.2}%", 100.0 * (cpu(&after) - cpu(&before)) / span)),
        ("PSS, MB", megabytes(&after, |it| it.pss)),
        ("PSS at its peak, MB", megabytes(&after, Usage::peak_pss)),
        ("RSS, MB", megabytes(&after, |it| it.rss)),
        ("RSS at its peak, MB", megabytes(&after, |it| it.peak_rss)),
        ("Anonymous, MB", megabytes(&after, |it| it.anonymous)),
        ("Kernel maps, MB", megabytes(&after, |it| it.maps)),
        ("Descriptors", sum(&after, |it| it.descriptors as f64).to_string()),
        ("Start: CPU, s", format!("{:.2}", cpu(&started))),
        ("Start: RSS at its peak, MB", megabytes(&started, |it| it.peak_rss)),
        ("Services under a limit of trimtab's", steered.count().to_string()),
        ("Changes of a limit", changes.to_string()),
        ("Iterations of training", iterations.to_string()),
    ])
}

fn show(title: &str, counts: &[u16], columns: &[Column]) {
    let headings: Vec<_> = counts.iter().map(|count| format!("{count} services")).collect();
    heading(title, &Vec::from_iter([""].into_iter().chain(headings.iter().map(String::as_str))));
    for (at, (name, _)) in columns.iter().take(1).flatten().enumerate() {
        let cells = columns.iter().map(|column| column[at].1.clone());
        row(&Vec::from_iter([name.to_string()].into_iter().chain(cells)));
    }
}
