//! The table of system calls. To teach every part of Tracewell a call, add its name here.

use super::CallClass::{
    self, Fork, Futex, Lock, Memory, Message, Other, Poll, Sleep, Sync, Transfer, Wait,
};
use super::Transfer::{Read, Write};
use super::{Effect, Role, Syscall};

/// Each entry has the names of the calls that share its facts. A call is in at most one entry.
#[rustfmt::skip]
const TABLE: &[(&str, Syscall)] = &[
    // Reading and writing.
    ("read readv pread64 preadv preadv2", class(Transfer).fd(0).moves(Read)),
    ("write writev pwrite64 pwritev pwritev2", class(Transfer).fd(0).moves(Write)),
    ("splice copy_file_range", class(Transfer).fd(0).moves(Read).other_fd(2)),
    ("sendfile sendfile64", class(Transfer).fd(0).moves(Write).other_fd(1)),
    ("fsync fdatasync syncfs sync_file_range", class(Sync).fd(0)),
    ("sync msync io_getevents", class(Sync)),

    // Opening and closing. Opening a FIFO waits for its other end.
    ("open creat", class(Transfer).path(0).effect(Effect::Open)),
    ("openat openat2", class(Transfer).fd(0).path(1).effect(Effect::Open)),
    ("dup dup2 dup3", class(Other).fd(0).effect(Effect::Duplicate)),
    ("fcntl fcntl64", class(Lock).fd(0).effect(Effect::Control)),
    ("close", class(Other).fd(0).effect(Effect::Close)),
    ("close_range", class(Other).effect(Effect::CloseRange)),
    ("chdir", class(Other).path(0).effect(Effect::ChangeDirectory)),
    ("fchdir", class(Other).fd(0).effect(Effect::ChangeDirectory)),
    ("unshare", class(Other).effect(Effect::Unshare)),

    // Descriptors that have no path.
    ("pipe pipe2", class(Other).effect(Effect::Pair("pipe", 0))),
    ("socketpair", class(Other).effect(Effect::Pair("socket", 3))),
    ("socket", creates("socket")),
    ("epoll_create epoll_create1", creates("anon_inode:[eventpoll]")),
    ("eventfd eventfd2", creates("anon_inode:[eventfd]")),
    ("timerfd_create", creates("anon_inode:[timerfd]")),
    ("signalfd signalfd4", creates("anon_inode:[signalfd]")),
    ("inotify_init inotify_init1", creates("anon_inode:inotify")),
    ("fanotify_init", creates("anon_inode:[fanotify]")),
    ("io_uring_setup", creates("anon_inode:[io_uring]")),
    ("pidfd_open", creates("anon_inode:[pidfd]")),
    ("perf_event_open", creates("anon_inode:[perf_event]")),
    ("userfaultfd", creates("anon_inode:[userfaultfd]")),
    ("memfd_create", class(Other).effect(Effect::CreateNamed("memfd"))),
    ("pidfd_getfd open_by_handle_at mq_open", class(Other).effect(Effect::Obtain)),

    // Other calls on a descriptor.
    ("fstat fstat64 fstatfs fchmod fchown fgetxattr fsetxattr flistxattr", class(Other).fd(0)),
    ("lseek _llseek ftruncate fallocate fadvise64 readahead getdents getdents64", class(Other).fd(0)),
    ("ioctl tee vmsplice epoll_ctl io_uring_enter timerfd_settime", class(Other).fd(0)),

    // Other calls on a path. The path of `symlink` is the new link, and that of `mount` is the mount point.
    ("stat lstat stat64 lstat64 statfs statfs64 access readlink", class(Other).path(0)),
    ("mkdir rmdir mknod link unlink rename truncate chroot umount2", class(Other).path(0)),
    ("chmod chown lchown utime utimes", class(Other).path(0)),
    ("getxattr lgetxattr setxattr lsetxattr listxattr llistxattr removexattr", class(Other).path(0)),
    ("symlink mount inotify_add_watch", class(Other).path(1)),

    // Other calls on a path that starts from a folder's descriptor.
    ("newfstatat fstatat64 statx faccessat faccessat2 readlinkat", class(Other).fd(0).path(1)),
    ("mkdirat mknodat linkat unlinkat renameat renameat2", class(Other).fd(0).path(1)),
    ("fchmodat fchmodat2 fchownat utimensat futimesat", class(Other).fd(0).path(1)),
    ("symlinkat", class(Other).fd(1).path(2)),

    // Sockets, message queues and signals. `recvmmsg` and `sendmmsg` return a number of messages, not of bytes.
    ("recv recvfrom recvmsg", class(Message).fd(0).moves(Read)),
    ("send sendto sendmsg", class(Message).fd(0).moves(Write)),
    ("recvmmsg sendmmsg", class(Message).fd(0)),
    ("accept accept4", class(Message).fd(0).effect(Effect::Accept)),
    ("connect", class(Message).fd(0).role(Role::Addressed)),
    ("bind", class(Other).fd(0).role(Role::Addressed)),
    ("listen shutdown getsockname getpeername getsockopt setsockopt", class(Other).fd(0)),
    ("msgrcv msgsnd mq_timedreceive mq_timedsend", class(Message)),
    ("pause rt_sigsuspend rt_sigtimedwait", class(Message)),

    // Waiting.
    ("nanosleep clock_nanosleep", class(Sleep)),
    ("poll ppoll select _newselect pselect6", class(Poll)),
    ("epoll_wait epoll_pwait epoll_pwait2", class(Poll).fd(0)),
    ("futex", class(Futex).role(Role::Futex)),
    ("futex_wait futex_waitv", class(Futex)),
    ("flock", class(Lock).fd(0)),
    ("semop semtimedop", class(Lock)),

    // Processes and memory. An exit spends its time on taking the address space down.
    ("fork vfork clone clone2 clone3", class(Fork).role(Role::Fork)),
    ("execve", class(Other).path(0).role(Role::Exec)),
    ("execveat", class(Other).fd(0).path(1).role(Role::Exec)),
    ("wait4 waitid waitpid", class(Wait)),
    ("exit _exit", class(Memory).role(Role::ExitThread)),
    ("exit_group", class(Memory).role(Role::ExitProcess)),
    ("mmap mmap2 munmap mremap mprotect madvise brk membarrier", class(Memory)),
];

/// Every call's name, with its facts.
pub(super) fn entries() -> impl Iterator<Item = (&'static str, Syscall)> {
    TABLE
        .iter()
        .flat_map(|&(names, call)| names.split(' ').map(move |name| (name, call)))
}

const fn class(class: CallClass) -> Syscall {
    Syscall {
        class,
        fd: None,
        path: None,
        transfer: None,
        other_fd: None,
        effect: Effect::None,
        role: Role::None,
    }
}

const fn creates(kind: &'static str) -> Syscall {
    class(Other).effect(Effect::Create(kind))
}

impl Syscall {
    const fn fd(mut self, index: usize) -> Self {
        self.fd = Some(index);
        self
    }

    const fn other_fd(mut self, index: usize) -> Self {
        self.other_fd = Some(index);
        self
    }

    const fn path(mut self, index: usize) -> Self {
        self.path = Some(index);
        self
    }

    const fn moves(mut self, transfer: super::Transfer) -> Self {
        self.transfer = Some(transfer);
        self
    }

    const fn effect(mut self, effect: Effect) -> Self {
        self.effect = effect;
        self
    }

    const fn role(mut self, role: Role) -> Self {
        self.role = role;
        self
    }
}
