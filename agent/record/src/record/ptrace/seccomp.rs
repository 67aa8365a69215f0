//! A filter that stops a traced process at some calls, and lets the others run at full speed.

use std::io;

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter, sock_fprog,
};

use super::calls::IS_64_BIT;

/// For this process and all that it starts, for good. With no tracer attached, these calls fail.
pub fn stop_at(calls: &[u32]) -> io::Result<()> {
    let instruction = |code: u32, skip_if_false, k| sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_if_false,
        k,
    };
    let load = |offset: usize| instruction(BPF_LD | BPF_W | BPF_ABS, 0, offset as u32);
    // A 32-bit program numbers its calls otherwise, so it stops at all of them.
    let mut filter = vec![
        load(std::mem::offset_of!(libc::seccomp_data, arch)),
        sock_filter {
            jt: 1,
            ..instruction(BPF_JMP | BPF_JSET | BPF_K, 0, IS_64_BIT)
        },
        instruction(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_TRACE),
        load(std::mem::offset_of!(libc::seccomp_data, nr)),
    ];
    for &call in calls {
        filter.push(instruction(BPF_JMP | BPF_JEQ | BPF_K, 1, call));
        filter.push(instruction(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_TRACE));
    }
    filter.push(instruction(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ALLOW));
    let program = sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_mut_ptr(),
    };
    nix::sys::prctl::set_no_new_privs()?;
    // SAFETY: `program` and its instructions outlive the call.
    let result = unsafe {
        libc::prctl(
            libc::PR_SET_SECCOMP,
            libc::c_ulong::from(libc::SECCOMP_MODE_FILTER),
            &program,
        )
    };
    Ok(nix::errno::Errno::result(result).map(drop)?)
}
