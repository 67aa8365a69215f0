//! Large inputs that `agent open` has converted, kept for the next time.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::output::{Audience, Draft};

/// Less than this converts in a moment.
const WORTH_KEEPING_BYTES: u64 = 16 << 20;
const ENTRIES_KEPT: usize = 8;

pub struct Entry(PathBuf);

impl Entry {
    /// None if the inputs are small, or are streams, which may differ each time.
    pub fn for_inputs(paths: &[PathBuf]) -> Option<Self> {
        let (mut hasher, mut bytes) = (DefaultHasher::new(), 0);
        // Another build of the agent may read the same files better.
        std::env::current_exe().and_then(fs::metadata).and_then(|agent| agent.modified()).ok()?.hash(&mut hasher);
        for path in paths {
            let path = path.canonicalize().ok().filter(|_| path != Path::new("-"))?;
            for entry in walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name() {
                let entry = entry.ok()?;
                let file = entry.metadata().ok().filter(|file| file.is_file() || file.is_dir())?;
                (entry.path(), file.len(), file.modified().ok()?).hash(&mut hasher);
                bytes += file.len();
            }
        }
        let home = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let folder = home.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("tracewell/opened");
        (bytes >= WORTH_KEEPING_BYTES).then(|| Self(folder.join(format!("{:016x}.twl", hasher.finish()))))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn open(&self) -> Option<File> {
        let file = File::open(&self.0).ok()?;
        // Should this fail, the entry is only dropped sooner.
        let _ = file.set_modified(SystemTime::now());
        Some(file)
    }

    /// A file that only its owner can read, to be given the entry's path. Those unused for longest make room.
    pub fn draft(&self) -> io::Result<Draft> {
        let folder = self.0.parent().ok_or(io::ErrorKind::NotFound)?;
        Audience::Nobody.create_folder(folder)?;
        let mut entries: Vec<_> = fs::read_dir(folder)?.flatten().collect();
        entries.sort_by_cached_key(|entry| std::cmp::Reverse(entry.metadata().and_then(|file| file.modified()).ok()));
        entries.iter().skip(ENTRIES_KEPT - 1).try_for_each(|entry| fs::remove_file(entry.path()))?;
        Draft::new(&self.0, Audience::Nobody)
    }
}
