//! The pool gives the answers that a new plain connection for each borrow would give.

mod generated;
mod play;

use may_swoole_testdb::Relay;

use self::play::{Player, parse};
use crate::support::*;

/// Makes the schemas `d` and `e` and the account `u` anew.
fn start_over(db: &Db) {
    clean_up(db);
    db.run("CREATE DATABASE d; CREATE DATABASE e; CREATE USER u IDENTIFIED BY 'u'");
}

fn clean_up(db: &Db) {
    db.run("DROP DATABASE IF EXISTS d; DROP DATABASE IF EXISTS e; DROP USER IF EXISTS u");
}

fn url(db: &Db) -> String {
    format!("mysql://u:u@127.0.0.1:{}/d", db.server.port())
}

/// Each script starts with `== SERVERS: TITLE`, and [`play`] explains its lines. The `admin` lines at its start run
/// before the pool is built. Its account has all privileges on `d`, unless the script grants others.
#[test]
fn each_script_gives_a_plain_connections_answers() {
    let db = Db::alone();
    let transcript = |script: &str, is_pooled: bool| {
        start_over(&db);
        let (relay, mut steps) = (Relay::to(db.server.port()), parse(script));
        let mut player = Player::new(db.server, is_pooled.then_some(&relay));
        if !script.contains("GRANT") {
            db.run("GRANT ALL ON d.* TO u");
        }
        while let Some((verb, sql)) = steps.pop_front_if(|(verb, _)| verb == "admin") {
            player.aside(&verb, &sql);
        }
        if is_pooled {
            let pool = patient(&relay.url(&url(&db))).max_size(1).build().unwrap();
            player.on_pool(&pool, steps);
            pool.close(AGES).unwrap();
        } else {
            player.on_plain(&url(&db), steps);
        }
        player.answers
    };
    let server = if db.server.is_mariadb() { "mariadb" } else { "mysql" };
    let scripts = include_str!("scripts.txt").split("== ").filter_map(|script| script.split_once('\n'));
    let scripts: Vec<_> = scripts.filter(|(title, _)| title.contains(server)).collect();
    let mut wrong = Vec::new();
    for (title, script) in &scripts {
        let (plain, pooled) = (transcript(script, false), transcript(script, true));
        if plain != pooled {
            wrong.push(format!("{title}\n  expected {plain:?}\n  got {pooled:?}"));
        }
    }
    clean_up(&db);
    assert!(scripts.len() > 15 && wrong.is_empty(), "{}", wrong.join("\n"));
}
