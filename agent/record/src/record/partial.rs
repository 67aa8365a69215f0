//! `NAME.partial`, the file that holds the journal.
//!
//! The command may remove it, as `git clean` and `rm -rf build` do. The recorder loses nothing by that, since it reads
//! and writes through its descriptor. It does not put the name back while the command runs, which would undo the
//! command's work. Instead it starts a keeper: a process that holds the file too, and puts it back if the recorder dies.

use std::fs::{self, File, TryLockError};
use std::io::{self, Seek};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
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

pub struct Partial {
    // The keeper comes first, so that it is killed before anything else is closed.
    keeper: Option<Helper>,
    pub file: File,
    name: Destination,
}

impl Partial {
    /// The file stays locked while it is open, so that two recorders never share a name.
    pub fn create(recording: &Destination) -> Result<Self> {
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
        Ok(Self {
            keeper: None,
            file,
            name,
        })
    }

    /// For a recording that goes to a stream.
    pub fn temporary() -> Result<Self> {
        let (file, path) = create_in_tmpdir()?;
        Ok(Self {
            keeper: None,
            file,
            name: Destination::new(&path),
        })
    }

    pub fn path(&self) -> &Path {
        self.name.path()
    }

    fn is_at(&self, path: &Path) -> bool {
        match (path.symlink_metadata(), self.file.metadata()) {
            (Ok(named), Ok(open)) => (named.dev(), named.ino()) == (open.dev(), open.ino()),
            _ => false,
        }
    }

    /// Starts the keeper, if the file has lost its name.
    pub fn guard(&mut self) {
        if self.keeper.is_none()
            && !self.is_at(self.path())
            && let Ok(file) = self.file.try_clone()
        {
            let mut keeper = Command::new("/proc/self/exe");
            // Under another name and group, so that what is meant for the agent does not hit it too.
            keeper.arg0("tracewell").process_group(0);
            keeper
                .arg(KEEPER_COMMAND)
                .arg(self.name.absolute_path())
                .stdout(file);
            self.keeper = Helper::start(&mut keeper).ok();
        }
    }

    /// An empty file with no name, on the journal's disk if its folder is still there.
    pub fn unnamed_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(folder_of(self.path())).or_else(|_| tempfile::tempfile())
    }

    /// Makes `copy` the journal's file. `fill` writes it from the present one.
    pub fn replace(
        &mut self,
        fill: impl FnOnce(&File, &mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.is_at(self.path())
            && let Ok(mut copy) = private_file_beside(self.path())
        {
            fill(&self.file, copy.as_file_mut())?;
            let _ = copy.as_file().try_lock();
            // The rename fails if the command has just removed the folder. The copy is whole all the same.
            self.file = copy
                .persist(self.path())
                .unwrap_or_else(|failure| failure.file.into_file());
        } else {
            let mut copy = self.unnamed_file()?;
            fill(&self.file, &mut copy)?;
            self.remove_name();
            self.file = copy;
        }
        self.keeper = None;
        self.guard();
        Ok(())
    }

    /// Once the recording is saved.
    pub fn discard(self) {
        self.remove_name();
    }

    /// Wherever the file is now: the command may have moved its folder.
    fn remove_name(&self) {
        let moved_to =
            fs::read_link(format!("/proc/self/fd/{}", self.file.as_raw_fd())).unwrap_or_default();
        if let Some(path) = [self.path(), &moved_to]
            .into_iter()
            .find(|path| self.is_at(path))
        {
            let _ = fs::remove_file(path);
        }
    }

    /// Where the recording could not be saved: leaves the journal under a name, and gives that.
    pub fn preserve(self) -> io::Result<PathBuf> {
        if self.is_at(self.path()) {
            Ok(self.path().to_owned())
        } else {
            put_back(&self.file, &self.name)
        }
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
        // Another recorder may have taken the name.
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
