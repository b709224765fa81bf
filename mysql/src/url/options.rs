//! What the options mean, whichever notation gave them.

use std::{collections::BTreeMap, net::Ipv6Addr, time::Duration};

use super::{
    keys::{Key, plain},
    target::{Address, Target, Tuning},
};

const DEFAULT_PORT: u16 = 3306;

#[derive(Default)]
pub(super) struct Options {
    values: BTreeMap<Key, String>,
    pub is_for_mariadb: bool,
}

impl Options {
    /// An empty value counts as none.
    pub fn set(&mut self, key: Key, value: String) -> Result<(), String> {
        if value.contains('\0') {
            return Err(format!("`{}` holds a NUL character", key.name()));
        }
        if !value.is_empty() && key != Key::Ignored && self.values.insert(key, value).is_some() {
            return Err(format!("`{}` is given twice", key.name()));
        }
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &str)> {
        self.values.iter().map(|(key, value)| (*key, value.as_str()))
    }

    /// The value of an option that is given, and is on or off.
    pub fn switch(&self, key: Key) -> Result<bool, String> {
        match self.get(key).map(plain).as_deref() {
            Some("true" | "1" | "on" | "yes") => Ok(true),
            Some("false" | "0" | "off" | "no") => Ok(false),
            _ => Err(format!("`{}` must be `true` or `false`", key.name())),
        }
    }

    pub fn get(&self, key: Key) -> Option<&str> {
        self.values.get(&key).map(String::as_str)
    }

    pub fn into_target(mut self) -> Result<Target, String> {
        self.check_switches()?;
        let (charset, collation) = self.charset_and_collation()?;
        Ok(Target {
            addresses: self.addresses()?,
            tls: self.tls()?,
            tuning: self.tuning()?,
            charset,
            collation,
            user: self.values.remove(&Key::User).unwrap_or_default(),
            password: self.values.remove(&Key::Password).unwrap_or_default(),
            database: self.values.remove(&Key::Database),
            ca_file: self.values.remove(&Key::SslCa).map(Into::into),
        })
    }

    fn addresses(&self) -> Result<Vec<Address>, String> {
        let default_port = self.get(Key::Port).map_or(Ok(DEFAULT_PORT), port)?;
        let hosts = self.get(Key::Host).unwrap_or("localhost").split(',');
        let addresses = hosts.map(|host| address(host.trim(), default_port)).collect::<Result<Vec<_>, _>>()?;
        match (self.get(Key::Socket), addresses.as_slice()) {
            (None, _) => Ok(addresses),
            (Some(path), [host @ Address::Tcp { .. }]) if host.is_this_machine() => {
                Ok(vec![Address::Unix(path.into())])
            }
            (Some(_), _) => Err("both a socket and a host other than localhost are given; keep one".into()),
        }
    }

    fn tuning(&self) -> Result<Tuning, String> {
        let number = |key: Key| {
            let number = self.get(key).map(str::parse::<u32>).transpose();
            number.map_err(|_| format!("`{}` must be a whole number", key.name()))
        };
        let (second, milli) = (Duration::from_secs(1), Duration::from_millis(1));
        let limit = |key: Key, usual_unit: Duration| {
            let Some(text) = self.get(key) else { return Ok(None) };
            let units = [("ms", milli), ("s", second), ("m", 60 * second), ("", usual_unit)];
            let parse = |(name, unit): (&str, Duration)| Some(unit * text.strip_suffix(name)?.parse::<u32>().ok()?);
            match units.into_iter().find_map(parse) {
                Some(limit) => Ok(Some(if limit.is_zero() { Duration::MAX } else { limit })),
                None => Err(format!("`{}` must be a whole number, which may end in ms, s or m", key.name())),
            }
        };
        if let Ok(Some(_)) = number(Key::Timeout) {
            return Err("`timeout` needs a unit, as in 5s or 500ms".into());
        }
        let dial_timeout = limit(Key::Timeout, second)?;
        let time_zone = match self.get(Key::TimeZone) {
            None | Some("local" | "auto") => None,
            // Servers know the name only if their time zone tables are loaded.
            Some("Z" | "UTC") => Some("+00:00"),
            Some(zone) if zone.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-:/_".contains(&byte)) => {
                Some(zone)
            }
            Some(_) => return Err("`timezone` must be an offset such as +08:00, or a zone's name".into()),
        };
        Ok(Tuning {
            max_size: number(Key::MaxSize)?.map(|size| size as usize),
            acquire_timeout: limit(Key::AcquireSeconds, second)?,
            connect_timeout: limit(Key::ConnectSeconds, second)?.or(limit(Key::ConnectMillis, milli)?).or(dial_timeout),
            query_timeout: limit(Key::QuerySeconds, second)?.or(limit(Key::QueryMillis, milli)?),
            emulate_prepares: self.get(Key::Emulate).map(|_| self.switch(Key::Emulate)).transpose()?,
            time_zone: time_zone.map(str::to_owned),
        })
    }

    fn check_switches(&self) -> Result<(), String> {
        self.values.keys().try_for_each(|&key| match key {
            Key::MustBeOff(what) if self.switch(key)? => {
                Err(format!("`{}` asks for {what}, which is not supported", key.name()))
            }
            Key::MustBeOn(what) if !self.switch(key)? => {
                Err(format!("`{}` turns off {what}, which is not supported", key.name()))
            }
            _ => Ok(()),
        })
    }

    fn charset_and_collation(&self) -> Result<(Option<String>, Option<String>), String> {
        let is_utf8 = |name: &str| matches!(name, "utf8mb4" | "utf8mb3" | "utf8");
        // Go's driver takes a list to try in turn. "UTF-8" means all of Unicode.
        let charset = self.get(Key::Charset).and_then(|names| names.split(',').next());
        let charset =
            charset.map(|name| if name.eq_ignore_ascii_case("utf-8") { "utf8mb4".into() } else { plain(name) });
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
    // Go's driver writes `tcp(host:port)`.
    let text = text.strip_prefix("tcp(").and_then(|inside| inside.strip_suffix(')')).unwrap_or(text);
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
