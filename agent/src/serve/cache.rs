//! Large inputs that `agent open` has converted, kept for the next time.
//!
//! An entry is named `INPUT-PATHS-STATE.twl`. `INPUT` is the first input's name, so that the user can tell what to
//! delete. `PATHS` is a hash of the inputs' paths, and `STATE` one of their sizes and dates.

use std::fs::{self, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::output::{Audience, Draft};

/// Less than this converts in a moment.
const WORTH_KEEPING_BYTES: u64 = 16 << 20;
const ENTRIES_KEPT: usize = 8;
const MAX_NAME_CHARS: usize = 60;

pub struct Entry {
    folder: PathBuf,
    /// `INPUT-PATHS-`, which all conversions of the same inputs share.
    prefix: String,
    path: PathBuf,
}

impl Entry {
    /// None if the inputs are small, or are streams, which may differ each time, or if there is no place for the entry.
    pub fn for_inputs(paths: &[PathBuf]) -> Option<Self> {
        let mut paths_hasher = DefaultHasher::new();
        let mut state_hasher = DefaultHasher::new();
        let mut bytes = 0;
        // Another build of the agent may read the same files better.
        hash_state(
            &std::env::current_exe().and_then(fs::metadata).ok()?,
            &mut state_hasher,
        )?;
        for path in paths {
            if path == Path::new("-") {
                return None;
            }
            let path = path.canonicalize().ok()?;
            path.hash(&mut paths_hasher);
            for entry in walkdir::WalkDir::new(path)
                .follow_links(true)
                .sort_by_file_name()
            {
                let entry = entry.ok()?;
                let file = entry
                    .metadata()
                    .ok()
                    .filter(|file| file.is_file() || file.is_dir())?;
                entry.path().hash(&mut state_hasher);
                hash_state(&file, &mut state_hasher)?;
                bytes += file.len();
            }
        }
        if bytes < WORTH_KEEPING_BYTES {
            return None;
        }
        let folder = own_folder()?;
        let first = paths.first()?.canonicalize().ok()?;
        let input = super::plain_name(&first.file_name()?.to_string_lossy());
        let input: String = input
            .trim_start_matches(['.', '-'])
            .chars()
            .take(MAX_NAME_CHARS)
            .collect();
        let prefix = format!("{input}-{:08x}-", paths_hasher.finish() as u32);
        let path = folder.join(format!("{prefix}{:016x}.twl", state_hasher.finish()));
        Some(Self {
            folder,
            prefix,
            path,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn open(&self) -> Option<File> {
        let file = File::open(&self.path).ok()?;
        // Should this fail, the entry is only dropped sooner.
        let _ = file.set_modified(SystemTime::now());
        Some(file)
    }

    /// A file that only its owner can read, to be given the entry's path.
    pub fn draft(&self) -> io::Result<Draft> {
        create_private_folder(&self.folder)?;
        self.make_room()?;
        Draft::new(self.path(), Audience::Nobody)
    }

    /// Removes the earlier conversions of the same inputs, and then the entries that were unused for longest.
    fn make_room(&self) -> io::Result<()> {
        let entries = fs::read_dir(&self.folder)?.flatten();
        let (outdated, mut others): (Vec<_>, Vec<_>) = entries.partition(|entry| {
            entry
                .file_name()
                .to_string_lossy()
                .starts_with(&self.prefix)
        });
        others.sort_by_cached_key(|entry| {
            std::cmp::Reverse(entry.metadata().and_then(|file| file.modified()).ok())
        });
        for entry in outdated.iter().chain(others.iter().skip(ENTRIES_KEPT - 1)) {
            fs::remove_file(entry.path())?;
        }
        Ok(())
    }
}

fn hash_state(file: &Metadata, hasher: &mut DefaultHasher) -> Option<()> {
    (file.len(), file.modified().ok()?).hash(hasher);
    // `cp -p` and `tar` can give new content an old modification time, but not an old change time.
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        (file.ino(), file.ctime(), file.ctime_nsec()).hash(hasher);
    }
    Some(())
}

/// The cache's folder, which may not exist yet. None if it would lie in another user's folder, as it does when sudo
/// keeps `HOME`: that user could replace the entries, and could not delete the folder.
fn own_folder() -> Option<PathBuf> {
    let chosen = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute());
    let folder = chosen
        .or_else(|| Some(std::env::home_dir()?.join(".cache")))?
        .join("tracewell/opened");
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let nearest = folder
            .ancestors()
            .find_map(|folder| folder.metadata().ok())?;
        let is_roots = nearest.uid() == 0;
        if !is_roots && Some(nearest.uid()) != super::peer::own_uid() {
            return None;
        }
    }
    Some(folder)
}

/// The names of the entries are private too.
fn create_private_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    #[cfg(unix)]
    fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    Ok(())
}
