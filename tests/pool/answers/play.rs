//! Plays a script through a pool, or with a new plain connection for each borrow, and notes the answers.
//!
//! | Line | Meaning |
//! |---|---|
//! | `query SQL`, `exec SQL <- a, b` | Text or prepared. A parameter is text, or with `#` before it an integer |
//! | `do SQL` | As `query`, but the answer is not noted |
//! | `--` | The borrow ends, and the next begins |
//! | `begin`, `begin-rc`, `commit`, `rollback` | A transaction scope; inside another, a savepoint |
//! | `warm SQL` | Thirty borrows of that read, so that it gets shared |
//! | `admin SQL`, `ask SQL` | Root runs it on another connection. The answer to `ask` is noted |
//! | `lose TEXT` | The pool loses the reply to the next request that contains the text |

use std::collections::VecDeque;

use may_swoole::pool::{self, Conn, ErrorKind, Isolation, Pool, Row, Value};
use may_swoole_testdb::{Fault, Relay, TestDb};
use mysql::prelude::Queryable;

use crate::support::values_of;

/// Each line's first word, and the rest.
pub type Steps = VecDeque<(String, String)>;

pub fn parse(script: &str) -> Steps {
    let mut steps = Steps::new();
    for line in script.lines().filter(|line| !line.is_empty()) {
        match line.split_once(' ').unwrap_or((line, "")) {
            ("warm", sql) => steps.extend(parse(&format!("do {sql}\n--\n").repeat(30))),
            (verb, rest) => steps.push_back((verb.into(), rest.into())),
        }
    }
    steps
}

pub struct Player<'a> {
    server: &'a TestDb,
    admin: Option<mysql::Conn>,
    relay: Option<&'a Relay>,
    pub answers: Vec<String>,
}

impl<'a> Player<'a> {
    pub fn new(server: &'a TestDb, relay: Option<&'a Relay>) -> Self {
        Self { server, admin: None, relay, answers: Vec::new() }
    }

    /// Runs a step that is not the borrower's.
    pub fn aside(&mut self, verb: &str, line: &str) {
        if verb == "lose" {
            return drop(self.relay.map(|relay| relay.inject(Fault::drop_reply(line))));
        }
        let admin = self.admin.get_or_insert_with(|| {
            let mut admin = self.server.admin();
            admin.select_db("d").unwrap();
            admin
        });
        match verb {
            "admin" => admin.query_drop(line).unwrap_or_else(|error| panic!("{line}: {error}")),
            "ask" => self.answers.push(format!("{line} => {}", ask_plain(admin, "query", line))),
            _ => panic!("no such step: {verb}"),
        }
    }

    fn step(&mut self, verb: &str, line: &str, statement: impl FnOnce() -> String) {
        match verb {
            "do" => drop(statement()),
            "query" | "exec" => self.answers.push(format!("{line} => {}", statement())),
            _ => self.aside(verb, line),
        }
    }

    pub fn on_plain(&mut self, url: &str, mut steps: Steps) {
        while !steps.is_empty() {
            let mut conn = mysql::Conn::new(&*format!("{url}?prefer_socket=false")).unwrap();
            // The driver's own queries at login leave a row count.
            conn.query_drop("SET NAMES utf8mb4; SELECT 1 FROM DUAL WHERE 0").unwrap();
            let mut depth = 0;
            while let Some((verb, line)) = steps.pop_front().filter(|(verb, _)| verb != "--") {
                let control = match (verb.as_str(), depth) {
                    ("begin", 0) => "BEGIN".into(),
                    ("begin-rc", 0) => "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN".into(),
                    ("begin", _) => format!("SAVEPOINT level_{depth}"),
                    ("commit", 1) => "COMMIT".into(),
                    ("rollback", 1) => "ROLLBACK".into(),
                    ("commit", _) => String::new(),
                    ("rollback", _) => format!("ROLLBACK TO level_{}", depth - 1),
                    _ => {
                        self.step(&verb, &line, || ask_plain(&mut conn, &verb, &line));
                        continue;
                    }
                };
                depth += if verb.starts_with("begin") { 1 } else { -1 };
                if !control.is_empty() {
                    conn.query_drop(control).unwrap();
                }
            }
            // Closing would let the next borrow overtake the rollback.
            conn.reset().unwrap();
        }
    }

    pub fn on_pool(&mut self, pool: &Pool, mut steps: Steps) {
        while !steps.is_empty() {
            // The pool learns from which lines variables are read, so those borrows get a line of their own.
            let reads_variables = steps.iter().take_while(|(verb, _)| verb != "--").any(|(_, sql)| sql.contains('@'));
            let body = |conn: &Conn| Ok::<_, pool::Error>(self.scope(pool, conn, &mut steps));
            if reads_variables {
                pool.with_conn(body).unwrap();
            } else {
                pool.scope().run(body).unwrap();
            }
        }
    }

    /// Runs to the end of the scope, and returns whether that is a commit.
    fn scope(&mut self, pool: &Pool, conn: &Conn, steps: &mut Steps) -> bool {
        while let Some((verb, line)) = steps.pop_front() {
            let scope = match verb.as_str() {
                "--" | "rollback" => break,
                "commit" => return true,
                "begin" => pool.scope().transaction(),
                "begin-rc" => pool.scope().isolation(Isolation::ReadCommitted),
                _ => {
                    self.step(&verb, &line, || ask_pool(conn, &verb, &line));
                    continue;
                }
            };
            if let Err(Some(error)) =
                scope.run(|conn| self.scope(pool, conn, steps).then_some(()).ok_or(None::<pool::Error>))
            {
                self.answers.push(format!("the transaction failed: {error:?}"));
            }
        }
        false
    }
}

fn parameters<V: From<i64> + From<String>>(line: &str) -> (&str, Vec<V>) {
    let value =
        |word: &str| word.strip_prefix('#').map_or(word.to_owned().into(), |n| n.parse::<i64>().unwrap().into());
    line.split_once(" <- ").map_or((line, Vec::new()), |(sql, list)| (sql, list.split(", ").map(value).collect()))
}

fn text(rows: impl Iterator<Item = Vec<Value>>) -> String {
    let cell = |value: &Value| value.as_sql(true).trim_matches('\'').to_owned();
    rows.map(|row| format!("[{}]", row.iter().map(cell).collect::<Vec<_>>().join(","))).collect()
}

fn ask_plain(conn: &mut mysql::Conn, verb: &str, line: &str) -> String {
    let (sql, values) = parameters::<mysql::Value>(line);
    match if verb == "exec" { conn.exec(sql, values) } else { conn.query(sql) } {
        Ok(rows) => text(rows.into_iter().map(values_of)),
        Err(mysql::Error::MySqlError(error)) => format!("error {}", error.code),
        Err(error) => panic!("{sql}: {error}"),
    }
}

fn ask_pool(conn: &Conn, verb: &str, line: &str) -> String {
    let (sql, values) = parameters::<Value>(line);
    match if verb == "exec" { conn.exec::<Row>(sql, values) } else { conn.query(sql) } {
        Ok(rows) => text(rows.iter().map(|row| (0..row.len()).map(|place| row.get(place).unwrap()).collect())),
        Err(error) if error.kind() == ErrorKind::Server => format!("error {}", error.code().unwrap()),
        Err(error) => format!("{error:?}"),
    }
}
