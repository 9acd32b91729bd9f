//! Asks the daemon and the history once a second, on a thread, so that keys work while either is slow.

use crate::daemon::socket::{Request, ask};
use crate::history::query::{self, local};
use crate::history::{self, Known, Point, Profile, Reader, Step};
use anyhow::Result;
use nix::sys::signal::SigSet;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;
use trimtab_control::{Cores, Millis, Report, Statistic};

const REFRESH: Duration = Duration::from_secs(1);
const STEP: Step = Step::FiveSeconds;
/// Three minutes.
const TREND: i64 = 36;
/// The daemon's latencies cover 30 s, and so do those that come from the history.
const RECENT: usize = 6;

pub struct Snapshot {
    pub rows: Vec<Row>,
    /// Why it is not live, or has no trends.
    pub notice: Option<String>,
}

#[derive(Clone, Default)]
pub struct Row {
    pub profile: Profile,
    pub requests_per_second: f64,
    pub latency: Option<Millis>,
    pub used: Cores,
    /// In `observe`, the one that would be set.
    pub limit: Option<Cores>,
    /// Memory and bandwidth, where they are known.
    pub others: String,
    /// The latest last; absent where nothing was recorded.
    pub latencies: Vec<Option<f64>>,
    pub uses: Vec<Option<f64>>,
}

/// The first snapshot, or why there can be none, and then the rest. Blocks `signals` in all threads.
pub fn watch(state_dir: PathBuf, signals: SigSet) -> Result<(Snapshot, Receiver<Snapshot>)> {
    let mut source = Source { state_dir, recorded: HashMap::new(), trouble: None, read_at: None };
    let (first, (sender, snapshots)) = (source.snapshot()?, sync_channel(0));
    signals.thread_block()?;
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(REFRESH);
            let failed = |error| Snapshot { rows: Vec::new(), notice: Some(format!("{error:#}")) };
            if sender.send(source.snapshot().unwrap_or_else(failed)).is_err() {
                break;
            }
        }
    });
    Ok((first, snapshots))
}

struct Source {
    state_dir: PathBuf,
    /// The services of the latest run, as the history has them.
    recorded: HashMap<String, Row>,
    trouble: Option<String>,
    /// The step in which they were read, and the time of their last sample.
    read_at: Option<(i64, i64)>,
}

impl Source {
    fn snapshot(&mut self) -> Result<Snapshot> {
        let (status, step) = (ask(&self.state_dir, Request::Status)?, STEP.floor(history::now()));
        if self.read_at.is_none_or(|(at, _)| at != step) {
            let read = recorded(&self.state_dir, status.is_some());
            self.trouble = read.as_ref().err().map(|error| format!("No trends: {error:#}"));
            let (until, rows) = read.unwrap_or_default();
            (self.read_at, self.recorded) = (Some((step, until)), rows);
        }
        let Some(status) = status else { return Ok(self.stopped()) };
        let row = |report: &Report| Row::live(report, self.recorded.get(&report.name));
        Ok(Snapshot {
            rows: status.services.iter().map(row).collect(),
            notice: self.trouble.clone(),
        })
    }

    fn stopped(&self) -> Snapshot {
        let notice = match self.read_at.filter(|_| !self.recorded.is_empty()) {
            Some((_, at)) => format!("No agent is running. Last seen {}.", local(at, "%F %T")),
            None => "No agent is running; start one with `trimtab run`.".into(),
        };
        Snapshot { rows: self.recorded.values().cloned().collect(), notice: Some(notice) }
    }
}

fn recorded(state_dir: &Path, running: bool) -> Result<(i64, HashMap<String, Row>)> {
    query::read(state_dir, |reader| {
        let services = reader.services()?;
        let last = services.iter().map(|known| known.last_at).max().unwrap_or_default();
        let (until, mut rows) = (if running { history::now() } else { last }, HashMap::new());
        for known in services.iter().filter(|known| known.last_at == last) {
            rows.insert(known.profile.name.clone(), Row::recorded(reader, known, until)?);
        }
        Ok((until, rows))
    })
}

impl Row {
    fn recorded(reader: &Reader, known: &Known, until: i64) -> Result<Self> {
        let first = STEP.floor(until) - (TREND + 2) * STEP.seconds();
        let points = reader.series(known, first, STEP)?;
        // The period under way is not written yet, and that is no gap.
        let end =
            points.last().map_or(0, |point| point.at).max(STEP.floor(until) - 3 * STEP.seconds());
        let statistic = known.profile.statistic();
        let times = || (0..TREND).rev().map(|back| end - back * STEP.seconds());
        let place = |at| points.iter().position(|point| point.at == at);
        let latency = |place: usize| {
            // With too few requests in 5 s, it is that of the 30 s up to then.
            let longer = || Point::total(points[..=place].iter().rev().take(RECENT));
            points[place].sums.statistic(statistic).or_else(|| longer().statistic(statistic))
        };
        let recent = Point::total(points.iter().rev().take(RECENT));
        Ok(Self {
            profile: known.profile.clone(),
            requests_per_second: recent.requests_per_second(),
            latency: recent.statistic(statistic),
            used: recent.used(),
            limit: recent.limit(),
            latencies: times().map(|at| Some(latency(place(at)?)?.0)).collect(),
            uses: times().map(|at| Some(points[place(at)?].sums.used().0)).collect(),
            others: String::new(),
        })
    }

    fn live(report: &Report, recorded: Option<&Self>) -> Self {
        let (profile, recorded) =
            (Profile::new(report, None), recorded.cloned().unwrap_or_default());
        let latency = report.latency_ms.and_then(|latencies| match profile.statistic() {
            Statistic::Mean => Some(latencies.mean),
            Statistic::Percentile(50.0) => latencies.p50,
            Statistic::Percentile(90.0) => latencies.p90,
            Statistic::Percentile(99.0) => latencies.p99,
            Statistic::Percentile(_) => recorded.latency,
        });
        let observed = report.mode == trimtab_control::Mode::Observe;
        Self {
            requests_per_second: report.traffic.requests_per_second,
            used: report.cpu.used_cores,
            limit: if observed { report.cpu.proposed_cores } else { report.cpu.limit_cores },
            others: others(report),
            latency,
            profile,
            ..recorded
        }
    }
}

fn others(report: &Report) -> String {
    let of = |limit: Option<String>| limit.map_or_default(|it| format!(" of {it}"));
    let memory = report.memory.as_ref().map(|memory| {
        let limit = memory.high_bytes.into_iter().chain(memory.max_bytes).min();
        format!("{}{}", memory.used_bytes, of(limit.map(|it| it.to_string())))
    });
    let sent = report.bandwidth.as_ref().map(|shaped| {
        let limit = shaped.limit_bits_per_second.map(|it| it.to_string());
        format!("{}{}", shaped.sent_bits_per_second, of(limit))
    });
    memory.into_iter().chain(sent).map(|text| format!("─ {text} ")).collect()
}
