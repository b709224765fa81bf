//! The pool through its public API, on a real server: MariaDB, or the one that `MAY_SWOOLE_TESTDB_SERVER` names.

mod answers;
mod batches;
mod built_sql;
mod cancellation;
mod causes;
mod clean;
mod failover;
mod fault_run;
mod generic;
mod haproxy;
mod health;
mod login;
mod retries;
mod rewriter;
mod servers;
mod shared_reads;
mod statements;
mod stats;
mod stored_code;
mod support;
mod time_limits;
mod transactions;
mod types;
mod values;
mod waiting;
