//! The arguments of a call that say which files it is on.
//!
//! Importers give what they know under these keys: `fd` and `file` (the call's descriptor, and what it is), `other_fd`
//! and `other_file` (the same for the other end of a copy), `path` and `cwd`, `result_file`, `fd0` and `fd1` (a pipe's
//! ends), and `endpoint` (a socket's service). Kernel traces have the kernel's own names, or `arg0` and so on.

use crate::event::Value;
use crate::model::Args;
use crate::model::system_calls::{CLONE_FS, Effect, Role, Syscall};

/// The values of `F_DUPFD` and `F_DUPFD_CLOEXEC`, with which `fcntl` duplicates a descriptor.
const F_DUPFD_COMMANDS: [i64; 2] = [0, 1030];

#[derive(Default)]
pub(super) struct Arguments<'a> {
    pub fd: Option<i64>,
    pub other_fd: Option<i64>,
    pub pair: [Option<i64>; 2],
    pub file: Option<Value<'a>>,
    pub other_file: Option<Value<'a>>,
    pub path: Option<Value<'a>>,
    pub cwd: Option<Value<'a>>,
    pub result_file: Option<Value<'a>>,
    pub endpoint: Option<Value<'a>>,
    pub is_dupfd: bool,
    /// `None` if the trace lacks the flags of a `clone` or an `unshare`.
    pub has_clone_fs: Option<bool>,
}

impl<'a> Arguments<'a> {
    pub fn of(args: Args<'a>, name: &str, call: Syscall) -> Self {
        let mut found = Self::default();
        let descriptor = |value: Value<'_>| value.as_i64().map(|fd| i64::from(fd as i32));
        let has_flags = call.role == Role::Fork || call.effect == Effect::Unshare;
        args.visit(&mut |key, value| match key {
            "fd" | "fildes" | "oldfd" | "dfd" | "olddfd" | "out_fd" | "fd_in" => {
                found.fd = descriptor(value);
            }
            "other_fd" | "in_fd" | "fd_out" => found.other_fd = descriptor(value),
            "arg1" if call.other_fd == Some(1) => found.other_fd = descriptor(value),
            "arg2" if call.other_fd == Some(2) => found.other_fd = descriptor(value),
            "fd0" => found.pair[0] = value.as_i64(),
            "fd1" => found.pair[1] = value.as_i64(),
            "file" => found.file = Some(value),
            "other_file" => found.other_file = Some(value),
            "path" => found.path = Some(value),
            "cwd" => found.cwd = Some(value),
            "result_file" => found.result_file = Some(value),
            "endpoint" => found.endpoint = Some(value),
            "cmd" | "arg1" | "args" if call.effect == Effect::Control => {
                found.is_dupfd = value.as_str().is_some_and(|text| text.contains("F_DUPFD"))
                    || value
                        .as_i64()
                        .is_some_and(|command| F_DUPFD_COMMANDS.contains(&command));
            }
            "args" | "clone_flags" | "unshare_flags" if has_flags => {
                found.has_clone_fs = has_clone_fs(&value);
            }
            "arg0" if matches!(name, "clone" | "unshare") => {
                found.has_clone_fs = has_clone_fs(&value);
            }
            _ => {}
        });
        found
    }
}

/// The flags are a number, or strace's text of all arguments. With `-X raw`, that has them in hexadecimal.
fn has_clone_fs(flags: &Value<'_>) -> Option<bool> {
    let Some(text) = flags.as_str() else {
        return Some(flags.as_i64()? & CLONE_FS != 0);
    };
    let flags = text.split_once("flags=").map_or(text, |(_, flags)| flags);
    match flags.strip_prefix("0x") {
        Some(hex) => {
            let digits = hex.split(|digit: char| !digit.is_ascii_hexdigit()).next()?;
            Some(i64::from_str_radix(digits, 16).ok()? & CLONE_FS != 0)
        }
        None => flags.contains("CLONE_").then(|| flags.contains("CLONE_FS")),
    }
}

pub(super) fn text<'a>(value: &'a Option<Value<'_>>) -> Option<&'a str> {
    value.as_ref()?.as_str().filter(|text| !text.is_empty())
}
