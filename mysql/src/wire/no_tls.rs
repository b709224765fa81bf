//! Stands in for `tls.rs` when its feature is off.

use std::io;

use may_swoole_runtime::host::AsyncStream;

use super::socket::Transport;
use crate::url::{Target, TlsMode};

pub(crate) struct Tls(!);

impl Tls {
    pub fn for_target(target: &Target) -> Result<Option<Self>, String> {
        match target.tls {
            TlsMode::Disabled | TlsMode::PreferredIfRemote | TlsMode::Preferred => Ok(None),
            _ => Err("the URL asks for TLS, which needs the cargo feature `mysql-tls`".into()),
        }
    }

    pub(super) fn mode(&self) -> TlsMode {
        self.0
    }

    pub(super) async fn secure(&self, _: AsyncStream, _: &str) -> io::Result<Box<dyn Transport>> {
        self.0
    }
}
