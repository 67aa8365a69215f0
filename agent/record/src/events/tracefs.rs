//! Where the kernel describes its tracepoints.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Result, bail};

const USUAL_PLACES: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];

/// The root of tracefs. If it is not mounted, root gets a mount that no other process sees.
pub fn root() -> Result<PathBuf> {
    let mut is_denied = false;
    for place in USUAL_PLACES {
        match fs::read_dir(Path::new(place).join("events")) {
            Ok(_) => return Ok(place.into()),
            Err(cause) => is_denied |= cause.kind() == io::ErrorKind::PermissionDenied,
        }
    }
    match mount_detached() {
        Ok(root) => Ok(root),
        Err(_) if is_denied => bail!("tracefs is not readable: use sudo"),
        Err(_) if !nix::unistd::geteuid().is_root() => bail!("tracefs is not mounted: use sudo"),
        Err(cause) => bail!(
            "tracefs is not mounted ({cause}): try `mount -t tracefs nodev {}`",
            USUAL_PLACES[0]
        ),
    }
}

/// A mount that is attached nowhere: it lives as long as its descriptor, and the command's mounts stay as they were.
fn mount_detached() -> io::Result<PathBuf> {
    const CLOSE_ON_EXEC: libc::c_uint = 1;
    const FSCONFIG_CMD_CREATE: libc::c_uint = 6;
    let checked = |result: libc::c_long| {
        if result < 0 {
            Err(io::Error::last_os_error())
        } else {
            Ok(result)
        }
    };
    // SAFETY: the calls take a C string, null pointers, and the descriptor that the first returned.
    let mount = unsafe {
        let context = checked(libc::syscall(
            libc::SYS_fsopen,
            c"tracefs".as_ptr(),
            CLOSE_ON_EXEC,
        ))?;
        let mount = checked(libc::syscall(
            libc::SYS_fsconfig,
            context,
            FSCONFIG_CMD_CREATE,
            0usize,
            0usize,
            0,
        ))
        .and_then(|_| checked(libc::syscall(libc::SYS_fsmount, context, CLOSE_ON_EXEC, 0)));
        libc::close(context as libc::c_int);
        mount?
    };
    Ok(format!("/proc/self/fd/{mount}").into())
}
