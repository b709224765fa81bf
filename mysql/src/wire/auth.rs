//! Proves the password, by whichever plugin the account has.

use std::panic::catch_unwind;

use mysql_common::{
    auth::plugins::{caching_sha2_password::scramble_sha256, mysql_native_password::scramble_native},
    crypto,
    io::ParseBuf,
    packets::{AuthPlugin, AuthSwitchRequest},
};

use super::{Login, decoder::server_error, framing::Framing, malformed, socket::Transport};
use crate::{
    Error, ErrorKind, Result,
    url::{Address, TlsMode},
};

impl Login<'_> {
    fn is_encrypted(&self) -> bool {
        self.tls.is_some() && matches!(self.address, Address::Tcp { .. })
    }

    /// Whether nobody can listen in.
    fn is_private(&self) -> bool {
        self.tls.is_some() || matches!(self.address, Address::Unix(_))
    }

    /// Whether the peer is also known to be the server.
    fn is_trusted(&self) -> bool {
        self.tls.is_some_and(|tls| tls.mode() >= TlsMode::VerifyCa) || matches!(self.address, Address::Unix(_))
    }

    fn terminated_password(&self) -> Vec<u8> {
        [self.password.as_bytes(), &[0]].concat()
    }
}

/// Sends the queued answer to the greeting, and follows the server's steps to the end.
pub(super) async fn authenticate(
    framing: &mut Framing,
    transport: &mut Box<dyn Transport>,
    mut nonce: Vec<u8>,
    login: Login<'_>,
) -> Result<()> {
    const FAST_AUTH_PASSED: u8 = 3;
    const FULL_AUTH_NEEDED: u8 = 4;
    const SEND_PUBLIC_KEY: u8 = 2;
    loop {
        framing.flush(transport).await?;
        framing.read(transport).await?;
        let answer = match framing.packet() {
            [0x00, ..] => return Ok(()),
            packet @ [0xFF, ..] => return Err(explain_refusal(server_error(packet, ErrorKind::Refused))),
            packet @ [0xFE, ..] => {
                let switch: AuthSwitchRequest<'_> = ParseBuf(packet).parse(()).map_err(malformed)?;
                nonce = switch.plugin_data().to_vec();
                proof(&switch.auth_plugin(), &nonce, login)?
            }
            [0x01, FAST_AUTH_PASSED] => continue,
            [0x01, FULL_AUTH_NEEDED] if login.is_private() => login.terminated_password(),
            [0x01, FULL_AUTH_NEEDED] => vec![SEND_PUBLIC_KEY],
            [0x01, public_key @ ..] if public_key.starts_with(b"-----BEGIN") && !nonce.is_empty() => {
                let password = login.terminated_password();
                let masked: Vec<u8> = password.iter().zip(nonce.iter().cycle()).map(|(a, b)| a ^ b).collect();
                // mysql_common panics on a password that is too long for the key.
                catch_unwind(|| crypto::encrypt(&masked, public_key).ok()).ok().flatten().ok_or_else(|| {
                    Error::new(ErrorKind::Refused, "the server's RSA key cannot encrypt the password: use TLS")
                })?
            }
            _ => return Err(malformed("an unknown step in the login")),
        };
        framing.queue(|packet| packet.extend(answer));
    }
}

/// For an unknown user, MySQL 8.4 may pick a plugin that it has not loaded, and report only that.
fn explain_refusal(error: Error) -> Error {
    match error.code() {
        Some(1524) => error.explain(ErrorKind::Refused, "access denied: there is no such user, or its plugin is off"),
        _ => error,
    }
}

/// The first answer that `plugin` expects.
pub(super) fn proof(plugin: &AuthPlugin<'_>, nonce: &[u8], login: Login<'_>) -> Result<Vec<u8>> {
    const SEND_PUBLIC_KEY: u8 = 1;
    let (password, nonce) = (login.password.as_bytes(), nonce.first_chunk().ok_or_else(|| malformed("a short nonce")));
    // To hide which users exist, servers pick a plugin for an unknown one too.
    let refusal = |problem: &str| {
        let name = String::from_utf8_lossy(plugin.as_bytes());
        let text = format!("access denied: there is no such user, or it logs in with {name}, which {problem}");
        Err(Error::new(ErrorKind::Refused, text))
    };
    match plugin.as_bytes() {
        b"mysql_native_password" => Ok(scramble_native(nonce?, password).map(Vec::from).unwrap_or_default()),
        b"caching_sha2_password" => Ok(scramble_sha256(nonce?, password).map(Vec::from).unwrap_or_default()),
        // Unlike its successor, it does not take a Unix socket for private.
        b"sha256_password" if password.is_empty() || login.is_encrypted() => Ok(login.terminated_password()),
        b"sha256_password" => Ok(vec![SEND_PUBLIC_KEY]),
        b"mysql_clear_password" if login.is_trusted() => Ok(login.terminated_password()),
        b"mysql_clear_password" => refusal("needs verified TLS or a Unix socket"),
        _ => refusal("is not supported: use caching_sha2_password or mysql_native_password"),
    }
}
