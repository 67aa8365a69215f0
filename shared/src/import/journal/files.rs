//! What each process's descriptors are.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Effect;

const WORKING_DIRECTORY: i32 = -100;
const F_DUPFD: u64 = 0;
const F_DUPFD_CLOEXEC: u64 = 1030;
const CLOSE_RANGE_CLOEXEC: u64 = 4;

#[derive(Default)]
pub(super) struct Files {
    /// A child shares its parent's table until one of them changes it.
    tables: FxHashMap<u32, Rc<FxHashMap<i32, Rc<str>>>>,
    /// Numbers the pipes and sockets, so that both ends of one have the same name.
    created: u64,
}

impl Files {
    #[inline]
    pub fn get(&self, pid: u32, fd: i32) -> Option<&Rc<str>> {
        self.tables.get(&pid)?.get(&fd)
    }

    pub fn working_directory(&self, pid: u32) -> Option<&Rc<str>> {
        self.get(pid, WORKING_DIRECTORY)
    }

    pub fn set(&mut self, pid: u32, fd: i32, file: Option<Rc<str>>) {
        let table = Rc::make_mut(self.tables.entry(pid).or_default());
        match file {
            Some(file) => table.insert(fd, file),
            None => table.remove(&fd),
        };
    }

    pub fn fork(&mut self, parent_pid: u32, pid: u32) {
        self.tables.insert(pid, self.tables.get(&parent_pid).cloned().unwrap_or_default());
    }

    /// Follows a call that succeeded. `file` is what its path or its descriptor names.
    #[inline]
    pub fn apply(
        &mut self,
        pid: u32,
        effect: Effect,
        [first, second, third]: [u64; 3],
        result: i64,
        file: Option<Rc<str>>,
        pair: Option<[i32; 2]>,
    ) {
        match effect {
            Effect::Open | Effect::Duplicate => self.set(pid, result as i32, file),
            Effect::Control if matches!(second, F_DUPFD | F_DUPFD_CLOEXEC) => self.set(pid, result as i32, file),
            Effect::Create(kind) => self.create(pid, kind, &[result as i32]),
            Effect::Pair(kind, _) => self.create(pid, kind, pair.as_ref().map_or(&[], |pair| pair)),
            // Another thread may have been given the number again before this return was stamped.
            Effect::Close if self.get(pid, first as i32) == file.as_ref() => self.set(pid, first as i32, None),
            Effect::CloseRange if third & CLOSE_RANGE_CLOEXEC == 0 => {
                let table = Rc::make_mut(self.tables.entry(pid).or_default());
                table.retain(|&fd, _| fd < 0 || !(first as u32..=second as u32).contains(&(fd as u32)));
            }
            Effect::ChangeDirectory => self.set(pid, WORKING_DIRECTORY, file),
            _ => {}
        }
    }

    fn create(&mut self, pid: u32, kind: &str, descriptors: &[i32]) {
        self.created += 1;
        let name: Rc<str> =
            if kind.starts_with("anon") { kind.into() } else { format!("{kind} #{}", self.created).into() };
        descriptors.iter().for_each(|&fd| self.set(pid, fd, Some(name.clone())));
    }
}
