//! A private throw-away MariaDB, MySQL or Redis server, and a fault relay.
//!
//! ```no_run
//! use may_swoole_testdb::{Fault, Relay, TestDb};
//!
//! let db = TestDb::start();
//! let relay = Relay::to(db.port());
//! let url = relay.url(&db.create_database());
//! let lost = relay.inject(Fault::drop_reply("COMMIT"));
//! // Run a transaction against `url` here.
//! assert!(lost.is_triggered());
//! ```
//!
//! Every call that waits blocks its thread. Methods panic when the server fails them, as suits a test.

mod builder;
mod certificate;
mod database;
mod flavor;
mod redis;
mod relay;
mod replication;
mod sandbox;

pub use self::redis::{TestCluster, TestRedis, TestSentinel};
pub use builder::Builder;
pub use database::TestDb;
pub use relay::{Fault, Gate, Pipelining, Relay};
