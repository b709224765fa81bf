//! What a borrower's commands have left on a connection.

use redis::Value;

use crate::command::Effect;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Session {
    pub is_watching: bool,
    pub is_in_multi: bool,
    pub has_selected: bool,
    pub has_lasting_change: bool,
}

impl Session {
    pub fn is_clean(self) -> bool {
        self == Self::default()
    }

    pub fn is_in_transaction(self) -> bool {
        self.is_watching || self.is_in_multi
    }

    pub fn note(&mut self, effects: &[Effect], replies: &[Value]) {
        for (effect, reply) in effects.iter().zip(replies) {
            // `EXECABORT` ends the transaction too.
            let is_refused = matches!(reply, Value::ServerError(error) if error.code() != "EXECABORT");
            match effect {
                Effect::Lasting => self.has_lasting_change = true,
                _ if is_refused => {}
                Effect::Select => self.has_selected = true,
                Effect::Watch => self.is_watching = true,
                Effect::Multi => self.is_in_multi = true,
                Effect::EndMulti => (self.is_in_multi, self.is_watching) = (false, false),
                Effect::Unwatch if !self.is_in_multi => self.is_watching = false,
                Effect::Unwatch | Effect::None | Effect::Blocks(_) | Effect::AwaitsWrites(_) => {}
            }
        }
    }
}
