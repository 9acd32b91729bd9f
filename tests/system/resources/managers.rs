//! What is made of a manager's answers, and of its silence.

use anyhow::Result;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use trimtab::config::Config;
use trimtab::daemon::roster::Roster;
use trimtab_tests::*;
use trimtab_workloads::{Error, Instance};

/// What `check` says of the container `web`, from an engine that lists it and then says this of it.
fn check(status: u16, inspected: String) -> Result<String> {
    let agent = Agent::prepare("[[service]]\nname = \"web\"\ncontainer = \"web\"")?;
    let socket = agent.config().with_file_name("engine.sock");
    let listener = UnixListener::bind(&socket)?;
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take(3) {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = match head {
                _ if head.contains("/version") => (200, r#"{"ApiVersion": "1.45"}"#),
                _ if head.contains("/containers/json") => {
                    (200, r#"[{"Id": "c0ffee", "Names": ["/web"]}]"#)
                }
                _ => (status, inspected.as_str()),
            };
            let length = body.len();
            write!(stream, "HTTP/1.1 {status} \r\nContent-Length: {length}\r\n\r\n{body}").ok();
        }
    });
    output(agent.command("check")?.env("DOCKER_HOST", format!("unix://{}", socket.display())))
}

#[test]
#[ignore = "needs root"]
fn a_container_that_is_listed_is_not_taken_to_run_until_it_has_a_process() -> Result<()> {
    let state = |pid: u32| format!(r#"{{"State": {{"Pid": {pid}}}}}"#);
    let cases = [
        (200, state(0), "no running container matches web"),
        (404, r#"{"message": "no such container"}"#.into(), "no running container matches web"),
        (500, r#"{"message": "it broke"}"#.into(), "the container engine: "),
        (200, state(std::process::id()), "cannot be seen from here"),
    ];
    for (status, inspected, words) in cases {
        let said = check(status, inspected)?;
        assert!(said.contains(words), "{said}");
    }
    Ok(())
}

#[test]
#[ignore = "a system test"]
fn a_manager_s_outage_is_not_taken_for_no_replicas() -> Result<()> {
    let agent = Agent::prepare("[[service]]\nname = \"web\"\nunit = \"web@*.service\"")?;
    let (service, mut roster) =
        (Config::load(&agent.config())?.services.remove(0), Roster::default());
    roster.services.push(service.clone());
    let answers = [
        (Err(Error::Silent), None),
        (Ok(vec![Instance::of_cgroup("/web")]), Some(1)),
        (Err(Error::Silent), Some(1)),
        (Err(Error::NoUnitMatches("web@*.service".into())), Some(0)),
    ];
    for (answer, count) in answers {
        roster.learn([(service.target.selector.clone(), answer)].into());
        assert_eq!(roster.running(&service).map(<[_]>::len), count);
    }
    Ok(())
}
