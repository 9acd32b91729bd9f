//! Files of load and of workflows, and the numbers that the commands take.

use super::{MIB, Odd, SMALL, capped, refuses};
use anyhow::Result;
use flate2::{Compression, write::GzEncoder};
use std::fs;
use std::io::Write;
use tempfile::NamedTempFile;

/// MiB of memory. A buffer doubles as it grows, so this is twice the largest file, and a little.
const LARGE: usize = 1200;
const HEADER: &str = "WorkflowID,JobID,SubmitTime,RunTime,NProcs,Dependencies\n";

fn refused(command: &str, mib: usize, bytes: &[u8], words: &str) -> Result<()> {
    let file = NamedTempFile::new()?;
    fs::write(&file, bytes)?;
    refuses(capped(mib)?.args(command.split(' ')).arg(file.path()), words)
}

/// A small gzip file, which unpacks to `start` and then about `mib` MiB of `piece`.
fn bomb(start: &str, piece: &str, mib: usize) -> Result<Vec<u8>> {
    let pack = |text: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish())
    };
    Ok([pack(start)?, pack(&piece.repeat(MIB / piece.len()))?.repeat(mib)].concat())
}

#[test]
#[ignore = "needs prlimit"]
fn a_file_that_is_huge_endless_or_silent_is_refused() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("trace");
    for odd in Odd::ALL {
        odd.put(&path)?;
        let workflows = if odd == Odd::Pipe { "no tasks" } else { "limit of 512 MiB" };
        refuses(capped(LARGE)?.args(["sim", "workflows"]).arg(&path), workflows)?;
        refuses(capped(LARGE)?.arg("forecast").arg(&path), odd.words("limit of 256 MiB"))?;
    }
    Ok(())
}

#[test]
#[ignore = "needs prlimit"]
fn a_gzip_bomb_is_refused() -> Result<()> {
    let tasks = r#"{"workflow":{"tasks":["#;
    let cases = [
        (bomb("", "\0", 2000)?, "limit of 512 MiB"),
        (bomb(HEADER, "1\n", 200)?, "limit of 5000000 tasks"),
        (bomb(&format!("{HEADER}1"), ",", 200)?, "limit of 16 MiB for a line"),
        (bomb("", "a,", 200)?, "neither WfCommons JSON nor GWF"),
        (bomb(tasks, "{},", 200)?, "limit of 10000000 objects"),
        (bomb(&format!(r#"{tasks}{{"parents":["#), r#""","#, 200)?, "64000000 items"),
    ];
    cases.iter().try_for_each(|(bytes, words)| refused("sim workflows", LARGE, bytes, words))?;
    let tangle = (2..22).map(|task| bomb(&format!("\n0,{task},0,1,1,"), "1 ", 2));
    let tangle = [bomb(&format!("{HEADER}0,1,0,1,1,"), " ", 0)].into_iter().chain(tangle);
    let tangle = tangle.collect::<Result<Vec<_>>>()?.concat();
    refused("sim workflows", LARGE, &tangle, "20000000 dependencies")?;
    refused("forecast", SMALL, &cases[1].0, "unpack it")
}

#[test]
#[ignore = "needs prlimit"]
fn a_load_past_any_limit_is_refused() -> Result<()> {
    let cases = [
        ("forecast", "1,1\n".repeat(10_000_001), "limit of 10000000 rows"),
        ("forecast", "[".to_owned() + &"{},".repeat(21_000_000), "limit of 10000000 rows"),
        ("forecast", "1,".repeat(30 * MIB), "line over the limit of 1 MiB"),
        ("forecast", "0,1\n60,1\n120,1\n1e12,1".into(), "the limit is 250000"),
        ("sim service", "0,1\n60,1e308 K".into(), "line 2"),
        ("sim service", "0,1e6\n60,1e6".into(), "past the limits of 20000000"),
        ("sim service", "t_s,n\n0,1\n400000,1".into(), "and a week"),
        ("sim cluster", "t_s,n\n0,1\n9e6,1".into(), "to 92 days"),
        ("sim workflows", format!("{HEADER}0,1,0,4e7,1,"), "limit of 366 days"),
    ];
    cases
        .iter()
        .try_for_each(|(command, text, words)| refused(command, LARGE, text.as_bytes(), words))
}

#[test]
#[ignore = "needs prlimit"]
fn an_absurd_number_is_refused() -> Result<()> {
    let cases = [
        ("sim service --seconds 4294967295", "past the limits"),
        ("sim service --peak 4294967295", "past the limits"),
        ("sim service --cpus 257", "1..=256"),
        ("sim service --cost 99999999999999999999999s", "1us to 60s"),
        ("sim cluster --seconds 4294967295", "to 92 days"),
        ("sim cluster --start 3601s", "up to 3600s"),
        ("sim cluster --nodes 4096,4096 --ceiling 1m", "from 1 to 1000"),
        (&format!("sim cluster --nodes 1{}", ",1".repeat(100)), "at most 100 nodes"),
        ("forecast --service web --horizon 169h", "1s to 168h"),
        ("explain web --since 401d", "up to 400d"),
        ("report --since 99999999999999999999d", "up to 400d"),
        ("init --seconds 3601", "2..=3600"),
    ];
    for (command, words) in cases {
        refuses(capped(SMALL)?.args(command.split(' ')), words)?;
    }
    let (most, task) = (u64::MAX, format!("{HEADER}0,1,0,2e6,1,"));
    let cases = [
        (format!("--clusters {most}"), "1 to 100000 clusters"),
        (format!("--slots {most}"), "1 to 1000000 slots"),
        (format!("--start-up {most}"), "366 days"),
        (format!("--interval {most}"), "from 1s to 366 days"),
        ("--interval 1".into(), "1100000 decisions"),
        ("--utilization 1e-300".into(), "1 to 100000 clusters"),
    ];
    cases.iter().try_for_each(|(option, words)| {
        refused(&format!("sim workflows {option}"), SMALL, task.as_bytes(), words)
    })
}
