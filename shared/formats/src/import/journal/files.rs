//! What each process's descriptors are, and its working directory.

use std::cell::RefCell;
use std::rc::Rc;

use rpds::RedBlackTreeMap;
use rustc_hash::FxHashMap;

use super::{Record, Watch};
use crate::import::open_files::{EPOLL, OpenFile, OwnSets, Watched};
use crate::model::TaskId;
use crate::model::system_calls::Effect;
use crate::model::system_calls::sockets::Socket;

pub(super) const WORKING_DIRECTORY: i32 = -100;
const F_DUPFD: u64 = 0;
const F_DUPFD_CLOEXEC: u64 = 1030;
const CLOSE_RANGE_CLOEXEC: u64 = 4;

/// A clone shares its tree with the original, and a change copies only the path to the changed entry. So a forked
/// child costs what it changes, however many descriptors it inherits.
///
/// A closed descriptor keeps its entry, since its number will soon be used again.
type Table = RedBlackTreeMap<i32, Option<OpenFile>>;

/// A working directory, which several tasks may share.
type Folder = Rc<RefCell<Option<OpenFile>>>;

#[derive(Default)]
struct Process {
    table: Table,
    folder: Folder,
    sets: OwnSets,
    /// How many threads may still use the table.
    threads: u32,
}

#[derive(Default)]
pub(super) struct Files {
    processes: FxHashMap<u32, Process>,
    /// The working directories of the few threads that do not use that of their process.
    own_folders: FxHashMap<TaskId, Folder>,
    /// Numbers the pipes and sockets, so that both ends of one have the same name.
    created: u64,
}

impl Files {
    #[inline]
    pub fn get(&self, pid: u32, fd: i32) -> Option<&OpenFile> {
        self.processes.get(&pid)?.table.get(&fd)?.as_ref()
    }

    /// What a descriptor is to one thread. It may be [`WORKING_DIRECTORY`].
    #[inline]
    pub fn seen_by(&mut self, pid: u32, task: TaskId, fd: i32) -> Option<OpenFile> {
        if fd == WORKING_DIRECTORY {
            self.folder(pid, task).borrow().clone()
        } else {
            self.get(pid, fd).cloned()
        }
    }

    fn folder(&mut self, pid: u32, task: TaskId) -> &Folder {
        match self.own_folders.get(&task) {
            Some(own) => own,
            None => &self.processes.entry(pid).or_default().folder,
        }
    }

    pub fn change_directory(&mut self, pid: u32, task: TaskId, folder: Option<OpenFile>) {
        self.folder(pid, task).replace(folder);
    }

    pub fn unshare_directory(&mut self, pid: u32, task: TaskId) {
        let copy = RefCell::clone(self.folder(pid, task));
        self.own_folders.insert(task, Rc::new(copy));
    }

    /// Gives a new task its parent's working directory, or a copy of it. Each task comes after its process id.
    pub fn inherit_directory(
        &mut self,
        parent: (u32, TaskId),
        child: (u32, TaskId),
        is_shared: bool,
    ) {
        let (parent_pid, parent) = parent;
        let (pid, child) = child;
        let mut folder = self.folder(parent_pid, parent).clone();
        if !is_shared {
            folder = Rc::new(RefCell::clone(&folder));
        }
        let process = self.processes.entry(pid).or_default();
        if pid != parent_pid {
            process.folder = folder;
        } else if !Rc::ptr_eq(&process.folder, &folder) {
            self.own_folders.insert(child, folder);
        }
    }

    pub fn set(&mut self, pid: u32, fd: i32, file: Option<OpenFile>) {
        if fd == WORKING_DIRECTORY {
            self.processes.entry(pid).or_default().folder.replace(file);
            return;
        }
        let Process { table, sets, .. } = self.processes.entry(pid).or_default();
        if file.is_none() {
            sets.close(fd);
        }
        match table.get_mut(&fd) {
            Some(known) => *known = file,
            None if file.is_some() => table.insert_mut(fd, file),
            None => {}
        }
    }

    /// Applies what `/proc` says about a descriptor.
    pub fn describe(&mut self, record: Record) {
        match record {
            Record::Descriptor { pid, fd, file } => {
                let file = OpenFile::linked(file, self.get(pid, fd));
                self.set(pid, fd, Some(file));
            }
            Record::Socket {
                pid,
                fd,
                socket,
                is_connected,
                is_awaited,
            } => {
                if let Some(mut known) = self.get(pid, fd).and_then(OpenFile::socket) {
                    known.found(socket, is_connected);
                    known.has_sent_last = is_awaited;
                }
            }
            Record::EpollSet { pid, fd, interests } => {
                let epoll = OpenFile::new_epoll();
                for (watch, data) in interests {
                    self.add_to_epoll(pid, &epoll, watch, Some(data));
                }
                // A call that is in progress, and any copy of the descriptor, must go on seeing the set.
                let known = self.get(pid, fd).cloned();
                match (known.as_ref().and_then(OpenFile::epoll), epoll.epoll()) {
                    (Some(mut known), Some(mut new)) => std::mem::swap(&mut *known, &mut *new),
                    _ => self.set(pid, fd, Some(epoll.clone())),
                }
                if let Some(known) = &known {
                    self.processes.entry(pid).or_default().sets.add(known);
                }
            }
            _ => {}
        }
    }

    pub fn add_to_epoll(&mut self, pid: u32, epoll: &OpenFile, watch: Watch, data: Option<u64>) {
        let file = self.get(pid, watch.fd).cloned();
        if let Some(mut set) = epoll.epoll() {
            set.insert(Watched { watch, file }, data);
        }
        self.processes.entry(pid).or_default().sets.add(epoll);
    }

    /// A descriptor has come from another process. Only a socket says what it is.
    pub fn receive(&mut self, pid: u32, fd: i32, ends: Option<Socket>) {
        let Some(ends) = ends else {
            return self.set(pid, fd, None);
        };
        if let Some(mut socket) = self.create(pid, "socket", &[fd]).socket() {
            let is_connected = ends.peer.is_some();
            socket.found(ends, is_connected);
        }
    }

    pub fn fork(&mut self, parent_pid: u32, pid: u32) {
        let parent = self.processes.get(&parent_pid);
        let table = parent.map(|parent| parent.table.clone());
        let folder = parent.map(|parent| RefCell::clone(&parent.folder));
        let process = self.processes.entry(pid).or_default();
        process.table = table.unwrap_or_default();
        process.folder = Rc::new(folder.unwrap_or_default());
    }

    pub fn add_thread(&mut self, pid: u32) {
        self.processes.entry(pid).or_default().threads += 1;
    }

    /// The table is dropped with the last thread of its process.
    pub fn remove_thread(&mut self, pid: u32, task: TaskId) {
        self.own_folders.remove(&task);
        match self.processes.get_mut(&pid) {
            Some(process) if process.threads > 1 => process.threads -= 1,
            _ => _ = self.processes.remove(&pid),
        }
    }

    /// Follows a call that succeeded. `file` is what its path or its descriptor names.
    #[inline]
    pub fn apply(
        &mut self,
        pid: u32,
        effect: Effect,
        [first, second, third]: [u64; 3],
        result: i64,
        file: Option<OpenFile>,
        pair: Option<[i32; 2]>,
    ) {
        match effect {
            Effect::Open | Effect::Duplicate => self.set(pid, result as i32, file),
            Effect::Control if matches!(second, F_DUPFD | F_DUPFD_CLOEXEC) => {
                self.set(pid, result as i32, file);
            }
            Effect::Create(kind) | Effect::CreateNamed(kind) => {
                self.create(pid, kind, &[result as i32]);
            }
            Effect::Obtain => self.set(pid, result as i32, None),
            Effect::Pair(kind, _) => {
                self.create(pid, kind, pair.as_ref().map_or(&[], |pair| pair));
            }
            // Another thread may have been given the number again before this return was stamped.
            Effect::Close if label(self.get(pid, first as i32)) == label(file.as_ref()) => {
                self.set(pid, first as i32, None);
            }
            Effect::CloseRange if third & CLOSE_RANGE_CLOEXEC == 0 => {
                self.close_range(pid, first as u32, second as u32);
            }
            _ => {}
        }
    }

    fn close_range(&mut self, pid: u32, first: u32, last: u32) {
        let (Some(Process { table, .. }), Ok(first)) =
            (self.processes.get_mut(&pid), i32::try_from(first))
        else {
            return;
        };
        let last = i32::try_from(last).unwrap_or(i32::MAX);
        if table.last().is_some_and(|(&highest, _)| highest <= last) {
            // Most often a child closes all but its first few, so those are copied and the rest are never visited.
            let kept = table.iter().take_while(|&(&fd, _)| fd < first);
            *table = kept.map(|(&fd, file)| (fd, file.clone())).collect();
        } else {
            let closed: Vec<i32> = table
                .range(first..)
                .map(|(&fd, _)| fd)
                .take_while(|&fd| fd <= last)
                .collect();
            for fd in closed {
                table.remove_mut(&fd);
            }
        }
    }

    pub fn create(&mut self, pid: u32, kind: &str, descriptors: &[i32]) -> OpenFile {
        self.created += 1;
        let file = match kind {
            EPOLL => OpenFile::new_epoll(),
            "socket" => OpenFile::new_socket(&format!("socket #{}", self.created)),
            _ if kind.starts_with("anon") => OpenFile::plain(kind),
            _ => OpenFile::plain(&format!("{kind} #{}", self.created)),
        };
        for &fd in descriptors.iter() {
            self.set(pid, fd, Some(file.clone()));
        }
        file
    }
}

fn label(file: Option<&OpenFile>) -> Option<&str> {
    file.map(|file| &*file.label)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open_descriptors(files: &Files, pid: u32) -> Vec<i32> {
        (0..10).filter(|&fd| files.get(pid, fd).is_some()).collect()
    }

    #[test]
    fn a_child_closes_a_range_of_its_own_descriptors_and_none_of_its_parents() {
        let all = [0, 1, 2, 3, 4, 5];
        let mut files = Files::default();
        for fd in all {
            files.set(1, fd, Some(OpenFile::plain("/file")));
        }
        let ranges: [(u32, u32, &[i32]); 4] = [
            (3, u32::MAX, &[0, 1, 2]),
            (0, 3, &[4, 5]),
            (5, 5, &[0, 1, 2, 3, 4]),
            (u32::MAX, u32::MAX, &all),
        ];
        for (first, last, left) in ranges {
            files.fork(1, 2);
            files.apply(
                2,
                Effect::CloseRange,
                [first.into(), last.into(), 0],
                0,
                None,
                None,
            );

            assert_eq!(open_descriptors(&files, 2), left);
            assert_eq!(open_descriptors(&files, 1), all);
        }
    }

    #[test]
    fn a_table_lasts_as_long_as_any_thread_of_its_process() {
        let mut files = Files::default();
        files.add_thread(1);
        files.add_thread(1);
        files.set(1, 3, Some(OpenFile::plain("/file")));

        files.remove_thread(1, TaskId(0));
        assert_eq!(open_descriptors(&files, 1), [3]);
        files.remove_thread(1, TaskId(0));
        assert!(files.processes.is_empty());
    }
}
