//! Real servers on loopback, each in a cgroup of its own.

mod backend;
mod nginx;

pub use backend::Backend;
pub use nginx::Nginx;

use crate::{eventually, free_address, output, scratch};
use anyhow::{Context, Result};
use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tempfile::TempDir;
use trimtab_rig::Scratch;

pub const GRPC_PEER: &str = include_str!("../../fixtures/grpc_peer.py");
/// Debian's own, which has Debian's modules.
pub const PYTHON: &str = "/usr/bin/python3";

pub struct Server {
    pub scratch: Scratch,
    pub address: SocketAddr,
    pub folder: TempDir,
}

impl Server {
    pub fn prepare() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o777))?;
        Ok(Self { scratch: scratch()?, address: free_address()?, folder })
    }

    /// Runs a command line, in which `$PORT` and `$DIR` are set, and waits for it to listen.
    pub fn run(mut self, line: &str) -> Result<Self> {
        self.spawn(line)?;
        let log = self.path("log");
        let listens =
            eventually("the server to listen", || Ok(TcpStream::connect(self.address).is_ok()));
        listens.with_context(|| fs::read_to_string(log).unwrap_or_default()).map(|()| self)
    }

    pub fn spawn(&mut self, line: &str) -> Result<u32> {
        let (mut command, log) = (self.scratch.command("sh"), fs::File::create(self.path("log"))?);
        command
            .args(["-c", &format!("exec {line}")])
            .env("PORT", self.port())
            .env("DIR", self.folder.path());
        command
            .current_dir(self.folder.path())
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        Ok(self.scratch.spawn(&mut command)?.id())
    }

    pub fn port(&self) -> String {
        self.address.port().to_string()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn redis() -> Result<Self> {
        Self::prepare()?
            .run("redis-server --bind 127.0.0.1 --port $PORT --save '' --maxclients 15000")
    }

    pub fn memcached() -> Result<Self> {
        Self::prepare()?.run("memcached -u nobody -l 127.0.0.1 -p $PORT -t 2")
    }

    pub fn grpc() -> Result<Self> {
        let server = Self::prepare()?;
        fs::write(server.path("peer.py"), GRPC_PEER)?;
        server.run(&format!("{PYTHON} peer.py serve 127.0.0.1:$PORT"))
    }

    pub fn postgres() -> Result<Self> {
        let (server, as_user) =
            (Self::prepare()?, "setpriv --reuid postgres --regid postgres --clear-groups");
        let initdb =
            format!("{as_user} {} --no-sync -A trust data", postgres_program("initdb")?.display());
        output(Command::new("sh").args(["-c", &initdb]).current_dir(server.folder.path()))?;
        let server = server.run(&format!(
            "{as_user} {} -D data -h 127.0.0.1 -p $PORT -k $DIR -F",
            postgres_program("postgres")?.display()
        ))?;
        let mut ready = Command::new(postgres_program("pg_isready")?);
        ready.args(["-h", "127.0.0.1", "-p", &server.port()]);
        eventually("PostgreSQL to be ready", || Ok(output(&mut ready).is_ok())).map(|()| server)
    }

    pub fn mariadb() -> Result<Self> {
        let server = Self::prepare()?;
        let options =
            format!("--no-defaults --user=mysql --datadir={}", server.path("data").display());
        output(Command::new("mariadb-install-db").args(options.split(' ')).arg("--skip-test-db"))?;
        server.run(&format!("mariadbd {options} --skip-grant-tables --bind-address=127.0.0.1 --port=$PORT --socket=$DIR/socket --pid-file=$DIR/pid"))
    }
}

pub fn postgres_program(name: &str) -> Result<PathBuf> {
    let versions =
        fs::read_dir("/usr/lib/postgresql")?.flatten().map(|version| version.path().join("bin"));
    let complete = versions.filter(|bin| Path::exists(&bin.join("initdb"))).max();
    Ok(complete.context("PostgreSQL is not installed")?.join(name))
}
