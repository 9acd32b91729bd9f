//! nginx with one worker, in front of a [`Backend`] that is outside its cgroup.

use super::{Backend, Server};
use crate::{free_address, output};
use anyhow::Result;
use std::fs;
use std::net::SocketAddr;
use std::process::Command;

const CONFIG: &str = r#"
daemon off; user root; worker_processes 1; worker_rlimit_nofile 30000; pid pid; error_log stderr;
events { worker_connections 12000; }
http {
    access_log off; keepalive_requests 100000000; http2_max_concurrent_streams 1000; root .;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    upstream backend { server BACKEND; keepalive 64; }
    map $http_upgrade $upgrading { default upgrade; '' ''; }
    server {
        listen PLAIN OPTIONS; listen H2C http2; listen TLS ssl; listen TLS_H2 ssl http2;
        ssl_certificate cert.pem; ssl_certificate_key key.pem; ssl_protocols TLSv1.2 TLSv1.3;
        location = / { return 200 "ok\n"; }
        location = /healthz { return 200 "ok\n"; }
        location /sendfile/ { sendfile on; alias ./; }
        location /slowly/ { sendfile on; limit_rate 4m; sendfile_max_chunk 64k; alias ./; }
        location /slowly-written/ { limit_rate 4m; alias ./; }
        location /gzip/ {
            if (-f failing) { return 503; }
            gzip on; gzip_types *; gzip_comp_level 6; alias ./;
        }
        location /backend/ {
            proxy_pass http://backend/; proxy_http_version 1.1; proxy_buffering off;
            proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $upgrading;
        }
    }
}
"#;

pub struct Nginx {
    pub server: Server,
    pub h2c: SocketAddr,
    /// TLS with HTTP/1.1 alone, and with HTTP/2 too.
    pub tls: SocketAddr,
    pub tls_h2: SocketAddr,
    _backend: Backend,
}

impl Nginx {
    pub fn start() -> Result<Self> {
        Self::with("backlog=4096")
    }

    /// `options` go on the plain `listen` directive.
    pub fn with(options: &str) -> Result<Self> {
        let (server, backend) = (Server::prepare()?, Backend::start()?);
        let (h2c, tls, tls_h2) = (free_address()?, free_address()?, free_address()?);
        let places = [
            ("BACKEND", backend.address),
            ("PLAIN", server.address),
            ("H2C", h2c),
            ("TLS_H2", tls_h2),
            ("TLS ", tls),
        ];
        let config =
            places.iter().fold(CONFIG.replace("OPTIONS", options), |config, (name, address)| {
                config.replace(name, &format!("{address} "))
            });
        fs::write(server.path("nginx.conf"), config)?;
        fs::write(server.path("megabyte"), vec![b'x'; 1 << 20])?;
        fs::write(
            server.path("text"),
            (0..4000_u64).map(|line| format!("{:x}\n", line.pow(3) % 999_983)).collect::<String>(),
        )?;
        let certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem";
        output(
            Command::new("openssl").args(certificate.split(' ')).current_dir(server.folder.path()),
        )?;
        Ok(Self {
            server: server.run("nginx -e stderr -p $DIR/ -c nginx.conf")?,
            h2c,
            tls,
            tls_h2,
            _backend: backend,
        })
    }
}
