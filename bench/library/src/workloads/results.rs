//! One caller moves much data to or from the database.

use std::sync::LazyLock;

use may_swoole::pool::{Row, json_encode};

use crate::database::{User, add_blob, add_users, drivers::drivers, json, user};
use crate::workload::{Contender, Workload};

const FIRST_USERS: &str = "SELECT * FROM users WHERE id <= ?";
const BLOB: &str = "SELECT body FROM blobs WHERE kib = ?";
/// Storing the blob would measure the storage engine, not the driver.
const BLOB_LENGTH: &str = "SELECT LENGTH(?)";
pub const INSERT: &str = "INSERT INTO log (amount, note) VALUES (?, 'a line of the log')";
const WIDTH: usize = 200;
static WIDE_USERS: LazyLock<String> = LazyLock::new(|| {
    let columns: Vec<String> = (0..WIDTH).map(|index| format!("{} AS c{index}", ["name", "id"][index % 2])).collect();
    FIRST_USERS.replace('*', &columns.join(", "))
});

const ROWS: Workload = Workload {
    unit: "row",
    calls: 5,
    size: 100_000,
    is_sized: true,
    set_up: Some(add_users),
    expected: |_, size| (1..=size).map(|id| weigh(user(id))).sum(),
    ..Workload::BASE
};
const BLOBS: Workload = Workload { unit: "KiB", calls: 20, size: 8 << 10, expected: |_, kib| kib << 10, ..ROWS };

pub const ALL: &[Workload] = &[
    Workload {
        name: "rows-collected",
        about: "Read 100,000 rows into a vector of tuples",
        contenders: drivers!(Plain, |job, conn, _|
            ours: conn.exec(FIRST_USERS, (job.size,))?.into_iter().map(weigh).sum(),
            mysql: conn.exec(FIRST_USERS, (job.size,))?.into_iter().map(weigh).sum(),
            mysql_async: conn.exec(FIRST_USERS, (job.size,)).await?.into_iter().map(weigh).sum(),
        ),
        ..ROWS
    },
    Workload {
        name: "rows-streamed",
        about: "Read 100,000 rows one by one",
        contenders: drivers!(Plain, |job, conn, _|
            ours: conn.exec_iter(FIRST_USERS, (job.size,))?.try_fold(0, |sum, row| row.map(|row| sum + weigh(row)))?,
            mysql: conn.exec_fold(FIRST_USERS, (job.size,), 0, |sum, row| sum + weigh(row))?,
            mysql_async: conn.exec_fold(FIRST_USERS, (job.size,), 0, |sum, row| sum + weigh(row)).await?,
        ),
        ..ROWS
    },
    Workload {
        name: "rows-wide",
        about: "Read 5,000 rows of 200 columns",
        size: 5_000,
        expected: |_, size| (1..=size).sum(),
        contenders: drivers!(Plain, |job, conn, _|
            ours: {
                let rows: Vec<Row> = conn.exec(&*WIDE_USERS, (job.size,))?;
                rows.iter().map(|row| row.get::<u64>(WIDTH - 1)).sum::<Result<_, _>>()?
            },
            mysql: sum_last_column(&conn.exec(&*WIDE_USERS, (job.size,))?),
            mysql_async: sum_last_column(&conn.exec(WIDE_USERS.as_str(), (job.size,)).await?),
        ),
        ..ROWS
    },
    Workload {
        name: "rows-json",
        about: "Read 100,000 rows and encode them as a JSON array of objects",
        expected: |_, size| (1..=size).map(|id| json_length(user(id)) + 1).sum::<u64>() + 1,
        contenders: drivers!(Plain, |job, conn, _|
            ours: json_encode(&conn.exec::<Row>(FIRST_USERS, (job.size,))?)?.len() as u64,
            mysql: json::encode(&conn.exec(FIRST_USERS, (job.size,))?)?.len() as u64,
            mysql_async: json::encode(&conn.exec(FIRST_USERS, (job.size,)).await?)?.len() as u64,
            Contender::php("PDO"),
        ),
        ..ROWS
    },
    Workload {
        name: "blob-in",
        about: "Send a parameter of 8 MiB",
        contenders: drivers!(Plain, |job, conn, _|
            ours: conn.exec_first(BLOB_LENGTH, (blob(job.size),))?.unwrap_or(0),
            mysql: conn.exec_first(BLOB_LENGTH, (blob(job.size),))?.unwrap_or(0),
            mysql_async: conn.exec_first(BLOB_LENGTH, (blob(job.size),)).await?.unwrap_or(0),
        ),
        ..BLOBS
    },
    Workload {
        name: "blob-out",
        about: "Read a column of 8 MiB",
        set_up: Some(add_blob),
        contenders: drivers!(Plain, |job, conn, _|
            ours: length(conn.exec_first(BLOB, (job.size,))?),
            mysql: length(conn.exec_first(BLOB, (job.size,))?),
            mysql_async: length(conn.exec_first(BLOB, (job.size,)).await?),
        ),
        ..BLOBS
    },
    Workload {
        name: "batch-insert",
        about: "Insert 10,000 rows with `exec_batch`, in one transaction",
        size: 10_000,
        expected: |_, size| (0..size).sum(),
        contenders: drivers!(Plain, |job, conn, _|
            ours: conn.exec_batch(INSERT, amounts(job.size)).map(|()| 0)?,
            mysql: {
                let mut transaction = conn.start_transaction(Default::default())?;
                transaction.exec_batch(INSERT, amounts(job.size))?;
                transaction.commit().map(|()| 0)?
            },
            mysql_async: {
                let mut transaction = conn.start_transaction(Default::default()).await?;
                transaction.exec_batch(INSERT, amounts(job.size)).await?;
                transaction.commit().await.map(|()| 0)?
            },
        ),
        ..ROWS
    },
];

/// A row's share of the checksum.
pub fn weigh((id, name, email, balance): User) -> u64 {
    id + (name.len() + email.len()) as u64 + balance
}

fn sum_last_column(rows: &[mysql::Row]) -> u64 {
    rows.iter().filter_map(|row| row.get::<u64, _>(WIDTH - 1)).sum()
}

fn json_length((id, name, email, balance): User) -> u64 {
    format!(r#"{{"id":{id},"name":"{name}","email":"{email}","balance":{balance}}}"#).len() as u64
}

fn blob(kib: u64) -> Vec<u8> {
    vec![b'x'; (kib << 10) as usize]
}

fn length(blob: Option<Vec<u8>>) -> u64 {
    blob.map_or(0, |bytes| bytes.len() as u64)
}

fn amounts(count: u64) -> impl Iterator<Item = (u64,)> {
    (0..count).map(|amount| (amount,))
}
