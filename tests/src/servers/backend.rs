//! An application for nginx to stand in front of. Its paths are `/KIND/MILLISECONDS`.

use crate::{PATIENCE, ms};
use anyhow::Result;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread::{sleep, spawn};

const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n";

pub struct Backend {
    pub address: SocketAddr,
    alive: Option<Arc<()>>,
}

impl Backend {
    pub fn start() -> Result<Self> {
        let (listener, alive) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, Arc::new(()));
        let (address, wanted) = (listener.local_addr()?, Arc::downgrade(&alive));
        spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| wanted.strong_count() > 0) {
                spawn(move || converse(&stream));
            }
        });
        Ok(Self { address, alive: Some(alive) })
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.alive = None;
        TcpStream::connect(self.address).ok();
    }
}

fn converse(mut stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    loop {
        let head: Vec<String> = (&mut reader)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let Some(request) = head.first() else { return Ok(()) };
        let length =
            head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
        io::copy(&mut (&mut reader).take(length.unwrap_or(0)), &mut io::sink())?;
        let fields: Vec<_> = request.split(['/', ' ']).collect();
        let wait = ms(fields.get(3).and_then(|millis| millis.parse().ok()).unwrap_or(0));
        let mut send = |text: &str| stream.write_all(text.as_bytes());
        let (opening, tick) = match fields.get(2).copied() {
            Some("events") => (format!("{CHUNKED}Content-Type: text/event-stream\r\n\r\n"), "9\r\ndata: 1\n\n\r\n"),
            Some("feed") => (format!("{CHUNKED}\r\n"), "3\r\n{}\n\r\n"),
            Some("socket") => ("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n".into(), "\x01\x02hi"),
            kind => {
                let early = kind == Some("early");
                send(&if early { format!("{CHUNKED}\r\n2\r\nok\r\n") } else { String::new() })?;
                sleep(wait);
                send(if early { "0\r\n\r\n" } else { "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok" })?;
                continue;
            }
        };
        send(&opening)?;
        for _ in 0..PATIENCE.as_millis() / wait.as_millis().max(1) {
            send(tick)?;
            sleep(wait);
        }
        return Ok(());
    }
}
