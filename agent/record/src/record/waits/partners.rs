//! Finds the recorded processes that can end a wait: those at the other end of its pipe or socket, or that hold its file
//! lock. Without wakeups, this is what lets `why` go on from a client to its server.

use std::fs;
use std::os::unix::fs::MetadataExt;

use rustc_hash::FxHashMap;
use tracewell::import::journal::SeenCall;
use tracewell::model::system_calls::sockets::Socket;
use tracewell::model::system_calls::{CallClass, Syscall};

use crate::record::log::Log;
use crate::record::sockets::{self, Sockets};
use crate::record::{now_ns, procfs};

/// A search gives up after this many descriptors, since each takes a system call or more.
const MOST_DESCRIPTORS_READ: usize = 1024;
/// A pipe is often waited on hundreds of times a second, and its ends seldom change hands.
const KEPT_NS: i64 = 50_000_000;
/// The link of a descriptor in `/proc` has this permission if the descriptor can be written.
const WRITABLE: u32 = 0o200;

#[derive(Default)]
pub struct Partners {
    /// By the waiting process and its file.
    known: FxHashMap<(u32, String), Vec<u32>>,
    known_since_ns: i64,
}

impl Partners {
    pub fn of(&mut self, pid: u32, call: &SeenCall, sockets: &mut Sockets, log: &Log) -> Vec<u32> {
        let subject = &call.subject;
        let Some(file) = &subject.file else {
            return Vec::new();
        };
        if Syscall::named(&call.name).class == CallClass::Lock {
            let mut holders = lock_holders(pid, call.arguments[0] as i32).unwrap_or_default();
            holders.retain(|&holder| holder != pid && log.has(holder));
            return holders;
        }
        let is_named_pipe = call.is_blocked == Some(false) && file.starts_with('/');
        if !is_named_pipe && !file.starts_with("pipe:") && !file.starts_with("socket") {
            return Vec::new();
        }
        if now_ns() - self.known_since_ns > KEPT_NS {
            self.known.clear();
            self.known_since_ns = now_ns();
        }
        let search = || match (sockets::other_of_pair(file), &subject.socket) {
            (Some(other), _) => holders_of(&other, log),
            (None, Some(socket)) => at_other_end(socket, sockets, log),
            (None, None) => across_pipe(pid, file, log),
        };
        let partners = self.known.entry((pid, file.clone())).or_insert_with(search);
        partners.clone()
    }
}

/// The descriptors of all recorded processes, each with its process and its link. `None` if there are too many.
fn all_descriptors(log: &Log) -> Option<Vec<(u32, i32, String)>> {
    let mut pids: Vec<u32> = log.threads().into_iter().map(|(pid, _)| pid).collect();
    pids.sort_unstable();
    pids.dedup();
    let mut descriptors = Vec::new();
    for pid in pids {
        let entries = fs::read_dir(format!("/proc/{pid}/fd"))
            .into_iter()
            .flatten();
        for entry in entries.flatten() {
            if descriptors.len() == MOST_DESCRIPTORS_READ {
                return None;
            }
            if let Some(fd) = entry
                .file_name()
                .to_str()
                .and_then(|name| name.parse().ok())
                && let Some(file) = procfs::file_of(pid, fd)
            {
                descriptors.push((pid, fd, file));
            }
        }
    }
    Some(descriptors)
}

fn holders_of(file: &str, log: &Log) -> Vec<u32> {
    let descriptors = all_descriptors(log).unwrap_or_default().into_iter();
    let holders = descriptors.filter(|(_, _, link)| link == file);
    let mut pids: Vec<u32> = holders.map(|(pid, ..)| pid).collect();
    pids.dedup();
    pids
}

fn across_pipe(waiter: u32, pipe: &str, log: &Log) -> Vec<u32> {
    let mut ends = Vec::new();
    for (pid, fd, file) in all_descriptors(log).unwrap_or_default() {
        if file == pipe
            && let Ok(link) = fs::symlink_metadata(format!("/proc/{pid}/fd/{fd}"))
        {
            ends.push((pid, link.mode() & WRITABLE != 0));
        }
    }
    // A process that holds both ends, as for a pipe between its threads, is its own partner.
    let is_opposite = |is_writable: bool| ends.contains(&(waiter, !is_writable));
    let opposite = ends
        .iter()
        .filter(|&&(_, is_writable)| is_opposite(is_writable));
    let mut pids: Vec<u32> = opposite.map(|&(pid, _)| pid).collect();
    pids.dedup();
    pids
}

fn at_other_end(socket: &Socket, sockets: &mut Sockets, log: &Log) -> Vec<u32> {
    if socket.peer.is_none() {
        return Vec::new();
    }
    let mut connected = Vec::new();
    let mut listening = Vec::new();
    for (pid, fd, file) in all_descriptors(log).unwrap_or_default() {
        if file.starts_with("socket:")
            && let Some(other) = sockets.describe(pid, fd).socket
            && other.local == socket.peer
        {
            if other.peer == socket.local {
                connected.push(pid);
            } else if other.peer.is_none() {
                listening.push(pid);
            }
        }
    }
    // The server may not have accepted the connection yet.
    let mut pids = if connected.is_empty() {
        listening
    } else {
        connected
    };
    pids.dedup();
    pids
}

fn lock_holders(pid: u32, fd: i32) -> Option<Vec<u32>> {
    let file = fs::metadata(format!("/proc/{pid}/fd/{fd}")).ok()?;
    Some(holders_in(&procfs::text("/proc/locks")?, file.ino()))
}

/// A holder's line reads `1: FLOCK  ADVISORY  WRITE 4242 fe:00:1234 0 EOF`. A waiter's has `->` as its second word.
fn holders_in(locks: &str, inode: u64) -> Vec<u32> {
    let holder = |line: &str| {
        let words: Vec<&str> = line.split_whitespace().collect();
        let [_, _, _, _, pid, file, _, _] = words[..] else {
            return None;
        };
        let is_ours = file.rsplit(':').next()?.parse() == Ok(inode);
        pid.parse().ok().filter(|_| is_ours)
    };
    locks.lines().filter_map(holder).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_is_held_by_those_who_do_not_wait_for_it() {
        let locks = "1: FLOCK  ADVISORY  WRITE 10 fe:00:77 0 EOF
1: -> FLOCK  ADVISORY  WRITE 11 fe:00:77 0 EOF
2: POSIX  ADVISORY  READ 12 fe:00:177 128 128
";

        assert_eq!(holders_in(locks, 77), [10]);
    }
}
