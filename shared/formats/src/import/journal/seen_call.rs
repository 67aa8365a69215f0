//! A system call as `/proc` showed it while its thread was waiting in it.

use serde::{Deserialize, Serialize};

use crate::model::ArgsWriter;
use crate::model::system_calls::futex::FutexCall;
use crate::model::system_calls::{Role, Syscall};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SeenCall {
    pub name: String,
    pub number: i32,
    pub arguments: [u64; 3],
    /// What its descriptor refers to. For a call that watches several, it is the one that the call concerns.
    pub file: Option<String>,
    /// The same for the other descriptor of a copy.
    pub other_file: Option<String>,
    /// It is absolute, if its folder is known.
    pub path: Option<String>,
    /// The service's end of a socket.
    pub endpoint: Option<String>,
    /// True for a socket that listens or was accepted.
    pub is_server: bool,
    /// How many descriptors a call such as `poll` watches.
    pub descriptors: Option<u32>,
}

impl SeenCall {
    /// Adds the arguments that a recorded call would have.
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
        let names = [
            ("file", &self.file),
            ("other_file", &self.other_file),
            ("path", &self.path),
            ("endpoint", &self.endpoint),
        ];
        for (key, name) in names {
            if let Some(name) = name {
                args.text(key, name);
            }
        }
        if self.is_server {
            args.int("is_server", 1);
        }
        if let Some(count) = self.descriptors {
            args.int("descriptors", count.into());
        }
        if shape.role == Role::Futex {
            let [address, op, value] = self.arguments;
            FutexCall::from_registers(address, op, Some(value)).write(args);
        }
    }
}
