//! The rings must be emptied even when the command fills every CPU, so that one thread asks to go first.

const NICENESS: i32 = -10;

/// Lasts until it is dropped. Threads and processes that start meanwhile do not get it.
pub struct Urgency {
    usual_niceness: i32,
}

impl Urgency {
    /// `None` without the privilege.
    pub fn take() -> Option<Self> {
        // SAFETY: zeros are valid parameters, and the others take no pointers. On Linux, they act on one thread.
        unsafe {
            let usual_niceness = libc::getpriority(libc::PRIO_PROCESS, 0);
            let is_taken = usual_niceness > NICENESS && libc::setpriority(libc::PRIO_PROCESS, 0, NICENESS) == 0;
            is_taken.then(|| {
                let parameters = std::mem::zeroed::<libc::sched_param>();
                let policy = libc::syscall(libc::SYS_sched_getscheduler, 0) as i32 | libc::SCHED_RESET_ON_FORK;
                libc::syscall(libc::SYS_sched_setscheduler, 0, policy, &parameters);
                Self { usual_niceness }
            })
        }
    }
}

impl Drop for Urgency {
    fn drop(&mut self) {
        // SAFETY: it takes no pointers.
        unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, self.usual_niceness) };
    }
}
