//! Asks a server for its limits, and whether it is fit to serve.

use std::time::Duration;

use crate::{
    Error, ErrorKind, Result,
    params::Quoting,
    wire::{Connection, Reply},
};

/// What a Galera node answers while it is not part of a working cluster.
pub(super) const NOT_READY: u16 = 1047;
const READ_ONLY_COLUMNS: &str = "@@read_only, @@innodb_read_only";

pub(super) struct Facts {
    pub wait_timeout: Duration,
    pub max_packet: usize,
    pub max_prepared: usize,
    pub max_connections: usize,
    pub has_init_connect: bool,
    pub is_read_only: bool,
    pub quoting: Quoting,
}

impl Facts {
    /// The values are judged here and not in SQL, where their types and the `sql_mode` would matter.
    pub async fn read(wire: &mut Connection) -> Result<Self> {
        let sql = format!(
            "SELECT @@wait_timeout, @@max_allowed_packet, @@max_prepared_stmt_count, @@max_connections, \
             @@init_connect, {READ_ONLY_COLUMNS}, {} LIMIT 1",
            Connection::QUOTING_COLUMNS
        );
        let [wait_timeout, max_packet, max_prepared, max_connections, init_connect, read_only @ .., sql_mode, charset] =
            texts::<9>(wire.query(&sql).await?)?;
        // TiDB says "no limit" with -1 for prepared statements, and with 0 for the others.
        let limit = |text: String| text.parse().ok().filter(|limit| *limit > 0).unwrap_or(u32::MAX as usize);
        Ok(Self {
            wait_timeout: Duration::from_secs(limit(wait_timeout) as u64),
            max_packet: limit(max_packet),
            max_prepared: max_prepared.parse().unwrap_or(usize::MAX),
            max_connections: limit(max_connections),
            has_init_connect: !init_connect.is_empty(),
            is_read_only: is_any_on(&read_only),
            quoting: Quoting::new(&sql_mode, &charset),
        })
    }
}

pub(super) async fn is_read_only(wire: &mut Connection) -> Result<bool> {
    Ok(is_any_on(&texts::<2>(wire.query(&format!("SELECT {READ_ONLY_COLUMNS} LIMIT 1")).await?)?))
}

/// A Galera node that is not ready still answers `SET`, `SHOW` and a `SELECT` without tables.
pub(super) async fn check_ready(wire: &mut Connection) -> Result<()> {
    match wire.query("DO 0").await {
        Err(error) if error.code() == Some(NOT_READY) => Err(error.explain(ErrorKind::Unreachable, "it is not ready")),
        Err(error) if wire.is_broken() => Err(error),
        _ => Ok(()),
    }
}

/// Whether a failure to connect is due to the server's present state, and not to our URL, account or settings.
pub(crate) fn is_passing(error: &Error) -> bool {
    // Out of memory or threads; too many connections, in all or of this account; shutting down; this host is blocked
    // after errors; not ready; in offline mode.
    const CODES: [u16; 11] = [1037, 1041, 1135, 1040, 1203, 1226, 1053, 1129, NOT_READY, 1927, 3032];
    error.kind() == ErrorKind::Unreachable || error.code().is_some_and(|code| CODES.contains(&code))
}

/// MariaDB 12 gives `read_only` as a word: `OFF`, `ON`, `NO_LOCK` or `NO_LOCK_NO_ADMIN`.
fn is_any_on(switches: &[String]) -> bool {
    switches.iter().any(|value| !["", "0", "OFF"].iter().any(|off| value.eq_ignore_ascii_case(off)))
}

/// The only row of `reply`, with `NULL` as empty text.
fn texts<const N: usize>(mut reply: Reply) -> Result<[String; N]> {
    let row = reply.rows.pop().filter(|row| row.len() == N);
    let row = row.ok_or_else(|| Error::new(ErrorKind::Refused, "the server did not give its settings"))?;
    let bytes = |index| row.get_opt::<Vec<u8>, _>(index).and_then(Result::ok).unwrap_or_default();
    Ok(std::array::from_fn(|index| String::from_utf8_lossy(&bytes(index)).into_owned()))
}
