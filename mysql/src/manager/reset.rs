//! Resets a session, and makes it equal to a new login's.
//!
//! A reset gives every variable its global value, while a login also applies the settings of the account and the
//! database. Which those are differs between servers, so the two are compared, once for each connection.

use std::sync::atomic::Ordering::Relaxed;

use mysql_common::{constants::Command, prelude::FromRow};

use super::{
    MysqlManager,
    setup::{ask, only_row},
};
use crate::{
    Error, ErrorKind, Result,
    session::{OwnSettings, Session},
    wire::{Connection, Reply, Traces, Wear},
};

pub(super) const SHOW_GLOBAL: &str = "SHOW GLOBAL VARIABLES";
pub(super) const SHOW_SESSION: &str = "SHOW SESSION VARIABLES";

impl MysqlManager {
    /// After an error the connection must be closed.
    pub async fn reset(&self, session: &mut Session) -> Result<()> {
        let Session { wire, restore: Some(restore), .. } = session else {
            return Err(cannot_reset("it would differ from a new login, as by the server's init_connect"));
        };
        self.activity.resets.fetch_add(1, Relaxed);
        wire.send_command_ahead(Command::COM_RESET_CONNECTION, "").await?;
        for sql in &restore.statements {
            wire.send_ahead(sql).await?;
        }
        // A reset keeps the borrower's database. Selecting it also brings back its collation, and the grants on it that
        // MySQL 8.0 drops at `SET ROLE`.
        match &self.target.database {
            Some(database) => wire.send_command_ahead(Command::COM_INIT_DB, database).await?,
            None if only_row(wire.query("SELECT DATABASE() IS NULL").await?)? => {}
            None => return Err(cannot_reset("it cannot go back to having no database")),
        }
        if let Some(login) = restore.login.take() {
            restore.statements.extend(match_login(wire, &login).await?);
        }
        // An error does not stop the commands behind it, so each of the user's statements waits for the one before.
        for sql in &self.options.init {
            wire.settle().await?;
            wire.query(sql).await?;
        }
        wire.settle().await?;
        let status = wire.status_mut();
        // A reset keeps `FOUND_ROWS()`.
        (status.wear, status.traces) = (Wear::Fresh, status.traces | Traces::FOUND_ROWS);
        Ok(())
    }
}

fn cannot_reset(reason: &str) -> Error {
    Error::new(ErrorKind::ConnectionLost, format!("the connection cannot be reset, because {reason}"))
}

/// Sets the variables that the login set and the reset lost. Returns the statement for that, if one was needed.
async fn match_login(wire: &mut Connection, login: &OwnSettings) -> Result<Option<String>> {
    let found = read_own_settings(wire).await?;
    if found == *login {
        return Ok(None);
    }
    let lost = login.iter().filter(|(name, value)| found.get(*name) != Some(value));
    let lost = lost.map(|(name, value)| match value.parse::<f64>() {
        Ok(_) => format!("{name}={value}"),
        Err(_) => format!("{name}='{}'", value.replace('\'', "''")),
    });
    let gained = found.keys().filter(|name| !login.contains_key(*name)).map(|name| format!("{name}=DEFAULT"));
    let sql = format!("SET {}", lost.chain(gained).collect::<Vec<_>>().join(", "));
    wire.send_ahead(&sql).await?;
    if read_own_settings(wire).await? != *login {
        return Err(cannot_reset("its variables would differ from a new login's"));
    }
    Ok(Some(sql))
}

async fn read_own_settings(wire: &mut Connection) -> Result<OwnSettings> {
    let [global, session] = ask(wire, [SHOW_GLOBAL, SHOW_SESSION]).await?;
    Ok(own_settings(&variables(global?), variables(session?)))
}

/// The names and values in the reply to a `SHOW`.
pub(super) fn variables(reply: Reply) -> OwnSettings {
    let rows = reply.rows.into_iter().filter_map(|row| <(String, Option<String>)>::from_row_opt(row).ok());
    rows.map(|(name, value)| (name, value.unwrap_or_default())).collect()
}

pub(super) fn own_settings(global: &OwnSettings, mut session: OwnSettings) -> OwnSettings {
    // Those about GTIDs are the server's progress, and move between the two reads.
    session.retain(|name, value| !name.starts_with("gtid_") && global.get(name).is_some_and(|global| global != value));
    session
}
