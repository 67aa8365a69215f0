//! What the first three arguments of a system call mean, and what it does to descriptors.

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CallShape {
    /// The argument that is a descriptor: of the file, or of the folder that a relative path starts from.
    pub fd: Option<usize>,
    pub path: Option<usize>,
    pub effect: Effect,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Effect {
    #[default]
    None,
    /// Returns a descriptor for its path.
    Open,
    /// Returns a descriptor for a thing of this kind.
    Create(&'static str),
    /// Writes two descriptors at the address in this argument.
    Pair(&'static str, usize),
    Duplicate,
    /// `fcntl`, which duplicates for some commands.
    Control,
    Close,
    CloseRange,
    ChangeDirectory,
}

impl CallShape {
    pub fn of(name: &str) -> Self {
        let (fd, path) = match name {
            "open" | "creat" | "stat" | "lstat" | "stat64" | "lstat64" | "access" | "execve"
            | "truncate" | "chdir" | "rename" | "mkdir" | "rmdir" | "link" | "unlink"
            | "readlink" | "chmod" | "chown" | "lchown" | "utime" | "utimes" | "mknod"
            | "statfs" | "chroot" | "getxattr" | "lgetxattr" | "setxattr" | "lsetxattr"
            | "listxattr" | "llistxattr" | "removexattr" | "umount2" => (None, Some(0)),
            "symlink" | "mount" | "inotify_add_watch" => (None, Some(1)),
            "openat" | "openat2" | "newfstatat" | "fstatat64" | "statx" | "faccessat"
            | "faccessat2" | "mkdirat" | "mknodat" | "fchownat" | "unlinkat" | "renameat"
            | "renameat2" | "linkat" | "readlinkat" | "fchmodat" | "fchmodat2" | "utimensat"
            | "execveat" => (Some(0), Some(1)),
            "read" | "write" | "pread64" | "pwrite64" | "readv" | "writev" | "preadv"
            | "pwritev" | "preadv2" | "pwritev2" | "close" | "fstat" | "fstat64" | "lseek"
            | "_llseek" | "ioctl" | "dup" | "dup2" | "dup3" | "fcntl" | "fcntl64" | "flock"
            | "fsync" | "fdatasync" | "syncfs" | "sync_file_range" | "ftruncate" | "fallocate"
            | "fadvise64" | "readahead" | "getdents" | "getdents64" | "fchdir" | "fchmod"
            | "fchown" | "fstatfs" | "fgetxattr" | "fsetxattr" | "flistxattr" | "sendfile"
            | "splice" | "tee" | "vmsplice" | "copy_file_range" | "connect" | "accept"
            | "accept4" | "bind" | "listen" | "shutdown" | "sendto" | "recvfrom" | "sendmsg"
            | "recvmsg" | "sendmmsg" | "recvmmsg" | "getsockname" | "getpeername"
            | "setsockopt" | "getsockopt" | "epoll_wait" | "epoll_pwait" | "epoll_pwait2"
            | "epoll_ctl" | "io_uring_enter" | "timerfd_settime" => (Some(0), None),
            _ => (None, None),
        };
        let effect = match name {
            "open" | "creat" | "openat" | "openat2" => Effect::Open,
            "socket" | "accept" | "accept4" => Effect::Create("socket"),
            "epoll_create" | "epoll_create1" => Effect::Create("anon_inode:[eventpoll]"),
            "eventfd" | "eventfd2" => Effect::Create("anon_inode:[eventfd]"),
            "timerfd_create" => Effect::Create("anon_inode:[timerfd]"),
            "signalfd" | "signalfd4" => Effect::Create("anon_inode:[signalfd]"),
            "inotify_init" | "inotify_init1" => Effect::Create("anon_inode:inotify"),
            "io_uring_setup" => Effect::Create("anon_inode:[io_uring]"),
            "pidfd_open" => Effect::Create("anon_inode:[pidfd]"),
            "memfd_create" => Effect::Create("memfd"),
            "pipe" | "pipe2" => Effect::Pair("pipe", 0),
            "socketpair" => Effect::Pair("socket", 3),
            "dup" | "dup2" | "dup3" => Effect::Duplicate,
            "fcntl" | "fcntl64" => Effect::Control,
            "close" => Effect::Close,
            "close_range" => Effect::CloseRange,
            "chdir" | "fchdir" => Effect::ChangeDirectory,
            _ => Effect::None,
        };
        Self { fd, path, effect }
    }
}
