//! Debian's HAProxy, in front of a [`Lab`].

use super::Lab;
use crate::{eventually, scratch};
use anyhow::Result;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use trimtab_rig::Scratch;

/// Its port on the hub's loopback.
pub const FRONT: u16 = 8000;

pub struct Haproxy {
    socket: PathBuf,
    _home: Scratch,
}

impl Haproxy {
    /// The lab's first node is to keep it up to date. It retries nothing, so it hides no failure.
    pub fn start(lab: &mut Lab, balance: &str) -> Result<Self> {
        let (socket, file, mut home) =
            (lab.path("admin.sock"), lab.path("haproxy.cfg"), scratch()?);
        let lines = [
            "global\n maxconn 2000\n nbthread 1",
            &format!(" stats socket {} level admin", socket.display()),
            &format!(" server-state-file {}", lab.path("haproxy.state").display()),
            "defaults\n mode http\n retries 0",
            " timeout connect 60s\n timeout client 600s\n timeout server 60s",
            &format!("listen web\n bind 127.0.0.1:{FRONT}\n balance {balance}"),
            " load-server-state-from-file global",
            " server-template trimtab 16 unset.invalid:1 init-addr last,0.0.0.0 check disabled\n",
        ];
        std::fs::write(&file, lines.join("\n"))?;
        let mut command = home.command("nsenter");
        command.arg(format!("--net={}", lab.hub.path())).args(["haproxy", "-q", "-db", "-f"]);
        home.spawn(command.arg(file))?;
        eventually("HAProxy to start", || Ok(socket.exists()))?;
        lab.nodes[0].replicas +=
            &format!("haproxy = {{ socket = {socket:?}, backend = \"web\" }}\n");
        Ok(Self { socket, _home: home })
    }

    pub fn ask(&self, command: &str) -> Result<String> {
        let (mut stream, mut reply) = (UnixStream::connect(&self.socket)?, String::new());
        writeln!(stream, "{command}")?;
        stream.read_to_string(&mut reply)?;
        Ok(reply)
    }

    /// The servers that it sends requests to.
    pub fn serving(&self) -> Result<usize> {
        let is_up = |line: &&str| line.starts_with("web,trimtab") && line.contains(",UP");
        Ok(self.ask("show stat")?.lines().filter(is_up).count())
    }
}
