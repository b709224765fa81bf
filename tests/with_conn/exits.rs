//! However a function ends, wherever it runs, the right rows exist and the pool is whole.

use std::{sync::mpsc, thread, time::Duration};

use may_swoole::{
    co,
    pool::{self, Conn, ErrorKind, Pool},
    with_conn,
};
use mysql::prelude::Queryable;

use crate::fixture::{Database, eventually, fail, note};

/// A statement that runs until it is stopped.
const STALL: &str = "SELECT SLEEP(600) FROM locks";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Exit {
    Ok,
    EarlyReturn,
    Err,
    QuestionMark,
    Panic,
    Timeout,
    /// The wait fails.
    Cancel,
    /// The coroutine unwinds from its wait.
    CancelByUnwinding,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Returned,
    OwnError,
    PoolError(ErrorKind),
    Unwound,
}

impl From<pool::Error> for Ending {
    fn from(error: pool::Error) -> Self {
        Ending::PoolError(error.kind())
    }
}

type Call = fn(&Pool, Exit) -> Result<(), Ending>;

/// Defines an inner and an outer function with these options.
macro_rules! functions {
    ($inner:ident, $outer:ident, $($options:tt)*) => {
        #[with_conn(pool = pool, $($options)*)]
        fn $inner(conn: &Conn, pool: &Pool, exit: Exit) -> Result<(), Ending> {
            note(conn, "inner")?;
            match exit {
                Exit::Ok => {}
                Exit::EarlyReturn => return Ok(()),
                Exit::Err => return Err(Ending::OwnError),
                Exit::QuestionMark => fail(conn)?,
                Exit::Panic => panic!("the body panics"),
                Exit::Timeout => {
                    co::timeout(Duration::from_millis(20), || conn.query_drop(STALL)).map_err(pool::Error::from)??;
                }
                Exit::Cancel | Exit::CancelByUnwinding => conn.query_drop(STALL)?,
            }
            Ok(note(conn, "end")?)
        }

        #[with_conn(pool = pool, $($options)*)]
        fn $outer(conn: &Conn, pool: &Pool, inner: Call, exit: Exit) -> Result<(), Ending> {
            note(conn, "outer")?;
            inner(pool, exit)
        }
    };
}

functions!(plain, plain_around,);
functions!(transaction, transaction_around, transaction);

/// Each way of nesting, and the notes that survive a failure in it.
const SHAPES: [(&str, Call, &[&str]); 6] = [
    ("plain", plain, &["inner"]),
    ("transaction", transaction, &[]),
    ("plain in plain", |pool, exit| plain_around(pool, plain, exit), &["outer", "inner"]),
    ("transaction in plain", |pool, exit| plain_around(pool, transaction, exit), &["outer"]),
    ("plain in transaction", |pool, exit| transaction_around(pool, plain, exit), &[]),
    ("transaction in transaction", |pool, exit| transaction_around(pool, transaction, exit), &[]),
];

type Job = Box<dyn FnOnce() -> Ending + Send>;

/// `host` runs a job, and cancels it if the exit asks for that, once `until_stalled` has returned.
fn check_every_exit(cancels: &[Exit], host: impl Fn(Job, Exit, &mut dyn FnMut()) -> Option<Ending>) {
    let database = Database::new();
    let pool = database.pool(2);
    let mut observer = database.observer();
    let is_stalled = |observer: &mut mysql::Conn| {
        let sql = "SELECT 1 FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND INFO = ?";
        observer.exec_first::<u8, _, _>(sql, (STALL,)).unwrap().is_some()
    };
    let exits = [Exit::Ok, Exit::EarlyReturn, Exit::Err, Exit::QuestionMark, Exit::Panic, Exit::Timeout];
    for &exit in exits.iter().chain(cancels) {
        for (shape, call, survivors) in SHAPES {
            let case = format!("{exit:?}, {shape}");
            let job_pool = pool.clone();
            let job = Box::new(move || call(&job_pool, exit).err().unwrap_or(Ending::Returned));
            let ending = host(job, exit, &mut || eventually(|| is_stalled(&mut observer))).unwrap_or(Ending::Unwound);

            let outer = shape.contains(" in ").then_some("outer");
            let (expected_ending, expected_notes) = match exit {
                Exit::Ok => (Ending::Returned, outer.into_iter().chain(["inner", "end"]).collect()),
                Exit::EarlyReturn => (Ending::Returned, outer.into_iter().chain(["inner"]).collect()),
                Exit::Err => (Ending::OwnError, survivors.to_vec()),
                Exit::QuestionMark => (Ending::PoolError(ErrorKind::Server), survivors.to_vec()),
                Exit::Timeout | Exit::Cancel => (Ending::PoolError(ErrorKind::Canceled), survivors.to_vec()),
                Exit::Panic | Exit::CancelByUnwinding => (Ending::Unwound, survivors.to_vec()),
            };
            assert_eq!(ending, expected_ending, "{case}");

            // Both connections can be held at once, and neither has work of the last borrower's to commit.
            for conn in [pool.acquire().expect(&case), pool.acquire().expect(&case)] {
                conn.query_drop("COMMIT").expect(&case);
            }
            assert_eq!(database.notes(), expected_notes, "{case}");
            eventually(|| !is_stalled(&mut observer) && pool.stats().in_use == 0);
            // This would wait for any lock that was left behind.
            observer.query_drop("DELETE FROM notes").expect(&case);
        }
    }
}

#[test]
fn on_a_worker() {
    check_every_exit(&[Exit::Cancel, Exit::CancelByUnwinding], |job, exit, until_stalled| {
        let (sender, started) = mpsc::channel();
        let worker = thread::spawn(move || {
            co::run(|| {
                sender.send(co::id().unwrap()).unwrap();
                job()
            })
        });
        let id = started.recv().unwrap();
        if matches!(exit, Exit::Cancel | Exit::CancelByUnwinding) {
            until_stalled();
            assert!(if exit == Exit::Cancel { co::cancel(id) } else { co::cancel_unwind(id) });
        }
        worker.join().unwrap().ok()
    });
}

#[test]
#[expect(unsafe_code, reason = "may's spawn and cancel are unsafe")]
fn in_a_may_coroutine() {
    check_every_exit(&[Exit::CancelByUnwinding], |job, exit, until_stalled| {
        // SAFETY: the job holds no thread-local across a wait, and its stack is ample.
        let child = unsafe { may::coroutine::Builder::new().stack_size(0x20000).spawn(job) }.unwrap();
        if exit == Exit::CancelByUnwinding {
            until_stalled();
            // SAFETY: the job is waiting for the pool's reply, and holds no lock.
            unsafe { child.coroutine().cancel() };
        }
        child.join().ok()
    });
}

/// Nothing can cancel a thread.
#[test]
fn on_a_plain_thread() {
    check_every_exit(&[], |job, _, _| thread::spawn(job).join().ok());
}
