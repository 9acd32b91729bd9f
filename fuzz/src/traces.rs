//! Files of load and of workflows, from their bytes into the simulators.

use std::time::Duration;
use trimtab_forecast::Series;
use trimtab_forecast::load::{DateOrder, Hints, Load};
use trimtab_sim::workflows::policy::Entrant;
use trimtab_sim::workflows::{Measures, Setup, Workload};
use trimtab_sim::{Gaps, Trace};

const WORKFLOWS: u8 = 128;
/// Series of so many steps are allowed, and would take all the fuzzer's time.
const SLOW_STEPS: std::ops::Range<f64> = 1e4..1e8;
const QUICK_SECONDS: u64 = 2000;

/// The first byte chooses the reader and its options.
pub fn run(input: &[u8]) -> bool {
    match input.split_first() {
        Some((flags @ WORKFLOWS.., file)) => workflows(*flags, file),
        Some((flags, file)) => load(*flags, &String::from_utf8_lossy(file)),
        None => false,
    }
}

fn load(flags: u8, text: &str) -> bool {
    let [lenient, complete, counter, named, dated] = [1, 2, 4, 8, 16].map(|bit| flags & bit != 0);
    let (column, dates) = (named.then(|| "n".into()), dated.then_some(DateOrder::MonthFirst));
    let hints = Hints { column, dates, counter, lenient, complete };
    let Ok(load) = Load::parse(text, &hints) else { return false };
    assert!(load.rows.len() >= 2 && load.rows.is_sorted_by(|a, b| a.seconds < b.seconds));
    assert!(load.rows.iter().all(|row| row.seconds.is_finite() && row.value.is_none_or(is_amount)));
    let trace = Trace::of(&load, if lenient { Gaps::Zero } else { Gaps::Hold });
    let trace = trace.expect("a load has two values");
    assert!(trace.0.iter().all(|(seconds, rate)| *seconds > 0.0 && is_amount(*rate)));
    let scaled = trace.lasting(60.0).peaking_at(10.0);
    assert!(is_amount(scaled.requests()) && scaled.peak() <= 10.001, "{scaled:?}");
    if !SLOW_STEPS.contains(&(trace.seconds() / load.spacing().min(60.0))) {
        let window = (flags & 32 != 0).then_some(Duration::from_secs(60));
        let series = Series::new(&load, window);
        assert!(series.iter().flat_map(Series::means).flatten().all(is_amount));
    }
    true
}

fn workflows(flags: u8, file: &[u8]) -> bool {
    let Ok(workload) = Workload::read(file) else { return false };
    let setup = Setup::new(workload.clusters_for(0.7, Setup::new(1).slots));
    let entrant = Entrant::ALL[usize::from(flags) % Entrant::ALL.len()];
    if workload.whole().ideal_end <= QUICK_SECONDS
        && let Ok(measures) = Measures::take(&workload, setup, entrant)
    {
        assert!(measures.normalized_schedule_length >= 1.0, "it beat its critical path");
    }
    true
}

fn is_amount(number: f64) -> bool {
    number.is_finite() && number >= 0.0
}

pub fn seeds() -> Vec<Vec<u8>> {
    let counter: String = (0..30).map(|n| format!("{},{}\n", 3600 * n, n * n)).collect();
    let loads = [
        "time_ms,requests per minute\n0,1.5e3\n60000,NaN\n120000,2 K req/s\n1e9,1e-9\n",
        "\u{feff}Load\r\n\r\ndate;hour;n\r\n13.03.2024;14;1.234,5\r\n13.03.2024;15;7\r\nTotal;;9\r\n",
        "when\thits\n2024-11-03 01:00\t1\n2024-11-03 01:30\t2\n2024-11-03 01:00\t3\n",
        "\"3/13/24 2:00 PM\",7\n\"Wed, 13 Mar 2024 15:00:00 +0000\",9\n",
        "day|n\n45364.5|7\n45364.625|#N/A\n45365|8\n",
        "# rates\n14:00:01.5 7\n14:01 9\n",
        "t,n\n1710338400000,9\n1710338300000,7\n",
        &format!("t,hits_total\n{counter}"),
        r#"{"data":{"result":[{"metric":{"__name__":"a_total"},"values":[[0,"0"],[10,"5"],[20,"7"]]},
            {"values":[[0.5,4],[10,"NaN"],[20,null]]}]}}"#,
    ];
    let workflows = [
        "WorkflowID,JobID,SubmitTime,RunTime,NProcs,Dependencies\n0,1,0,90,1,\n0,2,5,20,60,1\n1,c,60,3.5,1,1 2\n",
        "# a\r\nJobID;WorkflowID;Submit time (s);RunTime;ReqNProcs;Dependencies\r\n1.0;0;1 000;2,5;1;\"\"\r\n",
        r#"{"workflow":{"specification":{"tasks":[{"id":"a","children":["b"]},{"id":"b","parents":["a"]}]},
            "execution":{"tasks":[{"id":"b","runtimeInSeconds":40,"coreCount":2},{"id":"a","runtime":9.1}]}}}"#,
        r#"{"workflow":{"jobs":[{"name":"a","runtime":70,"cores":1},{"name":"b","runtime":1,"parents":["a"]}]}}"#,
    ];
    let flagged = |flags: u8, text: &str| [&[flags], text.as_bytes()].concat();
    let loads = loads.map(|text| flagged(0, text));
    loads.into_iter().chain(workflows.map(|text| flagged(WORKFLOWS, text))).collect()
}
