//! The attribute lends the connections of any manager: here those of the blocking `mysql` crate.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Result, ensure};
use may_swoole::{
    pool::{
        BoxError, ErrorKind,
        generic::{Conn, Manager, Metrics, Pool, Settings, Transactions},
    },
    with_conn,
};
use mysql::prelude::Queryable;

use crate::fixture::{Database, NO_NOTES};

struct Blocking(String);

impl Manager for Blocking {
    type Connection = mysql::Conn;

    fn name(&self) -> String {
        "blocking".into()
    }

    fn connect(&self) -> Result<mysql::Conn, BoxError> {
        let url = self.0.clone();
        Ok(may_swoole::co::blocking(move || mysql::Conn::new(url.as_str()))??)
    }

    fn check(&self, _: &mut mysql::Conn) -> Result<(), BoxError> {
        Ok(())
    }
}

impl Transactions for Blocking {
    fn begin(&self, conn: &mut mysql::Conn, depth: u32) -> Result<(), BoxError> {
        Ok(conn.query_drop(if depth == 0 { "BEGIN".into() } else { format!("SAVEPOINT s{depth}") })?)
    }

    fn commit(&self, conn: &mut mysql::Conn, depth: u32) -> Result<(), BoxError> {
        Ok(conn.query_drop(if depth == 0 { "COMMIT".into() } else { format!("RELEASE SAVEPOINT s{depth}") })?)
    }

    fn rollback(&self, conn: &mut mysql::Conn, depth: u32) -> Result<(), BoxError> {
        Ok(conn.query_drop(if depth == 0 { "ROLLBACK".into() } else { format!("ROLLBACK TO s{depth}") })?)
    }
}

fn pool_of_one(database: &Database) -> Pool<Blocking> {
    Pool::new(Blocking(database.url.clone()), Settings::default().max_size(1)).unwrap()
}

#[with_conn(pool = pool, transaction)]
fn note_then(
    conn: &Conn<Blocking>,
    pool: &Pool<Blocking>,
    note: &str,
    then: impl FnOnce() -> Result<()>,
) -> Result<()> {
    conn.get()?.exec_drop("INSERT INTO notes (note) VALUES (?)", (note,))?;
    then()
}

#[test]
fn nested_calls_share_the_connection_and_use_savepoints() {
    let database = Database::new();
    let pool = pool_of_one(&database);
    let fail = || Err(anyhow::anyhow!("on purpose"));
    note_then(&pool, "undone", || note_then(&pool, "undone too", || Ok(())).and_then(|()| fail())).unwrap_err();
    assert_eq!(database.notes(), NO_NOTES);
    note_then(&pool, "kept", || {
        ensure!(note_then(&pool, "undone", fail).is_err());
        Ok(())
    })
    .unwrap();
    assert_eq!((database.notes(), pool.stats().opened), (vec!["kept".to_owned()], 1));
}

#[test]
fn a_panic_in_the_middle_of_a_use_closes_the_connection() {
    let database = Database::new();
    let pool = pool_of_one(&database);
    let panics = |conn: &Conn<Blocking>| -> Result<()> {
        let _connection = conn.get()?;
        assert_eq!(conn.get().err().map(|error| error.kind()), Some(ErrorKind::Usage));
        std::panic::resume_unwind(Box::new(()))
    };
    let panic = catch_unwind(AssertUnwindSafe(|| note_then(&pool, "undone", || pool.with_conn(panics)))).unwrap_err();
    note_then(&pool, "kept", || Ok(())).unwrap();
    assert!(panic.is::<()>());
    assert_eq!((database.notes(), pool.stats().opened), (vec!["kept".to_owned()], 2));
}

#[test]
fn each_manager_has_a_default_pool_and_figures() {
    type Legacy = Conn<Blocking>;

    #[with_conn]
    fn seven(conn: &Legacy) -> Result<Option<u8>> {
        Ok(conn.get()?.query_first("SELECT 7")?)
    }

    let database = Database::new();
    let pool = pool_of_one(&database);
    assert!(seven().unwrap_err().to_string().contains("no default pool"));
    pool.set_default().unwrap();
    assert_eq!((seven().unwrap(), pool.set_default().unwrap_err().kind()), (Some(7), ErrorKind::Config));

    let mut metrics = Metrics::default();
    pool.stats().add_to(&mut metrics);
    database.pool(3).stats().add_to(&mut metrics);
    let text = metrics.to_string();
    let sizes: Vec<_> = text.lines().filter(|line| line.contains("pool_max_size")).collect();
    assert_eq!(sizes[2], r#"may_swoole_pool_max_size{server="blocking",role="primary"} 1"#);
    assert!(sizes.len() == 4 && sizes[3].ends_with("} 3"), "{sizes:?}");
}
