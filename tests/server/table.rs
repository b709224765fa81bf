use may_swoole::co;
use may_swoole::server::{ErrorKind, Table};

use crate::support::ms;

#[derive(Clone, Debug, Default, PartialEq)]
struct User {
    name: String,
    visits: u32,
}

#[test]
fn rows_are_set_counted_listed_and_deleted_within_the_capacity() {
    let users = Table::<String, User>::new(2);
    users.set("a", User { name: "Ann".into(), visits: 1 }).unwrap();
    assert_eq!(users.incr_field("a", |user| &mut user.visits, 2).unwrap(), 3);
    assert_eq!(users.decr_field("b", |user| &mut user.visits, 1).unwrap_err().kind(), ErrorKind::Misuse);
    assert_eq!(users.incr_field("b", |user| &mut user.visits, 5).unwrap(), 5);
    assert_eq!(users.set("c", User::default()).unwrap_err().to_string(), "the table is full, with 2 rows");
    assert_eq!(users.update("c", |_| Some(User::default())).unwrap_err().kind(), ErrorKind::Full);
    users.set("b", User::default()).unwrap();
    assert_eq!(
        (users.get("a").unwrap().name, users.get("b"), users.get("c")),
        ("Ann".into(), Some(User::default()), None)
    );
    assert_eq!(users.iter().map(|(key, _)| users.del(&key).unwrap().visits).sum::<u32>(), 3);
    assert!(users.is_empty() && !users.exists("a") && users.del("a").is_none());
    users.set("c", User::default()).unwrap();
}

#[test]
fn threads_lose_no_change_and_never_pass_the_capacity() {
    let (counts, slots) = (Table::<u8, u64>::new(1), Table::<u8, u8>::new(5));
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let (counts, slots, mut random) = (&counts, &slots, fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                for _ in 0..5000 {
                    counts.incr(&0, 2).unwrap();
                    counts.decr(&0, 1).unwrap();
                    counts.update(&0, |count| Some(count? + 1)).unwrap();
                    match (random.u8(..3), random.u8(..12)) {
                        (0, key) => _ = slots.set(&key, 0),
                        (1, key) => _ = slots.del(&key),
                        (_, key) => _ = slots.update(&key, |row| row.xor(Some(0))),
                    }
                    assert!(slots.len() <= 5);
                }
            });
        }
    });
    assert_eq!(counts.get(&0), Some(40_000));
    assert_eq!(slots.len(), slots.iter().count());
}

#[test]
fn an_update_that_waits_or_panics_blocks_and_spoils_nothing() {
    let table = Table::<String, u32>::new(1);
    let slow_increment = |_| {
        table.update("n", |old| {
            co::sleep(ms(1)).unwrap();
            Some(table.get("other").unwrap_or(1) + old.unwrap_or(0))
        })
    };
    co::run(|| co::map(0..10, slow_increment)).unwrap().unwrap();
    assert!(co::run(|| table.update("n", |_| panic!("on purpose"))).is_err());
    assert_eq!(table.get("n"), Some(10));
}
