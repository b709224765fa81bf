//! The handshake: capabilities, TLS and the first answer.

use mysql_common::{
    collations::CollationId,
    constants::{CapabilityFlags as Flags, MariadbCapabilities},
    io::ParseBuf,
    packets::{AuthPlugin, HandshakePacket, HandshakeResponse, SslRequest},
};

use super::{
    Connection, Tls,
    auth::{authenticate, proof},
    decoder::{Decoder, server_error},
    framing::{Framing, LARGEST_PACKET},
    lost, malformed,
    socket::{self, Transport},
};
use crate::{
    Error, ErrorKind, Result,
    url::{Address, TlsMode},
};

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

#[derive(Clone, Copy)]
pub(crate) struct Login<'a> {
    pub address: &'a Address,
    pub user: &'a str,
    pub password: &'a str,
    pub database: Option<&'a str>,
    /// Lets MariaDB leave out column definitions that are unchanged. Its query cache would then give replies with
    /// outdated ones, so this needs the transaction tracker, under which the server bypasses that cache.
    pub caches_columns: bool,
    pub tls: Option<&'a Tls>,
}

pub(crate) async fn log_in(mut login: Login<'_>) -> Result<Connection> {
    let unreachable = |error: std::io::Error| Error::foreign(ErrorKind::Unreachable, error.into());
    let mut socket = socket::connect(login.address).await.map_err(unreachable)?;
    let mut framing = Framing::default();
    framing.read(&mut socket).await?;
    let greeting = parse_greeting(framing.packet())?;

    let offers_tls = greeting.capabilities().contains(Flags::CLIENT_SSL);
    login.tls = login.tls.filter(|tls| match tls.mode() {
        TlsMode::PreferredIfRemote => offers_tls && !login.address.is_this_machine(),
        TlsMode::Preferred => offers_tls,
        _ => true,
    });

    let is_mariadb = greeting.server_version_str().contains("MariaDB");
    let mut capabilities = greeting.capabilities() & WANTED;
    capabilities.set(Flags::CLIENT_CONNECT_WITH_DB, login.database.is_some());
    let has_new_endings = capabilities.contains(Flags::CLIENT_DEPRECATE_EOF);
    // MariaDB clears this bit to announce its own capabilities; for others those bytes are reserved.
    let is_extended = has_new_endings && !capabilities.contains(Flags::CLIENT_LONG_PASSWORD);
    let mut extended = greeting.mariadb_ext_capabilities() & MariadbCapabilities::MARIADB_CLIENT_CACHE_METADATA;
    if !(is_extended && login.caches_columns && capabilities.contains(Flags::CLIENT_SESSION_TRACK)) {
        extended = MariadbCapabilities::empty();
    }

    let mut transport: Box<dyn Transport> = match (login.tls, login.address) {
        (Some(tls), Address::Tcp { host, .. }) => {
            if !offers_tls {
                return Err(Error::new(ErrorKind::Refused, "the URL asks for TLS, which the server does not offer"));
            }
            if framing.has_input() {
                return Err(malformed("bytes ahead of the TLS handshake"));
            }
            capabilities |= Flags::CLIENT_SSL;
            let request = SslRequest::new(capabilities, LARGEST_PACKET as u32, CollationId::UTF8MB4_GENERAL_CI as u8);
            framing.queue_packet(&request.with_mariadb_capabilities(extended));
            framing.flush(&mut socket).await?;
            match tls.secure(socket, host).await {
                // An old server may have no protocol version or cipher that rustls accepts.
                Err(error) if tls.mode() < TlsMode::Required => {
                    tracing::info!(%error, "TLS failed and was only preferred, so the connection is not encrypted");
                    return Box::pin(log_in(Login { tls: None, ..login })).await;
                }
                result => result.map_err(|error| lost(error).explain(ErrorKind::ConnectionLost, "TLS failed"))?,
            }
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

    let mut decoder = Decoder::new(capabilities, is_mariadb);
    decoder.caches_columns = !extended.is_empty();
    let mut connection = Connection::new(transport, framing, decoder, greeting.connection_id());
    connection.is_mariadb = is_mariadb;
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
