//! Names the sockets of other processes, and finds the descriptor that a blocked call concerns. None of it needs root.

mod blocked;
pub mod layouts;
mod queries;
mod tables;

use std::io::IoSliceMut;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use tracewell::import::journal::{Record, Watch};
use tracewell::model::system_calls::sockets::{
    Candidate, Likelihood, Socket, Subject, Watching, most_likely,
};
use tracewell::model::system_calls::{Role, Syscall};

use super::procfs::{self, Emit};
pub use blocked::report_blocked_calls;
use layouts::{MAX_ADDRESS_BYTES, MAX_POLLED, POLL_ENTRY_BYTES};
pub use queries::other_of_pair;
use tables::{Entry, State, Tables};

/// In a larger set, a blocked call is not looked into, since each descriptor takes a few system calls.
pub const MAX_CANDIDATES: usize = 64;

/// Keep one for the whole recording, since it remembers the sockets that it has seen.
#[derive(Default)]
pub struct Sockets {
    tables: Tables,
}

impl Sockets {
    /// What a descriptor of a process or a thread refers to.
    pub fn describe(&mut self, pid: u32, fd: i32) -> Subject {
        let Some(file) = procfs::file_of(pid, fd) else {
            return Subject::default();
        };
        let socket = self.tables.find(pid, fd, &file).map(|entry| entry.socket);
        Subject {
            file: socket.as_ref().and_then(|ends| ends.name()).or(Some(file)),
            socket,
            descriptors: None,
        }
    }

    /// The ends of a socket of a task that the recorder traces. Where the kernel allows it, no list is read.
    pub fn ends(&mut self, tid: u32, fd: i32) -> Option<Socket> {
        queries::ends(tid, fd).or_else(|| self.describe(tid, fd).socket)
    }

    /// What a blocked call is about, from its name and its arguments as `/proc/PID/task/TID/syscall` shows them.
    /// It is empty for a call that is on no descriptor.
    pub fn subject_of(&mut self, tid: u32, call: &str, arguments: [u64; 6]) -> Subject {
        if let Some(watching) = Watching::of(call) {
            return self.subject_of_set(tid, watching, arguments);
        }
        let shape = Syscall::named(call);
        if !shape.is_on_descriptor() {
            return Subject::default();
        }
        let mut subject = self.describe(tid, arguments[0] as i32);
        // A Unix socket has no peer while it waits for room in the listener's queue.
        if shape.role == Role::Addressed
            && let Some(socket) = &mut subject.socket
            && socket.peer.is_none()
        {
            socket.peer = read_address(tid, arguments[1], arguments[2]);
            socket.is_server = false;
            subject.file = socket.name().or(subject.file);
        }
        subject
    }

    fn subject_of_set(&mut self, tid: u32, watching: Watching, arguments: [u64; 6]) -> Subject {
        let Some((count, watched)) = watched_by(tid, watching, arguments) else {
            return Subject::default();
        };
        let mut candidates = Vec::new();
        if watched.len() <= MAX_CANDIDATES && watched.len() == count as usize {
            candidates.extend(watched.iter().map(|&watch| self.candidate(tid, watch)));
        }
        let least = match watching {
            Watching::Epoll => Likelihood::Awaited,
            Watching::Poll | Watching::Select => Likelihood::Connected,
        };
        let concerned = most_likely(&candidates, least).map(|&fd| self.describe(tid, fd));
        Subject {
            descriptors: Some(count),
            ..concerned.unwrap_or_default()
        }
    }

    fn candidate(&mut self, tid: u32, watch: Watch) -> Candidate<i32> {
        let file = procfs::file_of(tid, watch.fd);
        let entry = file.and_then(|file| self.tables.find(tid, watch.fd, &file));
        Candidate {
            descriptor: watch.fd,
            likelihood: entry
                .as_ref()
                .map_or(Likelihood::Background, |entry| likelihood(entry, watch)),
            endpoint: entry.and_then(|entry| entry.socket.endpoint().map(str::to_owned)),
        }
    }

    /// Reports what a descriptor is beyond its link in `/proc`, which is `file`: a socket's ends, or an epoll's set.
    pub fn report(&mut self, pid: u32, fd: i32, file: &str, emit: Emit) {
        if let Some(entry) = self.tables.find(pid, fd, file) {
            emit(&Record::Socket {
                pid,
                fd,
                is_connected: entry.state == State::Connected,
                is_awaited: entry.is_unanswered() == Some(true),
                socket: entry.socket,
            });
        } else if file == "anon_inode:[eventpoll]"
            && let Some(interests) = epoll_set(pid, fd)
        {
            emit(&Record::EpollSet { pid, fd, interests });
        }
    }
}

fn likelihood(entry: &Entry, watch: Watch) -> Likelihood {
    if entry.state != State::Connected || entry.socket.endpoint().is_none() {
        Likelihood::Background
    } else if watch.waits_to_write() || entry.is_unanswered() == Some(true) {
        Likelihood::Awaited
    } else {
        Likelihood::Connected
    }
}

/// How many descriptors a call that has not returned watches, and as many of them as can be read.
pub fn watched_by(tid: u32, watching: Watching, arguments: [u64; 6]) -> Option<(u32, Vec<Watch>)> {
    let watched = match watching {
        Watching::Poll => {
            let length = arguments[1] as u32;
            let entries = (length as usize).min(MAX_POLLED);
            let bytes = read_memory(tid, arguments[0], entries * POLL_ENTRY_BYTES)?;
            return Some(layouts::polled(&bytes, length));
        }
        Watching::Select => {
            let bits = arguments[0] as u32;
            layouts::selected(&read_select_sets(tid, arguments)?, bits)?
        }
        Watching::Epoll => {
            let interests = epoll_set(tid, arguments[0] as i32)?;
            interests.into_iter().map(|(watch, _)| watch).collect()
        }
    };
    Some((watched.len() as u32, watched))
}

/// The three sets of a `select`, one after the other. A null pointer gives an empty set.
pub fn read_select_sets(tid: u32, arguments: [u64; 6]) -> Option<Vec<u8>> {
    let set_bytes = layouts::set_bytes(arguments[0] as u32)?;
    let mut sets = Vec::new();
    for &address in &arguments[1..4] {
        if address == 0 {
            sets.resize(sets.len() + set_bytes, 0);
        } else {
            sets.extend(read_memory(tid, address, set_bytes)?);
        }
    }
    Some(sets)
}

/// The descriptors of an epoll set, each with its user data.
fn epoll_set(pid: u32, fd: i32) -> Option<Vec<(Watch, u64)>> {
    if procfs::file_of(pid, fd)? != "anon_inode:[eventpoll]" {
        return None;
    }
    let info = procfs::text(&format!("/proc/{pid}/fdinfo/{fd}"))?;
    // A line reads `tfd:        5 events:       19 data:                5  pos:0 ino:61af sdev:7`.
    let interest = |line: &str| {
        let mut values = line.strip_prefix("tfd:")?.split_whitespace().step_by(2);
        let fd = values.next()?.parse().ok()?;
        let events = u32::from_str_radix(values.next()?, 16).ok()?;
        let data = u64::from_str_radix(values.next()?, 16).ok()?;
        Some((Watch { fd, events }, data))
    };
    Some(info.lines().filter_map(interest).collect())
}

/// The socket address at this place of a task's memory.
pub fn read_address(tid: u32, address: u64, length: u64) -> Option<String> {
    let length = (length as u32 as usize).min(MAX_ADDRESS_BYTES);
    layouts::address(&read_memory(tid, address, length)?)
}

pub fn read_memory(tid: u32, address: u64, length: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; length];
    if length == 0 {
        return Some(bytes);
    }
    let remote = RemoteIoVec {
        base: address as usize,
        len: length,
    };
    let local = IoSliceMut::new(&mut bytes);
    let read = process_vm_readv(Pid::from_raw(tid as i32), &mut [local], &[remote]).ok()?;
    (read == length).then_some(bytes)
}

#[cfg(test)]
mod tests;
