//! `NAME.partial`, the file that holds the journal.
//!
//! The command can reach that file. It may remove it, as `git clean` and `rm -rf build` do, or overwrite it. So while a
//! command runs, the journal is also written to a twin that has no name, and the recording is made from the twin.
//!
//! The recorder does not put a lost name back while the command runs, which would undo the command's work. Instead it
//! starts a keeper: a process that holds the journal too, and puts it back if the recorder dies.

use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::destination::{Destination, with_suffix};
use super::helper::Helper;
use super::owner::{give_to_calling_user, private_file_beside};
use crate::output::folder_of;

/// The hidden subcommand that runs [`keep`].
pub const KEEPER_COMMAND: &str = "keep-journal";

/// The first block of a journal has the time in it, so this many bytes tell one recording from another.
const TELLING_BYTES: usize = 64;

pub struct Partial {
    // The keeper comes first, so that it is killed before anything else is closed.
    keeper: Option<Helper>,
    /// The file that has the name, unless the command has taken that away.
    named: File,
    twin: Option<File>,
    name: Destination,
}

impl Partial {
    /// The file stays locked while it is open, so that two recorders never share a name.
    pub fn create(recording: &Destination, has_command: bool) -> Result<Self> {
        let name = recording.map(|path| with_suffix(path, ".partial"));
        let path = name.path();
        if let Ok(earlier) = File::open(path) {
            if matches!(earlier.try_lock(), Err(TryLockError::WouldBlock)) {
                bail!(
                    "another recorder is writing {}; choose another name with -o",
                    path.display()
                );
            }
            // It is all that is left of a recording that was cut short.
            fs::rename(path, with_suffix(path, ".old"))?;
        }
        let file = File::options()
            .read(true)
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(path);
        let file = file.with_context(|| format!("could not create {}", path.display()))?;
        let _ = file.try_lock();
        give_to_calling_user(&file);
        let mut partial = Self {
            keeper: None,
            named: file,
            twin: None,
            name,
        };
        if has_command {
            partial.twin = partial.unnamed_file().ok();
        }
        Ok(partial)
    }

    /// For a recording that goes to a stream.
    pub fn temporary() -> Result<Self> {
        let (file, path) = create_in_tmpdir()?;
        Ok(Self {
            keeper: None,
            named: file,
            twin: None,
            name: Destination::new(&path),
        })
    }

    pub fn path(&self) -> &Path {
        self.name.path()
    }

    /// The journal, to read from.
    pub fn file(&self) -> &File {
        self.twin.as_ref().unwrap_or(&self.named)
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if let Some(twin) = &mut self.twin {
            twin.write_all(bytes)?;
            // The keeper stands in for the named file.
            if self.keeper.is_some() {
                return Ok(());
            }
        }
        self.named.write_all(bytes)
    }

    /// True if `path` leads to the file that the recorder has open.
    fn is_at(&self, path: &Path) -> bool {
        match (path.symlink_metadata(), self.named.metadata()) {
            (Ok(there), Ok(open)) => (there.dev(), there.ino()) == (open.dev(), open.ino()),
            _ => false,
        }
    }

    fn starts_like(&self, other: &File) -> bool {
        let start_of = |file: &File| {
            let mut bytes = [0; TELLING_BYTES];
            file.read_exact_at(&mut bytes, 0).ok().map(|()| bytes)
        };
        start_of(self.file()) == start_of(other)
    }

    /// True if the name still leads to the journal, and nothing has overwritten that.
    fn is_in_place(&self) -> bool {
        self.keeper.is_none() && self.is_at(self.path()) && self.starts_like(&self.named)
    }

    /// Starts the keeper, if the named file is lost.
    pub fn guard(&mut self) {
        if self.keeper.is_some() || self.is_in_place() {
            return;
        }
        let Ok(file) = self.file().try_clone() else {
            return;
        };
        let mut keeper = Command::new("/proc/self/exe");
        // Under another name and group, so that what is meant for the agent does not hit it too.
        keeper.arg0("tracewell").process_group(0);
        keeper
            .arg(KEEPER_COMMAND)
            .arg(self.name.absolute_path())
            .stdout(file);
        self.keeper = Helper::start(&mut keeper).ok();
    }

    /// An empty file with no name, on the journal's disk if its folder is still there.
    pub fn unnamed_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(folder_of(self.path())).or_else(|_| tempfile::tempfile())
    }

    /// Gives the journal new content, which `fill` writes from the present file to another.
    pub fn replace(&mut self, fill: impl Fn(&File, &mut File) -> io::Result<()>) -> io::Result<()> {
        let named_copy = if self.is_in_place() {
            private_file_beside(self.path()).ok()
        } else {
            None
        };
        let needs_twin = self.twin.is_some() || named_copy.is_none();
        let mut twin = None;
        if needs_twin {
            fill(self.file(), twin.insert(self.unnamed_file()?))?;
        }
        match named_copy {
            Some(mut copy) => {
                fill(self.file(), copy.as_file_mut())?;
                let _ = copy.as_file().try_lock();
                // The rename fails if the command has just removed the folder. The copy is whole all the same.
                self.named = copy
                    .persist(self.path())
                    .unwrap_or_else(|failure| failure.file.into_file());
            }
            None => self.remove_name(),
        }
        self.twin = twin;
        self.keeper = None;
        self.guard();
        Ok(())
    }

    /// Once the recording is saved.
    pub fn discard(self) {
        self.remove_name();
    }

    /// The command may have moved the file, or put a copy in its place, as `git stash -u; git stash pop` does.
    fn remove_name(&self) {
        let moved_to =
            fs::read_link(format!("/proc/self/fd/{}", self.named.as_raw_fd())).unwrap_or_default();
        if self.is_at(&moved_to) {
            let _ = fs::remove_file(moved_to);
        }
        let is_copy = self.path().is_file()
            && File::open(self.path()).is_ok_and(|file| self.starts_like(&file));
        if is_copy || self.is_at(self.path()) {
            let _ = fs::remove_file(self.path());
        }
    }

    /// Where the recording could not be saved: leaves the journal under a name, and gives that.
    pub fn preserve(self) -> io::Result<PathBuf> {
        if self.is_in_place() {
            return Ok(self.path().to_owned());
        }
        self.remove_name();
        put_back(self.file(), &self.name)
    }
}

/// The keeper's side. Its standard output is the journal, and its standard input ends when the recorder dies.
pub fn keep(path: &Path) -> Result<()> {
    let journal = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    io::copy(&mut io::stdin(), &mut io::sink())?;
    put_back(&journal, &Destination::new(path))?;
    Ok(())
}

/// Copies a journal to its name, or to `TMPDIR` if that cannot be done.
fn put_back(mut journal: &File, name: &Destination) -> io::Result<PathBuf> {
    let mut copy_to = |copy: &mut File| {
        journal.rewind()?;
        io::copy(&mut journal, copy)
    };
    let under_its_name = name.prepare().and_then(|path| {
        let mut copy = private_file_beside(path)?;
        copy_to(copy.as_file_mut())?;
        // The name may lead to what the command has left of this journal, or to that of another recorder.
        if File::open(path).is_ok_and(|file| file.try_lock().is_ok()) {
            fs::rename(path, with_suffix(path, ".old"))?;
        }
        copy.persist_noclobber(path)?;
        Ok(path.to_owned())
    });
    under_its_name.or_else(|_| {
        let (mut copy, path) = create_in_tmpdir()?;
        copy_to(&mut copy)?;
        Ok(path)
    })
}

fn create_in_tmpdir() -> io::Result<(File, PathBuf)> {
    let (file, path) = tempfile::Builder::new()
        .prefix("trace")
        .suffix(".partial")
        .tempfile()?
        .keep()?;
    give_to_calling_user(&file);
    Ok((file, path))
}
