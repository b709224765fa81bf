//! Finds the client's address behind the proxies that the application trusts.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use http::{HeaderMap, HeaderName};
use ipnet::IpNet;

pub(crate) struct Proxies {
    trusted: Vec<IpNet>,
    header: HeaderName,
}

impl Default for Proxies {
    fn default() -> Self {
        Self { trusted: Vec::new(), header: HeaderName::from_static("x-forwarded-for") }
    }
}

impl Proxies {
    pub fn new(trusted: &[String], header: Option<&str>) -> Result<Self, String> {
        let mut proxies = Self::default();
        for text in trusted {
            let network = network(text.trim());
            let mistake = || format!("trusted_proxies: {text:?} is no address, network such as 10.0.0.0/8, or `unix`");
            proxies.trusted.push(network.ok_or_else(mistake)?);
        }
        if let Some(name) = header {
            proxies.header = name.parse().map_err(|_| format!("client_ip_header: {name:?} is no header name"))?;
        }
        Ok(proxies)
    }

    /// Each proxy appends the address that it saw, so only what trusted ones wrote is believed: read from the end.
    pub fn client_ip(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let lines = headers.get_all(&self.header).into_iter().rev();
        let mut hops = lines.flat_map(|line| rsplit_unquoted(line.as_bytes(), b','));
        let mut client = peer.to_canonical();
        while self.trusted.iter().any(|network| network.contains(&client))
            && let Some(hop) = hops.next().and_then(address)
        {
            client = hop;
        }
        client
    }
}

fn network(text: &str) -> Option<IpNet> {
    if text == "unix" {
        // The address that the server gives the other end of a Unix socket.
        return Some(IpAddr::from(Ipv4Addr::UNSPECIFIED).into());
    }
    text.parse().ok().or_else(|| Some(text.parse::<IpAddr>().ok()?.to_canonical().into()))
}

/// Splits from the end, but not within quotes, where a proxy repeats what the client chose, such as its `Host`.
fn rsplit_unquoted(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let (mut at, mut is_quoted) = (text.len(), false);
    text.rsplit(move |&byte| {
        at -= 1;
        if byte == b'"' {
            let backslashes = text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count();
            is_quoted ^= backslashes.is_multiple_of(2);
        }
        byte == separator && !is_quoted
    })
}

/// The address in `192.0.2.1`, `[2001:db8::1]:443` or `proto=https;for="192.0.2.1"`.
fn address(hop: &[u8]) -> Option<IpAddr> {
    let named = rsplit_unquoted(hop, b';').find_map(|pair| {
        let (name, value) = pair.trim_ascii().split_at_checked("for=".len())?;
        name.eq_ignore_ascii_case(b"for=").then_some(value)
    });
    let text = str::from_utf8(named.unwrap_or(hop)).ok()?.trim().trim_matches('"');
    let address =
        text.parse().map(|address: SocketAddr| address.ip()).or_else(|_| text.trim_matches(['[', ']']).parse());
    // A hop must not pass for a Unix socket.
    Some(address.ok()?.to_canonical()).filter(|address| !address.is_unspecified())
}
