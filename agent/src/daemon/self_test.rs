//! Proves that the probes give right values on this kernel, before anything rests on them.

use anyhow::{Result, ensure};
use std::path::Path;
use std::time::{Duration, Instant};
use trimtab_abi::Count;
use trimtab_control::{Reading, Sample};
use trimtab_linux::cgroup::Tree;
use trimtab_linux::probes::{Probes, Traffic};
use trimtab_rig::Scratch;
use trimtab_rig::service::{self, Work};

const REQUESTS: u32 = 8;
const SLEEP: Duration = Duration::from_millis(2);

/// Times requests to the built-in service, in a cgroup made for a moment below the agent's own.
pub fn run(tree: &Tree, probes: &mut Probes, program: &Path) -> Result<()> {
    let own = tree.own()?;
    let mut scratch = Scratch::below(&own.name, &own.folder)?;
    let watched = probes.watch(&tree.open(&scratch.name)?, &Traffic::default())?;
    let elapsed = exchange(&mut scratch, program);
    let counters = probes.counters(&watched);
    probes.unwatch(watched);
    let (elapsed, after) = (elapsed?, Reading { counters: counters?, ..Reading::default() });
    let sample = Sample::between(&Reading::default(), &after, elapsed);

    let (seen, timed) = (sample.count(Count::Arrivals), sample.latency.count());
    ensure!(
        [seen, timed] == [f64::from(REQUESTS); 2],
        "of {REQUESTS} requests, the probes saw {seen} and timed {timed}"
    );
    let mean = Duration::from_secs_f64(sample.mean().unwrap_or(0.0));
    ensure!(
        (SLEEP..=elapsed / REQUESTS).contains(&mean),
        "the probes timed requests of {:?} at {mean:?}",
        elapsed / REQUESTS
    );
    let waited = Duration::from_micros(sample.counts[Count::RunQueueUs]);
    if probes.scheduler_failure.is_none()
        && (sample.run_queue.count() < 1.0 || waited > 100 * elapsed + Duration::from_secs(10))
    {
        probes.stop_scheduler(format!(
            "its self-test saw {} waits of {waited:?} in all",
            sample.run_queue.count()
        ));
    }
    Ok(())
}

fn exchange(scratch: &mut Scratch, program: &Path) -> Result<Duration> {
    // The shell that joins the cgroup has a `/proc/self` of its own.
    let program = program.strip_prefix("/proc/self").map_or(program.into(), |rest| {
        Path::new("/proc").join(std::process::id().to_string()).join(rest)
    });
    let address = service::start(scratch, &program)?;
    let dialect = Work { sleep: SLEEP, ..Work::default() }.dialect();
    let mut stream = dialect.connect(address)?;
    let start = Instant::now();
    (0..REQUESTS).try_for_each(|_| dialect.call(&mut stream).map(drop))?;
    Ok(start.elapsed())
}
