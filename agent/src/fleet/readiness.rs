//! Whether each replica is ready.
//!
//! Once it is, only a refused connection says otherwise. To take out a replica that is merely slow
//! would pass its load to the others, and so bring them down in turn.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

const PATIENCE: Duration = Duration::from_secs(2);
/// Between checks of a replica that is not ready, and of one that is.
const PACES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
/// A proxy, such as Docker's for a published port, accepts a connection before the replica listens,
/// and closes it within this time.
const TURNED_AWAY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Readiness {
    /// Each has a task, which ends when this is dropped. It is `None` until its first answer.
    checks: BTreeMap<u16, watch::Receiver<Option<bool>>>,
    /// The address and the path that they use.
    of: Option<(IpAddr, Option<String>)>,
    settled: bool,
}

impl Readiness {
    /// Those of `ports` that are ready. It is `None` until those that run at first have all been
    /// tried, so that a restart of the agent takes no replica out.
    pub fn check(&mut self, host: IpAddr, ports: &[u16], path: Option<&str>) -> Option<Vec<u16>> {
        let of = Some((host, path.map(String::from)));
        if self.of != of {
            *self = Self { of, ..Self::default() };
        }
        self.checks.retain(|port, _| ports.contains(port));
        for port in ports {
            self.checks.entry(*port).or_insert_with(|| {
                let (tell, check) = watch::channel(None);
                tokio::spawn(follow(
                    (host, *port).into(),
                    path.map(String::from),
                    !self.settled,
                    tell,
                ));
                check
            });
        }
        self.settled |= self.checks.values().all(|check| check.borrow().is_some());
        let ready = self.checks.iter().filter(|(_, check)| *check.borrow() == Some(true));
        self.settled.then(|| ready.map(|(port, _)| *port).collect())
    }
}

/// One that is `adopted` may well be serving, so its first answer may be slow too.
async fn follow(
    address: SocketAddr,
    path: Option<String>,
    mut adopted: bool,
    tell: watch::Sender<Option<bool>>,
) {
    let mut ready = false;
    while !tell.is_closed() {
        ready = match timeout(PATIENCE, ask(address, path.as_deref(), ready)).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => false,
            _ => ready || adopted,
        };
        adopted = false;
        tell.send_replace(Some(ready));
        sleep(PACES[usize::from(ready)]).await;
    }
}

async fn ask(address: SocketAddr, path: Option<&str>, was_ready: bool) -> io::Result<bool> {
    let mut stream = TcpStream::connect(address).await?;
    if was_ready {
        return Ok(true);
    }
    let Some(path) = path else {
        let said = timeout(TURNED_AWAY, stream.read(&mut [0; 1024])).await;
        return Ok(!matches!(said, Ok(Ok(0) | Err(_))));
    };
    let request = format!("GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).await?;
    // To close with a reply unread would be a reset, which counts against the service as an abort.
    let mut reply = Vec::new();
    let mut limited = stream.take(1 << 16);
    while reply.len() < "HTTP/1.1 200".len() && limited.read_buf(&mut reply).await? > 0 {}
    timeout(PACES[0], limited.read_to_end(&mut reply)).await.ok();
    Ok(reply.starts_with(b"HTTP/") && matches!(reply.get(9), Some(b'2' | b'3')))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::Ipv4Addr;
    use tokio::net::TcpListener;

    const HOST: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

    /// It takes connections, and answers none.
    async fn silent() -> io::Result<(u16, TcpListener)> {
        let listener = TcpListener::bind((HOST, 0)).await?;
        Ok((listener.local_addr()?.port(), listener))
    }

    async fn settle(readiness: &mut Readiness, ports: &[u16], path: Option<&str>) -> Vec<u16> {
        loop {
            readiness.check(HOST, ports, path);
            if readiness.checks.values().all(|check| check.borrow().is_some()) {
                return readiness.check(HOST, ports, path).unwrap_or_default();
            }
            sleep(PACES[0]).await;
        }
    }

    #[tokio::test]
    async fn a_proxy_with_nothing_behind_it_is_not_ready() -> io::Result<()> {
        let ((open, _server), (closing, proxy)) = (silent().await?, silent().await?);
        tokio::spawn(async move { while proxy.accept().await.is_ok() {} });
        assert_eq!(settle(&mut Readiness::default(), &[open, closing], None).await, [open]);
        Ok(())
    }

    #[tokio::test]
    async fn a_slow_first_answer_keeps_an_adopted_replica_in_and_a_new_one_out() -> io::Result<()> {
        let ((adopted, _first), (new, _second)) = (silent().await?, silent().await?);
        let mut readiness = Readiness::default();
        assert_eq!(settle(&mut readiness, &[adopted], Some("/")).await, [adopted]);
        assert_eq!(settle(&mut readiness, &[adopted, new], Some("/")).await, [adopted]);
        Ok(())
    }
}
