//! The file that holds the journal, which a recording that is cut short leaves behind as `NAME.partial`.
//!
//! A recorded command must not see that file: `git status` would list it, `npm pack` would publish it, and `git clean`
//! would remove it. So while a command runs, the journal has no name. A *keeper* holds it too: a process that gives it
//! its name if the recorder dies. Should both die at once, there is still [the spare](super::spare).
//!
//! Without a command, the journal has its name from the start. If someone removes it, a keeper takes over.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::linkat;

use super::claim::Claim;
use super::destination::{Destination, with_suffix};
use super::helper::Helper;
use super::owner::{give_to_calling_user, private_file_beside};
use super::spare::Spare;
use crate::output::folder_of;

/// The hidden subcommand that runs [`keep`].
pub const KEEPER_COMMAND: &str = "keep-journal";

pub struct Partial {
    // The keeper comes first, so that it is killed before anything else is closed.
    keeper: Option<Helper>,
    file: File,
    spare: Option<Spare>,
    name: Destination,
    _claim: Option<Claim>,
}

impl Partial {
    pub fn create(recording: &Destination, has_command: bool) -> Result<Self> {
        let name = recording.map(|path| with_suffix(path, ".partial"));
        let path = name.path();
        let failed = || format!("could not create {}", path.display());
        let claim = Claim::take(recording.path())?;
        move_earlier_journal_aside(&name).with_context(failed)?;

        let file = if has_command {
            tempfile::tempfile_in(folder_of(path))
        } else {
            File::options()
                .read(true)
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(path)
        };
        let file = file.with_context(failed)?;
        make_private(&file);
        let mut partial = Self {
            keeper: None,
            file,
            spare: has_command.then(|| Spare::create(&name).ok()).flatten(),
            name,
            _claim: claim,
        };
        partial.guard();
        Ok(partial)
    }

    /// For a recording that goes to a stream.
    pub fn temporary() -> Result<Self> {
        let (file, path) = create_in_tmpdir()?;
        Ok(Self {
            keeper: None,
            file,
            spare: None,
            name: Destination::new(&path),
            _claim: None,
        })
    }

    pub fn path(&self) -> &Path {
        self.name.path()
    }

    /// The journal, to read from.
    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.spare.take_if(|spare| spare.append(bytes).is_err());
        self.file.write_all(bytes)
    }

    /// True if `path` leads to the journal.
    fn is_at(&self, path: &Path) -> bool {
        match (path.symlink_metadata(), self.file.metadata()) {
            (Ok(there), Ok(open)) => (there.dev(), there.ino()) == (open.dev(), open.ino()),
            _ => false,
        }
    }

    /// Starts the keeper, if the journal lacks its name.
    pub fn guard(&mut self) {
        if self.keeper.is_none() {
            self.keeper = self.new_keeper();
        }
    }

    fn new_keeper(&self) -> Option<Helper> {
        if self.is_at(self.path()) {
            return None;
        }
        let mut keeper = Command::new("/proc/self/exe");
        // Under another name and group, so that what is meant for the agent does not hit it too.
        keeper.arg0("tracewell").process_group(0);
        keeper
            .arg(KEEPER_COMMAND)
            .arg(self.name.absolute_path())
            .stdout(self.file.try_clone().ok()?);
        Helper::start(&mut keeper).ok()
    }

    /// An empty file with no name, on the journal's disk if its folder is still there.
    pub fn unnamed_file(&self) -> io::Result<File> {
        let file =
            tempfile::tempfile_in(folder_of(self.path())).or_else(|_| tempfile::tempfile())?;
        make_private(&file);
        Ok(file)
    }

    /// Gives the journal new content, which `fill` writes from the present file to another.
    pub fn replace(&mut self, fill: impl Fn(&File, &mut File) -> io::Result<()>) -> io::Result<()> {
        self.spare
            .take_if(|spare| spare.replace(|copy| fill(&self.file, copy)).is_err());
        self.file = if self.is_at(self.path()) {
            let mut copy = private_file_beside(self.path())?;
            fill(&self.file, copy.as_file_mut())?;
            copy.persist(self.path())?
        } else {
            let mut copy = self.unnamed_file()?;
            fill(&self.file, &mut copy)?;
            self.remove_name();
            copy
        };
        self.keeper = self.new_keeper();
        Ok(())
    }

    /// Once the recording is saved.
    pub fn discard(self) {
        self.remove_name();
    }

    /// The file may have been moved, so ask the kernel where it is now.
    fn remove_name(&self) {
        if let Ok(path) = fs::read_link(path_in_proc(&self.file))
            && self.is_at(&path)
        {
            let _ = fs::remove_file(path);
        }
    }

    /// Where the recording could not be saved: leaves the journal under a name, and gives that.
    pub fn preserve(self) -> io::Result<PathBuf> {
        if self.is_at(self.path()) {
            return Ok(self.path().to_owned());
        }
        give_name(&self.file, &self.name)
    }
}

/// An earlier journal is all that is left of a recording that was cut short, so it is kept as `NAME.partial.old`.
fn move_earlier_journal_aside(name: &Destination) -> io::Result<()> {
    if let Some(left_behind) = Spare::left_behind(name) {
        give_name(&left_behind, name)?;
        Spare::remove(name);
    }
    move_aside(name.path())
}

fn move_aside(path: &Path) -> io::Result<()> {
    match fs::rename(path, with_suffix(path, ".old")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// The keeper's side. Its standard output is the journal, and its standard input ends when the recorder dies.
pub fn keep(path: &Path) -> Result<()> {
    let journal = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let name = Destination::new(path);
    io::copy(&mut io::stdin(), &mut io::sink())?;
    give_name(&journal, &name)?;
    Spare::remove(&name);
    Ok(())
}

/// Puts a journal under its name, or in `TMPDIR` if that cannot be done.
fn give_name(mut journal: &File, name: &Destination) -> io::Result<PathBuf> {
    let source = path_in_proc(journal);
    let mut copy_to = |copy: &mut File| {
        journal.rewind()?;
        io::copy(&mut journal, copy)
    };
    let under_its_name = name.prepare().and_then(|path| {
        move_aside(path)?;
        // A link takes no time and no space, which matters on a full disk. Not every file can be linked.
        let follow = AtFlags::AT_SYMLINK_FOLLOW;
        if linkat(AT_FDCWD, &source, AT_FDCWD, path, follow).is_err() {
            let mut copy = private_file_beside(path)?;
            copy_to(copy.as_file_mut())?;
            copy.persist_noclobber(path)?;
        }
        Ok(path.to_owned())
    });
    under_its_name.or_else(|_: io::Error| {
        let (mut copy, path) = create_in_tmpdir()?;
        copy_to(&mut copy)?;
        Ok(path)
    })
}

fn path_in_proc(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// The file may get a name later, so it must be private now. Some file systems have no modes.
fn make_private(file: &File) {
    let _ = file.set_permissions(fs::Permissions::from_mode(0o600));
    give_to_calling_user(file);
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
