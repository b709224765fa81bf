//! What a borrower's commands have left on a connection.

use redis::{RedisResult, Value};

use crate::{command::Effect, error::usage};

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

    /// Redis answers these with an error, and at `EXEC` may commit the rest all the same.
    pub fn check_nesting(self, effects: &[Effect]) -> RedisResult<()> {
        let mut is_in_multi = self.is_in_multi;
        for effect in effects {
            match effect {
                Effect::Multi if is_in_multi => return Err(usage("a transaction cannot start inside an open MULTI")),
                Effect::Watch if is_in_multi => return Err(usage("WATCH must come before MULTI")),
                Effect::Multi => is_in_multi = true,
                Effect::EndMulti => is_in_multi = false,
                _ => {}
            }
        }
        Ok(())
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
