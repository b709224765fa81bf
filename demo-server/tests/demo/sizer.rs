use std::process::Command;

use mysql::prelude::Queryable;

use crate::demo::{DB, eventually, select};

/// Whether it succeeded, its standard output and its standard error.
fn sizer(url: &str, args: &[&str]) -> (bool, String, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_pool-sizer")).args(["--database-url", url]).args(args).output();
    let output = output.unwrap();
    (output.status.success(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn it_names_the_size_past_which_nothing_is_gained() {
    let args = ["SELECT SLEEP(? / 1000)", "--param=49..51", "--clients=4", "--sizes=8,1,4,5000", "--seconds=1.5"];
    // A stall of the machine can spoil any one measurement.
    eventually(|| {
        let (succeeded, report, progress) = sizer(&DB.url(), &args);
        assert!(succeeded && progress.contains("[3/3]") && progress.contains("[5000]"), "{progress}");
        let rows = report.lines().skip(1).take(3);
        let rows: Vec<Vec<f64>> =
            rows.map(|row| row.split_whitespace().map(|n| n.parse().unwrap()).collect()).collect();
        assert_eq!(rows.iter().map(|row| row[0]).collect::<Vec<_>>(), [1.0, 4.0, 8.0]);
        let [_, rate, p50_ms, p99_ms, threads_running] = rows[1][..] else { panic!("{report}") };
        (40.0..=85.0).contains(&rate)
            && (48.0..=p99_ms).contains(&p50_ms)
            && threads_running > 2.0
            && report.contains("Use a pool of 4:")
    });
}

#[test]
fn it_writes_only_when_allowed() {
    let url = DB.create_database();
    mysql::Conn::new(url.as_str()).unwrap().query_drop("CREATE TABLE t (n INT)").unwrap();
    let args = ["INSERT INTO t VALUES (?)", "--param=7", "--sizes=1", "--clients=2", "--seconds=0.5"];
    let (succeeded, _, error) = sizer(&url, &args);
    assert!(!succeeded && error.contains("--allow-writes") && error.lines().count() == 1, "{error}");
    assert_eq!(select::<i64>(&url, "SELECT COUNT(*) FROM t"), 0);

    eventually(|| sizer(&url, &[&args[..], &["--allow-writes"]].concat()).1.contains("1 or more"));
    assert_eq!(select::<i64>(&url, "SELECT MAX(n) FROM t"), 7);
}
