use proptest::prelude::*;
use trimtab_forecast::Series;
use trimtab_forecast::load::{DateOrder, Hints, Load, LoadError};

/// 2024-03-13 14:00 UTC.
const AT: f64 = 1_710_338_400.0;

fn hinted(text: &str, hints: &Hints) -> Result<Vec<(f64, Option<f64>)>, LoadError> {
    Ok(Load::parse(text, hints)?.rows.iter().map(|row| (row.seconds, row.value)).collect())
}

fn rows(text: &str) -> Result<Vec<(f64, Option<f64>)>, LoadError> {
    hinted(text, &Hints::default())
}

fn values(text: &str) -> Result<Vec<Option<f64>>, LoadError> {
    Ok(rows(text)?.into_iter().map(|(_, value)| value).collect())
}

#[test]
fn a_time_reads_the_same_in_any_spelling() {
    for (first, second) in [
        ("1710338400", "1710342000"),
        ("1710338400000", "1710342000000"),
        ("1710338400000000000", "1710342000000000000"),
        ("2024-03-13T14:00:00Z", "2024-03-13T15:00:00.000Z"),
        ("2024-03-13 19:30:00+05:30", "2024-03-13 11:00:00-04"),
        ("2024-03-13 14:00:00 +0000 UTC", "2024-03-13 15:00 UTC"),
        ("2024/03/13 14:00", "2024/03/13 15"),
        ("13/03/2024 14:00", "13/03/24 15:00"),
        ("3/13/2024 2:00 PM", "3/13/2024 3:00:00 pm"),
        ("13.03.2024 14:00", "13.03.2024 15:00"),
        ("13 Mar 2024 14:00", "13 March 2024 15:00"),
        ("13/Mar/2024:14:00:00 +0000", "13/Mar/2024:16:00:00 +0100"),
        ("Mar 13, 2024 @ 14:00:00.000", "Wed, 13 Mar 2024 15:00:00 GMT"),
        ("2024031314", "2024031315"),
        ("202403131400", "202403131500"),
        ("20240313T140000Z", "20240313150000"),
        ("45364.5833333333", "45364.625"),
    ] {
        let read = rows(&format!("when,load\n\"{first}\",7\n\"{second}\",9\n"));
        assert_eq!(read, Ok(vec![(AT, Some(7.0)), (AT + 3600.0, Some(9.0))]), "{first}");
    }
}

#[test]
fn the_columns_are_found_in_any_layout() {
    for text in [
        "Load report\n\n# Exported: 2024-01-10\nZeit;Anfragen\n;-\n1710338400;9\n\n1710342000;7\nTotal;16\n",
        "hits,host,timestamp\n9,a,1710338400\n7,a,1710342000\n",
        "Anfragen,Zeit\n9,2024-03-13 14:00\n7,2024-03-13 15:00\n",
        ",ts,y\n0,1710338400,9\n1,1710342000,7\n",
        "time,error_rate,requests,latency_ms\n1710338400,0.1,9,30\n1710342000,0.2,7,31\n",
        "date,time,n\r2024-03-13,14:00,9\r2024-03-13,15:00,7\r",
        "date,hour,n\n2024-03-13,14,9\n2024-03-13,15,7\n",
        "sep=,\n\"Time\",\"web\"\n1710342000,7 req/s\n1710338400,9 req/s\n",
        "t,n\n1710338400,9\nt,n\n1710338400,9\n1710342000,7\n",
        "1710338400 9\n1710342000 7",
        r#"{"status":"success","data":{"resultType":"matrix","result":[
            {"metric":{"job":"a"},"values":[[1710338400,"5"],[1710342000,"7"]]},
            {"metric":{"job":"b"},"values":[[1710338400,"4"],[1710342000,"NaN"]]}]}}"#,
    ] {
        assert_eq!(rows(text), Ok(vec![(AT, Some(9.0)), (AT + 3600.0, Some(7.0))]), "{text}");
    }
}

#[test]
fn the_rest_of_the_file_says_what_a_mark_in_a_number_means() {
    for (text, expected) in [
        ("0,\"1,234\"\n60,987", [1234.0, 987.0]),
        ("0,1.234\n60,987", [1.234, 987.0]),
        ("0;1,234\n60;0,5", [1.234, 0.5]),
        ("0;1.234\n60;0.5", [1.234, 0.5]),
        ("0;1.234\n60;2.000,5", [1234.0, 2000.5]),
        ("0;1\u{a0}234,5\n60;1,2E+03", [1234.5, 1200.0]),
        ("0,1.5 K req/s\n60,900 req/s", [1500.0, 900.0]),
    ] {
        assert_eq!(values(text), Ok(expected.map(Some).into()), "{text}");
    }
    for text in ["0;1.234\n60;987", "0;1,234\n60;987", "0\t1,234\n60\t5"] {
        std::assert_matches!(rows(text), Err(LoadError::AmbiguousNumber { line: 1, .. }), "{text}");
    }
    assert_eq!(
        values("0,1\n1,\n2,N/A\n3,#DIV/0!\n4,2"),
        Ok(vec![Some(1.0), None, None, None, Some(2.0)])
    );
}

#[test]
fn a_date_that_reads_two_ways_is_refused_until_the_order_is_given() {
    let text = "day,n\n01/01/2024,1\n01/02/2024,2\n";
    assert_eq!(rows(text), Err(LoadError::AmbiguousDate { line: 3, text: "01/02/2024".into() }));
    for (order, days) in [(DateOrder::DayFirst, 31.0), (DateOrder::MonthFirst, 1.0)] {
        let read = hinted(text, &Hints { dates: Some(order), ..Hints::default() }).unwrap();
        assert_eq!(read[1].0 - read[0].0, days * 86_400.0);
    }
}

#[test]
fn the_hour_that_repeats_when_clocks_go_back_is_left_out() {
    let times = ["00:30", "01:00", "01:30", "01:00", "01:30", "02:00"];
    let text: String =
        times.iter().zip(1..).map(|(time, n)| format!("2024-11-03 {time},{n}\n")).collect();
    assert_eq!(values(&text), Ok([1.0, 2.0, 3.0, 6.0].map(Some).into()));
    let hosts = "2024-11-03 00:00,1\n2024-11-03 00:00,2\n2024-11-03 01:00,1\n2024-11-03 01:00,2";
    assert_eq!(rows(hosts), Err(LoadError::Order(4)));
}

#[test]
fn a_counter_becomes_a_rate_and_its_reset_a_gap() {
    let counter = Hints { counter: true, ..Hints::default() };
    let read = hinted("0,0\n10,50\n20,5\n30,25", &counter);
    assert_eq!(read, Ok(vec![(0.0, Some(5.0)), (10.0, None), (20.0, Some(2.0))]));
    let query = r#"[{"metric":{"__name__":"hits_total"},"values":[[0,"0"],[10,"50"],[20,"70"]]}]"#;
    assert_eq!(values(query), Ok(vec![Some(5.0), Some(2.0)]));
}

#[test]
fn a_lenient_reading_sorts_and_takes_like_marks_as_decimals_and_says_so() {
    let lenient = Hints { lenient: true, ..Hints::default() };
    let load = Load::parse("0;1.250\n120;3.000\n60;2.500", &lenient).unwrap();
    assert!(load.rows.iter().map(|row| row.value).eq([1.25, 2.5, 3.0].map(Some)));
    assert_eq!(load.notes.len(), 2);
    std::assert_matches!(
        hinted("0;1.250\n60;980", &lenient),
        Err(LoadError::AmbiguousNumber { .. })
    );
    assert_eq!(hinted("0,1\n60,2\n0,3\n60,4", &lenient), Err(LoadError::Order(3)));
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (text, words) in [
        ("t,n\r\n0,1\r\n\r\n60,-2\r\n", "line 4: \"-2\" is not a number"),
        ("t,n\r0,1\r60,2\r12 noon,3\r", "line 4: \"12 noon\" is not a time"),
        ("t,n\n0,1\noops,2\n60,3\n", "line 3: \"oops,2\""),
        ("t,n\n0,900\n60,1,200\n", "line 3: \"60,1,200\""),
        ("t,a,b\n0,1,2\n60,3,4\n", "[\"a\", \"b\"] could be the load"),
        ("n\n1\n2\n", "needs two"),
        ("t,n\n0,\n60,\n", "has no values"),
        ("", "too short"),
        ("t\0,\0", "not UTF-8"),
        (r#"{"status":"error","error":"bad query"}"#, "bad query"),
        (r#"{"data":{"result":[{"value":[0,"1"]}]}}"#, "query_range"),
    ] {
        let message = rows(text).unwrap_err().to_string();
        assert!(message.contains(words), "{text:?}: {message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(2000) })]

    #[test]
    fn any_text_is_rows_in_order_or_an_error(
        text in "((2024-03-0[1-3]|[0-9]{1,3}|1e30[78]|[0-9.:/é\" -]{0,4}|hour|ns)[,;\t\n]){0,12}",
    ) {
        if let Ok(load) = Load::parse(&text, &Hints::default()) {
            prop_assert!(load.rows.is_sorted_by(|a, b| a.seconds < b.seconds));
            prop_assert!(load.rows.iter().all(|row| row.seconds.is_finite() && row.value.is_none_or(|value| value >= 0.0)));
            prop_assert!(Series::new(&load, None).is_err());
        }
    }
}
