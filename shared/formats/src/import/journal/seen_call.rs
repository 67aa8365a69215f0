//! A system call as `/proc` showed it while its thread was waiting in it.

use serde::{Deserialize, Serialize};

use crate::model::system_calls::Syscall;
use crate::model::system_calls::sockets::Subject;
use crate::model::{ArgsWriter, State};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SeenCall {
    pub name: String,
    pub number: i32,
    pub arguments: [u64; 3],
    /// What its descriptor refers to. For a call that watches several, it is the one that the call concerns.
    pub subject: Subject,
    /// What the other descriptor of a copy refers to.
    pub other_file: Option<String>,
    /// It is absolute, if its folder is known.
    pub path: Option<String>,
    pub timeout: Option<Timeout>,
    /// Whether the wait is uninterruptible. It is read only for calls that may wait for a disk as well as for a pipe.
    pub is_blocked: Option<bool>,
    /// The recorded processes that can end the wait: those at the other end of its pipe or socket, or that hold its lock.
    pub partners: Vec<u32>,
}

/// When a call gives up, in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Timeout {
    After(i64),
    /// On the clock of the journal.
    At(i64),
}

impl SeenCall {
    /// Adds what stands in for the result and the wakeup of a polled call that began at `start_ns`.
    pub(super) fn describe_ending(&self, start_ns: i64, args: &mut ArgsWriter) {
        match self.timeout {
            Some(Timeout::After(ns)) => _ = args.int("timeout_ns", ns),
            Some(Timeout::At(ts_ns)) => _ = args.int("timeout_ns", ts_ns.saturating_sub(start_ns)),
            None => {}
        }
        if let Some(is_blocked) = self.is_blocked {
            let state = if is_blocked {
                State::Blocked
            } else {
                State::Sleeping
            };
            args.text("state", state.name());
        }
        if !self.partners.is_empty() {
            let pids: Vec<_> = self.partners.iter().map(u32::to_string).collect();
            args.text("partners", &pids.join(" "));
        }
    }

    /// Adds the arguments that a recorded call would have, except those of a futex.
    pub(super) fn describe(&self, args: &mut ArgsWriter) {
        let shape = Syscall::named(&self.name);
        let descriptor = |index: Option<usize>| Some(*self.arguments.get(index?)? as i32);
        if shape.path.is_none() {
            for (key, index) in [("fd", shape.fd), ("other_fd", shape.other_fd)] {
                if let Some(fd) = descriptor(index) {
                    args.int(key, fd.into());
                }
            }
        }
        self.subject.write(args);
        for (key, name) in [("other_file", &self.other_file), ("path", &self.path)] {
            if let Some(name) = name {
                args.text(key, name);
            }
        }
    }
}
