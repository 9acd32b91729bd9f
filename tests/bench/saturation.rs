//! How fast the agent answers a step in load while other work wants every CPU.
//!
//! All of it is below one cgroup, so the weights crowd out the agent and not the rest of the host.

use crate::crowd::Crowd;
use crate::reaction::until_covered;
use crate::{heading, row, spread};
use anyhow::Result;
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};
use trimtab_control::Millis;
use trimtab_rig::service::Work;
use trimtab_rig::{Load, Meter, Pace, Scratch};
use trimtab_sim::{Record, Trace};
use trimtab_tests::{Agent, built_in, cores, hog, ms, output, pause, record, scratch, service};

const HOGS: (usize, usize) = (4, 16);
/// The `CPUWeight` of the packaged unit.
const UNIT_WEIGHT: u32 = 1000;
const STEPS: u32 = 8;
/// Idle services, which give the agent more to do.
const BYSTANDERS: usize = 100;
/// Requests a second, of a millisecond each.
const RATES: (f64, f64) = (30.0, 150.0);
const WARM_UP: Duration = Duration::from_secs(14);
/// The time from one service's step to the next one's.
const APART: Duration = Duration::from_secs(2);

pub fn run() -> Result<()> {
    let title =
        format!("Steps from {} to {} requests a second, with every CPU taken", RATES.0, RATES.1);
    let columns = [
        "The loop's priority",
        "CPUs busy",
        "Until a raise, ms",
        "Until the limit covers it, ms",
        "Taken for hung",
    ];
    heading(&title, &columns);
    [(true, 0), (true, HOGS.0), (false, HOGS.0)].into_iter().try_for_each(steps)
}

fn steps((real_time, hog_cgroups): (bool, usize)) -> Result<()> {
    let parent = scratch()?;
    let own = parent.child("agent")?;
    let bystanders = Crowd::start(BYSTANDERS, 0, ms(0), &Trace::default())?;
    let (mut services, mut tables) = (Vec::new(), bystanders.tables("").concat());
    for number in 0..STEPS {
        let (cgroup, address) = built_in(heavy(&parent, &format!("service-{number}"))?)?;
        cgroup.set_bandwidth(cores(1.0))?;
        tables += &service(&cgroup, "p90 < 500ms", "mode = \"enforce\"");
        services.push((cgroup, address));
    }
    let agent = start_in(&own, &tables, real_time)?;
    let step_at = |number: u32| APART * (number + 1);
    let loads = (0..).zip(&services).map(|(number, (_, address))| {
        let (calm, rest) = (WARM_UP + step_at(number), APART * (STEPS - number));
        let steps = [(calm, RATES.0), (APART, RATES.1), (rest - APART, RATES.0)];
        let trace = Trace(steps.map(|(time, rate)| (time.as_secs_f64(), rate)).into());
        Load::start(*address, Work::cpu(ms(1)).dialect(), Pace::Open(trace.arrivals(number.into())))
    });
    let loads: Vec<_> = loads.collect();
    pause((WARM_UP - APART).as_secs_f64());
    let hogs = (0..hog_cgroups).map(|number| hogs(&parent, number)).collect::<Result<Vec<_>>>()?;
    let meters = services.iter().map(|(cgroup, _)| Ok((Instant::now(), Meter::start(cgroup)?)));
    let meters = meters.collect::<Result<Vec<_>>>()?;
    let (start, idle) = (Instant::now(), idle_ticks()?);
    let (mut raised, mut covered) = (Vec::new(), Vec::new());
    for (number, (load, (metered_at, meter))) in (0..).zip(loads.into_iter().zip(meters)) {
        let lead = metered_at - load.start;
        let exchanges = load.finish()?;
        let record = record(meter.finish()?, &exchanges, lead)?;
        let at = (WARM_UP + step_at(number)).saturating_sub(lead);
        raised.push(Millis::from(until_raised(&record, at)).0);
        covered.push(Millis::from(until_covered(&record, at, RATES.1)).0);
    }
    let cpus = trimtab::daemon::cpus().0;
    let busy = 1.0 - (idle_ticks()? - idle) / 100.0 / cpus / start.elapsed().as_secs_f64();
    drop(hogs);
    row(&[
        if real_time { "real-time" } else { "nice -10" }.into(),
        format!("{:.1}%", 100.0 * busy),
        spread(raised, |ms| format!("{ms:.0}")),
        spread(covered, |ms| format!("{ms:.0}")),
        if agent.log().contains("hung") || agent.status().is_err() { "yes" } else { "no" }.into(),
    ]);
    Ok(())
}

fn until_raised(record: &Record, at: Duration) -> Duration {
    let limits: Vec<_> = record.limits().collect();
    let raise = limits.array_windows().find(|[before, after]| after.0 >= at && after.2 > before.2);
    raise.map_or(record.span, |[_, after]| after.0).saturating_sub(at)
}

/// With the highest weight that there is.
fn heavy(parent: &Scratch, name: &str) -> Result<Scratch> {
    let child = parent.child(name)?;
    weigh(&child, 10_000).map(|()| child)
}

/// In cgroup v2's units, of which 100 are 1,024 shares.
fn weigh(cgroup: &Scratch, weight: u32) -> Result<()> {
    let (file, value) = if cgroup.is_hybrid() {
        ("cpu.shares", weight * 1024 / 100)
    } else {
        ("cpu.weight", weight)
    };
    Ok(fs::write(cgroup.cpu_folder().join(file), value.to_string())?)
}

fn hogs(parent: &Scratch, number: usize) -> Result<Scratch> {
    let mut cgroup = heavy(parent, &format!("hogs-{number}"))?;
    (0..HOGS.1).try_for_each(|_| hog(&mut cgroup, None)).map(|()| cgroup)
}

/// In a cgroup of the default weight. Without `real_time` it is as the unit is, on a kernel that refuses that.
fn start_in(cgroup: &Scratch, tables: &str, real_time: bool) -> Result<Agent> {
    // A v1 group has no real-time allowance until it is given one, and all share the root's.
    for folder in cgroup.cpu_folder().ancestors().take(2).collect::<Vec<_>>().into_iter().rev() {
        let allowance = folder.join("cpu.rt_runtime_us");
        if allowance.exists() {
            fs::write(allowance, "400000")?;
        }
    }
    if !real_time {
        weigh(cgroup, UNIT_WEIGHT)?;
    }
    let agent = Agent::start(tables)?;
    for pid in [agent.pid()?, agent.guardian()?] {
        cgroup.adopt(pid.as_raw().cast_unsigned())?;
        if !real_time {
            output(Command::new("chrt").args(["--other", "--pid", "0", &pid.to_string()]))?;
            output(Command::new("renice").args(["-10", &pid.to_string()]))?;
        }
    }
    Ok(agent)
}

/// In hundredths of a second, over all CPUs.
fn idle_ticks() -> Result<f64> {
    Ok(fs::read_to_string("/proc/stat")?.split_whitespace().nth(4).unwrap_or_default().parse()?)
}
