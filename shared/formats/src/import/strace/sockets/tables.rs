//! Each process's sockets, epoll sets and opened paths, by descriptor.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::rc::Rc;

use rpds::{RedBlackTreeMap, RedBlackTreeSet};
use rustc_hash::FxHashMap;

use super::text::{self, Descriptor};
use crate::import::open_files::{EPOLL, OpenFile, OwnSets};
use crate::model::TaskId;
use crate::model::system_calls::sockets::Socket;

/// By default, Linux gives ports from here on to sockets that ask for none.
const FIRST_AUTOMATIC_PORT: u16 = 32768;

#[derive(Default)]
pub struct Table {
    /// A clone shares its tree with the original, so a fork costs nothing.
    files: RedBlackTreeMap<i32, OpenFile>,
    /// The path that each plain file was opened by, as the program gave it.
    paths: RedBlackTreeMap<i32, Rc<str>>,
    /// The files that were opened with `O_DIRECT`.
    direct: RedBlackTreeSet<i32>,
    pub sets: OwnSets,
}

impl Table {
    pub fn set(&mut self, fd: i32, file: Option<OpenFile>) {
        self.set_path(fd, None);
        match file {
            Some(file) => self.files.insert_mut(fd, file),
            None if self.files.contains_key(&fd) => _ = self.files.remove_mut(&fd),
            None => {}
        }
    }

    pub fn path(&self, fd: i32) -> Option<Rc<str>> {
        self.paths.get(&fd).cloned()
    }

    pub fn set_path(&mut self, fd: i32, path: Option<Rc<str>>) {
        match path {
            Some(path) => self.paths.insert_mut(fd, path),
            None if self.paths.contains_key(&fd) => _ = self.paths.remove_mut(&fd),
            None => {}
        }
    }

    /// Whether the call's first argument is a file that was opened with `O_DIRECT`.
    #[inline]
    pub fn is_on_direct_file(&self, arguments: &str) -> bool {
        !self.direct.is_empty()
            && text::descriptor(arguments).is_some_and(|(first, _)| self.direct.contains(&first.fd))
    }

    pub fn set_direct(&mut self, fd: i32, is_direct: bool) {
        if is_direct {
            self.direct.insert_mut(fd);
        } else if self.direct.contains(&fd) {
            self.direct.remove_mut(&fd);
        }
    }

    /// Makes `copy` another descriptor for `file`, which is open as `original`.
    pub fn duplicate(&mut self, original: i32, copy: i32, file: Option<OpenFile>) {
        let path = self.path(original);
        self.set(copy, file);
        self.set_path(copy, path);
        self.set_direct(copy, self.direct.contains(&original));
    }

    pub fn close(&mut self, fd: i32) {
        self.sets.close(fd);
        self.set_direct(fd, false);
        self.set(fd, None);
    }

    pub fn close_range(&mut self, first: i32, last: i32) {
        if first > last {
            return;
        }
        let files = self.files.range(first..=last).map(|(&fd, _)| fd);
        let paths = self.paths.range(first..=last).map(|(&fd, _)| fd);
        let direct = self.direct.range(first..=last).copied();
        for fd in files.chain(paths).chain(direct).collect::<Vec<_>>() {
            self.close(fd);
        }
    }

    /// The socket or epoll that a descriptor is. What `-y` says about it counts for more than what was followed.
    #[inline]
    pub fn find(&mut self, descriptor: &Descriptor) -> Option<OpenFile> {
        let known = self.files.get(&descriptor.fd);
        let Some(annotation) = descriptor.annotation.as_deref() else {
            return known.cloned();
        };
        if known.is_some_and(|known| *known.label == *annotation) {
            return known.cloned();
        }
        let file = if annotation.starts_with('/') || annotation == EPOLL {
            None
        } else if annotation.starts_with("socket:[") {
            Some(OpenFile::linked(annotation, known))
        } else {
            annotated_socket(annotation, known)
        };
        self.set(descriptor.fd, file.clone());
        file
    }

    /// The same for a descriptor that may be any file.
    pub fn find_any(&mut self, descriptor: &Descriptor) -> Option<OpenFile> {
        let annotated = || descriptor.annotation.as_deref().map(OpenFile::plain);
        self.find(descriptor).or_else(annotated)
    }
}

/// The annotation of a socket changes as it is bound and connected.
fn annotated_socket(annotation: &str, known: Option<&OpenFile>) -> Option<OpenFile> {
    let (mut ends, is_connected) = text::annotated_ends(annotation)?;
    let agrees = |known: &&OpenFile| {
        known.socket().is_some_and(|socket| {
            let peers = socket.ends().peer.as_ref().zip(ends.peer.as_ref());
            peers.is_none_or(|(followed, annotated)| followed == annotated)
        })
    };
    let mut file = match known.filter(agrees) {
        Some(known) => known.clone(),
        None => OpenFile::new_socket(""),
    };
    file.label = annotation.into();
    if let Some(mut socket) = file.socket() {
        socket.refine(&ends);
        match side_of(&ends) {
            _ if ends.name().is_none() => {}
            Some(is_server) => {
                ends.is_server = is_server;
                socket.found(ends, is_connected);
            }
            None => socket.found_without_side(ends),
        }
    }
    Some(file)
}

/// Whether a socket is a server's, to judge by its addresses alone. A service nearly always has a path or a low port.
fn side_of(ends: &Socket) -> Option<bool> {
    let is_chosen = |end: &String| match end.parse::<SocketAddr>() {
        Ok(end) => end.port() < FIRST_AUTOMATIC_PORT,
        Err(_) => true,
    };
    let is_local_chosen = ends.local.as_ref().is_some_and(is_chosen);
    match ends.peer.as_ref().map(is_chosen) {
        Some(is_peer_chosen) if is_peer_chosen == is_local_chosen => None,
        _ => Some(is_local_chosen),
    }
}

pub type SharedTable = Rc<RefCell<Table>>;

/// A child's lines may come before the clone that names it, so its table is found when it is first needed.
#[derive(Default)]
pub struct Tables {
    by_task: FxHashMap<TaskId, SharedTable>,
    /// For the children that a clone has named and that have had no line yet, by thread id.
    unborn: FxHashMap<i64, SharedTable>,
    /// The tasks that are in a clone, and whether it shares their table.
    forking: FxHashMap<TaskId, bool>,
}

impl Tables {
    #[inline]
    pub fn of(&mut self, task: TaskId, tid: impl FnOnce() -> Option<i64>) -> SharedTable {
        if let Some(table) = self.by_task.get(&task) {
            return table.clone();
        }
        let named = tid().and_then(|tid| self.unborn.remove(&tid));
        let table = named.or_else(|| self.of_only_parent()).unwrap_or_default();
        self.by_task.insert(task, table.clone());
        table
    }

    fn of_only_parent(&self) -> Option<SharedTable> {
        let only = self
            .forking
            .iter()
            .next()
            .filter(|_| self.forking.len() == 1);
        let (parent, &is_shared) = only?;
        Some(inherited(self.by_task.get(parent)?, is_shared))
    }

    pub fn begin_fork(&mut self, parent: TaskId, is_shared: bool) {
        self.forking.insert(parent, is_shared);
    }

    /// `child` is the thread id that the clone has returned, and its task if it has one already.
    pub fn end_fork(
        &mut self,
        parent: TaskId,
        child: Option<(i64, Option<TaskId>)>,
        is_shared: bool,
    ) {
        self.forking.remove(&parent);
        let (Some((tid, task)), Some(table)) = (child, self.by_task.get(&parent)) else {
            return;
        };
        let table = inherited(table, is_shared);
        match task.filter(|task| self.by_task.contains_key(task)) {
            // A thread that was given an empty table, for want of a sure parent, must see what the others close.
            Some(task) if is_shared => _ = self.by_task.insert(task, table),
            Some(_) => {}
            None => _ = self.unborn.insert(tid, table),
        }
    }

    pub fn forget(&mut self, task: TaskId) {
        self.by_task.remove(&task);
        self.forking.remove(&task);
    }
}

fn inherited(table: &SharedTable, is_shared: bool) -> SharedTable {
    if is_shared {
        return table.clone();
    }
    Rc::new(RefCell::new(Table {
        files: table.borrow().files.clone(),
        paths: table.borrow().paths.clone(),
        direct: table.borrow().direct.clone(),
        sets: OwnSets::default(),
    }))
}
