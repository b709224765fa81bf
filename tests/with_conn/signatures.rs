//! Every shape of function that the attribute takes. Clippy holds the expansions to its pedantic lints.
#![deny(clippy::pedantic, unused)]

use std::{
    fmt::Display,
    rc::Rc,
    sync::{Arc, LazyLock, Mutex},
};

use may_swoole::{
    pool::{self, Conn, FromRow, FromValue, IntoParam, Pool},
    with_conn,
};

use crate::fixture::Database;

static POOL: LazyLock<Pool> = LazyLock::new(|| Database::new().pool(2));

fn echo<T: FromValue>(conn: &Conn, value: impl IntoParam) -> pool::Result<T> {
    Ok(conn.exec_first("SELECT ?", (value,))?.expect("a row"))
}

#[derive(FromRow)]
struct Sum<T = u32> {
    total: T,
}

struct Counter {
    pool: Pool,
    name: String,
}

impl Counter {
    #[with_conn(pool = pool)]
    fn new(pool: Pool, conn: &Conn) -> pool::Result<Self> {
        Ok(Self { name: echo(conn, "a")?, pool })
    }

    #[with_conn(pool = self.pool)]
    fn name(&self, conn: &Conn) -> pool::Result<&str> {
        conn.query_drop("DO 1")?;
        Ok(&self.name)
    }

    #[with_conn(pool = &self.pool, transaction)]
    fn name_mut(&mut self, db: &pool::Conn) -> pool::Result<&mut String> {
        self.name += &echo::<String>(db, "b")?;
        Ok(&mut self.name)
    }

    #[with_conn(pool = self.pool, retry = 1, isolation = read_committed)]
    fn grow(&mut self, conn: &Conn) -> pool::Result<()> {
        self.name.push_str(&echo::<String>(conn, "c")?);
        Ok(())
    }

    #[with_conn(pool = self.pool)]
    fn renamed(mut self, conn: &Conn) -> pool::Result<Self> {
        self.name = echo(conn, self.name.to_uppercase())?;
        Ok(self)
    }

    #[with_conn(pool = self.pool, read_only)]
    fn shared_name(self: Rc<Self>, conn: &Conn) -> pool::Result<String> {
        echo(conn, &self.name)
    }
}

#[test]
fn methods_with_any_receiver() {
    let mut counter = Counter::new(POOL.clone()).unwrap();
    counter.name_mut().unwrap().push('-');
    counter.grow().unwrap();
    assert_eq!(counter.name().unwrap(), "ab-c");
    assert_eq!(Rc::new(counter.renamed().unwrap()).shared_name().unwrap(), "AB-C");
}

trait Store {
    type Error: From<pool::Error>;

    fn double(&self, number: u32) -> Result<u32, Self::Error>;

    #[with_conn(pool = POOL)]
    fn quadruple(&self, conn: &Conn, number: u32) -> Result<u32, Self::Error> {
        self.double(self.double(echo(conn, number)?)?)
    }
}

impl Store for Arc<Pool> {
    type Error = Box<dyn std::error::Error>;

    #[with_conn(pool = self)]
    fn double(&self, number: u32, conn: &Conn) -> Result<u32, Self::Error> {
        Ok(echo::<String>(conn, number * 2)?.parse()?)
    }
}

#[test]
fn trait_methods() {
    let store: &dyn Store<Error = _> = &Arc::new(POOL.clone());
    assert_eq!(store.quadruple(2).unwrap(), 8);
}

#[test]
fn generics_patterns_and_opaque_types() {
    type Alias<T> = anyhow::Result<T>;

    #[with_conn(pool = POOL)]
    fn first<T, const N: usize>(conn: &'_ Conn, (sql, _): (&str, [u8; N])) -> Alias<T>
    where
        T: FromRow,
    {
        conn.query_first(sql)?.ok_or_else(|| anyhow::anyhow!("no row"))
    }

    #[with_conn(pool = POOL)]
    fn opaque(conn: &Conn, prefix: impl Display) -> Alias<(impl Iterator<Item = impl Display>, impl Fn(u8) -> u8)> {
        let number: u8 = echo(conn, 2)?;
        Ok(((0..number).map(move |index| format!("{prefix}{index}")), move |other| other + number))
    }

    #[with_conn(pool = POOL)]
    fn longer<'a>(_: &Conn, one: &'a str, other: &'a str) -> pool::Result<&'a str> {
        Ok(if one.len() > other.len() { one } else { other })
    }

    assert_eq!(first::<Sum, 0>(("SELECT 7 AS total", [])).unwrap().total, 7);
    let (items, add) = opaque('n').unwrap();
    assert_eq!((items.map(|item| item.to_string()).collect::<String>(), add(1)), ("n0n1".to_owned(), 3));
    assert_eq!(longer("a", "bc").unwrap(), "bc");
}

#[test]
fn the_expansion_holds_no_name_or_lock_of_the_users() {
    #[with_conn(pool = pools.lock().unwrap()[0])]
    fn is_unlocked(scope: &Conn, pools: &Mutex<Vec<Pool>>, conn: u8) -> pool::Result<bool> {
        Ok(echo::<u8>(scope, conn)? == conn && pools.try_lock().is_ok())
    }

    assert!(is_unlocked(&Mutex::new(vec![POOL.clone()]), 1).unwrap());
}

mod attributes {
    use super::{Conn, POOL, echo, pool, with_conn};

    /// Documented, visible from outside, and with attributes on each side and inside.
    #[inline]
    #[with_conn(pool = POOL)]
    #[expect(non_snake_case, clippy::mixed_attributes_style)]
    pub(super) fn Survives(conn: &Conn, #[expect(unused_variables)] spare: u8) -> pool::Result<u8> {
        #![expect(unused_mut)]
        let mut number = 1;
        echo(conn, number)
    }
}

#[with_conn(pool = POOL)]
#[test]
fn attributes_and_visibility_survive(conn: &Conn) -> pool::Result<()> {
    assert_eq!(attributes::Survives(0)?, echo::<u8>(conn, 1)?);
    Ok(())
}
