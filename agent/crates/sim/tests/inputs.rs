use proptest::prelude::*;
use std::time::Duration;
use trimtab_control::{Bandwidth, Cores};
use trimtab_forecast::load::{Hints, Load};
use trimtab_sim::{Gaps, Record, Trace, TraceError};

#[test]
fn a_trace_reads_the_same_however_it_was_saved() {
    let expected = Ok(Trace(vec![(60.0, 1.5), (60.0, 4.0)]));
    for text in [
        "seconds,rate\n0,1.5\n60,4\n",
        "Requests/s,note,Time\n1.5,x,0\n4,,60\n",
        "\u{feff}0,1.5\r\n60,4\r\n,\r\n",
        "Load, March\n\nt;r\n0;1,5\n60;4",
        "timestamp,rate\n1709251200000,1.5\n1709251260000,4\n",
        "elapsedMs,rate\n0,1.5\n60000,4\n",
        "when,hits\n2024-03-01 00:00,90\n2024-03-01 00:01,240\n",
        "minute,requests per minute\n0,90\n1,240\n",
        "\"0\"\t\"1.5\"\n60\t 4",
    ] {
        assert_eq!(Trace::parse(text), expected, "{text:?}");
    }
}

#[test]
fn a_bad_row_is_named() {
    assert_eq!(
        Trace::parse("0,1\n60,many"),
        Err(TraceError::Number { line: 2, text: "many".into() })
    );
    assert_eq!(Trace::parse("0,1\n60,1\n30,1"), Err(TraceError::Order(3)));
    std::assert_matches!(
        Trace::parse("0;1,5\n60;1.080"),
        Err(TraceError::AmbiguousNumber { line: 2, .. })
    );
    assert_eq!(Trace::parse("t,r\n0,1"), Err(TraceError::Short));
}

#[test]
fn a_blank_load_is_refused_until_the_user_says_what_to_play() {
    for blank in ["", "NaN", "#N/A"] {
        let text = format!("0,5\n60,{blank}\n120,7\n180,7");
        assert_eq!(Trace::parse(&text), Err(TraceError::Blank { line: 2, text: blank.into() }));
        let load = Load::parse(&text, &Hints::default()).unwrap();
        let requests =
            [Gaps::Hold, Gaps::Zero].map(|gaps| Trace::of(&load, gaps).unwrap().requests());
        assert_eq!(requests, [1440.0, 1140.0]);
    }
    let query = r#"[{"values":[[0,"1"],[60,"1"]]},{"values":[[0,"1"],[60,"NaN"]]}]"#;
    assert_eq!(Trace::parse(query), Err(TraceError::BlankAt(60.0)));
}

#[test]
fn times_that_may_be_milliseconds_need_their_unit() {
    let read = |unit: &str, gap: f64| Trace::parse(&format!("{unit},n\n0,1\n{gap},1"));
    for gap in [1000.0, 1003.0, 15_000.0, 60_000.0, 600_000.0, 3.6e6] {
        assert_eq!(read("time", gap), Err(TraceError::AmbiguousUnit(gap)));
        assert_eq!(read("time_s", gap).unwrap().0[0].0, gap);
        assert_eq!(read("time (ms)", gap).unwrap().0[0].0, gap / 1e3);
    }
    for minutes in [1, 5, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440, 10_080] {
        assert!(read("time", f64::from(60 * minutes)).is_ok(), "{minutes}");
    }
}

#[test]
fn a_load_with_no_requests_cannot_be_scaled_to_any() {
    let idle = Trace(vec![(60.0, 0.0); 2]);
    assert_eq!(idle.peaking_at(10.0), idle);
}

#[test]
fn each_write_is_billed_one_quota() {
    let (second, limit) = (Duration::from_secs(1), |cores| {
        Bandwidth::new(Cores(cores), Duration::from_millis(500), Duration::ZERO)
    });
    let requests = vec![(second, second / 100), (6 * second, second)];
    let record = Record {
        span: 10 * second,
        cpus: Cores(2.0),
        used: 5 * second,
        first: Bandwidth::UNLIMITED,
        writes: vec![(2 * second, limit(0.5)); 2],
        rates: Vec::new(),
        requests,
    };
    let score = record.score("p99 < 25ms".parse().unwrap());
    assert_eq!(
        (score.billed, score.violations),
        (Cores((2.0 * 2.0 + 8.0 * 0.5 + 2.0 * 0.25) / 10.0), 0.5)
    );
}

proptest! {
    #[test]
    fn squeezing_keeps_the_mean_rate(steps in prop::collection::vec((0.1..100.0, 0.0..500.0), 1..200), seconds in 5.0..500.0_f64) {
        let (trace, mean) = (Trace(steps), |trace: &Trace| trace.requests() / trace.seconds());
        let squeezed = trace.lasting(seconds);
        prop_assert!((squeezed.seconds() - seconds).abs() < 1e-6 && (mean(&squeezed) - mean(&trace)).abs() < 1e-6);
    }

    #[test]
    fn any_text_is_a_trace_of_forward_steps_or_an_error(text in "[0-9,;\t\n\". a-]{0,40}") {
        prop_assert!(Trace::parse(&text).iter().flat_map(|trace| &trace.0).all(|(seconds, rate)| *seconds > 0.0 && *rate >= 0.0));
    }
}
