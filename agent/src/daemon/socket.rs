//! The control socket in the state folder. A request is one line, and the reply is the status.

use super::Status;
use anyhow::{Context, Result};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};

const NAME: &str = "control.sock";
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    Status,
    /// Puts the originals back, and keeps them until a reload.
    Restore,
}

type Asked = (Request, oneshot::Sender<Status>);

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
        tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => drop(tokio::spawn(tokio::time::timeout(
                        TIMEOUT,
                        answer(stream, sender.clone()),
                    ))),
                    Err(_) => tokio::time::sleep(TIMEOUT / 50).await,
                }
            }
        });
        Ok(Self { path, requests })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        std::fs::remove_file(&self.path).ok();
    }
}

async fn answer(mut stream: UnixStream, agent: mpsc::Sender<Asked>) -> Result<()> {
    let mut line = String::new();
    BufReader::new((&mut stream).take(256)).read_line(&mut line).await?;
    let (reply, status) = oneshot::channel();
    agent.send((serde_json::from_str(&line)?, reply)).await?;
    Ok(stream.write_all(&serde_json::to_vec(&status.await?)?).await?)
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
    writeln!(stream, "{}", serde_json::to_string(&request)?)?;
    serde_json::from_reader(io::BufReader::new(stream)).context("the agent did not answer")
}
