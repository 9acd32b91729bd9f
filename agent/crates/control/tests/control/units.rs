use proptest::prelude::*;
use std::time::Duration;
use trimtab_control::{Bandwidth, Cores, CpuSetting, Quota, Slo, Statistic};

#[test]
fn spellings_mean_what_users_expect() {
    let expected =
        Slo { statistic: Statistic::Percentile(99.0), target: Duration::from_millis(20) };
    for text in ["p99 < 20ms", "p99<20 ms", " P99 <= 0.02s ", "p99 < 20000us", "p99 < 20000µs"] {
        assert_eq!(text.parse(), Ok(expected), "{text}");
    }
    for text in [
        "p99 < 20",
        "p99 > 20ms",
        "p100 < 1s",
        "p999 < 1s",
        "p99 < -1ms",
        "p99 < 0ms",
        "pnan < 1s",
        "p99 < 2m",
        "",
    ] {
        assert!(text.parse::<Slo>().is_err(), "{text}");
    }
    assert_eq!(["500m", "0.5", " .5 "].map(str::parse), [const { Ok(Cores(0.5)) }; 3]);
    assert!(["0", "-1", "inf", "500M", "1,5"].iter().all(|text| text.parse::<Cores>().is_err()));
}

fn bandwidth() -> impl Strategy<Value = Bandwidth> {
    let limited = (
        0.001..8.0,
        prop::sample::select(vec![1, 25, 100, 1000]),
        prop_oneof![Just(0), 0..900_u64],
    );
    let limited = limited.prop_map(|(cores, period, burst)| {
        Bandwidth::new(Cores(cores), Duration::from_millis(period), Duration::from_millis(burst))
    });
    prop_oneof![4 => limited, 1 => Just(Bandwidth::UNLIMITED)]
}

fn setting(bandwidth: Bandwidth) -> CpuSetting {
    CpuSetting { bandwidth, ..CpuSetting::default() }
}

proptest! {
    #[test]
    fn a_target_reads_back_as_it_is_shown(thousandths in 1000..=99_999_u32, us in 10..60_000_000_u64) {
        let slo = Slo { statistic: Statistic::Percentile(f64::from(thousandths) / 1000.0), target: Duration::from_micros(us) };
        prop_assert_eq!(slo.to_string().parse(), Ok(slo));
    }

    #[test]
    fn any_text_parses_or_is_refused(text in "[pP0-9.<=µ mus-]{0,12}|.{0,8}") {
        prop_assert!(text.parse::<Cores>().is_err() || text.contains(|c: char| c.is_ascii_digit()));
        prop_assert!(text.parse::<Slo>().is_err() || text.contains('<'));
    }

    #[test]
    fn each_step_to_a_limit_is_one_write_that_the_kernel_accepts(from in bandwidth(), to in bandwidth(), separate: bool, capped: bool) {
        let path = [vec![from], from.path_to(to, separate, capped)].concat();
        prop_assert_eq!(path.last(), Some(&to));
        for [was, is] in path.array_windows() {
            prop_assert!(is.quota >= Quota::Micros(is.burst_us.max(1000)) && (1000..=1_000_000).contains(&is.period_us));
            let (quota, period, burst) = (was.quota != is.quota, was.period_us != is.period_us, was.burst_us != is.burst_us);
            let files = if separate { u8::from(quota) + u8::from(period) } else { u8::from(quota || period) };
            prop_assert_eq!(files + u8::from(burst), 1);
            prop_assert!(is.limit() >= from.limit().min(to.limit()));
        }
    }

    #[test]
    fn a_change_stopped_at_any_write_restores_exactly(original in bandwidth(), from in bandwidth(), to in bandwidth(), separate: bool, capped: bool) {
        let ours: Vec<_> = [from].into_iter().chain(from.path_to(to, separate, capped)).map(setting).collect();
        for left in &ours {
            prop_assert_eq!(left.restored(setting(original), &ours), setting(original));
        }
    }

    #[test]
    fn someone_else_s_limit_survives_a_restore(original in bandwidth(), ours in bandwidth(), more in 1..1_000_000_u64) {
        let theirs = Bandwidth { quota: Quota::Micros(8_000_000 + more), ..ours };
        let left = setting(theirs).restored(setting(original), &[setting(ours)]).bandwidth;
        let is_round = (8_000_000 + more) * 100 % original.period_us == 0;
        prop_assert_eq!(left.quota, theirs.quota);
        prop_assert!(left.period_us == theirs.period_us || is_round && left.period_us == original.period_us);
    }
}
