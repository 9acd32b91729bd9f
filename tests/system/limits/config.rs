//! The config, its drop-ins and the key file.

use super::{MIB, Odd, SMALL, capped, refuses};
use anyhow::Result;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use trimtab_cluster::Keys;
use trimtab_tests::{Agent, output};

fn check(agent: &Agent, words: &str) -> Result<()> {
    refuses(capped(SMALL)?.args(["check", "--config"]).arg(agent.config()), words)
}

fn services(numbers: std::ops::Range<usize>) -> String {
    numbers.map(|n| format!("[[service]]\nname = \"{n}\"\ncgroup = \"/absent/{n}\"\n")).collect()
}

fn cluster(key: &Path, more: &str) -> String {
    format!("[cluster]\nlisten = \"127.0.0.1:7946\"\nkey_file = {key:?}\n{more}\n")
}

#[test]
#[ignore = "needs root"]
fn a_config_past_any_limit_is_refused() -> Result<()> {
    let list = |item: &str, count| format!("[{}]", format!("{item},").repeat(count));
    let service = |more: &str| format!("{}{more}\n", services(0..1));
    let scaled = |more: &str| {
        format!(
            "[[service]]\nname = 'a'\nunit = 'a@*.service'\nreplicas = {{ max = 2, port = 80, {more} }}"
        )
    };
    let peers = |more: &str| cluster(Path::new("/key"), more);
    let link = r#"{ interface = "a", rate = "1Gbit" }"#;
    let cases = [
        (services(0..1001), "there are 1001, and the most is 1000"),
        (format!("link = {}", list(link, 17)), "the most is 16"),
        (service(&format!("ports = {}", list("80", 17))), "the most is 16"),
        (service(&format!("calls = {}", list("'db'", 33))), "the most is 32"),
        (service(&format!("exclude.paths = {}", list("'/a'", 9))), "the most is 8"),
        (service(&format!("exclude.peers = {}", list("'::1'", 9))), "the most is 8"),
        (service(&format!("exclude.paths = ['/{}']", "a".repeat(32))), "up to 32 bytes"),
        (services(0..1).replace("\"0\"", &format!("'{}'", "n".repeat(129))), "1 to 128 bytes"),
        (services(0..1).replace("/absent", &"/a".repeat(16)), "1 to 16 levels"),
        (service("slo = 'p99 < 61s'"), "from 10us to 60s"),
        (service("cpu.max = 4097"), "to 4096 cores"),
        (service("memory.max = '65Ti'"), "to 64Ti"),
        (service("bandwidth.max = '1Tbit'"), "to 800Gbit"),
        (service("replicas.max = 10001"), "from 1 to 10000"),
        (service("replicas = { max = 2, port = 80, per_node = 33 }"), "from 0 to 32"),
        (scaled(&format!("start = {}", list("'a'", 65))), "the most is 64"),
        (scaled("start_timeout = '3601s'"), r#"from "1s" to "3600s""#),
        (scaled("drain_timeout = '999ms'"), r#"from "1s" to "3600s""#),
        (peers("size = 5001"), "from 1 to 5000"),
        (peers(&format!("size = 3\nseeds = {}", list("'127.0.0.1:1'", 65))), "the most is 64"),
        (service(&format!("{} = 1", "k".repeat(MIB - 200))), "use one of: name"),
        (service(&format!("slo = '{}'", "é".repeat(MIB / 4))), "is not a target"),
        (format!("a = {}", "[".repeat(MIB / 2)), "trimtab.toml:2: "),
        ("#".repeat(MIB), "limit of 1 MiB"),
    ];
    cases.iter().try_for_each(|(text, words)| check(&Agent::prepare(text)?, words))?;
    let agent = Agent::prepare("")?;
    fs::write(agent.config(), format!("state_dir = '/{}'", "s".repeat(90)))?;
    check(&agent, "up to 90 bytes")?;
    for odd in Odd::ALL {
        odd.put(&agent.config())?;
        check(&agent, odd.words("limit of 1 MiB"))?;
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_config_may_come_down_a_pipe() -> Result<()> {
    let (agent, mut shell) = (Agent::prepare("")?, std::process::Command::new("sh"));
    shell.args(["-c", r#"(sleep 1.2; cat "$1") | "$0" check --config /dev/stdin"#]);
    output(shell.arg(trimtab_tests::built("trimtab")?).arg(agent.config())).map(drop)
}

#[test]
#[ignore = "needs root"]
fn drop_ins_past_any_limit_are_refused() -> Result<()> {
    let agent = Agent::prepare(&services(0..600))?;
    let folder = agent.config().with_file_name("conf.d");
    fs::create_dir(&folder)?;
    fs::write(folder.join("a.toml"), services(600..1001))?;
    check(&agent, "a.toml:1201: service: the most is 1000, in all files")?;
    Odd::Endless.put(&folder.join("a.toml"))?;
    check(&agent, "limit of 1 MiB")?;
    (0..1000).try_for_each(|n| fs::write(folder.join(format!("{n}.toml")), ""))?;
    check(&agent, "limit of 1000 files")
}

#[test]
#[ignore = "needs root"]
fn a_key_file_past_any_limit_is_refused() -> Result<()> {
    let agent = Agent::prepare("")?;
    let key = agent.config().with_file_name("key");
    agent.configure(&cluster(&key, "size = 1"))?;
    fs::write(&key, format!("{}\n", Keys::encode(&[7; 32])).repeat(5))?;
    fs::set_permissions(&key, Permissions::from_mode(0o600))?;
    check(&agent, "over 4 keys")?;
    Odd::ALL.iter().try_for_each(|odd| odd.put(&key).and_then(|()| check(&agent, "4096 bytes")))
}
