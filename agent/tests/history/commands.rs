//! `explain`, `recommend` and `report`, through the binary.

use crate::{AWKWARD, DAY, contains, decision, json, printed, refused};
use tempfile::{TempDir, tempdir};
use trimtab::history::{Entry, Profile, Step, Store, Sums, now};
use trimtab_control::outlook::Outlook;
use trimtab_control::{Cores, Mode, Selector};

const ESCAPED: &str = r#""a\"b'; DROP TABLE samples;--</svg><script>x</script>\U0000000a\U0000001b[2J\U0000202e\U000000e9\\""#;

/// Each quarter of an hour it uses 0.2 cores, but for 30 s at 1 core, and has 100 MiB.
fn history(names: &[&str], seconds: i64, change: impl Fn(&mut Sums)) -> TempDir {
    let mut sums = Sums::steady(870.0, 87_000.0, Cores(0.2));
    sums.merge(&Sums::steady(30.0, 3000.0, Cores(1.0)));
    sums.latency.add(4000, sums.requests);
    (sums.memory_ms, sums.peak_working_set_kib) = (900_000, 100 << 10);
    (sums.judged_ms, sums.breaching_ms, sums.lowered_core_ms) = (900_000, 9000, 900_000);
    change(&mut sums);
    let (folder, now) = (tempdir().unwrap(), now());
    let mut store = Store::open(folder.path()).unwrap();
    let samples: Vec<_> = names.iter().map(|name| (*name, sums.clone())).collect();
    for at in (now - seconds..now).step_by(900) {
        store.add_samples(Step::QuarterHour, at, &samples).unwrap();
    }
    let outlook =
        Outlook { replicas_wanted: Some(2), replica_cores: Some(Cores(0.4)), ..Outlook::default() };
    let profile = |name: &&str| Profile {
        mode: Mode::Enforce,
        slo: Some("p99 < 20ms".into()),
        outlook: Some(outlook.clone()),
        ..Profile::named(name)
    };
    store.describe(now, &names.iter().map(profile).collect::<Vec<_>>()).unwrap();
    folder
}

#[test]
fn explain_tells_what_was_done_from_what_would_be_and_what_failed() {
    let folder = history(&["web"], 900, |_| {});
    let done = Entry { enforced: true, ..decision(now() - 60, "raise it") };
    let failed = Entry { failure: Some("it is read-only".into()), ..done.clone() };
    let entries = [decision(now() - 7200, "lower it"), done, failed].map(|entry| ("web", entry));
    Store::open(folder.path()).unwrap().add_entries(&entries).unwrap();
    let text = printed(folder.path(), &["explain", "web"]);
    contains(&text, "Would lower it, since it ran out of quota.");
    contains(&text, "Chose to raise it, since it ran out of quota.");
    contains(&text, "Tried to raise it, since it ran out of quota, and failed: it is read-only.");
    for (option, count) in [("-n1", 1), ("--since=1h", 2), ("--since=1 day", 3)] {
        let events = &json(folder.path(), &["explain", "web", option])["events"];
        assert_eq!(events.as_array().unwrap().len(), count, "{option}");
    }
}

#[test]
fn mistakes_are_named() {
    let folder = history(&["web", "db"], 900, |_| {});
    let refused = |arguments: &[&str]| refused(folder.path(), arguments);
    contains(&refused(&["explain", "wbe"]), "no service \"wbe\"; the nearest is \"web\"");
    for length in ["--since=7", "--since=1M", "--since=-1h", "--since=999d"] {
        contains(&refused(&["report", length]), "like 90m, 24h or 7d");
    }
    contains(&refused(&["report", "--out=no/such.html"]), "cannot write no/such.html");
    contains(&refused(&["recommend", "--format=systemd"]), "a drop-in is for one unit");
    contains(&refused(&["top"]), "top needs a terminal");
    let empty = tempdir().unwrap();
    contains(&crate::refused(empty.path(), &["report"]), "there is no history yet");
    assert_eq!(empty.path().read_dir().unwrap().count(), 0);
}

#[test]
fn recommend_covers_bursts_that_a_mean_would_hide() {
    let folder = history(&["web"], 2 * DAY, |_| {});
    let printed = |format| printed(folder.path(), &["recommend", "--format", format]);
    contains(&printed("table"), "web      1200m  115Mi   2 days   0.227  1.000  1.000  100 MiB");
    let settings = |text: String| {
        text.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join("\n")
    };
    assert_eq!(settings(printed("systemd")), "[Service]\nCPUWeight=1200\nMemoryLow=115M");
    let compose = "services:
  \"web\":
    deploy:
      resources:
        reservations:
          cpus: \"1.2\"
          memory: 115M";
    assert_eq!(settings(printed("compose")), compose);
    let container = "      containers:
        - name: \"web\"
          resources:
            requests:
              cpu: 1200m
              memory: 115Mi";
    assert!(settings(printed("kubernetes")).ends_with(container));
}

#[test]
fn recommend_gives_one_patch_for_all_the_pods_of_a_workload() {
    let names = ["shop/web-1/proxy", "shop/web-2/proxy"];
    let folder = history(&names, 2 * DAY, |_| {});
    let selector = Selector::Pod("shop/Deployment/web/initContainers/proxy".into());
    let profiles = names.map(|name| Profile { selector: selector.clone(), ..Profile::named(name) });
    Store::open(folder.path()).unwrap().describe(now(), &profiles).unwrap();
    let patches = printed(folder.path(), &["recommend", "--format=kubernetes"]);
    contains(&patches, "kind: Deployment\nmetadata:\n  namespace: \"shop\"\n  name: \"web\"\n");
    contains(&patches, "initContainers:\n        - name: \"proxy\"");
    assert_eq!(patches.matches("cpu: 1200m").count(), 1);
}

#[test]
fn recommend_declines_what_the_history_cannot_tell() {
    let advice = |folder: &TempDir| json(folder.path(), &["recommend"])["services"][0].clone();
    let thin = history(&["web"], 3600, |_| {});
    assert!(advice(&thin)["cpu_cores"].is_null() && advice(&thin)["memory_bytes"].is_null());
    contains(&refused(thin.path(), &["recommend", "--format=compose"]), "only 1 h of the 24 h");
    contains(&printed(thin.path(), &["recommend", "--min-history=1h"]), "1200m");
    let unused = history(&["web"], DAY, |sums| sums.requests = 1);
    assert_eq!(advice(&unused)["cpu_declined"], "only 96 of the 1000 requests needed");
    let starved = advice(&history(&["web"], DAY, |sums| sums.starved_ms = 90_000));
    contains(starved["cpu_declined"].as_str().unwrap(), "hid its need for 10.0% of the time");
    assert_eq!(starved["memory_bytes"], 115 << 20);
}

#[test]
fn a_report_counts_a_lowered_limit_apart_from_capacity_freed() {
    let folder = history(&["web"], DAY, |sums| sums.reused_core_ms = 225_000);
    let figures = json(folder.path(), &["report"]);
    assert_eq!(figures["capacity"]["lowered_core_hours"], 24.0);
    assert_eq!(figures["capacity"]["freed_core_hours"], 6.0);
    assert_eq!(figures["services"][0]["within_target"], 0.99);
    let page = std::fs::read_to_string(folder.path().join("trimtab-report.html")).unwrap();
    contains(&page, "6.00 core-hours, of the 24.0 core-hours by which its limit was lowered");
    contains(&page, "wants 2 replicas of 0.40 cores");
    assert_eq!(page.matches("<svg").count(), 4);
    assert!(["saved", "saving", "src=", "url(", "<link"].iter().all(|word| !page.contains(word)));
}

#[test]
fn a_name_stays_text_everywhere() {
    let folder = history(&[AWKWARD], DAY, |_| {});
    let printed = |arguments: &[&str]| printed(folder.path(), arguments);
    let shown = r#"a"b'; DROP TABLE samples;--</svg><script>x</script>\n\u{1b}[2J\u{202e}é\"#;
    contains(&printed(&["explain", AWKWARD]), shown);
    contains(&printed(&["recommend"]), shown);
    assert_eq!(json(folder.path(), &["explain", AWKWARD])["name"], AWKWARD);
    for command in ["recommend", "report"] {
        assert_eq!(json(folder.path(), &[command])["services"][0]["name"], AWKWARD);
    }
    for format in ["systemd", "compose", "kubernetes"] {
        let text = printed(&["recommend", "--format", format]);
        contains(&text, ESCAPED);
        // In a unit file, a backslash at the end would swallow the next line.
        assert!(!text.replace(ESCAPED, "").contains("DROP") && !text.contains("\\\n"), "{text}");
    }
    let page = std::fs::read_to_string(folder.path().join("trimtab-report.html")).unwrap();
    contains(&page, "a&quot;b'; DROP TABLE samples;--&lt;/svg&gt;&lt;script&gt;x");
    assert!(!page.contains("<script"));
}
