//! What a running agent is sent, and what it finds in its state folder.

use super::{MIB, Odd, SMALL, capped, refuses};
use crate::EASY;
use anyhow::Result;
use flate2::{Compression, write::GzEncoder};
use std::fs::{self, DirBuilder};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::process::Command;
use trimtab_rig::Scratch;
use trimtab_tests::*;

/// Starts the agent, with little more memory than it has by then.
fn launch(agent: &mut Agent) -> Result<()> {
    agent.launch()?;
    let (pid, data) = (format!("--pid={}", agent.pid()?), format!("--data={}", 2 * SMALL * MIB));
    output(Command::new("prlimit").args([pid, data])).map(drop)
}

fn command(agent: &Agent, name: &str) -> Result<Command> {
    let mut command = capped(SMALL)?;
    command.args([name, "--config"]).arg(agent.config());
    Ok(command)
}

fn make_folder(agent: &Agent, name: &str) -> Result<()> {
    Ok(DirBuilder::new().recursive(true).mode(0o700).create(agent.state_dir().join(name))?)
}

/// What comes back. A server that refuses hangs up early, so errors are to be expected.
fn send(mut stream: impl Read + Write, bytes: &[u8]) -> String {
    let mut reply = Vec::new();
    stream.write_all(bytes).ok();
    stream.read_to_end(&mut reply).ok();
    String::from_utf8_lossy_owned(reply)
}

#[test]
#[ignore = "needs root"]
fn the_control_socket_refuses_a_huge_request_and_a_crowd() -> Result<()> {
    let mut agent = Agent::prepare("")?;
    launch(&mut agent)?;
    let connect = || UnixStream::connect(agent.state_dir().join("control.sock"));
    let reply = send(connect()?, &vec![b' '; 4 * MIB]);
    assert!(reply.contains("limit of 1 MiB"), "{reply}");
    // On a busy machine the crowd's time may run out before the command asks.
    eventually("a refusal", || {
        let _crowd: Vec<_> = (0..64).map(|_| connect()).collect::<Result<_, _>>()?;
        Ok(refuses(&mut command(&agent, "status")?, "limit of 64 connections").is_ok())
    })?;
    eventually("an answer", || Ok(agent.status().is_ok()))
}

#[test]
#[ignore = "needs root"]
fn the_metrics_port_refuses_a_huge_head_and_a_crowd() -> Result<()> {
    let address = free_address()?;
    let mut agent = Agent::prepare(&format!("[metrics]\nlisten = \"{address}\"\n"))?;
    launch(&mut agent)?;
    let get = |filler: usize| -> Result<String> {
        let request = format!("GET /healthz HTTP/1.1\r\nA: {}\r\n\r\n", "a".repeat(filler));
        Ok(send(TcpStream::connect(address)?, request.as_bytes()))
    };
    let reply = get(40 << 10)?;
    assert!(reply.starts_with("HTTP/1.1 431"), "{reply}");
    let crowd: Vec<_> = (0..129).map(|_| TcpStream::connect(address)).collect::<Result<_, _>>()?;
    assert_eq!(get(1)?, "");
    agent.status()?;
    drop(crowd);
    eventually("an answer", || Ok(get(1)?.ends_with("ok\n")))
}

#[test]
#[ignore = "needs root"]
fn a_reload_past_a_limit_is_refused_and_the_agent_goes_on() -> Result<()> {
    let mut agent = Agent::prepare("")?;
    launch(&mut agent)?;
    let reload = |words| {
        refuses(capped(SMALL)?.args(["reload", "--state-dir"]).arg(agent.state_dir()), words)
    };
    let table = |n| format!("[[best_effort]]\ncgroup = \"/absent/{n}\"\nmode = \"observe\"\n");
    agent.configure(&String::from_iter((0..1000).map(table)))?;
    reload("need a restart")?;
    for odd in Odd::ALL {
        odd.put(&agent.config())?;
        reload(odd.words("limit of 1 MiB"))?;
    }
    agent.status().map(drop)
}

#[test]
#[ignore = "needs root"]
fn a_restore_refuses_an_entry_past_the_limit() -> Result<()> {
    let agent = Agent::prepare("")?;
    make_folder(&agent, "journal")?;
    for odd in Odd::ALL {
        // No cgroup has this id.
        odd.put(&agent.state_dir().join("journal/0.json"))?;
        refuses(&mut command(&agent, "restore")?, odd.words("limit of 1 MiB"))?;
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn an_agent_runs_though_its_pauses_and_its_model_are_past_their_limits() -> Result<()> {
    let (scratch, _) = built_in(scratch()?)?;
    let mut agent = Agent::prepare(&service(&scratch, EASY, ""))?;
    make_folder(&agent, "models")?;
    let mut model = GzEncoder::new(b"trimtab-model 1\n".to_vec(), Compression::fast());
    model.write_all(&vec![b' '; 8 * MIB])?;
    fs::write(agent.model_file(&scratch.name), model.finish()?)?;
    Odd::Huge.put(&agent.state_dir().join("pauses.json"))?;
    launch(&mut agent)?;
    assert!(agent.log().contains("limit of 1 MiB; every service is paused"), "{}", agent.log());
    output(&mut agent.command("resume")?)?;
    eventually("the model to be set aside", || Ok(agent.log().contains("limit of 4 MiB")))
}

#[test]
#[ignore = "needs root"]
fn a_service_with_too_many_cgroups_is_refused_until_some_go() -> Result<()> {
    let (parent, (other, _)) = (scratch()?, built_in(scratch()?)?);
    let below = (0..trimtab_abi::MAX_CGROUPS).map(|_| Scratch::below(&parent.name, &parent.folder));
    let mut below = below.collect::<Result<Vec<_>, _>>()?;
    let mut agent = Agent::prepare(&(service(&parent, EASY, "") + &service(&other, EASY, "")))?;
    launch(&mut agent)?;
    let refused = || -> Result<Vec<String>> {
        let reports = agent.status()?.services.into_iter();
        Ok(reports.filter(|it| it.reason.contains("limit of 16384")).map(|it| it.name).collect())
    };
    eventually("a refusal of that one alone", || Ok(refused()? == [parent.name.as_str()]))?;
    below.truncate(10);
    eventually("it to be watched", || Ok(refused()?.is_empty()))
}
