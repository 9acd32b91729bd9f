//! `trimtab demo`: the real daemon, on a built-in service under steps of load.

use crate::cli::Results;
use crate::daemon::socket::{Request, ask};
use crate::table::{optional, percent, render};
use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use trimtab_control::{Bandwidth, Cores, Millis, Report, Slo};
use trimtab_linux::cgroup::Tree;
use trimtab_rig::service::{self, Work};
use trimtab_rig::{Exchange, Load, Meter, Pace, Scratch};
use trimtab_sim::{Score, Trace, percentile};

const SLO: &str = "p99 < 25ms";
const COST: Duration = Duration::from_millis(1);
const LEARNING: Duration = Duration::from_secs(10);
/// Seconds, and requests a second.
const STEPS: [(f64, f64); 4] = [(10.0, 100.0), (10.0, 300.0), (10.0, 150.0), (10.0, 75.0)];
/// The fixed limit is this multiple of the peak's use. It is tried on the same steps, at half length.
const PEAK_MARGIN: f64 = 1.3;
const BAR_CELLS: usize = 24;
const BAR_CORES: f64 = 0.48;

#[derive(serde::Serialize)]
pub struct Comparison {
    slo: &'static str,
    trimtab: Score,
    fixed_peak: Score,
}

struct Demo {
    scratch: Scratch,
    address: SocketAddr,
    slo: Slo,
    interrupted: Receiver<()>,
    live: bool,
}

pub fn run(live: bool) -> Result<Comparison> {
    trimtab_linux::privileges::check()?;
    let (tree, program) = (Tree::discover()?, std::env::current_exe()?);
    tree.check_writable()?;
    let interrupted = catch_signals()?;
    let mut scratch = Scratch::new(&tree.unified, tree.v1_cpu.as_deref())?;
    let address = service::start(&mut scratch, &program)?;
    let demo = Demo { scratch, address, slo: SLO.parse()?, interrupted, live };
    demo.say(&format!(
        "A service in the cgroup {} spends {COST:?} of CPU on each request. Its target is {SLO}.",
        demo.scratch.name
    ));
    demo.say("It starts with no limit. The bar shows its use (#) and its limit (|).\n");
    demo.say(&format!(
        "{:>4}  {:>5}  {:>10}  {:>5}  {:>5}  {:BAR_CELLS$}   STATE",
        "TIME", "REQ/S", "CLIENT P99", "USED", "LIMIT", ""
    ));

    let (folder, trace) =
        (tempfile::Builder::new().prefix("trimtab-demo").tempdir()?, Trace(STEPS.into()));
    let daemon = Daemon::start(&program, folder.path(), &demo.scratch.name)?;
    let status = || {
        Ok(ask(&folder.path().join("state"), Request::Status)?
            .context("the agent stopped")?
            .services
            .pop())
    };
    let trimtab = demo.play(&trace, LEARNING, status)?;
    drop(daemon);

    let peak =
        Cores(PEAK_MARGIN * trace.peak() * trimtab.used.0 * trace.seconds() / trace.requests());
    demo.say(&format!("\nThe same steps, twice as fast, under a fixed limit of {peak}: {PEAK_MARGIN} times the peak's use.\n"));
    demo.scratch.set_bandwidth(Bandwidth::new(
        peak,
        Bandwidth::UNLIMITED.period(),
        Duration::ZERO,
    ))?;
    let fixed_peak =
        demo.play(&trace.lasting(trace.seconds() / 2.0), Duration::ZERO, || Ok(None))?;
    Ok(Comparison { slo: SLO, trimtab, fixed_peak })
}

impl Demo {
    fn say(&self, line: &str) {
        if self.live {
            writeln!(std::io::stdout(), "{line}").ok();
        }
    }

    /// Plays the load, shows it each second, and scores what follows the warm-up.
    fn play(
        &self,
        trace: &Trace,
        warm_up: Duration,
        status: impl Fn() -> Result<Option<Report>>,
    ) -> Result<Score> {
        let trace = trace.after_warm_up(warm_up.as_secs_f64());
        let load =
            Load::start(self.address, Work::cpu(COST).dialect(), Pace::Open(trace.arrivals(1)));
        let (mut meter, mut used) = (None, self.scratch.used()?);
        for second in (0..trace.seconds().round() as u64).map(Duration::from_secs) {
            if second == warm_up {
                meter = Some(Meter::start(&self.scratch)?);
            }
            let next = second + Duration::from_secs(1);
            if self.interrupted.recv_timeout(next.saturating_sub(load.start.elapsed())).is_ok() {
                bail!("interrupted; the demo's cgroup and processes are removed");
            }
            let before = std::mem::replace(&mut used, self.scratch.used()?);
            self.show(next, &load.exchanges(second), (used - before).as_secs_f64(), status()?)?;
        }
        let metered = meter.context("the load ended early")?.finish()?;
        Ok(crate::record(metered, &load.finish()?, warm_up)?.score(self.slo))
    }

    fn show(
        &self,
        at: Duration,
        exchanges: &[Exchange],
        used: f64,
        report: Option<Report>,
    ) -> Result<()> {
        let mut latencies: Vec<_> =
            exchanges.iter().map(|exchange| exchange.done - exchange.due).collect();
        let p99 = percentile(&mut latencies, 99.0);
        let limit = self.scratch.bandwidth()?.limit().cores();
        let cell =
            |cores: f64| ((cores / BAR_CORES * BAR_CELLS as f64).round() as usize).min(BAR_CELLS);
        let mark = |at| {
            if limit.is_some_and(|limit| cell(limit.0) == at) {
                '|'
            } else if at < cell(used) {
                '#'
            } else {
                ' '
            }
        };
        let bar: String = (0..=BAR_CELLS).map(mark).collect();
        let limit = limit.map_or("none".into(), |cores| format!("{:.3}", cores.0));
        let over = if p99 > Some(self.slo.target) { '!' } else { ' ' };
        let (p99, state) =
            (optional(p99.map(Millis::from)), optional(report.map(|report| report.state)));
        self.say(&format!(
            "{:>3}s  {:>5}  {p99:>10}{over} {used:.3}  {limit:>5}  {bar}  {state}",
            at.as_secs(),
            exchanges.len()
        ));
        Ok(())
    }
}

/// Stopped on drop, and so made to restore.
struct Daemon(Child);

impl Daemon {
    fn start(program: &Path, folder: &Path, cgroup: &str) -> Result<Self> {
        let (config, log, state) =
            (folder.join("trimtab.toml"), folder.join("log"), folder.join("state"));
        let service =
            format!("name = \"demo\"\ncgroup = {cgroup:?}\nslo = {SLO:?}\nmode = \"enforce\"");
        std::fs::write(&config, format!("state_dir = {state:?}\n[[service]]\n{service}\n"))?;
        let mut command = Command::new(program);
        command
            .arg("run")
            .arg("--config")
            .arg(config)
            .stdin(Stdio::null())
            .stderr(std::fs::File::create(&log)?);
        let (mut daemon, start) = (Self(command.process_group(0).spawn()?), Instant::now());
        while ask(&state, Request::Status)?.is_none() {
            if daemon.0.try_wait()?.is_some() || start.elapsed() > Duration::from_secs(60) {
                bail!("the agent did not start: {}", std::fs::read_to_string(&log)?.trim());
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(daemon)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.0.try_wait().is_ok_and(|ended| ended.is_none()) {
            kill(Pid::from_raw(self.0.id().cast_signed()), Signal::SIGTERM).ok();
            self.0.wait().ok();
        }
    }
}

/// Turns Ctrl-C into a message, so that the demo unwinds and everything is dropped.
fn catch_signals() -> Result<Receiver<()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
    let [a, b, c] = runtime.block_on(async { kinds.map(signal) });
    let ((mut a, mut b, mut c), (sender, receiver)) = ((a?, b?, c?), mpsc::channel());
    std::thread::spawn(move || {
        runtime.block_on(async {
            tokio::select! { _ = a.recv() => (), _ = b.recv() => (), _ = c.recv() => () }
        });
        sender.send(())
    });
    Ok(receiver)
}

impl Results for Comparison {
    fn text(&self) -> String {
        let row = |(name, score): (&str, Score)| {
            [
                name.into(),
                score.used.to_string(),
                score.billed.to_string(),
                percent(score.waste),
                percent(score.violations),
            ]
        };
        let header = ["", "USED", "GRANTED", "WASTE", "5 S WINDOWS OVER TARGET"];
        let table = render(
            header,
            [("trimtab", self.trimtab), ("fixed peak limit", self.fixed_peak)].map(row),
        );
        format!(
            "\n{table}\nGranted is the limit over time, plus one quota for each write. The first {LEARNING:?} are not scored."
        )
    }
}
