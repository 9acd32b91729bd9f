//! `cargo xtask soak`. It fails if originals do not return, or if memory grows.

use crate::{heading, row, spread};
use anyhow::{Context, Result, ensure};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use trimtab_tests::soak::{Kill, Survivor, Victim, ensure_flat, growth};
use trimtab_tests::{Usage, pause};

/// In 30 minutes, 200 kills and 1,200 upheavals.
const ROUND: Duration = Duration::from_secs(9);
const UPHEAVALS_IN_A_ROUND: u32 = 6;
const RESTORED_WITHIN: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..=1440))]
    minutes: u32,
    /// Only kill an agent, so many times in a row.
    #[arg(long, conflicts_with = "minutes")]
    kills: Option<u32>,
    /// It fixes what happens and in which order, though not how the kernel schedules it.
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub fn run(options: &Options) -> Result<()> {
    let (mut random, mut victim) = (SmallRng::seed_from_u64(options.seed), Victim::new()?);
    let kills = match options.kills {
        Some(count) => (0..count).map(|_| victim.kill_at_random(&mut random)).collect(),
        None => soak(options.minutes, &mut victim, &mut random),
    };
    show_kills(&kills.with_context(|| format!("with --seed {}", options.seed))?)
}

fn soak(minutes: u32, victim: &mut Victim, random: &mut SmallRng) -> Result<Vec<Kill>> {
    let rounds = 60 * minutes / ROUND.as_secs() as u32;
    let mut survivor = Survivor::start(f64::from(60 * minutes + 60), random)?;
    let (mut kills, mut samples, mut steered, mut upheavals) =
        (Vec::new(), Vec::new(), 0, BTreeMap::new());
    let start = Instant::now();
    for round in 1..=rounds {
        kills.push(victim.kill_at_random(random)?);
        for left in (1..=UPHEAVALS_IN_A_ROUND).rev() {
            *upheavals.entry(survivor.upset(random)?).or_insert(0) += 1;
            pause(((round * ROUND).saturating_sub(start.elapsed()) / left).as_secs_f64());
        }
        samples.push(Usage::of(survivor.agent.pid()?)?);
        steered += survivor.steered();
    }
    survivor.stop()?;
    heading("What one agent lived through", &["Upheaval", "Times"]);
    upheavals
        .iter()
        .for_each(|(upheaval, times)| row(&[format!("{upheaval:?}"), times.to_string()]));
    println!(
        "\nOn average it was steering {:.1} loaded services.",
        steered as f64 / f64::from(rounds)
    );
    show_memory(&samples);
    ensure!(steered > 0, "it never steered");
    ensure_flat(&samples).map(|()| kills)
}

fn show_memory(samples: &[Usage]) {
    heading("Its memory", &["Until minute", "Anonymous, MB", "RSS, MB", "Maps, MB", "Descriptors"]);
    let mut rounds = 0;
    for part in samples.chunks(samples.len().div_ceil(6)) {
        rounds += part.len() as u32;
        let megabytes =
            |of: fn(&Usage) -> f64| spread(part.iter().map(of), |it| format!("{it:.1}"));
        row(&[
            format!("{:.1}", (rounds * ROUND).as_secs_f64() / 60.0),
            megabytes(|it| it.anonymous),
            megabytes(|it| it.rss),
            megabytes(|it| it.maps),
            spread(part.iter().map(|it| it.descriptors as f64), |it| it.to_string()),
        ]);
    }
    println!("\nFrom the second quarter to the last, it grew by {:.2} MB.", growth(samples));
}

fn show_kills(kills: &[Kill]) -> Result<()> {
    let mut groups: BTreeMap<String, Vec<&Kill>> = BTreeMap::new();
    for kill in kills {
        for group in
            [format!("Blow: {:?}", kill.blow), format!("Moment: {:?}", kill.moment), "All".into()]
        {
            groups.entry(group).or_default().push(kill);
        }
    }
    let title = format!("{} kills, each ending with the exact originals", kills.len());
    heading(&title, &["", "Kills", "Limits had changed", "Restore cut short", "Until back, ms"]);
    for (group, kills) in groups {
        let count =
            |holds: fn(&Kill) -> bool| kills.iter().filter(|it| holds(it)).count().to_string();
        let took =
            spread(kills.iter().map(|it| 1e3 * it.took.as_secs_f64()), |ms| format!("{ms:.0}"));
        row(&[group, count(|_| true), count(|it| it.changed), count(|it| it.cut_short), took]);
    }
    let slow = kills.iter().find(|kill| kill.took > RESTORED_WITHIN);
    ensure!(slow.is_none(), "a restore took over {RESTORED_WITHIN:?}: {slow:?}");
    Ok(())
}
