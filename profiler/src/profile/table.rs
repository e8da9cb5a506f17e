//! Append-only tables that store each value once, and the typed ids that index them.

use std::{borrow::Borrow, fmt, hash::Hash, marker::PhantomData, ops::Index};

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

/// The position of a `T` in its [`Table`]. Ids are dense, so they can index a `Vec`.
pub struct Id<T>(u32, PhantomData<fn() -> T>);

impl<T> Id<T> {
    pub const fn from_index(index: usize) -> Self {
        Self(index as u32, PhantomData)
    }

    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

// Deriving these would demand the same of `T`.
impl<T> Default for Id<T> {
    fn default() -> Self {
        Self::from_index(0)
    }
}
impl<T> Copy for Id<T> {}
impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}
impl<T> Eq for Id<T> {}
impl<T> PartialEq for Id<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}
impl<T> Ord for Id<T> {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.cmp(&other.0)
    }
}
impl<T> PartialOrd for Id<T> {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}
impl<T> Hash for Id<T> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}
impl<T> fmt::Debug for Id<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}

#[derive(Clone, Debug)]
pub struct Table<T>(IndexSet<T, FxBuildHasher>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(IndexSet::default())
    }
}

impl<T: Hash + Eq> Table<T> {
    pub fn intern(&mut self, value: T) -> Id<T> {
        Id::from_index(self.0.insert_full(value).0)
    }

    /// Like [`Self::intern`], but allocates only for a value that is new.
    pub fn intern_ref<'a, Q>(&mut self, value: &'a Q) -> Id<T>
    where
        Q: Hash + Eq + ?Sized,
        T: Borrow<Q> + From<&'a Q>,
    {
        self.find(value)
            .unwrap_or_else(|| self.intern(value.into()))
    }

    pub fn find<Q: Hash + Eq + ?Sized>(&self, value: &Q) -> Option<Id<T>>
    where
        T: Borrow<Q>,
    {
        self.0.get_index_of(value).map(Id::from_index)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Every value, in the order of its id.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Id<T>, &T)> {
        self.0
            .iter()
            .enumerate()
            .map(|(index, value)| (Id::from_index(index), value))
    }
}

impl<T> Index<Id<T>> for Table<T> {
    type Output = T;

    fn index(&self, id: Id<T>) -> &T {
        &self.0[id.index()]
    }
}
