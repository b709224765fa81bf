//! A real HAProxy in TCP mode, in front of test servers.

use std::{
    net::TcpListener,
    os::fd::OwnedFd,
    process::{Child, Command, Stdio},
};

pub struct HaProxy {
    pub port: u16,
    process: Child,
    _config: tempfile::NamedTempFile,
}

impl HaProxy {
    /// Spreads connections over `ports` in turn.
    pub fn to(ports: &[u16]) -> Self {
        // Handing it a bound socket leaves no moment in which another test could take the port.
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let servers: String = ports.iter().map(|port| format!("  server s{port} 127.0.0.1:{port}\n")).collect();
        let config = tempfile::NamedTempFile::new().unwrap();
        let text = "global\n  maxconn 200\n  nbthread 1\nlisten mysql\n  mode tcp\n  bind fd@0\n  balance roundrobin\n  \
                    retries 0\n  timeout connect 5s\n  timeout client 10m\n  timeout server 10m\n";
        std::fs::write(config.path(), format!("{text}{servers}")).unwrap();
        let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
        let mut command = Command::new("haproxy");
        command.env("PATH", path).args(["-db", "-f"]).arg(config.path());
        let process = command.stdin(Stdio::from(OwnedFd::from(listener))).spawn().expect("haproxy is installed");
        Self { port, process, _config: config }
    }
}

impl Drop for HaProxy {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// `url` with another port.
pub fn with_port(url: &str, port: u16) -> String {
    let (server, database) = url.rsplit_once('/').unwrap();
    format!("{}:{port}/{database}", server.rsplit_once(':').unwrap().0)
}
