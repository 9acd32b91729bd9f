//! A made-up past, written by the daemon's own store at the step that each age is kept at.

use anyhow::Result;
use std::collections::HashMap;
use std::path::Path;
use trimtab::history::{Entry, FILE_NAME, Kind, Profile, Step, Store, Sums, now};
use trimtab_abi::buckets;
use trimtab_control::{Cores, Evidence, Millis, Mode, State};

pub const SLO: &str = "p99 < 100ms";
const DAY: i64 = 86_400;

/// The busiest service peaks at so many requests a second. A history that is there already is kept.
pub fn history(folder: &Path, names: &[String], days: i64, peak: f64) -> Result<()> {
    if folder.join(FILE_NAME).exists() {
        return Ok(());
    }
    std::fs::create_dir_all(folder)?;
    let (mut store, end, mut made) = (Store::open(folder)?, now(), HashMap::new());
    let count = i64::try_from(names.len())?;
    let mut at = Step::ThreeHours.floor(end - days * DAY);
    while at < end {
        // Past 200 services, a shorter stretch at each step already overfills the file.
        let kept = |step: &Step| at >= end - step.kept() * 200 / count.max(200);
        let step = Step::ALL.into_iter().find(kept).unwrap_or(Step::ThreeHours);
        let mut samples = Vec::new();
        for (number, name) in names.iter().enumerate() {
            let day = (at as f64 / DAY as f64 + number as f64 / 40.0) * std::f64::consts::TAU;
            let level =
                (12.0 + 8.0 * day.sin() + 3.0 * (day / 7.0).sin() + (41.0 * day).sin()) as u32;
            let key = (number % 10, step.seconds(), level + 1);
            samples.push((&**name, made.entry(key).or_insert_with(|| sums(key, peak)).clone()));
        }
        store.add_samples(step, at, &samples)?;
        at += step.seconds();
    }
    // A decision a second from every service, for twice as long as there is room for.
    for at in end - 200_000 / count.max(1)..end {
        store.add_entries(&names.iter().map(|name| (&**name, decision(at))).collect::<Vec<_>>())?;
    }
    let profile = |name: &String| Profile {
        mode: Mode::Enforce,
        slo: Some(SLO.into()),
        state: Some(State::Meeting),
        original_cores: Some(Cores(2.0)),
        ..Profile::named(name)
    };
    store.describe(end, &names.iter().map(profile).collect::<Vec<_>>())?;
    Ok(store.close()?)
}

/// With log-normal latency and use.
fn sums((size, seconds, level): (usize, i64, u32), peak: f64) -> Sums {
    let (load, ms) = (f64::from(level) / 24.0, 1000 * seconds);
    let rate = peak / 10.0 * (size + 1) as f64 * load;
    let cores = rate / 1000.0;
    let mut sums = Sums::steady(seconds as f64, rate * seconds as f64, Cores(cores));
    for (us, count) in log_normal(4000.0 + 9000.0 * load * load, 0.9, sums.requests) {
        sums.latency.add(us, count);
        sums.latency_us += i64::from(us) * count;
    }
    if seconds > 5 {
        sums.cpu_use = Default::default();
        for (used, periods) in log_normal(1e4 * cores, 0.15, seconds / 5) {
            sums.cpu_use.add(used, 50 * periods);
            sums.peak_use = sums.peak_use.max(used.into());
        }
    }
    let limit = (1.4 * cores * ms as f64) as i64;
    (sums.judged_ms, sums.enforced_ms, sums.limited_ms, sums.memory_ms) = (ms, ms, ms, ms);
    (sums.breaching_ms, sums.throttled_ms) = (ms * i64::from(level > 22) / 5, ms / 100);
    (sums.limit_core_ms, sums.lowered_core_ms) = (limit, 2 * ms - limit);
    (sums.reused_core_ms, sums.target_us) = (sums.lowered_core_ms / 4, 100_000);
    (sums.peak_working_set_kib, sums.memory_limit_kib) =
        (200_000 + 4000 * i64::from(level), 1 << 19);
    sums
}

/// Each bucket's start, and its share of `count`, where that is one or more.
fn log_normal(median: f64, sigma: f64, count: i64) -> Vec<(u32, i64)> {
    let weight = |bucket: usize| {
        let [start, end] = [bucket, bucket + 1].map(|at| f64::from(buckets::start_us(at)));
        (-((start / median).ln() / sigma).powi(2) / 2.0).exp() * (end / start).ln()
    };
    let all: f64 = (1..buckets::COUNT).map(weight).sum();
    let share = |at| (buckets::start_us(at), (count as f64 * weight(at) / all).round() as i64);
    (1..buckets::COUNT).map(share).filter(|(_, count)| *count > 0).collect()
}

fn decision(at: i64) -> Entry {
    let noise = (at as f64).sin();
    Entry {
        at_ms: 1000 * at,
        kind: Kind::Decision,
        resource: Some("cpu".into()),
        what: "raise the CPU limit from 0.24 cores to 0.31 cores".into(),
        why: "260 requests a second need 0.27 cores".into(),
        enforced: true,
        evidence: Some(Evidence {
            latency_ms: Some(Millis(60.0 + noise)),
            target_ms: Some(Millis(100.0)),
            requests_per_second: 260.0 + noise,
            used_cores: Cores(0.27 + noise / 100.0),
            throttled_share: noise.abs() / 100.0,
        }),
        ..Entry::default()
    }
}
