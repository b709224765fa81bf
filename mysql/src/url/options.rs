//! What the options mean, whichever notation gave them.

use std::{collections::HashMap, net::Ipv6Addr};

use super::target::{Address, Target, TlsMode};

const DEFAULT_PORT: u16 = 3306;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Host,
    Port,
    Database,
    User,
    Password,
    Socket,
    Charset,
    Collation,
    Ssl,
    SslMode,
    SslCa,
}

impl Key {
    pub fn named(name: &str) -> Option<Key> {
        Some(match plain(name).as_str() {
            "host" => Key::Host,
            "port" => Key::Port,
            "dbname" | "database" => Key::Database,
            "user" | "username" => Key::User,
            "password" => Key::Password,
            "socket" | "unixsocket" => Key::Socket,
            "charset" => Key::Charset,
            "collation" => Key::Collation,
            "ssl" | "tls" => Key::Ssl,
            "sslmode" => Key::SslMode,
            "sslca" => Key::SslCa,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Key::Host => "host",
            Key::Port => "port",
            Key::Database => "dbname",
            Key::User => "user",
            Key::Password => "password",
            Key::Socket => "socket",
            Key::Charset => "charset",
            Key::Collation => "collation",
            Key::Ssl => "ssl",
            Key::SslMode => "ssl-mode",
            Key::SslCa => "ssl-ca",
        }
    }
}

/// Makes `ssl-mode`, `ssl_mode` and `sslMode` the same.
fn plain(word: &str) -> String {
    word.replace(['-', '_'], "").to_ascii_lowercase()
}

#[derive(Default)]
pub(super) struct Options(HashMap<Key, String>);

impl Options {
    /// An empty value counts as none.
    pub fn set(&mut self, key: Key, value: String) -> Result<(), String> {
        if value.contains('\0') {
            return Err(format!("`{}` holds a NUL character", key.name()));
        }
        if !value.is_empty() && self.0.insert(key, value).is_some() {
            return Err(format!("`{}` is given twice", key.name()));
        }
        Ok(())
    }

    fn get(&self, key: Key) -> Option<&str> {
        self.0.get(&key).map(String::as_str)
    }

    pub fn into_target(mut self) -> Result<Target, String> {
        let (charset, collation) = self.charset_and_collation()?;
        Ok(Target {
            addresses: self.addresses()?,
            tls: self.tls()?,
            charset,
            collation,
            user: self.0.remove(&Key::User).unwrap_or_default(),
            password: self.0.remove(&Key::Password).unwrap_or_default(),
            database: self.0.remove(&Key::Database),
            ca_file: self.0.remove(&Key::SslCa).map(Into::into),
        })
    }

    fn addresses(&self) -> Result<Vec<Address>, String> {
        let default_port = self.get(Key::Port).map_or(Ok(DEFAULT_PORT), port)?;
        let hosts = self.get(Key::Host).unwrap_or("localhost").split(',');
        let addresses = hosts.map(|host| address(host.trim(), default_port)).collect::<Result<Vec<_>, _>>()?;
        match (self.get(Key::Socket), addresses.as_slice()) {
            (None, _) => Ok(addresses),
            (Some(path), [Address::Tcp { host, .. }]) if matches!(host.as_str(), "localhost" | "127.0.0.1" | "::1") => {
                Ok(vec![Address::Unix(path.into())])
            }
            (Some(_), _) => Err("both a socket and a host other than localhost are given; keep one".into()),
        }
    }

    fn tls(&self) -> Result<TlsMode, String> {
        let has_ca = self.get(Key::SslCa).is_some();
        let is_wanted = match self.get(Key::Ssl).map(plain).as_deref() {
            None => None,
            Some("true" | "1" | "on" | "yes") => Some(true),
            Some("false" | "0" | "off" | "no") => Some(false),
            Some(_) => return Err("`ssl` must be `true` or `false`; use `ssl-mode` for anything else".into()),
        };
        let mode = match self.get(Key::SslMode).map(plain).as_deref() {
            None if is_wanted.unwrap_or(has_ca) => TlsMode::VerifyIdentity,
            None | Some("disabled" | "disable") => TlsMode::Disabled,
            Some("required" | "require") if has_ca => TlsMode::VerifyCa,
            Some("required" | "require") => TlsMode::Required,
            Some("verifyca") => TlsMode::VerifyCa,
            Some("verifyidentity" | "verifyfull") => TlsMode::VerifyIdentity,
            Some(_) => return Err("`ssl-mode` must be DISABLED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY".into()),
        };
        let is_on = mode != TlsMode::Disabled;
        if is_wanted.is_some_and(|wanted| wanted != is_on) || (has_ca && !is_on) {
            return Err("`ssl`, `ssl-mode` and `ssl-ca` disagree on whether to use TLS".into());
        }
        Ok(mode)
    }

    fn charset_and_collation(&self) -> Result<(Option<String>, Option<String>), String> {
        let is_utf8 = |name: &str| matches!(name, "utf8mb4" | "utf8mb3" | "utf8");
        let charset = self.get(Key::Charset).map(plain);
        if charset.as_deref().is_some_and(|name| !is_utf8(name)) {
            return Err("`charset` must be utf8mb4, utf8mb3 or utf8, since SQL and results are Rust strings; \
                the server converts to and from the character sets of its tables"
                .into());
        }
        let Some(collation) = self.get(Key::Collation).map(str::to_ascii_lowercase) else { return Ok((charset, None)) };
        let is_name = collation.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let Some((owner, _)) = collation.split_once('_').filter(|(owner, _)| is_name && is_utf8(owner)) else {
            return Err("`collation` must name a UTF-8 collation, such as utf8mb4_unicode_ci".into());
        };
        if charset.as_deref().is_some_and(|name| (name == "utf8mb4") != (owner == "utf8mb4")) {
            return Err("`collation` does not belong to `charset`".into());
        }
        Ok((Some(owner.to_owned()), Some(collation)))
    }
}

fn address(text: &str, default_port: u16) -> Result<Address, String> {
    if text.starts_with('/') {
        return Ok(Address::Unix(text.into()));
    }
    let is_ipv6 = |host: &str| host.split_once('%').map_or(host, |(ip, _zone)| ip).parse::<Ipv6Addr>().is_ok();
    let (host, rest) = if let Some(bracketed) = text.strip_prefix('[') {
        bracketed.split_once(']').filter(|(host, _)| is_ipv6(host)).ok_or("the host in brackets is no IPv6 address")?
    } else if is_ipv6(text) {
        (text, "")
    } else {
        let (host, rest) = text.split_at(text.find(':').unwrap_or(text.len()));
        if host.is_empty() || !host.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) {
            return Err("a host is empty, or holds a character that no host name has".into());
        }
        (host, rest)
    };
    let port = if rest.is_empty() { default_port } else { port(rest.strip_prefix(':').unwrap_or(""))? };
    Ok(Address::Tcp { host: host.to_owned(), port })
}

fn port(text: &str) -> Result<u16, String> {
    text.parse().ok().filter(|&port| port != 0).ok_or_else(|| {
        "the port must be a number from 1 to 65535 (a URL reads `mysql://user:password@host:port/database`)".into()
    })
}
