//! Swoole's `Table`.

use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use dashmap::{DashMap, Entry, VacantEntry};

use crate::{Error, ErrorKind, Result};

/// A map of at most so many rows, which all workers share. Clones are cheap, and name the same table.
///
/// No method suspends, and none holds a lock while a closure of yours could wait: rows go in and out as copies.
///
/// ```
/// use may_swoole_server::Table;
///
/// let visits = Table::<String, u64>::new(1024);
/// assert_eq!(visits.incr("/home", 1)?, 1);
/// assert_eq!(visits.get("/home"), Some(1));
/// # Ok::<(), may_swoole_server::Error>(())
/// ```
pub struct Table<K, V>(Arc<Shared<K, V>>);

struct Shared<K, V> {
    rows: DashMap<K, Row<V>>,
    capacity: usize,
    len: AtomicUsize,
    inserts: AtomicU64,
}

struct Row<V> {
    value: V,
    version: Version,
}

/// Tells `update` whether a row has been written, or deleted and made anew, since it was read.
#[derive(Clone, Copy, PartialEq)]
struct Version {
    insert: u64,
    writes: u64,
}

impl<V> Row<V> {
    fn write(&mut self) -> &mut V {
        self.version.writes += 1;
        &mut self.value
    }
}

impl<K: Hash + Eq, V: Clone> Table<K, V> {
    /// A table for exactly `capacity` rows. It takes memory only for those that it holds.
    pub fn new(capacity: usize) -> Self {
        Self(Arc::new(Shared { rows: DashMap::new(), capacity, len: AtomicUsize::new(0), inserts: AtomicU64::new(0) }))
    }

    /// A copy of the row.
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        Some(self.0.rows.get(key)?.value.clone())
    }

    /// Whether there is such a row.
    pub fn exists<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.0.rows.contains_key(key)
    }

    /// Adds or replaces a row. A new row in a full table is [`Full`](ErrorKind::Full), here and in the calls below.
    pub fn set<Q: ToOwned<Owned = K> + ?Sized>(&self, key: &Q, value: V) -> Result<()> {
        let _replaced = match self.0.rows.entry(key.to_owned()) {
            Entry::Occupied(mut row) => std::mem::replace(row.get_mut().write(), value),
            Entry::Vacant(place) => return self.insert(place, value),
        };
        Ok(())
    }

    /// Removes a row, and returns it.
    pub fn del<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        // Counted while the row is still locked, so that an insert that follows finds the room.
        let count_out = |_: &K, _: &Row<V>| self.0.len.fetch_sub(1, Relaxed) > 0;
        Some(self.0.rows.remove_if(key, count_out)?.1.value)
    }

    /// Replaces a row with what `change` makes of it, as one atomic step, and returns the new row.
    ///
    /// `None` stands for no row, both ways. `change` works on a copy, and is called again if someone else has changed
    /// the row meanwhile, so it should do nothing else.
    pub fn update<Q>(&self, key: &Q, mut change: impl FnMut(Option<V>) -> Option<V>) -> Result<Option<V>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        loop {
            let (old, seen) = self.0.rows.get(key).map(|row| (row.value.clone(), row.version)).unzip();
            let new = change(old);
            let _replaced = match (self.0.rows.entry(key.to_owned()), &new) {
                (Entry::Occupied(row), _) if seen != Some(row.get().version) => continue,
                (Entry::Vacant(_), _) if seen.is_some() => continue,
                (Entry::Occupied(mut row), Some(new)) => Some(std::mem::replace(row.get_mut().write(), new.clone())),
                (Entry::Occupied(row), None) => {
                    self.0.len.fetch_sub(1, Relaxed);
                    Some(row.remove().value)
                }
                (Entry::Vacant(place), Some(new)) => self.insert(place, new.clone()).map(|()| None)?,
                (Entry::Vacant(_), None) => None,
            };
            return Ok(new);
        }
    }

    /// Adds to a number, and returns the sum. A missing row counts as 0, and an overflow is an error.
    pub fn incr<Q>(&self, key: &Q, by: V) -> Result<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        V: Number,
    {
        self.incr_field(key, |number| number, by)
    }

    /// Like [`incr`](Self::incr), but subtracts.
    pub fn decr<Q>(&self, key: &Q, by: V) -> Result<V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        V: Number,
    {
        self.decr_field(key, |number| number, by)
    }

    /// Like [`incr`](Self::incr), for the column that `field` picks, such as `|row| &mut row.count`.
    ///
    /// `field` runs while the row is locked, and must do nothing but pick.
    pub fn incr_field<Q, N: Number>(&self, key: &Q, field: fn(&mut V) -> &mut N, by: N) -> Result<N>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        V: Default,
    {
        self.count(key, field, |number| number.checked_add(by))
    }

    /// Like [`incr_field`](Self::incr_field), but subtracts.
    pub fn decr_field<Q, N: Number>(&self, key: &Q, field: fn(&mut V) -> &mut N, by: N) -> Result<N>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        V: Default,
    {
        self.count(key, field, |number| number.checked_sub(by))
    }

    fn count<Q, N: Number>(&self, key: &Q, field: fn(&mut V) -> &mut N, step: impl Fn(N) -> Option<N>) -> Result<N>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        V: Default,
    {
        let apply = |value: &mut V| {
            let number = field(value);
            *number = step(*number).ok_or_else(|| Error::misuse("the number in the table would overflow its type"))?;
            Ok(*number)
        };
        // An existing row needs no copy of the key.
        if let Some(mut row) = self.0.rows.get_mut(key) {
            return apply(row.write());
        }
        match self.0.rows.entry(key.to_owned()) {
            Entry::Occupied(mut row) => apply(row.get_mut().write()),
            Entry::Vacant(place) => {
                let mut value = V::default();
                let number = apply(&mut value)?;
                self.insert(place, value).map(|()| number)
            }
        }
    }

    fn insert(&self, place: VacantEntry<'_, K, Row<V>>, value: V) -> Result<()> {
        let Shared { capacity, len, inserts, .. } = &*self.0;
        len.try_update(Relaxed, Relaxed, |len| (len < *capacity).then(|| len + 1))
            .map_err(|_| Error::new(ErrorKind::Full, format_args!("the table is full, with {capacity} rows")))?;
        place.insert(Row { value, version: Version { insert: inserts.fetch_add(1, Relaxed), writes: 0 } });
        Ok(())
    }

    /// Copies of all rows, in no order. The loop over them may wait, and may change the table.
    pub fn iter(&self) -> std::vec::IntoIter<(K, V)>
    where
        K: Clone,
    {
        Vec::from_iter(self.0.rows.iter().map(|row| (row.key().clone(), row.value.clone()))).into_iter()
    }
}

impl<K, V> Table<K, V> {
    /// How many rows there are.
    #[doc(alias = "count")]
    pub fn len(&self) -> usize {
        self.0.len.load(Relaxed)
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many rows there may be.
    #[doc(alias = "getSize")]
    pub fn capacity(&self) -> usize {
        self.0.capacity
    }
}

impl<K: Hash + Eq + Clone, V: Clone> IntoIterator for &Table<K, V> {
    type Item = (K, V);
    type IntoIter = std::vec::IntoIter<(K, V)>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<K, V> Clone for Table<K, V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K, V> fmt::Debug for Table<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").field("len", &self.len()).field("capacity", &self.capacity()).finish()
    }
}

/// An integer or a float, which a [`Table`] can count with.
pub trait Number: Copy + Default {
    /// The sum, unless it overflows.
    fn checked_add(self, other: Self) -> Option<Self>;
    /// The difference, unless it overflows.
    fn checked_sub(self, other: Self) -> Option<Self>;
}

macro_rules! numbers {
    ($($number:ty),*: $add:expr, $sub:expr) => {$(
        impl Number for $number {
            fn checked_add(self, other: Self) -> Option<Self> {
                $add(self, other)
            }

            fn checked_sub(self, other: Self) -> Option<Self> {
                $sub(self, other)
            }
        }
    )*};
}

numbers!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize: Self::checked_add, Self::checked_sub);
numbers!(f32, f64: |a: Self, b| Some(a + b), |a: Self, b| Some(a - b));
