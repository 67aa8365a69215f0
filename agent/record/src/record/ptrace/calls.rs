//! Reads a system call from a task that is stopped at its entry or its return.

use std::io::IoSliceMut;

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use tracewell::WarningKind;
use tracewell::import::journal::Record;
use tracewell::model::system_calls::Syscall;
use tracewell::model::system_calls::sockets::SocketCall;

use super::sockets::{SocketReader, Stopped};
use crate::record::procfs::Emit;

const GET_SYSCALL_INFO: u32 = 0x420e;
/// The bit of an `AUDIT_ARCH_*` value.
pub const IS_64_BIT: u32 = 1 << 31;
const ENTRY: u8 = 1;
const EXIT: u8 = 2;
const SECCOMP: u8 = 3;

/// `struct ptrace_syscall_info`, whose union starts with the number and the arguments, or with the result.
#[repr(C)]
#[derive(Default)]
struct Info {
    op: u8,
    architecture: u32,
    instruction_pointer: u64,
    stack_pointer: u64,
    number_or_result: i64,
    arguments: [u64; 6],
}

pub struct Call {
    number: i32,
    on_socket: Option<Stopped>,
}

pub fn observe(
    pid: u32,
    tid: u32,
    call: &mut Option<Call>,
    sockets: &mut SocketReader,
    emit: Emit,
) {
    let mut info = Info::default();
    // SAFETY: the kernel writes no more than the size that it is given.
    let size = unsafe {
        libc::ptrace(
            GET_SYSCALL_INFO as _,
            tid as libc::pid_t,
            size_of::<Info>(),
            &raw mut info,
        )
    };
    if Errno::result(size) == Err(Errno::EIO) {
        emit(&Record::WithoutCalls);
        emit(&Record::Warning(
            WarningKind::NotRecorded,
            "no system calls: reading them with ptrace needs Linux 5.3",
        ));
    }
    match info.op {
        ENTRY | SECCOMP => {
            let number = info.number_or_result as i32;
            let [first, second, third, ..] = info.arguments;
            let is_32_bit = info.architecture & IS_64_BIT == 0;
            let name = crate::record::architecture().and_then(|native| {
                if is_32_bit {
                    native.of_32_bits()
                } else {
                    native
                }
                .syscall_name(number.into())
            });
            let shape = name.map(Syscall::named).unwrap_or_default();
            let on_socket = name.and_then(SocketCall::of).map(|kind| Stopped {
                pid,
                tid,
                kind,
                arguments: info.arguments,
            });
            // The messages of a 32-bit program have another layout.
            let on_socket = on_socket.filter(|call| {
                !(is_32_bit
                    && matches!(
                        call.kind,
                        SocketCall::SendMessage | SocketCall::ReceiveMessage
                    ))
            });
            *call = Some(Call { number, on_socket });
            let watched = on_socket.and_then(|call| sockets.at_entry(call, emit));
            // Read the descriptor from /proc at every call, since the call that opened it may have been filtered out.
            // That costs little compared with the stop.
            let descriptor = |index: usize| info.arguments[index] as i32;
            let own_fd = shape
                .fd
                .map(descriptor)
                .or(shape.path.map(|_| libc::AT_FDCWD));
            for fd in own_fd.into_iter().chain(shape.other_fd.map(descriptor)) {
                sockets.report_descriptor(pid, tid, fd, emit);
            }
            emit(&Record::Enter {
                tid,
                number,
                arguments: [first, second, third],
            });
            if let Some(detail) = watched {
                emit(&Record::Detail { tid, detail });
            }
            if let Some(path) = shape
                .path
                .and_then(|index| read_text(tid, info.arguments[index] as usize))
            {
                emit(&Record::Path { tid, path: &path });
            }
        }
        EXIT => {
            if let Some(Call { number, on_socket }) = call.take() {
                emit(&Record::Return {
                    tid,
                    number,
                    result: info.number_or_result,
                });
                let details = on_socket.map(|call| sockets.at_return(call, info.number_or_result));
                for detail in details.unwrap_or_default() {
                    emit(&Record::Detail { tid, detail });
                }
            }
        }
        _ => {}
    }
}

fn read_text(tid: u32, address: usize) -> Option<String> {
    const CHUNK_BYTES: usize = 4096;
    let mut bytes = [0; CHUNK_BYTES];
    // In two parts, since the text may end just before a page that is not mapped.
    let first_bytes = CHUNK_BYTES - address % CHUNK_BYTES;
    let parts = [
        (address, first_bytes),
        (address.wrapping_add(first_bytes), CHUNK_BYTES - first_bytes),
    ];
    let parts = parts.map(|(base, len)| RemoteIoVec { base, len });
    let length = process_vm_readv(
        Pid::from_raw(tid as i32),
        &mut [IoSliceMut::new(&mut bytes)],
        &parts,
    )
    .ok()?;
    Some(
        std::ffi::CStr::from_bytes_until_nul(&bytes[..length])
            .ok()?
            .to_string_lossy()
            .into_owned(),
    )
}
