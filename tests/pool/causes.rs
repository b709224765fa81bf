//! An error keeps its true kind, and its cause is in the chain of its sources.

use std::{error::Error, io, iter};

use may_swoole::{
    co,
    pool::{
        self, BoxError, ErrorKind,
        generic::{Manager, Pool, Settings},
    },
};
use mysql::prelude::Queryable;

use crate::support::*;

fn cause<T: Error + 'static>(error: &pool::Error) -> Option<&T> {
    iter::successors(error.source(), |error| (*error).source()).find_map(|error| error.downcast_ref())
}

#[test]
fn a_managers_error_is_the_source() {
    struct Refuses;
    impl Manager for Refuses {
        type Connection = ();
        fn connect(&self) -> Result<(), BoxError> {
            Err(io::Error::from(io::ErrorKind::PermissionDenied).into())
        }
        fn check(&self, (): &mut ()) -> Result<(), BoxError> {
            Ok(())
        }
    }
    let error = Pool::new(Refuses, Settings::default()).unwrap_err();
    assert_eq!(cause(&error).map(io::Error::kind), Some(io::ErrorKind::PermissionDenied));
    assert!(co::Unavailable::is_in(&error));
}

#[test]
fn the_error_of_a_lost_socket_is_the_source() {
    let db = Db::new();
    let (relay, builder) = db.relayed();
    let conn = builder.build().unwrap().acquire().unwrap();
    relay.inject(may_swoole_testdb::Fault::drop_reply("DO 7"));
    let error = conn.query_drop("DO 7").unwrap_err();
    assert!(error.kind() == ErrorKind::OutcomeUnknown && cause::<io::Error>(&error).is_some(), "{error:?}");
}

#[test]
fn a_panic_of_a_coroutine_keeps_its_kind() {
    let joined = co::run(|| co::go(|| std::panic::resume_unwind(Box::new("on purpose")) as ()).unwrap().join());
    let error = pool::Error::from(joined.unwrap().unwrap_err());
    assert_eq!(
        (error.kind(), cause(&error).map(co::Error::kind)),
        (ErrorKind::Panicked, Some(co::ErrorKind::Panicked))
    );
}

#[test]
fn an_ordinary_error_with_the_number_of_a_fatal_one_is_a_server_error() {
    let db = Db::new().with_table(0);
    let conn = db.pool(1).acquire().unwrap();
    let id = connection_id(&conn);
    for code in [2006, 2013, 1053, 1927, 4031, 1317] {
        let error = conn.query_drop(format!("SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = {code}")).unwrap_err();
        assert_eq!((error.kind(), error.code()), (ErrorKind::Server, Some(code)));
    }
    let follows_none = "CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW FOLLOWS missing SET NEW.n = 1";
    let mysql::Error::MySqlError(expected) = db.admin().query_drop(follows_none).unwrap_err() else { panic!() };
    let error = conn.query_drop(follows_none).unwrap_err();
    assert_eq!((error.kind(), error.code(), connection_id(&conn)), (ErrorKind::Server, Some(expected.code), id));
}
