use proptest::prelude::*;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use trimtab::config::{Config, Mistake};

const EXAMPLE: &str = include_str!("../../configs/trimtab.toml");
const WEB: &str = "[[service]]\nname = \"web\"\ncgroup = \"/web\"\n";

fn parse(text: &str) -> Result<Config, Mistake> {
    Config::parse(Path::new("t.toml"), text)
}

fn understood(text: &str) -> Vec<String> {
    let services = parse(text).unwrap_or_else(|mistake| panic!("{mistake}")).services;
    services
        .iter()
        .map(|each| format!("{:?} {:?} {}", each.spec, each.target, each.place.line))
        .collect()
}

#[test]
fn the_example_loads_however_it_is_saved_and_with_its_options_on() {
    assert_eq!(
        understood(EXAMPLE),
        understood(&format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n")))
    );
    assert_eq!(understood(&EXAMPLE.replace("\n#: ", "\n")).len(), 2);
    assert!(understood("").is_empty());
}

#[test]
fn each_mistake_names_its_line_and_the_fix() {
    let cases = [
        ("mode = \"enforced\"", "4: mode: \"enforced\" is not known; did you mean \"enforce\"?"),
        ("mode = enforce", "4: |text and units go in double quotes"),
        ("cpu = { max = 500m }", "4: |text and units go in double quotes"),
        ("colour = 1", "4: unknown key \"colour\"; use one of: name, unit"),
        ("cpu = { min = 500, max = 2 }", "4: cpu: min (500.00 cores) is above max"),
        ("[metrics]\nlisten = \":9477\"", "5: listen: write an IP address and a port"),
        ("[metrics]\nlisen = 1", "5: unknown key \"lisen\"; did you mean \"listen\"?"),
        ("[cluster]", "4: cluster: it needs this node's address"),
        ("[cluster]\nlisten = \"192.0.2.1:1\"", "4: cluster: it needs a key; run `trimtab keygen"),
        (
            "[cluster]\nlisten = \"0.0.0.0:1\"\nkey_file = \"/k\"\nsize = 3",
            "5: listen: peers cannot reach that address",
        ),
        ("replicas = { max = 2, ready = \"/\" }", "4: ready: it needs the first replica's port"),
        ("replicas = { max = 2, port = 8001 }", "4: replicas: |needs one * where the port goes"),
        ("mode = “enforce”", "4: |retype its no-break spaces or curly quotes"),
        ("cpu = 2", "4: cpu: expected a table, like { max"),
        ("ports = [80,\n 70000]", "5: ports: a port is a number from 1 to 65535"),
        ("unit = \"a.service\"", "|unit|cgroup"),
        ("memory = { min = \"64m\" }", "4: min: \"64m\" is not a size; write one like \"64Mi\""),
        ("memory = { mni = \"64Mi\" }", "4: unknown key \"mni\"; did you mean \"min\"?"),
        ("exclude = { paths = [\"/a/*\"] }", "4: paths: write the start of a path"),
        ("exclude = { peers = [\"web\"] }", "4: peers: \"web\" is not an address"),
        ("cpu = { weight_at = \"/other\" }", "4: weight_at: name /web or a cgroup above it"),
        (
            "[[service]]\nname = \"b\"\ncgroup = \"/web/b\"",
            "6: cgroup: it overlaps that of \"web\" on line 3",
        ),
        (
            "[[service]]\nname = \"b\"\ncgroup = \"/sys/fs/cgroup/b\"",
            "6: cgroup: give the path alone; write \"/b\"",
        ),
        (
            "[[service]]\nname = \"b\"\ncgroup = \"/\"",
            "6: cgroup: name a cgroup from 1 to 16 levels",
        ),
        ("[[service]]\nname = \"b\"", "4: service: it needs "),
    ];
    for (more, expected) in cases {
        let said =
            parse(&format!("{WEB}{more}")).err().map_or_default(|mistake| mistake.to_string());
        assert!(
            format!("t.toml:{expected}").split('|').all(|part| said.contains(part)),
            "{more}: {said}"
        );
    }
}

proptest! {
    #[test]
    fn a_damaged_file_loads_or_is_refused_at_one_of_its_lines(at in 0..EXAMPLE.len(), cut in 0..20_usize, junk in ".{0,5}") {
        let all = EXAMPLE.replace("\n#: ", "\n   ");
        let text = format!("{}{junk}{}", &all[..at], all.get(at + cut..).unwrap_or_default());
        if let Err(mistake) = parse(&text) {
            prop_assert!((1..=text.split('\n').count()).contains(&mistake.place.line));
        }
    }
}

#[test]
fn each_spelling_of_a_quantity_means_the_same() {
    let same = |key: &str, spellings: &[&str]| {
        let read = |text: &&str| understood(&format!("{WEB}{}", key.replace('_', text)));
        assert!(spellings.iter().all(|text| read(text) == read(&spellings[0])), "{spellings:?}");
        parse(&format!("{WEB}{}", key.replace('_', spellings[0]))).map(|it| it.services[0].clone())
    };
    let timed = same("slo = \"p99 < _\"", &["20ms", "20 ms", "0.02s", "20000us"]);
    assert_eq!(timed.map(|it| it.spec.slo.map(|slo| slo.target.as_millis())), Ok(Some(20)));
    let bounded = same("cpu = { max = _ }", &["\"500m\"", "0.5", "\"0.5\"", "\"500 m\""]);
    assert_eq!(bounded.map(|it| it.spec.max.map(|cores| cores.0)), Ok(Some(0.5)));
    let floor = |spellings| {
        same("memory = { min = _ }", spellings).ok()?.spec.memory?.min.map(|bytes| bytes.0)
    };
    assert_eq!(floor(&["\"64Mi\"", "\"64 MiB\"", "67108864"]), Some(64 << 20));
    assert_eq!(floor(&["\"64M\"", "\"64 MB\"", "64_000_000"]), Some(64_000_000));
}

#[test]
fn conf_d_adds_services_in_order_and_its_mistakes_name_their_file() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let (main, extra) = (folder.path().join("t.toml"), folder.path().join("conf.d"));
    let named = |name| WEB.replace("web", name);
    fs::create_dir(&extra)?;
    fs::write(&main, format!("[[best_effort]]\ncgroup = \"/batch\"\n{WEB}"))?;
    fs::write(extra.join("2.toml"), named("b"))?;
    fs::write(extra.join("1.toml"), format!("\u{feff}{}", named("a").replace('\n', "\r\n")))?;
    [".3.toml", "3.toml~", "3.toml.dpkg-old"]
        .into_iter()
        .try_for_each(|name| fs::write(extra.join(name), "junk"))?;
    let names: Vec<_> = Config::load(&main)?.services.into_iter().map(|it| it.spec.name).collect();
    assert_eq!(names, ["web", "a", "b", "/batch"]);

    let refusal = || Config::load(&main).err().map_or_default(|it| it.to_string());
    for (text, expected) in [
        (named("a"), "2.toml:3: |on line 3 of |1.toml"),
        ("\n[[servise]]".into(), "2.toml:2: unknown key \"servise\"; did you mean \"service\"?"),
        ("[metrics]".into(), "2.toml:1: metrics: move it to |t.toml"),
    ] {
        fs::write(extra.join("2.toml"), text)?;
        assert!(expected.split('|').all(|part| refusal().contains(part)), "{}", refusal());
    }
    fs::set_permissions(&extra, PermissionsExt::from_mode(0o777))?;
    assert!(refusal().starts_with("others can add files"), "{}", refusal());
    Ok(())
}
