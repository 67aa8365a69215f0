//! Why an event cannot be counted, and what would change that.

use std::{fmt, fs, io};

#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Unavailable {
    NoPmu,
    Unsupported,
    Permission,
    /// Holds what is wrong with tracefs.
    Tracefs(String),
    /// Counting it in user mode alone would give a false 0.
    KernelOnly,
    TooManyFiles,
    TaskEnded,
    Other(String),
}

impl Unavailable {
    pub(super) fn of(error: &io::Error, lacks_pmu: bool) -> Self {
        match error.raw_os_error() {
            // No privilege would help, though the kernel checks that first.
            _ if lacks_pmu => Self::NoPmu,
            Some(libc::EACCES | libc::EPERM) => Self::Permission,
            Some(libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP | libc::EINVAL) => {
                Self::Unsupported
            }
            Some(libc::EMFILE | libc::ENFILE) => Self::TooManyFiles,
            Some(libc::ESRCH) => Self::TaskEnded,
            Some(libc::ENOSYS) => {
                Self::Other("this kernel or sandbox has no perf_event_open".to_owned())
            }
            _ => Self::Other(error.to_string()),
        }
    }
}

impl fmt::Display for Unavailable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoPmu => out.write_str("no PMU: this machine has no hardware counters"),
            Self::Unsupported => {
                out.write_str("not supported by this CPU or kernel, or not in this mode or group")
            }
            Self::Permission => write!(out, "permission denied: {}", remedy()),
            Self::Tracefs(cause) => out.write_str(cause),
            Self::KernelOnly => {
                out.write_str("happens in the kernel only, so user mode would read a false 0")
            }
            Self::TooManyFiles => {
                out.write_str("too many open files: raise `ulimit -n`, or ask for fewer events")
            }
            Self::TaskEnded => out.write_str("the task has ended"),
            Self::Other(cause) => out.write_str(cause),
        }
    }
}

impl std::error::Error for Unavailable {}

fn remedy() -> &'static str {
    let paranoid = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok();
    match paranoid.and_then(|level| level.trim().parse::<i32>().ok()) {
        _ if nix::unistd::geteuid().is_root() => {
            "refused even to root (a container needs `--cap-add PERFMON`)"
        }
        Some(2..) => "use sudo, or `sudo sysctl kernel.perf_event_paranoid=1`",
        _ => "use sudo",
    }
}
