//! Recognises the frames in which a thread waits. They mean so only to a profiler that samples waiting threads.

use super::activity::Activity;
use crate::analysis::why::finding::Kind;

/// Event loops and thread pools wait for work in these.
const WAITS_FOR_WORK: [&str; 16] = [
    "epoll_wait",
    "epoll_pwait",
    "kevent",
    "mach_msg_trap",
    "mach_msg2_trap",
    "__psynch_cvwait",
    "__workq_kernreturn",
    "pthread_cond_wait",
    "pthread_cond_timedwait",
    "__pthread_cond_wait",
    "__pthread_cond_timedwait",
    "NtWaitForAlertByThreadId",
    "ZwWaitForAlertByThreadId",
    "NtRemoveIoCompletion",
    "NtUserMsgWaitForMultipleObjectsEx",
    "ZwUserMsgWaitForMultipleObjectsEx",
];
/// A thread may be running in these, or blocked.
const BLOCKING_CALLS: &str = "accept accept4 connect fdatasync flock fsync futex poll ppoll pread pread64 pselect \
    read readv recv recvfrom recvmsg select sem_wait syscall wait4 waitid waitpid write writev";

/// A function's name, and the name of its file without the folders.
#[derive(Clone, Copy)]
pub(super) struct Callee<'a> {
    pub name: &'a str,
    file: &'a str,
}

impl<'a> Callee<'a> {
    /// Folded stacks have no files, but py-spy writes `Event.wait (threading.py:629)`, and rbspy `run - app.rb:3`.
    pub fn new(function: &'a str, file: &'a str) -> Self {
        let split = function.split_once(" (").or(function.split_once(" - "));
        let (name, path) = match split {
            Some((name, place)) if file.is_empty() => (name, place.trim_end_matches(')')),
            _ => (function, file),
        };
        let name = name.trim_end_matches("_[k]");
        let file = path.rsplit(['/', '\\']).next().unwrap_or(path);
        Self {
            name: name.split_once('@').map_or(name, |(name, _version)| name),
            file: file.split_once(':').map_or(file, |(file, _line)| file),
        }
    }

    /// Python gives the class only since version 3.11.
    fn method(self) -> &'a str {
        self.name.rsplit('.').next().unwrap_or(self.name)
    }

    /// What a thread waits for while this is anywhere in its stack.
    pub fn wait(self) -> Option<Activity> {
        let last_word = self
            .name
            .rsplit(['.', ':', '_'])
            .next()
            .unwrap_or(self.name);
        match (self.file, self.method()) {
            ("threading.py", "wait" | "join" | "_wait_for_tstate_lock" | "_shutdown")
            | ("selectors.py", "select")
            | ("socket.py", "accept") => Some(Activity::Idle),
            ("subprocess.py", "wait" | "communicate") | (_, "spawnSync") => {
                Some(Activity::Waiting(Kind::Child))
            }
            ("socket.py", "readinto") => Some(Activity::Waiting(Kind::Ipc)),
            _ if WAITS_FOR_WORK.contains(&self.name) => Some(Activity::Idle),
            _ if matches!(last_word, "sleep" | "Sleep" | "usleep" | "nanosleep") => {
                Some(Activity::Waiting(Kind::Sleep))
            }
            _ => None,
        }
    }

    /// True if a thread waits for work when this is its innermost frame. Python's pools wait in C code, which has no frame.
    pub fn is_idle_worker(self) -> bool {
        matches!(
            (self.file, self.method()),
            ("thread.py", "_worker") | ("pool.py", "worker" | "_handle_tasks" | "_handle_results")
        )
    }

    /// True if a thread may be waiting when this is its innermost frame. The stacks of Python and Ruby may lack the C
    /// function that was called, such as `time.sleep`.
    pub fn may_hide_wait(self) -> bool {
        let call = self
            .name
            .trim_start_matches("__libc")
            .trim_start_matches("__GI")
            .trim_start_matches('_');
        let extension = self.file.rsplit_once('.').map(|(_, extension)| extension);
        match extension {
            Some("py" | "rb") => true,
            None | Some("c" | "h" | "S") => BLOCKING_CALLS.split(' ').any(|name| name == call),
            Some(_) => false,
        }
    }
}
