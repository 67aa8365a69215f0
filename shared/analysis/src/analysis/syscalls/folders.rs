//! The working directory of each task.

use rustc_hash::FxHashMap;

use crate::model::{Catalog, Owner, TaskId};

/// Tasks share a working directory as the kernel lets them, so each refers to a *slot*, which holds the id of a file.
pub(super) struct Folders<'a> {
    catalog: &'a Catalog,
    /// The folder in which the trace began.
    first: u32,
    slots: Vec<u32>,
    /// A process's slot is that of its threads, unless they have their own.
    by_owner: FxHashMap<Owner, usize>,
}

impl<'a> Folders<'a> {
    pub fn new(catalog: &'a Catalog, first: u32) -> Self {
        Self {
            catalog,
            first,
            slots: Vec::new(),
            by_owner: FxHashMap::default(),
        }
    }

    pub fn of(&mut self, task: TaskId) -> &mut u32 {
        let slot = self.slot(task);
        &mut self.slots[slot]
    }

    /// `is_shared` is `None` if the trace lacks the flags. Only a thread is then taken to share the directory.
    pub fn fork(&mut self, parent: TaskId, child: TaskId, is_shared: Option<bool>) {
        let is_thread = self.holder(child) == self.holder(parent);
        let mut slot = self.slot(parent);
        if !is_shared.unwrap_or(is_thread) {
            slot = self.new_slot(self.slots[slot]);
        }
        self.by_owner.insert(Owner::Task(child), slot);
        if !is_thread {
            self.by_owner.insert(self.holder(child), slot);
        }
    }

    pub fn unshare(&mut self, task: TaskId) {
        let folder = *self.of(task);
        let slot = self.new_slot(folder);
        self.by_owner.insert(Owner::Task(task), slot);
    }

    fn holder(&self, task: TaskId) -> Owner {
        let process = self.catalog.process_of(Owner::Task(task));
        process.map_or(Owner::Task(task), Owner::Process)
    }

    fn known_slot(&self, task: TaskId) -> Option<usize> {
        let own = self.by_owner.get(&Owner::Task(task));
        own.or(self.by_owner.get(&self.holder(task))).copied()
    }

    /// Where the trace lacks the fork, a process starts in the folder that its parent is in now.
    fn slot(&mut self, task: TaskId) -> usize {
        if let Some(slot) = self.known_slot(task) {
            return slot;
        }
        let parent = self.catalog.task(task).and_then(|task| task.parent);
        let inherited = parent.and_then(|parent| self.known_slot(parent));
        let slot = self.new_slot(inherited.map_or(self.first, |slot| self.slots[slot]));
        self.by_owner.insert(self.holder(task), slot);
        slot
    }

    fn new_slot(&mut self, folder: u32) -> usize {
        self.slots.push(folder);
        self.slots.len() - 1
    }
}
