//! Stands in for `tls.rs` when its feature is off.

use std::io;

use super::socket::{Socket, Transport};
use crate::url::{Target, TlsMode};

pub(crate) enum Tls {}

impl Tls {
    pub fn for_target(target: &Target) -> Result<Option<Self>, String> {
        match target.tls {
            TlsMode::Disabled => Ok(None),
            _ => Err("the URL asks for TLS, which needs the cargo feature `mysql-tls`".into()),
        }
    }

    pub(super) fn verifies(&self) -> bool {
        match *self {}
    }

    pub(super) async fn secure(&self, _: Socket, _: &str) -> io::Result<Box<dyn Transport>> {
        match *self {}
    }
}
