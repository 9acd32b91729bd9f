//! Forecasts and plans in the real daemon.

mod long;

use crate::EASY;
use anyhow::{Context, Result};
use std::fs::{self, DirBuilder};
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use trimtab::history::{self, Step, Store, Sums};
use trimtab_control::outlook::Outlook;
use trimtab_control::{Cores, Report};
use trimtab_rig::service::Work;
use trimtab_rig::{Load, Scratch};
use trimtab_tests::*;

const DAY: i64 = 86_400;
/// Requests a second, of 2 ms each.
const CALM: f64 = 40.0;
const COST: f64 = 0.002;

/// The built-in service under a calm load.
struct Calm {
    _load: Load,
    scratch: Scratch,
    address: SocketAddr,
}

impl Calm {
    fn start() -> Result<Self> {
        let (scratch, address) = built_in(scratch()?)?;
        scratch.set_bandwidth(cores(1.5))?;
        Ok(Self { _load: load(address, CALM), scratch, address })
    }

    fn table(&self) -> String {
        service(&self.scratch, EASY, "mode = \"enforce\"")
    }

    fn await_outlook(
        &self,
        agent: &Agent,
        what: &str,
        holds: impl Fn(&Report, &Outlook) -> bool,
    ) -> Result<Outlook> {
        let mut last = None;
        let waited = eventually(what, || {
            pause(0.2);
            last = agent.status()?.services.into_iter().find(|each| each.name == self.scratch.name);
            Ok(last
                .iter()
                .any(|report| report.forecast.iter().any(|outlook| holds(report, outlook))))
        });
        waited.with_context(|| format!("{last:#?}\n{}", agent.log()))?;
        last.and_then(|report| report.forecast).context("no outlook")
    }

    /// What the kernel holds.
    fn limit(&self) -> Result<f64> {
        Ok(self.scratch.bandwidth()?.limit().cores().context("no limit")?.0)
    }
}

fn load(address: SocketAddr, rate: f64) -> Load {
    Load::start(address, Work::cpu(ms(2)).dialect(), steady(rate, 600.0))
}

/// A history in which each service was calm, but for ten minutes each hour at its own rate. One
/// such stretch begins at `change`.
fn store_history(agent: &Agent, days: i64, change: i64, services: &[(&str, f64)]) -> Result<()> {
    DirBuilder::new().mode(0o700).create(agent.state_dir())?;
    let (mut store, now) = (Store::open(&agent.state_dir())?, Step::Minute.floor(history::now()));
    let fine = Step::QuarterHour.floor(now - Step::Minute.kept());
    let old = (fine - (days - 1) * DAY..fine).step_by(900).map(|at| (Step::QuarterHour, at));
    for (step, at) in old.chain((fine..=now).step_by(60).map(|at| (Step::Minute, at))) {
        let sums = |(name, other): &(_, f64)| {
            let rate = |at: i64| if (at - change).rem_euclid(3600) < 600 { *other } else { CALM };
            let minutes = (at..at + step.seconds()).step_by(60);
            let (requests, seconds) =
                (minutes.map(|at| 60.0 * rate(at)).sum(), step.seconds() as f64);
            (*name, Sums::steady(seconds, requests, Cores(requests * COST / seconds)))
        };
        store.add_samples(step, at, &Vec::from_iter(services.iter().map(sums)))?;
    }
    Ok(store.close()?)
}

#[test]
#[ignore = "needs root"]
fn a_coming_rise_is_reserved_for_and_a_forecast_fall_holds_nothing_back() -> Result<()> {
    let (rising, falling) = (Calm::start()?, Calm::start()?);
    let names = [rising.scratch.name.as_str(), falling.scratch.name.as_str()];
    let mut agent = Agent::prepare(&(rising.table() + &falling.table()))?;
    let change = Step::Minute.floor(history::now()) + 120;
    store_history(&agent, 1, change, &[(names[0], 10.0 * CALM), (names[1], 1.0)])?;
    let ([damaged, newer], future) =
        (names.map(|name| agent.model_file(name)), "trimtab-model 99\n");
    fs::create_dir(agent.state_dir().join("models"))?;
    fs::write(&damaged, "trimtab-model 1\nnot gzip")?;
    fs::write(&newer, future)?;
    agent.launch()?;

    // The two have the same load, so what keeps one's limit up is its reserve.
    falling.await_outlook(&agent, "a forecast fall, and a cut", |report, outlook| {
        outlook.soon.requests_per_second < 0.9 * CALM && report.cpu.limit_cores < Some(Cores(0.3))
    })?;
    let least = 2.5 * CALM * COST;
    let outlook = rising.await_outlook(&agent, "a limit at the reserve", |report, outlook| {
        let reserve = outlook.reserve_cores.filter(|reserve| reserve.0 > least);
        report
            .cpu
            .limit_cores
            .zip(reserve)
            .is_some_and(|(limit, reserve)| limit.0 > 0.99 * reserve.0)
    })?;
    assert!(rising.limit()? > 0.99 * least && outlook.replicas_wanted >= Some(1), "{outlook}");
    assert!(output(&mut agent.command("status")?)?.contains("for a rise"));

    let _surge = load(falling.address, 4.0 * CALM);
    falling.await_outlook(
        &agent,
        "a limit that carries five times the load",
        |report, outlook| {
            report.cpu.limit_cores > Some(Cores(4.5 * CALM * COST))
                && outlook.soon.requests_per_second < 4.0 * CALM
        },
    )?;

    assert!(damaged.with_added_extension("damaged").exists() && agent.log().contains("is damaged"));
    assert_eq!(fs::read_to_string(&newer)?, future);
    let scores = output(agent.command("forecast")?.args([
        "--service",
        names[0],
        "--horizon=5m",
        "--no-lstm",
        "--json",
    ]))?;
    let scores: serde_json::Value = serde_json::from_str(&scores)?;
    assert!(
        scores["models"][0]["error"].as_f64() < scores["models"][1]["error"].as_f64(),
        "{scores}"
    );
    Ok(())
}
