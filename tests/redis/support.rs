use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use may_swoole::{
    co,
    redis::{Builder, ErrorExt, Event, Redis, RedisError, Subscription, TypedCommands},
};
use may_swoole_testdb::TestRedis;

/// Longer than anything takes on a loaded machine.
pub const LONG: Duration = Duration::from_secs(60);
pub const SHORT: Duration = Duration::from_millis(100);

/// Settings under which no time limit is met by accident.
pub fn patient(url: impl AsRef<str>) -> Builder {
    Redis::builder(url).command_timeout(LONG).connect_timeout(LONG).acquire_timeout(LONG)
}

pub fn start() -> (TestRedis, Redis) {
    let server = TestRedis::start();
    let redis = patient(server.url()).build().unwrap();
    (server, redis)
}

#[track_caller]
pub fn until(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < LONG, "it never happened");
        co::sleep(Duration::from_millis(2)).unwrap();
    }
}

/// A number from the server's `INFO`.
pub fn info(server: &TestRedis, name: &str) -> u64 {
    let text: String = server.run("INFO");
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.parse().ok()).unwrap()
}

/// The next message's payload, or `gap`.
pub fn next_text(subscription: &mut Subscription) -> String {
    match subscription.next_timeout(LONG).expect("no event came") {
        Event::Message(message) => message.get_payload().unwrap(),
        Event::Gap => "gap".into(),
    }
}

/// Clients on two workers that each keep raising a counter of their own.
#[derive(Default)]
pub struct Load {
    acknowledged: [AtomicUsize; CLIENTS],
    is_over: AtomicBool,
}

const CLIENTS: usize = 12;

/// What the client of one counter was told.
#[derive(Debug, Default)]
pub struct Tally {
    pub key: String,
    pub acknowledged: isize,
    pub unknown: isize,
    pub errors: Vec<RedisError>,
}

impl Load {
    /// Runs the clients until `meanwhile` returns. `raise` adds one to the counter and returns its new value.
    pub fn run(
        raise: impl Fn(usize, &str) -> Result<isize, RedisError> + Sync,
        meanwhile: impl FnOnce(&Self),
    ) -> Vec<Tally> {
        let (load, raise) = (&Self::default(), &raise);
        thread::scope(|scope| {
            let work = |clients| move || co::run(|| co::map(clients, |client| load.client(client, raise)));
            let workers = [0..CLIENTS / 2, CLIENTS / 2..CLIENTS].map(|clients| scope.spawn(work(clients)));
            let ending = scopeguard::guard((), |()| load.is_over.store(true, SeqCst));
            load.await_progress();
            meanwhile(load);
            load.await_progress();
            drop(ending);
            workers.into_iter().flat_map(|worker| worker.join().unwrap().unwrap().unwrap()).collect()
        })
    }

    fn client(&self, client: usize, raise: impl Fn(usize, &str) -> Result<isize, RedisError>) -> Tally {
        let mut tally = Tally { key: format!("counter:{client}"), ..Tally::default() };
        while !self.is_over.load(SeqCst) {
            match raise(client, &tally.key) {
                Ok(_) => {
                    tally.acknowledged += 1;
                    self.acknowledged[client].fetch_add(1, SeqCst);
                }
                Err(error) => {
                    assert!(error.is_unavailable(), "{error}");
                    tally.unknown += isize::from(error.is_outcome_unknown());
                    tally.errors.push(error);
                }
            }
            co::sleep(Duration::from_millis(1)).unwrap();
        }
        tally
    }

    /// Returns once every client has had a few more successes.
    #[track_caller]
    pub fn await_progress(&self) {
        let before = self.acknowledged.each_ref().map(|count| count.load(SeqCst));
        until(|| self.acknowledged.iter().zip(before).all(|(count, before)| count.load(SeqCst) >= before + 3));
    }
}

/// Each acknowledged command has counted once, each unknown one at most once, and no other at all.
#[track_caller]
pub fn assert_counted_once(mut redis: &Redis, tallies: &[Tally]) {
    for Tally { key, acknowledged, unknown, .. } in tallies {
        let counted = redis.get_int(key).unwrap().unwrap();
        assert!(
            (*acknowledged..=acknowledged + unknown).contains(&counted),
            "{counted} for {acknowledged} + {unknown}"
        );
    }
}
