//! Names the system call of a blocked thread, and the object that it waits for.

use std::ffi::CStr;

use tracewell::import::journal::SeenCall;
use tracewell::model::system_calls::{CallClass, RealPaths, Syscall};

use super::look::Blocked;
use crate::record::procfs::{self, Stat};
use crate::record::sockets::Sockets;

/// `None` if the thread waits outside any call.
pub fn describe(blocked: &Blocked, sockets: &mut Sockets) -> Option<SeenCall> {
    let (number, arguments) = blocked.registers.call?;
    let name = blocked
        .call_name()
        .map_or_else(|| format!("syscall_{number}"), str::to_owned);
    let shape = Syscall::named(&name);
    let descriptor = |index: Option<usize>| Some(arguments[index?] as i32);
    let mut call = SeenCall {
        timeout: super::timeout::of(blocked, &name, arguments),
        name,
        number,
        arguments: [arguments[0], arguments[1], arguments[2]],
        ..SeenCall::default()
    };
    if matches!(shape.class, CallClass::Transfer | CallClass::Other) {
        let waiting = Stat::of(blocked.pid, blocked.tid).filter(|stat| stat.state != b'R');
        // If the wait is over already, its file tells: a wait for a regular file is uninterruptible.
        let is_on_regular_file = || {
            let fd = descriptor(shape.fd).filter(|_| shape.is_on_descriptor())?;
            let file = std::fs::metadata(format!("/proc/{}/fd/{fd}", blocked.tid)).ok()?;
            file.is_file().then_some(true)
        };
        call.is_blocked = waiting
            .map(|stat| stat.state == b'D')
            .or_else(is_on_regular_file);
    }
    if let Some(index) = shape.path {
        let folder = descriptor(shape.fd).unwrap_or(libc::AT_FDCWD);
        call.path = path_at(blocked, arguments[index], folder);
    } else {
        call.subject = sockets.subject_of(blocked.tid, &call.name, arguments);
        call.other_file =
            descriptor(shape.other_fd).and_then(|fd| sockets.describe(blocked.tid, fd).file);
    }
    Some(call)
}

/// True for a call on a file that says all in its registers. A path, a timeout or a set of descriptors lies in memory.
pub fn is_read_from_registers(call: &SeenCall) -> bool {
    let shape = Syscall::named(&call.name);
    shape.is_on_descriptor() && matches!(shape.class, CallClass::Transfer | CallClass::Sync)
}

/// A relative path starts from the descriptor `folder`.
fn path_at(blocked: &Blocked, address: u64, folder: i32) -> Option<String> {
    let bytes = blocked.memory(address, libc::PATH_MAX as usize)?;
    let path = CStr::from_bytes_until_nul(&bytes).ok()?.to_string_lossy();
    if path.starts_with('/') {
        return Some(path.into_owned());
    }
    let folder = procfs::file_of(blocked.tid, folder)?;
    let mut real_paths = RealPaths::default();
    real_paths.add(&folder);
    Some(real_paths.resolve(&folder, &path))
}
