//! Splits the two notations into options.

use percent_encoding::percent_decode_str;

use super::{
    keys::{Key, plain},
    options::Options,
    target::Target,
};

/// Parses a `mysql://` or `mariadb://` URL, or PDO's `mysql:host=..;dbname=..`.
pub(crate) fn parse(text: &str) -> Result<Target, String> {
    let text = text.trim();
    let text =
        ['"', '\''].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text).trim();
    if text.is_empty() {
        return Err("the database URL is empty".into());
    }
    let text =
        text.split_at_checked(5).filter(|(start, _)| start.eq_ignore_ascii_case("jdbc:")).map_or(text, |cut| cut.1);
    let (scheme, rest) = text.split_once(':').unwrap_or_default();
    // SQLAlchemy adds its driver after a plus.
    let scheme = scheme.split('+').next().map(plain).unwrap_or_default();
    if !["mysql", "mariadb", "mysql2", "mysqli", "pdomysql"].contains(&scheme.as_str()) {
        return Err("the database URL must start with `mysql://`, `mariadb://` or PDO's `mysql:host=`".into());
    }
    if rest.starts_with("loadbalance:") || rest.starts_with("replication:") {
        return Err("JDBC's `loadbalance` and `replication` are not supported: list the hosts, or use `replica`".into());
    }
    let rest = ["sequential:", "failover:"].iter().find_map(|mode| rest.strip_prefix(mode)).unwrap_or(rest);
    let mut options = rest.strip_prefix("//").map_or_else(|| data_source_name(rest), url)?;
    options.is_for_mariadb = scheme == "mariadb";
    options.into_target()
}

fn url(text: &str) -> Result<Options, String> {
    let mut options = Options::default();
    // A raw password may hold any of `@/?#`, so it runs to the last `@` before the first option that we know.
    let known_option = text
        .match_indices('?')
        .map(|(at, _)| at)
        .find(|&at| text[at + 1..].split_once('=').is_some_and(|(name, _)| Key::named(name).is_some()));
    let credentials_end = text[..known_option.unwrap_or(text.len())].rfind('@');
    let mut rest = text;
    if let Some(end) = credentials_end {
        let (user, password) = text[..end].split_once(':').unwrap_or((&text[..end], ""));
        if looks_like_whole_url(&text[..end]) {
            return Err("cannot tell where the password ends; write each other `@` in the URL as `%40`".into());
        }
        options.set(Key::User, decode(user))?;
        options.set(Key::Password, decode(password))?;
        rest = &text[end + 1..];
    }
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (hosts, database) = location.split_once('/').unwrap_or((location, ""));
    let database = database.strip_suffix('/').unwrap_or(database);
    if database.contains(['/', '#']) || database.contains(char::is_whitespace) {
        return Err("the database name holds `/`, `#` or a space; remove it, or percent-encode it".into());
    }
    options.set(Key::Host, decode(hosts))?;
    options.set(Key::Database, decode(database))?;
    // In `user:12?ab` or `user:a@b?cd`, with the host forgotten, what looks like an option is the password.
    let is_whole = credentials_end.is_some() && location.contains('/') && query.contains('=');
    let mut may_be_password = !is_whole && text.contains(':');
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        let key = key(name, value, may_be_password, "write a `&` or `?` in a password as `%26` or `%3F`")?;
        may_be_password |= key == Key::Password;
        // Java gives "utf8" its own meaning, which is the server's utf8mb4.
        let is_java_utf8 = name == "characterEncoding" && plain(value) == "utf8";
        options.set(key, if is_java_utf8 { "utf8mb4".into() } else { decode(value) })?;
    }
    Ok(options)
}

/// Whether supposed credentials read as `user@host/database?name=value` too. A wrong guess would send the
/// password to the wrong host.
fn looks_like_whole_url(credentials: &str) -> bool {
    let path = credentials.split_once('@').and_then(|(_, location)| location.split_once('/'));
    path.and_then(|(_, path)| path.split_once('?')).and_then(|(_, query)| query.split_once('=')).is_some_and(
        |(name, _)| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(&byte)),
    )
}

/// Undoes percent-encoding. Text that is not validly encoded was typed raw, and stays as it is.
fn decode(text: &str) -> String {
    let is_escape = |rest: &str| rest.as_bytes().get(..2).is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit));
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) if text.split('%').skip(1).all(is_escape) => decoded.into_owned(),
        _ => text.to_owned(),
    }
}

fn data_source_name(mut text: &str) -> Result<Options, String> {
    let mut options = Options::default();
    let mut may_be_password = false;
    while !text.trim().is_empty() {
        // As in PDO, `;;` stands for a semicolon.
        let mut end = 0;
        while let Some(offset) = text[end..].find(';').filter(|offset| text[end + offset..].starts_with(";;")) {
            end += offset + 2;
        }
        end = text[end..].find(';').map_or(text.len(), |offset| end + offset);
        let (name, value) = text[..end].split_once('=').ok_or(
            "expected `mysql://user:password@host/database`, or `name=value` pairs with `;;` for a `;` in a value",
        )?;
        let key = key(name.trim(), value.trim(), may_be_password, "write a `;` in a password as `;;`")?;
        may_be_password |= key == Key::Password;
        options.set(key, if key == Key::Password { value } else { value.trim() }.replace(";;", ";"))?;
        text = text.get(end + 1..).unwrap_or("");
    }
    Ok(options)
}

fn key(name: &str, value: &str, may_be_password: bool, password_hint: &str) -> Result<Key, String> {
    const SUPPORTED: &str = "the main options are host, port, dbname, user, password, socket, charset, collation, \
        ssl, ssl-mode and ssl-ca";
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    match Key::named(name) {
        // An empty value elsewhere is an unset variable, but here it would quietly turn encryption off.
        Some(key) if key.is_about_tls() && value.is_empty() => {
            Err(format!("the option `{}` needs a value", key.name()))
        }
        Some(key) => Ok(key),
        None if may_be_password || !is_plain => Err(format!(
            "an option is not supported, and is not named here as it may be part of the password ({password_hint}); \
            {SUPPORTED}"
        )),
        None => Err(format!("the option `{name}` is not supported; {SUPPORTED}")),
    }
}
