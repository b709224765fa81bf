//! What is known of each statement: one cached scan of its text, and how it has behaved.

mod request;

use std::sync::{
    Arc,
    atomic::{AtomicI32, AtomicU32, Ordering::Relaxed},
};

use parking_lot::RwLock;
use quick_cache::{Weighter, sync::Cache};
use request::Preparing;
pub(crate) use request::Request;

use crate::{
    Error, ErrorKind, Result,
    sql::{self, Catalog, Placeholders, Traits},
};

const CACHE_BYTES: u64 = 8 << 20;
const MOST_CREDIT: i32 = 256;
const LEAST_CREDIT: i32 = -32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protocol {
    Text,
    Prepared,
}

pub(crate) struct Statement {
    pub sql: String,
    pub protocol: Protocol,
    pub traits: Traits,
    pub placeholders: Placeholders,
    pub may_change_quoting: bool,
    preparing: Preparing,
    /// Positive while it has mostly been fast and small. One slow run among many must not end its sharing, because
    /// a busy machine makes any statement look slow now and then.
    credit: AtomicI32,
    /// How many shared runs of it are stuck right now.
    pub stalls: AtomicU32,
}

impl Statement {
    fn new(text: &str, protocol: Protocol, catalog: &Catalog) -> Result<Self> {
        let (sql, placeholders) = match protocol {
            Protocol::Text => (text.to_owned(), Placeholders::default()),
            Protocol::Prepared => Placeholders::find(text).map_err(|problem| Error::new(ErrorKind::Usage, problem))?,
        };
        let traits = sql::classify(&sql, catalog);
        Ok(Self {
            may_change_quoting: sql::may_change_quoting(&sql),
            sql,
            protocol,
            traits,
            placeholders,
            preparing: Preparing::new(),
            credit: 0.into(),
            stalls: 0.into(),
        })
    }

    pub fn is_fit_to_share(&self) -> bool {
        self.traits.shareable && self.credit.load(Relaxed) > 0 && self.stalls.load(Relaxed) == 0
    }

    pub fn is_untried(&self) -> bool {
        self.credit.load(Relaxed) == 0
    }

    pub fn note_fit(&self) {
        if self.credit.load(Relaxed) < MOST_CREDIT {
            self.credit.fetch_add(1, Relaxed);
        }
    }

    pub fn note_unfit(&self) {
        let credit = self.credit.load(Relaxed);
        self.credit.store((credit.min(credit / 2) - 4).max(LEAST_CREDIT), Relaxed);
    }

    /// Its text up to the first literal, which could be a secret.
    pub fn outline(&self) -> &str {
        let mut previous = ' ';
        let end = self.sql.char_indices().find(|&(place, char)| {
            let follows_word = std::mem::replace(&mut previous, char);
            let follows_word = follows_word.is_alphanumeric() || follows_word == '_';
            place >= 200 || matches!(char, '\'' | '"') || (char.is_ascii_digit() && !follows_word)
        });
        self.sql[..end.map_or(self.sql.len(), |(place, _)| place)].trim()
    }
}

#[derive(Clone)]
struct BySize;

impl Weighter<String, Arc<Statement>> for BySize {
    fn weight(&self, text: &String, statement: &Arc<Statement>) -> u64 {
        (2 * text.len() + 64 * statement.placeholders.len() + 384) as u64
    }
}

/// Scans hold for one catalog only, so the two are replaced together.
struct Scans {
    catalog: Arc<Catalog>,
    by_protocol: [Cache<String, Arc<Statement>, BySize>; 2],
}

impl Scans {
    fn new(catalog: Arc<Catalog>) -> Self {
        Self { catalog, by_protocol: [(); 2].map(|()| Cache::with_weighter(1024, CACHE_BYTES, BySize)) }
    }
}

pub(crate) struct Statements(RwLock<Scans>);

impl Statements {
    pub fn new() -> Self {
        Self(RwLock::new(Scans::new(Catalog::unknown().into())))
    }

    pub fn get(&self, text: &str, protocol: Protocol) -> Result<Arc<Statement>> {
        let scans = self.0.read();
        let cache = &scans.by_protocol[protocol as usize];
        if let Some(statement) = cache.get(text) {
            return Ok(statement);
        }
        let statement = Arc::new(Statement::new(text, protocol, &scans.catalog)?);
        // Other text statements mostly carry their values, so they never come again.
        if protocol == Protocol::Text && !statement.traits.shareable {
            return Ok(statement);
        }
        cache.get_or_insert_with(text, || Ok(statement))
    }

    /// Scans `sql` anew, with the present catalog.
    pub fn traits_now(&self, sql: &str) -> Traits {
        sql::classify(sql, &self.0.read().catalog)
    }

    pub fn set_catalog(&self, catalog: &Arc<Catalog>) {
        if self.0.read().catalog != *catalog {
            *self.0.write() = Scans::new(catalog.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn statement(sql: &str) -> Statement {
        Statement::new(sql, Protocol::Text, &Catalog::default()).unwrap()
    }

    #[test]
    fn an_outline_ends_before_the_first_literal() {
        assert_eq!(statement("SELECT a1 FROM t2 WHERE pin = 1234").outline(), "SELECT a1 FROM t2 WHERE pin =");
        assert_eq!(statement("CREATE USER u IDENTIFIED BY 'secret'").outline(), "CREATE USER u IDENTIFIED BY");
    }

    #[test]
    fn sharing_is_earned_survives_one_slow_run_and_ends_after_several() {
        let read = statement("SELECT a FROM t");
        assert!(!read.is_fit_to_share());
        (0..1000).for_each(|_| read.note_fit());
        read.note_unfit();
        assert!(read.is_fit_to_share());
        (0..5).for_each(|_| read.note_unfit());
        assert!(!read.is_fit_to_share());
    }
}
