//! The server and the pool together.

use may_swoole::co;
use may_swoole::http::BoxError;
use may_swoole::pool::{Pool, generic};
use may_swoole_testdb::TestDb;

use crate::errors::{UNAVAILABLE, assert_meaning};
use crate::support::*;

#[test]
fn handlers_keep_their_own_connection_and_the_pool_closes_after_them() {
    let db = TestDb::start();
    let pool = Pool::builder(db.url()).max_size(8).acquire_timeout(AGES).build().unwrap();
    let (gate, events) = (Gate::new(), Events::default());
    let (held, log, closing) = (gate.clone(), events.clone(), pool.clone());
    let server = server()
        .workers(2)
        .on_request(move |request, response| {
            let conn = pool.acquire()?;
            conn.exec_drop("SET @mine = ?", (request.path(),))?;
            held.pass()?;
            co::sleep(ms(1))?;
            Ok(response.end(conn.query_first::<String>("SELECT @mine")?.unwrap_or_default())?)
        })
        .on_shutdown(move |_| {
            log.add(closing.close(AGES).is_ok());
            Ok(())
        });
    let server = server.spawn().unwrap();
    let mut clients: Vec<_> = (0..1000).map(|_| Client::to(&server)).collect();
    for (n, client) in clients.iter_mut().enumerate() {
        client.ask(&format!("/{n}"));
    }
    eventually(|| server.stats().concurrency == 1000);
    server.shutdown();
    gate.open();
    for (n, client) in clients.iter_mut().enumerate() {
        assert_eq!(client.reply().text(), format!("/{n}"));
    }
    server.wait().unwrap();
    assert_eq!(events.all(), ["true"]);
}

#[test]
fn an_unavailable_pool_is_a_503_through_any_wrapper() {
    struct Nothing;
    impl generic::Manager for Nothing {
        type Connection = ();

        fn connect(&self) -> Result<(), BoxError> {
            Ok(())
        }

        fn check(&self, (): &mut ()) -> Result<(), BoxError> {
            Ok(())
        }
    }
    let full = generic::Pool::new(Nothing, generic::Settings::default().max_size(1).acquire_timeout(ms(20))).unwrap();
    let _held = full.try_acquire().unwrap();
    let pool = full.clone();
    assert_meaning(move |_| pool.acquire().err().unwrap(), UNAVAILABLE);

    let folder = tempfile::tempdir().unwrap();
    let url = format!("mysql://app@localhost/shop?socket={}/none", folder.path().display());
    let down = Pool::builder(url).acquire_timeout(ms(50)).build_lazy().unwrap();
    assert_meaning(move |_| down.with_conn(|conn| conn.query_drop("SELECT 1")).unwrap_err(), UNAVAILABLE);
    assert_meaning(|_| Pool::builder("nonsense").build().err().unwrap(), (500, "Internal Server Error\n"));
}
