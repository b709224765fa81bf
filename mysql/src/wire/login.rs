//! The handshake: capabilities, TLS and authentication.

use std::panic::catch_unwind;

use mysql_common::{
    auth::plugins::{caching_sha2_password::scramble_sha256, mysql_native_password::scramble_native},
    collations::CollationId,
    constants::{CapabilityFlags as Flags, MariadbCapabilities},
    crypto,
    io::ParseBuf,
    packets::{AuthPlugin, AuthSwitchRequest, HandshakePacket, HandshakeResponse, SslRequest},
};

use super::{
    Connection, Tls,
    decoder::{Decoder, server_error},
    framing::{Framing, LARGEST_PACKET},
    lost, malformed,
    socket::{self, Transport},
};
use crate::{Error, ErrorKind, Result, url::Address};

/// Multi-statements and local files are left out on purpose.
const WANTED: Flags = Flags::CLIENT_PROTOCOL_41
    .union(Flags::CLIENT_LONG_PASSWORD)
    .union(Flags::CLIENT_LONG_FLAG)
    .union(Flags::CLIENT_SECURE_CONNECTION)
    .union(Flags::CLIENT_TRANSACTIONS)
    .union(Flags::CLIENT_MULTI_RESULTS)
    .union(Flags::CLIENT_PS_MULTI_RESULTS)
    .union(Flags::CLIENT_PLUGIN_AUTH)
    .union(Flags::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA)
    .union(Flags::CLIENT_SESSION_TRACK)
    .union(Flags::CLIENT_DEPRECATE_EOF);
const CACHED_COLUMNS: MariadbCapabilities = MariadbCapabilities::MARIADB_CLIENT_CACHE_METADATA;

#[derive(Clone, Copy)]
pub(crate) struct Login<'a> {
    pub address: &'a Address,
    pub user: &'a str,
    pub password: &'a str,
    pub database: Option<&'a str>,
    pub tls: Option<&'a Tls>,
}

pub(crate) async fn log_in(login: Login<'_>) -> Result<Connection> {
    let unreachable = |error: std::io::Error| Error::foreign(ErrorKind::Unreachable, error.into());
    let mut socket = socket::connect(login.address).await.map_err(unreachable)?;
    let mut framing = Framing::default();
    framing.read(&mut socket).await?;
    let greeting = parse_greeting(framing.packet())?;

    let mut capabilities = greeting.capabilities() & WANTED;
    capabilities.set(Flags::CLIENT_CONNECT_WITH_DB, login.database.is_some());
    let has_new_endings = capabilities.contains(Flags::CLIENT_DEPRECATE_EOF);
    // MariaDB clears this bit to announce its own capabilities; for others those bytes are reserved.
    let is_extended = has_new_endings && !capabilities.contains(Flags::CLIENT_LONG_PASSWORD);
    let mut extended = greeting.mariadb_ext_capabilities() & CACHED_COLUMNS;
    if !is_extended {
        extended = MariadbCapabilities::empty();
    }

    let mut transport: Box<dyn Transport> = match (login.tls, login.address) {
        (Some(tls), Address::Tcp { host, .. }) => {
            if !greeting.capabilities().contains(Flags::CLIENT_SSL) {
                return Err(Error::new(ErrorKind::Refused, "the URL asks for TLS, which the server does not offer"));
            }
            if framing.has_input() {
                return Err(malformed("bytes ahead of the TLS handshake"));
            }
            capabilities |= Flags::CLIENT_SSL;
            let request = SslRequest::new(capabilities, LARGEST_PACKET as u32, CollationId::UTF8MB4_GENERAL_CI as u8);
            framing.queue_packet(&request.with_mariadb_capabilities(extended));
            framing.flush(&mut socket).await?;
            tls.secure(socket, host)
                .await
                .map_err(|error| lost(error).explain(ErrorKind::ConnectionLost, "TLS failed"))?
        }
        _ => Box::new(socket),
    };

    // Whatever the server suggests, it asks for a switch if the account needs something else.
    let plugin = greeting.auth_plugin().filter(|plugin| *plugin == AuthPlugin::CachingSha2Password);
    let plugin = plugin.map_or(AuthPlugin::MysqlNativePassword, AuthPlugin::into_owned);
    let nonce = greeting.nonce();
    let response = HandshakeResponse::new(
        Some(proof(&plugin, &nonce, login)?),
        (5, 5, 3),
        Some(login.user.as_bytes()),
        login.database.map(str::as_bytes),
        Some(plugin),
        capabilities,
        None,
        LARGEST_PACKET as u32,
    );
    framing.queue_packet(&response.with_mariadb_ext_capabilities(extended));
    authenticate(&mut framing, &mut transport, nonce, login).await?;
    framing.end_reply();

    let decoder = Decoder::new(capabilities, extended.contains(CACHED_COLUMNS));
    let mut connection = Connection::new(transport, framing, decoder, greeting.connection_id());
    connection.is_mariadb = greeting.server_version_str().contains("MariaDB");
    connection.can_track = has_new_endings && capabilities.contains(Flags::CLIENT_SESSION_TRACK);
    Ok(connection)
}

fn parse_greeting(packet: &[u8]) -> Result<HandshakePacket<'static>> {
    // mysql_common subtracts from the nonce's length as a signed byte, 20 bytes after the version.
    let nonce_length = packet.iter().position(|byte| *byte == 0).and_then(|version_end| packet.get(version_end + 21));
    match (packet.first(), nonce_length) {
        (Some(0xFF), _) => Err(server_error(packet, ErrorKind::Refused)),
        (Some(10), Some(..128)) => ParseBuf(packet).parse(()).map(HandshakePacket::into_owned).map_err(malformed),
        _ => Err(Error::new(ErrorKind::Unreachable, "what answers there is not a MySQL server")),
    }
}

async fn authenticate(
    framing: &mut Framing,
    transport: &mut Box<dyn Transport>,
    mut nonce: Vec<u8>,
    login: Login<'_>,
) -> Result<()> {
    const FAST_AUTH_PASSED: u8 = 3;
    const FULL_AUTH_NEEDED: u8 = 4;
    const SEND_PUBLIC_KEY: u8 = 2;
    let is_private = login.tls.is_some() || matches!(login.address, Address::Unix(_));
    let terminated_password = || login.password.bytes().chain([0]);
    loop {
        framing.flush(transport).await?;
        framing.read(transport).await?;
        let answer = match framing.packet() {
            [0x00, ..] => return Ok(()),
            packet @ [0xFF, ..] => return Err(server_error(packet, ErrorKind::Refused)),
            packet @ [0xFE, ..] => {
                let switch: AuthSwitchRequest<'_> = ParseBuf(packet).parse(()).map_err(malformed)?;
                nonce = switch.plugin_data().to_vec();
                proof(&switch.auth_plugin(), &nonce, login)?
            }
            [0x01, FAST_AUTH_PASSED] => continue,
            [0x01, FULL_AUTH_NEEDED] if is_private => terminated_password().collect(),
            [0x01, FULL_AUTH_NEEDED] => vec![SEND_PUBLIC_KEY],
            [0x01, public_key @ ..] if public_key.starts_with(b"-----BEGIN") && !nonce.is_empty() => {
                let masked: Vec<u8> = terminated_password().zip(nonce.iter().cycle()).map(|(a, b)| a ^ b).collect();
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

fn proof(plugin: &AuthPlugin<'_>, nonce: &[u8], login: Login<'_>) -> Result<Vec<u8>> {
    let is_trusted = login.tls.is_some_and(Tls::verifies) || matches!(login.address, Address::Unix(_));
    let problem = match plugin {
        AuthPlugin::MysqlNativePassword | AuthPlugin::CachingSha2Password => None,
        AuthPlugin::MysqlClearPassword if is_trusted => None,
        AuthPlugin::MysqlClearPassword => Some("which needs verified TLS or a Unix socket"),
        _ => Some("which is not supported: use caching_sha2_password or mysql_native_password"),
    };
    if let Some(problem) = problem {
        let name = String::from_utf8_lossy(plugin.as_bytes());
        return Err(Error::new(ErrorKind::Refused, format!("the account logs in with {name}, {problem}")));
    }
    let (password, nonce) = (login.password.as_bytes(), nonce.first_chunk().ok_or_else(|| malformed("a short nonce")));
    Ok(match plugin {
        AuthPlugin::MysqlNativePassword => scramble_native(nonce?, password).map(Vec::from).unwrap_or_default(),
        AuthPlugin::CachingSha2Password => scramble_sha256(nonce?, password).map(Vec::from).unwrap_or_default(),
        _ => [password, &[0]].concat(),
    })
}
