//! A second copy of a journal that has no name, for when the recorder and its keeper die together.
//!
//! That happens when a container or a service is killed, or the machine fails. The copy is in `/var/tmp`, which outlasts
//! a reboot and is no part of anyone's project. It is a precaution only, so it gives way as soon as that disk gets full.

use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::sys::statvfs::fstatvfs;
use nix::unistd::geteuid;
use rustc_hash::FxBuildHasher;
use tempfile::NamedTempFile;

use super::destination::Destination;

const FOLDER: &str = "/var/tmp";
/// The space that the spare always leaves to other programs.
const RESERVE_BYTES: u64 = 1 << 30;

/// The file is locked while its recorder lives, and is removed when this is dropped.
pub struct Spare {
    file: File,
    path: PathBuf,
}

impl Spare {
    pub fn create(journal: &Destination) -> io::Result<Self> {
        let path = path_for(journal);
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&path)?;
        let _ = file.try_lock();
        Ok(Self { file, path })
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.check_space(bytes.len() as u64)?;
        self.file.write_all(bytes)
    }

    /// Gives the spare the content that `fill` writes.
    pub fn replace(&mut self, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        self.check_space(self.file.metadata()?.len())?;
        let mut copy = NamedTempFile::new_in(FOLDER)?;
        fill(copy.as_file_mut())?;
        let _ = copy.as_file().try_lock();
        self.file = copy.persist(&self.path)?;
        Ok(())
    }

    fn check_space(&self, bytes: u64) -> io::Result<()> {
        let disk = fstatvfs(&self.file)?;
        if disk.blocks_available() * disk.fragment_size() < RESERVE_BYTES + bytes {
            return Err(io::ErrorKind::StorageFull.into());
        }
        Ok(())
    }

    /// The spare of an earlier recorder that has died. Anyone can write in the folder, so it must be this user's file.
    pub fn left_behind(journal: &Destination) -> Option<File> {
        let file = File::options()
            .read(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(path_for(journal))
            .ok()?;
        let found = file.metadata().ok()?;
        let is_ours = found.is_file() && found.nlink() == 1 && found.uid() == geteuid().as_raw();
        (is_ours && file.try_lock().is_ok()).then_some(file)
    }

    pub fn remove(journal: &Destination) {
        let _ = fs::remove_file(path_for(journal));
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// The same user and output always give the same path, so the next recording finds what this one leaves.
fn path_for(journal: &Destination) -> PathBuf {
    let hash = FxBuildHasher.hash_one(journal.absolute_path());
    Path::new(FOLDER).join(format!("tracewell-{}-{hash:016x}.partial", geteuid()))
}
