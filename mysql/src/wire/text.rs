//! Statements whose text holds their values, and what is known of how the session reads them.

use mysql_common::{constants::Command, row::convert::from_row_opt};

use super::{Connection, decoder::Awaited, malformed};
use crate::{Result, params::Quoting};

#[derive(Default)]
pub(super) struct TextMode {
    /// With the server's flag for `NO_BACKSLASH_ESCAPES` as it was then. Stored code can leave that flag wrong, so it
    /// is not believed, but a change in it is a reason to ask again.
    quoting: Option<(Quoting, bool)>,
    quoting_at_login: Option<(Quoting, bool)>,
    takes_several_statements: bool,
}

impl TextMode {
    pub fn note_reset(&mut self) {
        self.quoting = self.quoting_at_login;
    }
}

impl Connection {
    /// The columns that [`Quoting::new`] takes.
    pub const QUOTING_COLUMNS: &str = "CAST(@@sql_mode AS BINARY), CAST(@@character_set_client AS BINARY)";

    /// `None` if it may have changed.
    pub fn quoting(&self) -> Option<Quoting> {
        let (quoting, flag) = self.text_mode.quoting?;
        (flag == self.decoder.reports_no_backslash_escapes).then_some(quoting)
    }

    pub fn doubt_quoting(&mut self) {
        self.text_mode.quoting = None;
    }

    pub fn note_quoting_at_login(&mut self, quoting: Quoting) {
        self.text_mode.quoting_at_login = Some((quoting, self.decoder.reports_no_backslash_escapes));
        self.text_mode.note_reset();
    }

    pub async fn ask_for_quoting(&mut self) -> Result<()> {
        let mut reply = self.query(&format!("SELECT {} LIMIT 1", Self::QUOTING_COLUMNS)).await?;
        let row = reply.rows.pop().and_then(|row| from_row_opt::<(Option<String>, String)>(row).ok());
        let (sql_mode, charset) = row.ok_or_else(|| malformed("no sql_mode"))?;
        let quoting = Quoting::new(&sql_mode.unwrap_or_default(), &charset);
        self.text_mode.quoting = Some((quoting, self.decoder.reports_no_backslash_escapes));
        Ok(())
    }

    /// Queues the statement that `write` appends. If that depends on the quoting, the caller has made sure it is known.
    pub fn queue_text(&mut self, write: impl FnOnce(Quoting, &mut Vec<u8>)) {
        let quoting = self.text_mode.quoting.unwrap_or_default().0;
        self.queue_with(Command::COM_QUERY, Awaited::Text, |text| write(quoting, text));
    }

    /// As [`Self::queue_text`], with a statement for each of `runs`. The reply has the sum of their outcomes. Only for a
    /// connection that pipelines.
    pub fn queue_statements<T>(&mut self, runs: impl Iterator<Item = T>, write: impl Fn(T, Quoting, &mut Vec<u8>)) {
        let quoting = self.text_mode.quoting.unwrap_or_default().0;
        self.queue_with(Command::COM_QUERY, Awaited::Statements, |text| {
            for run in runs {
                write(run, quoting, text);
                text.push(b';');
            }
            text.pop();
        });
    }

    /// Lets a text hold several statements for just those commands that need it.
    pub(super) fn allow_several_statements(&mut self, is_allowed: bool) {
        if std::mem::replace(&mut self.text_mode.takes_several_statements, is_allowed) != is_allowed {
            self.framing.queue(|packet| packet.extend([Command::COM_SET_OPTION as u8, u8::from(!is_allowed), 0]));
            self.decoder.awaited.push_back(Awaited::Own);
        }
    }
}
