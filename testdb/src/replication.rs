use mysql::{Row, prelude::Queryable};

use crate::TestDb;
use crate::database::PATIENCE;

impl TestDb {
    /// Makes this server a read-only replica of `primary`, and blocks until it has all that `primary` ever wrote.
    ///
    /// `primary` needs [`Builder::binlog`](crate::Builder::binlog). `root` can still write to a replica, so test
    /// with [`app_url`](Self::app_url).
    pub fn replicate_from(&self, primary: &TestDb) {
        let (command, source) =
            if self.has_new_words() { ("REPLICATION SOURCE", "SOURCE") } else { ("MASTER", "MASTER") };
        self.run("SET GLOBAL read_only = ON");
        self.run(&format!(
            "CHANGE {command} TO /*!80004 GET_{source}_PUBLIC_KEY = 1, */ \
             {source}_HOST = '127.0.0.1', {source}_PORT = {}, {source}_USER = 'root', \
             {source}_PASSWORD = '{}', {source}_SSL = 0, {source}_LOG_FILE = 'binlog.000001', {source}_LOG_POS = 4",
            primary.port(),
            primary.password()
        ));
        self.run(&format!("START {}", self.replica_word()));
        self.catch_up_with(primary);
    }

    /// Blocks until this replica has applied all that `primary` has written so far.
    pub fn catch_up_with(&self, primary: &TestDb) {
        let (status, wait) = if self.has_new_words() {
            ("SHOW BINARY LOG STATUS", "SELECT SOURCE_POS_WAIT(?, ?, ?)")
        } else {
            ("SHOW MASTER STATUS", "SELECT MASTER_POS_WAIT(?, ?, ?)")
        };
        let status: Option<Row> = primary.admin().query_first(status).expect("no log position");
        let status = status.expect("start the primary with `TestDb::builder().binlog()`");
        let target = (status.get::<String, _>(0), status.get::<u64, _>(1), PATIENCE.as_secs());
        let applied: Option<Option<i64>> = self.admin().exec_first(wait, target).expect("not a replica");
        assert!(matches!(applied, Some(Some(0..))), "{}", self.failure("has stopped replicating"));
    }

    /// Stops replicating and accepts writes. Events that were not yet applied are lost, as in a real failover.
    pub fn promote(&self) {
        self.run(&format!("STOP {}", self.replica_word()));
        self.run(&format!("RESET {} ALL", self.replica_word()));
        self.run("SET GLOBAL read_only = OFF");
    }

    /// MySQL 8.4 knows only the new words for replication, and earlier ones lack some of them.
    fn has_new_words(&self) -> bool {
        !self.is_mariadb() && self.admin().server_version() >= (8, 2, 0)
    }

    fn replica_word(&self) -> &'static str {
        if self.has_new_words() { "REPLICA" } else { "SLAVE" }
    }
}
