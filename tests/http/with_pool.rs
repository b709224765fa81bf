//! The server and the pool together.

use may_swoole::co;
use may_swoole::pool::Pool;
use may_swoole_testdb::TestDb;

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
