//! What is made of a manager's answers, and of its silence.

use anyhow::Result;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use trimtab::config::Config;
use trimtab::daemon::roster::Roster;
use trimtab_tests::*;
use trimtab_workloads::{Error, Instance};

const WEB: &str = "[[service]]\nname = \"web\"\ncontainer = \"web\"";

/// An engine that lists the container `web` and then says this of it, and whose events end at
/// once. The result counts its calls, and ends it at the next once it is dropped.
fn engine(socket: &Path, status: u16, inspected: String) -> Result<Arc<AtomicU32>> {
    let (listener, calls) = (UnixListener::bind(socket)?, Arc::new(AtomicU32::new(0)));
    let counted = Arc::downgrade(&calls);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let Some(calls) = counted.upgrade() else { return };
            calls.fetch_add(1, Ordering::Relaxed);
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = match head {
                _ if head.contains("/version") => (200, r#"{"ApiVersion": "1.45"}"#),
                _ if head.contains("/events") => (200, ""),
                _ if head.contains("/containers/json") => {
                    (200, r#"[{"Id": "c0ffee", "Names": ["/web"]}]"#)
                }
                _ => (status, inspected.as_str()),
            };
            let length = body.len();
            write!(stream, "HTTP/1.1 {status} \r\nContent-Length: {length}\r\n\r\n{body}").ok();
        }
    });
    Ok(calls)
}

fn check(status: u16, inspected: String) -> Result<String> {
    let agent = Agent::prepare(WEB)?;
    let socket = agent.config().with_file_name("engine.sock");
    let _engine = engine(&socket, status, inspected)?;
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

mod long {
    use super::*;
    use std::fs;
    use std::sync::Mutex;
    use trimtab_tests::servers::Server;
    use zbus::OwnedObjectPath;

    type Text = &'static str;
    type Unit = (Text, Text, Text, Text, Text, Text, OwnedObjectPath, u32, Text, OwnedObjectPath);

    /// Stands in for systemd, with the state and the job of `docker.service`.
    struct Manager(Arc<Mutex<(Text, Text)>>);

    #[zbus::interface(name = "org.freedesktop.systemd1.Manager")]
    impl Manager {
        fn list_units_by_names(&self, _names: Vec<String>) -> Vec<Unit> {
            let root = OwnedObjectPath::default;
            let unit = |(state, job)| ("", "", "loaded", state, "", "", root(), 0, job, root());
            [("active", "")].into_iter().chain(self.0.lock().map(|it| *it)).map(unit).collect()
        }
    }

    #[test]
    #[ignore = "needs root"]
    fn docker_s_socket_is_left_alone_while_a_call_would_start_it() -> Result<()> {
        // Under a /run of its own, the usual sockets are this test's.
        let _run = SmallDisk::mount("/run".into(), "1m")?;
        ["/run/systemd/system", "/run/dbus"].into_iter().try_for_each(fs::create_dir_all)?;
        let (mut bus, address) = (Server::prepare()?, "unix:path=/run/dbus/system_bus_socket");
        bus.spawn(&format!("dbus-daemon --session --nofork --print-address --address={address}"))?;
        eventually("the bus", || Ok(fs::read_to_string(bus.path("log"))?.contains(address)))?;
        let state = Arc::new(Mutex::new(("active", "")));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let served = zbus::connection::Builder::address(address)
            .name("org.freedesktop.systemd1")
            .serve_at("/org/freedesktop/systemd1", Manager(Arc::clone(&state)));
        let _systemd = runtime.block_on(served.build())?;
        let (_alive, dropped) = tokio::sync::oneshot::channel::<()>();
        std::thread::spawn(move || runtime.block_on(dropped));

        let calls = engine("/run/docker.sock".as_ref(), 404, "{}".into())?;
        let agent = Agent::start(WEB)?;
        let (living, stale) = (std::process::id().to_string(), u32::MAX.to_string());
        let cases = [
            (("active", "stop"), &living, false),
            (("deactivating", ""), &living, false),
            (("failed", ""), &stale, false),
            (("inactive", ""), &stale, false),
            (("inactive", ""), &living, true),
            (("active", ""), &living, true),
        ];
        for (now, pid, called) in cases {
            fs::write("/run/docker.pid", pid)?;
            state.lock().into_iter().for_each(|mut state| *state = now);
            pause(0.5);
            calls.store(0, Ordering::Relaxed);
            output(&mut agent.command("check")?)?;
            // The agent looks again every 2 s.
            pause(2.5);
            assert_eq!(calls.load(Ordering::Relaxed) > 0, called, "{now:?}");
        }
        Ok(())
    }
}
