//! Text that operators write: units and targets, the config, a pod's annotation and the key file.

use std::path::Path;
use trimtab::config::{Annotation, Config, Service};
use trimtab_cluster::Keys;
use trimtab_control::{Bandwidth, BitRate, Bytes, Cores, Quota, Slo, parse_duration};

pub fn run(input: &[u8]) -> bool {
    let text = &*String::from_utf8_lossy(input);
    let understood = [
        text.parse().map(check_cores).is_ok(),
        text.parse().map(check_target).is_ok(),
        text.parse().map(|it: Bytes| assert!(it.0 >= 1_000_000, "{it}")).is_ok(),
        text.parse().map(|it: BitRate| assert!(it.0 >= 64_000, "{it}")).is_ok(),
        parse_duration(text).is_ok(),
        Keys::parse(text).is_ok(),
        Annotation::parse(text).map(|it| check_service(&it.service)).is_ok(),
        config(text),
    ];
    understood.contains(&true)
}

fn config(text: &str) -> bool {
    let config = Config::parse(Path::new("trimtab.toml"), text);
    match &config {
        Ok(config) => config.services.iter().for_each(check_service),
        Err(mistake) => {
            assert!((1..=text.split('\n').count()).contains(&mistake.place.line), "{mistake}");
        }
    }
    config.is_ok()
}

fn check_service(service: &Service) {
    let spec = &service.spec;
    spec.min.into_iter().chain(spec.max).for_each(check_cores);
    spec.slo.into_iter().for_each(check_target);
    assert!(spec.min.zip(spec.max).is_none_or(|(min, max)| min <= max));
    assert!(spec.replicas.is_none_or(|it| (1..=it.max).contains(&it.min)));
    let mut cgroups =
        service.target.cgroup().into_iter().chain(service.target.weight_at.as_deref());
    assert!(cgroups.all(|path| path.split('/').all(|part| part != "..")), "it leaves the tree");
}

/// The kernel takes the limit that it becomes.
fn check_cores(cores: Cores) {
    let limit = Bandwidth::new(cores, Bandwidth::UNLIMITED.period(), Default::default());
    assert!(limit.quota >= Quota::Micros(1000) && limit.period_us <= 1_000_000, "{cores}");
}

/// Peers are told a target as text.
fn check_target(slo: Slo) {
    assert_eq!(slo.to_string().parse(), Ok(slo));
}

pub fn seeds() -> Vec<Vec<u8>> {
    let units = ["500m", "0.5", "p99.9 <= 20 ms", "mean<50µs", "64MiB", "1.5Gbit/s", "0.02s"];
    let files = [include_str!("../seeds/config.toml"), include_str!("../seeds/annotation.toml")];
    let example = include_str!("../../configs/trimtab.toml").replace("#: ", "");
    let texts = units.into_iter().chain(files).map(String::from);
    texts.chain([example, Keys::encode(&[7; 32])]).map(Vec::from).collect()
}
