//! Splits a URL into its parts. No error quotes any of it, since a mistyped password can land in any part.

use std::path::Path;

use percent_encoding::percent_decode_str;

use super::{Address, Mode, Target, options::Key};

const SENTINEL_PORT: u16 = 26379;
const REDIS_PORT: u16 = 6379;

pub(crate) fn parse(text: &str) -> Result<Target, String> {
    let text = text.trim();
    let text = ['"', '\''].iter().find_map(|&quote| text.strip_circumfix(quote, quote)).unwrap_or(text).trim();
    if text.is_empty() {
        return Err("the URL is empty".into());
    }
    let mut target = Target::default();
    let (is_unix, rest) = scheme(text, &mut target)?;
    let rest = credentials(rest, &mut target)?;
    let (rest, fragment) = rest.split_once('#').unwrap_or((rest, ""));
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    let is_unix = is_unix || (location.starts_with('/') && location[1..].parse::<u32>().is_err());
    let (hosts, path) = if is_unix { (location, "") } else { location.split_once('/').unwrap_or((location, "")) };

    let mut path = path.split('/').filter(|part| !part.is_empty()).peekable();
    match (&mut target.mode, fragment) {
        (_, "") => {}
        (_, "insecure") => target.tls.get_or_insert_default().skips_verification = true,
        (Mode::Sentinel(name), _) => *name = decode(fragment),
        _ => return Err("the URL has a `#`; in a value, write it as `%23`".into()),
    }
    let mut options = query.split('&').filter(|pair| !pair.is_empty()).map(option).collect::<Result<Vec<_>, _>>()?;
    // `auth[]` replaces the login before the host, whose password would otherwise become its user.
    if options.iter().any(|(key, _)| matches!(key, Key::Credential)) {
        target.login = Default::default();
    }
    // Whether to verify is a question only once another option may have turned TLS on.
    options.sort_by_key(|(key, _)| matches!(key, Key::Verify));
    for (key, value) in options {
        key.apply(&value, &mut target)?;
    }
    if let Mode::Sentinel(name) = &mut target.mode
        && name.is_empty()
    {
        *name = decode(path.next().ok_or("name the primary, as in `redis+sentinel://host:26379/mymaster`")?);
    }
    if let Some(database) = path.next() {
        Key::Database.apply(database, &mut target)?;
    }
    if path.peek().is_some() {
        return Err("the URL goes on after the number of the database".into());
    }

    let port = if matches!(target.mode, Mode::Sentinel(_)) { SENTINEL_PORT } else { REDIS_PORT };
    target.addresses = match is_unix {
        true if hosts.is_empty() => return Err("the path of the socket is missing".into()),
        true if target.tls.is_some() => return Err("TLS needs a host, not a Unix socket".into()),
        true => vec![Address::Unix(Path::new(&decode(hosts)).into())],
        false => hosts.split(',').map(|host| address(host.trim(), port)).collect::<Result<_, _>>()?,
    };
    if matches!(target.mode, Mode::Single) && target.addresses.len() > 1 {
        return Err("several hosts need `redis+cluster://` or `redis+sentinel://`".into());
    }
    Ok(target)
}

/// Returns whether the scheme asks for a Unix socket, and what follows it.
fn scheme<'a>(text: &'a str, target: &mut Target) -> Result<(bool, &'a str), String> {
    let is_scheme = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphabetic() || b"+-".contains(&byte));
    let Some((scheme, rest)) = text.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) else {
        return Ok(text.strip_prefix("unix:").map_or((false, text), |path| (true, path)));
    };
    let mut is_unix = false;
    for word in scheme.to_ascii_lowercase().split(['+', '-']) {
        match word {
            "redis" | "valkey" | "tcp" => {}
            "rediss" | "valkeys" | "tls" | "ssl" => target.tls = Some(Default::default()),
            "unix" | "socket" => is_unix = true,
            "cluster" => target.mode = Mode::Cluster,
            "sentinel" => target.mode = Mode::Sentinel(String::new()),
            _ => {
                return Err("the URL must start with `redis://`, `rediss://`, `unix://`, `redis+sentinel://` or \
                    `redis+cluster://`"
                    .into());
            }
        }
    }
    Ok((is_unix, rest))
}

/// A raw password may hold any of `@/?#`, so it runs to the last `@` before the first option that we know.
fn credentials<'a>(text: &'a str, target: &mut Target) -> Result<&'a str, String> {
    let starts_options =
        |&at: &usize| text[at + 1..].split_once('=').is_some_and(|(name, _)| Key::named(&decode(name)).is_some());
    let options = text.match_indices(['?', '&']).map(|(at, _)| at).find(starts_options);
    let Some(end) = text[..options.unwrap_or(text.len())].rfind('@').filter(|_| !text.starts_with('/')) else {
        return Ok(text);
    };
    // With no colon it is the password, as for redis-cli.
    let (user, password) = text[..end].split_once(':').unwrap_or(("", &text[..end]));
    Key::User.apply(&decode(user), target)?;
    Key::Password.apply(&decode(password), target)?;
    Ok(&text[end + 1..])
}

fn option(pair: &str) -> Result<(Key, String), String> {
    let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
    Ok((Key::named(&decode(name)).ok_or_else(|| Key::unknown(name))?, decode(value)))
}

fn address(text: &str, default_port: u16) -> Result<Address, String> {
    let (host, port) = match text.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((host, port)) => (host, port.strip_prefix(':').unwrap_or(port)),
        None => text.split_once(':').unwrap_or((text, "")),
    };
    let port = if port.is_empty() { Some(default_port) } else { port.parse().ok().filter(|&port| port > 0) };
    let port = port.ok_or("the port must be a number from 1 to 65535, and an IPv6 address must be in brackets")?;
    if !host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:%".contains(&byte)) {
        return Err("the host is neither a name nor an address".into());
    }
    Ok(Address::Tcp(if host.is_empty() { "localhost" } else { host }.into(), port))
}

/// Undoes percent-encoding. Text that is not validly encoded was typed raw, and stays as it is.
fn decode(text: &str) -> String {
    let is_escape = |rest: &str| rest.as_bytes().get(..2).is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit));
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) if text.split('%').skip(1).all(is_escape) => decoded.into_owned(),
        _ => text.to_owned(),
    }
}
