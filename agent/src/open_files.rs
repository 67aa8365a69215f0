//! Reads more input files than the process may have open at once.
//!
//! An input normally stays open, so that its bytes stay the same when another file takes its name. Inputs may use half
//! of the limit on open files. Those past that are opened for each read, and the read fails if the file has changed.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::SystemTime;

use tracewell::source::ReadAt;

use crate::disk::DiskFile;

/// How many more inputs may stay open.
static FREE_PLACES: LazyLock<AtomicU64> = LazyLock::new(|| AtomicU64::new(limit_on_open_files() / 2));

/// The bytes of `file`, which is a regular file that was opened at `path`.
pub fn bytes_at(path: &Path, file: File) -> io::Result<Arc<dyn ReadAt>> {
    let metadata = file.metadata()?;
    let take_one = |free: u64| free.checked_sub(1);
    Ok(match FREE_PLACES.try_update(Ordering::Relaxed, Ordering::Relaxed, take_one) {
        Ok(_) => Arc::new(HeldFile(DiskFile { file: Mutex::new(file), size: metadata.len() })),
        Err(_) => Arc::new(ClosedFile { path: std::path::absolute(path)?, version: Version::of(&metadata) }),
    })
}

fn limit_on_open_files() -> u64 {
    #[cfg(target_os = "linux")]
    crate::files::allow_many_open_files();
    cfg_select! {
        unix => {
            use nix::sys::resource::{Resource, getrlimit};
            getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft)
        }
        _ => u64::MAX,
    }
}

struct HeldFile(DiskFile);

impl ReadAt for HeldFile {
    fn size(&self) -> u64 {
        self.0.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read_at(offset, buffer)
    }
}

impl Drop for HeldFile {
    fn drop(&mut self) {
        FREE_PLACES.fetch_add(1, Ordering::Relaxed);
    }
}

/// What differs once a file has been written to or replaced.
#[derive(PartialEq)]
struct Version {
    size: u64,
    modified: Option<SystemTime>,
    /// The device, the inode, and the time of its last change, which no program can set back as it can `modified`.
    #[cfg(unix)]
    inode: (u64, u64, i64, i64),
}

impl Version {
    fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            size: metadata.len(),
            modified: metadata.modified().ok(),
            #[cfg(unix)]
            inode: (metadata.dev(), metadata.ino(), metadata.ctime(), metadata.ctime_nsec()),
        }
    }
}

struct ClosedFile {
    path: PathBuf,
    version: Version,
}

impl ClosedFile {
    fn check(&self, metadata: &Metadata) -> io::Result<()> {
        if Version::of(metadata) == self.version {
            return Ok(());
        }
        Err(io::Error::other(
            "it changed while it was being read; read a copy, or raise `ulimit -n` so that all the inputs can stay open",
        ))
    }
}

impl ReadAt for ClosedFile {
    fn size(&self) -> u64 {
        self.version.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        // Opening would never return if a pipe had taken the file's name.
        self.check(&self.path.metadata()?)?;
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(offset))?;
        let outcome = file.read_exact(buffer);
        // Only a check after the read shows that nothing was written during it.
        self.check(&file.metadata()?)?;
        outcome
    }
}
