//! Stands in for TLS when the feature is off.

use std::io;

use tokio::net::TcpStream;

use super::Stream;
use crate::url::TlsOptions;

pub(crate) enum Tls {}

impl Tls {
    pub fn new(_: &TlsOptions) -> Result<Self, String> {
        Err("the URL asks for TLS, which needs the cargo feature `redis-tls`".into())
    }

    pub(super) async fn secure(&self, _: TcpStream, _: &str) -> io::Result<Stream> {
        match *self {}
    }
}
