//! The descriptor table of each process, for as long as a call may need it.

use rpds::RedBlackTreeMap;
use rustc_hash::FxHashMap;

use crate::model::{Catalog, Owner, TaskId};

#[derive(Clone)]
pub(super) struct Descriptors {
    /// The file of each descriptor, or `None` once it is closed.
    ///
    /// A clone shares its tree with the original, and a change copies only the path to the changed entry. So a forked
    /// child costs what it changes, however many descriptors it inherits.
    pub known: RedBlackTreeMap<i64, Option<u32>>,
    /// The process's oldest ancestor in the trace. Any descriptor that is not in `known` was inherited from it.
    pub origin: Owner,
}

impl Descriptors {
    pub fn set(&mut self, fd: i64, file: Option<u32>) {
        // Programs use the same few numbers over and over, and changing an entry allocates nothing.
        match self.known.get_mut(&fd) {
            Some(known) => *known = file,
            None => self.known.insert_mut(fd, file),
        }
    }
}

pub(super) struct Tables<'a> {
    catalog: &'a Catalog,
    by_holder: FxHashMap<Owner, Descriptors>,
    /// How many lanes of calls that have not ended may need each holder's table.
    readers: FxHashMap<Owner, u32>,
}

impl<'a> Tables<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        Self {
            catalog,
            by_holder: FxHashMap::default(),
            readers: FxHashMap::default(),
        }
    }

    /// Whose table a task uses: that of its process, where the trace says which that is.
    pub fn holder(&self, task: TaskId) -> Owner {
        self.catalog
            .process_of(Owner::Task(task))
            .map_or(Owner::Task(task), Owner::Process)
    }

    fn holder_of_parent(&self, task: TaskId) -> Option<Owner> {
        Some(self.holder(self.catalog.task(task)?.parent?))
    }

    /// Where the trace lacks the fork, a process starts with what its parent has now.
    pub fn of_task(&mut self, task: TaskId) -> &mut Descriptors {
        let holder = self.holder(task);
        let mut inherited = None;
        if !self.by_holder.contains_key(&holder) {
            inherited = self
                .holder_of_parent(task)
                .and_then(|parent| self.by_holder.get(&parent))
                .cloned();
        }
        let empty = || Descriptors {
            known: RedBlackTreeMap::new(),
            origin: holder,
        };
        self.by_holder
            .entry(holder)
            .or_insert_with(|| inherited.unwrap_or_else(empty))
    }

    /// `None` if the holder has no table yet, or no more calls.
    pub fn of_holder(&mut self, holder: Owner) -> Option<&mut Descriptors> {
        self.by_holder.get_mut(&holder)
    }

    pub fn fork(&mut self, parent: TaskId, child: TaskId) {
        let holder = self.holder(child);
        if holder == self.holder(parent) {
            return;
        }
        let inherited = self.of_task(parent).clone();
        if self.readers.contains_key(&holder) {
            self.by_holder.insert(holder, inherited);
        }
    }

    /// Call it for every lane before any call is replayed.
    pub fn expect_lane(&mut self, task: TaskId) {
        for holder in self.holders_read_by(task) {
            *self.readers.entry(holder).or_default() += 1;
        }
    }

    /// Drops the tables that no other lane can need.
    pub fn end_lane(&mut self, task: TaskId) {
        for holder in self.holders_read_by(task) {
            match self.readers.get_mut(&holder) {
                Some(readers) if *readers > 1 => *readers -= 1,
                _ => {
                    self.readers.remove(&holder);
                    self.by_holder.remove(&holder);
                }
            }
        }
    }

    fn holders_read_by(&self, task: TaskId) -> impl Iterator<Item = Owner> + use<> {
        std::iter::once(self.holder(task)).chain(self.holder_of_parent(task))
    }
}
