//! The exit statuses of processes that are not the recorder's children, with no ptrace.
//!
//! `/proc` shows a status only until the parent has waited for the process, which may be microseconds. From Linux 6.15
//! a pidfd keeps it afterwards, if it was opened while the process lived.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use rustc_hash::FxHashMap;

use super::procfs::{self, Stat};

#[derive(Default)]
pub struct Statuses {
    pidfds: FxHashMap<u32, OwnedFd>,
}

pub enum Fate {
    /// Some thread of the process is still there.
    Alive,
    /// With its status as `waitpid` gives it, if that could be had.
    Ended(Option<i32>),
}

impl Statuses {
    pub fn watch(&mut self, pid: u32) {
        // SAFETY: the call takes no pointers, and a result that is not negative is a new descriptor.
        let pidfd = unsafe {
            let fd = libc::syscall(libc::SYS_pidfd_open, pid, 0);
            (fd >= 0).then(|| OwnedFd::from_raw_fd(fd as i32))
        };
        match pidfd {
            Some(pidfd) => self.pidfds.insert(pid, pidfd),
            None => self.pidfds.remove(&pid),
        };
    }

    /// A process that has ended is no longer watched.
    pub fn fate_of(&mut self, pid: u32) -> Fate {
        let wait_status = match self.status_after_reaping(pid) {
            Some(wait_status) => Some(wait_status),
            None => match Stat::of_process(pid) {
                Some(stat) if !stat.is_exiting || stat.threads > 1 => return Fate::Alive,
                // The kernel shows 0 to those who may not trace the process.
                Some(stat) => match stat
                    .wait_status
                    .filter(|&status| status != 0 || procfs::may_inspect(pid))
                {
                    Some(wait_status) => Some(wait_status),
                    None => return Fate::Alive,
                },
                None => self.status_after_reaping(pid),
            },
        };
        self.pidfds.remove(&pid);
        Fate::Ended(wait_status)
    }

    pub fn forget(&mut self, pid: u32) {
        self.pidfds.remove(&pid);
    }

    fn status_after_reaping(&self, pid: u32) -> Option<i32> {
        let pidfd = self.pidfds.get(&pid)?;
        let wanted = u64::from(libc::PIDFD_INFO_EXIT);
        // SAFETY: zeros are a valid `pidfd_info`, and the request tells the kernel its size.
        let (result, info) = unsafe {
            let mut info = std::mem::zeroed::<libc::pidfd_info>();
            info.mask = wanted;
            (
                libc::ioctl(pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &raw mut info),
                info,
            )
        };
        (result == 0 && info.mask & wanted != 0).then_some(info.exit_code)
    }
}
