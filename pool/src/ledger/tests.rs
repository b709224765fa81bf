//! Seeded random schedules against the bookkeeping, with numbers for connections and an invented clock.

use std::{collections::HashSet, panic::Location};

use super::*;

struct World {
    ledger: Ledger<u32, u32>,
    now: Instant,
    random: fastrand::Rng,
    next_id: u32,
    largest_size: usize,
    waiting: Vec<(u32, Ticket)>,
    lent: Vec<Entry<u32>>,
    running: Vec<Job<u32, u32>>,
}

impl World {
    fn new(seed: u64, settings: Settings) -> Self {
        let (now, random) = (Instant::now(), fastrand::Rng::with_seed(seed));
        let (ledger, largest_size) = (Ledger::new(settings, now), settings.max_size);
        Self { ledger, now, random, next_id: 0, largest_size, waiting: vec![], lent: vec![], running: vec![] }
    }

    fn fresh_id(&mut self) -> u32 {
        self.next_id += 1;
        self.next_id
    }

    fn pick(&mut self, len: usize) -> Option<usize> {
        (len > 0).then(|| self.random.usize(..len))
    }

    fn acquire(&mut self) {
        let (borrower, name) = (Borrower::on_behalf_of(Location::caller()), self.fresh_id());
        if let Some(entry) = self.ledger.lend_idle(borrower, self.random.u64(..2), self.now, self.now) {
            assert!(self.waiting.is_empty(), "a newcomer overtook a waiter");
            self.lent.push(*entry);
        } else if let Ok(ticket) = self.ledger.enqueue(borrower, name, self.now, self.now) {
            self.waiting.push((name, ticket));
        }
    }

    fn release(&mut self, condition: Condition) {
        if let Some(index) = self.pick(self.lent.len()) {
            self.ledger.take_back(self.lent.swap_remove(index).into(), condition, self.random.u64(..2), self.now);
        }
    }

    fn finish_job(&mut self, succeeds: bool) {
        let Some(index) = self.pick(self.running.len()) else { return };
        match self.running.swap_remove(index) {
            Job::Connect { generation } => {
                let opened = succeeds.then(|| (self.fresh_id(), Duration::MAX));
                let result = opened.ok_or_else(|| Error::new(ErrorKind::Unreachable, "down"));
                self.ledger.connected(result, generation, self.now, self.now);
            }
            Job::Check(entry) | Job::Clean(entry) => {
                self.ledger.maintained(entry, (!succeeds).then_some(CloseReason::Dead), self.now);
            }
            _ => self.ledger.closed(self.now),
        }
    }

    fn tick(&mut self, millis: u64) {
        self.now += Duration::from_millis(millis);
        self.ledger.tick(self.now);
    }

    fn random_step(&mut self) {
        match self.random.u8(..100) {
            0..30 => self.acquire(),
            30..45 => self.release(Condition::Clean),
            45..50 => self.release(Condition::Dirty),
            50..55 => self.release(Condition::Broken),
            55..80 => self.finish_job(true),
            80..85 => self.finish_job(false),
            85..90 => {
                if let Some(index) = self.pick(self.waiting.len()) {
                    self.ledger.dequeue(self.waiting.remove(index).1);
                }
            }
            90..97 => self.tick(150),
            97 => self.ledger.retire(self.now),
            98 => self.ledger.doubt_idle(self.now),
            _ => {
                let size = self.random.usize(1..6);
                self.largest_size = self.largest_size.max(size);
                self.ledger.resize(size, self.now).unwrap();
            }
        }
    }

    /// Takes the jobs as the pool would, and checks the books against what is really out.
    fn settle(&mut self) {
        for job in std::mem::take(&mut self.ledger.jobs) {
            match job {
                Job::Answer(name, answer) => {
                    assert_eq!(self.waiting.remove(0).0, name, "waiters are answered oldest first");
                    self.lent.extend(answer.map(|entry| *entry));
                }
                Job::Warn(_) => {}
                job => self.running.push(job),
            }
        }
        let ledger = &self.ledger;
        assert_eq!(ledger.places_taken(), ledger.idle.len() + self.lent.len() + self.running.len());
        assert!(ledger.places_taken() <= self.largest_size);
        assert_eq!(ledger.waiters.len(), self.waiting.len());
        assert!(ledger.idle.is_empty() || self.waiting.is_empty(), "a connection idles while someone waits");
        let entries = ledger.idle.iter().map(|entry| &**entry).chain(&self.lent);
        let distinct: HashSet<_> = entries.map(|entry| entry.connection).collect();
        assert_eq!(distinct.len(), ledger.idle.len() + self.lent.len(), "a connection has two owners");
    }
}

#[test]
fn random_schedules_conserve_places_and_strand_nobody() {
    for seed in 0..300 {
        let second = Duration::from_secs(1);
        let settings = Settings::default().max_size(4).min_idle(seed as usize % 3).max_waiters(6);
        let mut world = World::new(seed, settings.heartbeat(second).idle_timeout(2 * second).max_lifetime(4 * second));
        for _ in 0..400 {
            world.random_step();
            world.settle();
        }
        if seed % 2 == 0 {
            world.ledger.close(world.now);
        }
        for _ in 0..60 {
            world.release(Condition::Clean);
            world.settle();
            world.finish_job(true);
            world.settle();
            world.tick(20);
            world.settle();
        }
        assert!(world.waiting.is_empty(), "seed {seed}: a waiter is stranded");
        let stats = world.ledger.stats(world.now);
        let closed = stats.closed;
        let closed = closed.dead + closed.broken + closed.idle + closed.lifetime + closed.retired;
        assert_eq!(stats.opened, closed + stats.size as u64, "seed {seed}");
        assert!(stats.size <= if seed % 2 == 0 { 0 } else { stats.max_size }, "seed {seed}");
    }
}

#[test]
fn lasting_demand_doubles_the_connects_in_each_round() {
    let mut world = World::new(0, Settings::default());
    (0..100).for_each(|_| world.acquire());
    let mut rounds = Vec::new();
    while world.lent.len() < 64 {
        world.settle();
        rounds.push(world.running.len());
        (0..world.running.len()).for_each(|_| world.finish_job(true));
    }
    assert_eq!(rounds, [1, 2, 4, 8, 16, 32, 1, 0]);
}

#[test]
fn a_connection_that_was_silent_too_long_is_checked_before_it_is_lent() {
    let mut world = World::new(0, Settings::default().max_size(1));
    world.ledger.start_fill(1, world.now);
    world.settle();
    world.finish_job(true);
    world.now += Duration::from_secs(31);
    world.acquire();
    world.settle();
    assert!(world.lent.is_empty() && matches!(world.running[..], [Job::Check(_)]));
}

#[test]
fn a_fill_fails_although_a_connect_succeeds_after_the_failure() {
    let now = Instant::now();
    let mut ledger = Ledger::<u32, u32>::new(Settings::default().max_size(8), now);
    ledger.start_fill(8, now);
    ledger.connected(Ok((1, Duration::MAX)), 0, now, now);
    ledger.connected(Err(Error::new(ErrorKind::Refused, "full")), 0, now, now);
    ledger.connected(Ok((2, Duration::MAX)), 0, now, now);
    assert_eq!(ledger.fill_result().unwrap().unwrap_err().to_string(), "full");
}
