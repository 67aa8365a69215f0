//! Keeps two recorders from writing the same file, without putting anything in its folder.
//!
//! Each recorder locks one byte of the folder itself, at an offset that follows from the file's name. The kernel drops
//! the lock when the recorder dies.

use std::fs::File;
use std::hash::BuildHasher;
use std::path::Path;

use anyhow::{Result, ensure};
use nix::fcntl::{FcntlArg, fcntl};
use rustc_hash::FxBuildHasher;

use crate::output::folder_of;

pub struct Claim {
    _folder: File,
}

impl Claim {
    /// Fails if another recorder has claimed `path`. Gives `None` if the folder cannot be read, or has no locks.
    pub fn take(path: &Path) -> Result<Option<Self>> {
        let Ok(folder) = File::open(folder_of(path)) else {
            return Ok(None);
        };
        let offset = (FxBuildHasher.hash_one(path.file_name()) >> 33) as libc::off_t;
        // A folder cannot be opened for writing, so it takes only shared locks. Having taken ours, we ask whether anyone
        // else's would stand in the way of an exclusive one.
        let ours = lock_of_byte(libc::F_RDLCK, offset);
        let mut others = lock_of_byte(libc::F_WRLCK, offset);
        if fcntl(&folder, FcntlArg::F_OFD_SETLK(&ours)).is_err()
            || fcntl(&folder, FcntlArg::F_OFD_GETLK(&mut others)).is_err()
        {
            return Ok(None);
        }
        ensure!(
            i32::from(others.l_type) == libc::F_UNLCK,
            "another recorder is writing {}; choose another name with -o",
            path.display()
        );
        Ok(Some(Self { _folder: folder }))
    }
}

fn lock_of_byte(kind: i32, offset: libc::off_t) -> libc::flock {
    libc::flock {
        l_type: kind as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: offset,
        l_len: 1,
        l_pid: 0,
    }
}
