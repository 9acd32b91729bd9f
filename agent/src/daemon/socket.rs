//! The control socket in the state folder. A request is one line, and the reply is the status
//! or an error.

use super::Status;
use anyhow::{Context, Result, bail, ensure};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Semaphore, mpsc, oneshot};

const NAME: &str = "control.sock";
const TIMEOUT: Duration = Duration::from_secs(5);
/// Room for every service by name.
const MAX_REQUEST_BYTES: u64 = 1 << 20;
/// For root, and as many again for others, who so cannot crowd root out.
const MAX_CONNECTIONS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    Status,
    /// The status with the cluster's members, who are asked for their news.
    Peers,
    /// Puts the originals back, and keeps them until a reload.
    Restore,
    Reload,
    /// No names means every service.
    Pause(Vec<String>),
    Resume(Vec<String>),
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Refusal {
    error: String,
}

pub type Reply = oneshot::Sender<Result<Status>>;
type Asked = (Request, Reply);

pub struct Server {
    path: PathBuf,
    pub requests: mpsc::Receiver<Asked>,
}

impl Server {
    /// The caller holds the state folder's lock, so a socket that is there is a dead agent's.
    pub fn bind(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join(NAME);
        std::fs::remove_file(&path).ok();
        let listener = UnixListener::bind(&path)
            .with_context(|| format!("cannot listen on {}", path.display()))?;
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600))?;
        let (sender, requests) = mpsc::channel(8);
        tokio::spawn(accept(listener, sender));
        Ok(Self { path, requests })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        std::fs::remove_file(&self.path).ok();
    }
}

async fn accept(listener: UnixListener, agent: mpsc::Sender<Asked>) {
    let places = [(); 2].map(|()| Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(TIMEOUT / 50).await;
            continue;
        };
        let trusted = stream.peer_cred().is_ok_and(|peer| super::is_trusted(peer.uid()));
        if let Ok(place) = Arc::clone(&places[usize::from(trusted)]).try_acquire_owned() {
            let answered = tokio::time::timeout(TIMEOUT, answer(stream, trusted, agent.clone()));
            tokio::spawn(async move { (answered.await, drop(place)) });
        } else if let Ok(stream) = stream.into_std() {
            let error = format!("the agent is at its limit of {MAX_CONNECTIONS} connections");
            serde_json::to_writer(stream, &Refusal { error }).ok();
        }
    }
}

async fn answer(mut stream: UnixStream, trusted: bool, agent: mpsc::Sender<Asked>) -> Result<()> {
    let reply = match forward(&mut stream, trusted, agent).await {
        Ok(status) => serde_json::to_vec(&status),
        Err(error) => serde_json::to_vec(&Refusal { error: format!("{error:#}") }),
    };
    Ok(stream.write_all(&reply?).await?)
}

async fn forward(
    stream: &mut UnixStream,
    trusted: bool,
    agent: mpsc::Sender<Asked>,
) -> Result<Status> {
    let mut line = String::new();
    BufReader::new(stream.take(MAX_REQUEST_BYTES)).read_line(&mut line).await?;
    ensure!((line.len() as u64) < MAX_REQUEST_BYTES, "the request is over the limit of 1 MiB");
    let request = serde_json::from_str(&line).context("the agent does not know that request")?;
    // The socket's mode keeps others out, but an operator may widen it to let them see the status.
    let looks = matches!(request, Request::Status | Request::Peers);
    ensure!(looks || trusted, "only root may change anything");
    let (reply, status) = oneshot::channel();
    agent.send((request, reply)).await?;
    status.await?
}

/// Like [`ask`], for what only a running agent can do.
pub fn demand(state_dir: &Path, request: Request) -> Result<Status> {
    ask(state_dir, request)?.with_context(|| {
        let start = "start one with `systemctl start trimtab` or `trimtab run`";
        format!("no agent is running in {}; {start}", state_dir.display())
    })
}

/// `None` if no agent is running.
pub fn ask(state_dir: &Path, request: Request) -> Result<Option<Status>> {
    let path = state_dir.join(NAME);
    let mut stream = match std::os::unix::net::UnixStream::connect(&path) {
        Err(error)
            if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) =>
        {
            return Ok(None);
        }
        stream => {
            stream.with_context(|| format!("cannot reach {}; run this as root", path.display()))?
        }
    };
    stream.set_read_timeout(Some(TIMEOUT))?;
    // An agent that refuses hangs up without reading, so its answer may come with either error.
    let sent = writeln!(stream, "{}", serde_json::to_string(&request)?);
    let mut reply = Vec::new();
    let read = stream.read_to_end(&mut reply);
    if reply.is_empty() {
        sent.and(read).context("the agent did not answer")?;
    }
    serde_json::from_slice(&reply).or_else(|error| match serde_json::from_slice(&reply) {
        Ok(Refusal { error }) => bail!(error),
        Err(_) => {
            Err(error).context("the agent did not answer; if it is an older version, restart it")
        }
    })
}
