//! The generic pool, with a manager whose every step can succeed, fail, hang or panic.

use std::{
    panic::resume_unwind,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use may_swoole::{
    co,
    pool::{
        BoxError,
        generic::{Condition, Manager, Pool, Settings},
    },
};

use crate::support::*;

struct Unruly {
    random: Mutex<fastrand::Rng>,
    behaves: AtomicBool,
    open: Arc<AtomicUsize>,
}

struct Connection {
    is_dirty: bool,
    open: Arc<AtomicUsize>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.open.fetch_sub(1, SeqCst);
    }
}

impl Unruly {
    fn roll(&self) -> u8 {
        if self.behaves.load(SeqCst) { u8::MAX } else { self.random.lock().unwrap().u8(..20) }
    }

    fn step(&self) -> Result<(), BoxError> {
        match self.roll() {
            0 => Err("refused".into()),
            1 => Ok(co::sleep(AGES)?),
            2 => resume_unwind(Box::new("asked to fail")),
            _ => Ok(()),
        }
    }
}

impl Manager for Unruly {
    type Connection = Connection;

    fn connect(&self) -> Result<Connection, BoxError> {
        self.step()?;
        self.open.fetch_add(1, SeqCst);
        Ok(Connection { is_dirty: false, open: self.open.clone() })
    }

    fn check(&self, _: &mut Connection) -> Result<(), BoxError> {
        self.step()
    }

    fn is_dead(&self, _: &mut Connection) -> bool {
        self.roll() == 0
    }

    fn condition(&self, connection: &mut Connection) -> Condition {
        if connection.is_dirty { Condition::Dirty } else { Condition::Clean }
    }

    fn clean(&self, connection: &mut Connection) -> Result<(), BoxError> {
        self.step().inspect(|()| connection.is_dirty = false)
    }

    fn close(&self, _connection: Connection) {
        let _ = self.step();
    }
}

#[test]
fn no_mix_of_faults_costs_a_place_exceeds_the_size_or_lends_a_dirty_connection() {
    let open = Arc::new(AtomicUsize::new(0));
    let manager = Unruly { random: fastrand::Rng::with_seed(3).into(), behaves: false.into(), open: open.clone() };
    let settings = Settings::default().max_size(4).heartbeat(ms(1)).connect_timeout(ms(5)).cleanup_timeout(ms(5));
    let pool = Pool::new_lazy(manager, settings.acquire_timeout(AGES)).unwrap();
    let worker = || {
        let (pool, open) = (pool.clone(), open.clone());
        concurrently(20, move |seed| {
            let mut random = fastrand::Rng::with_seed(seed as u64);
            for _ in 0..60 {
                let _ = co::timeout(ms(random.u64(0..20)), || {
                    let Ok(mut connection) = pool.acquire() else { return co::sleep(ms(2)).unwrap_or(()) };
                    assert!(!connection.is_dirty && open.load(SeqCst) <= 4);
                    connection.is_dirty = random.bool();
                    if random.u8(..10) == 0 {
                        connection.discard();
                    }
                });
            }
        })
    };
    thread::scope(|scope| (0..2).for_each(|_| drop(scope.spawn(worker))));
    pool.manager().behaves.store(true, SeqCst);
    eventually("all four can be held", || [(); 4].map(|()| pool.acquire()).iter().all(Result::is_ok));
    pool.close(AGES).unwrap();
    assert_eq!(open.load(SeqCst), 0);
}
