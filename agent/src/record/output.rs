//! The files of a recording: `NAME`, `NAME.partial` while it runs, and `NAME.old`. All are private to their owner.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::{OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::{Gid, Uid, User, geteuid, initgroups, setgid, setuid};
use tempfile::NamedTempFile;
use tracewell::model::Trace;
use tracewell::{export, import};

use crate::{files, inputs};

pub enum Output {
    File(PathBuf),
    /// A device or a pipe, which is written to and never replaced.
    Stream(PathBuf),
    Stdout,
}

impl Output {
    pub fn new(path: &Path) -> Result<Self> {
        if path == Path::new("-") || path == Path::new("/dev/stdout") {
            ensure!(!io::stdout().is_terminal(), "a recording is binary: redirect `-o -` to a file or a pipe");
            return Ok(Self::Stdout);
        }
        Ok(match path.metadata() {
            Ok(found) if found.is_dir() => bail!("{} is a folder; -o takes the name of a file", path.display()),
            Ok(found) if !found.is_file() => Self::Stream(path.to_owned()),
            Ok(_) if path.is_symlink() => Self::File(path.canonicalize()?),
            _ => Self::File(path.to_owned()),
        })
    }

    pub fn path(&self) -> Option<&Path> {
        if let Self::File(path) = self { Some(path) } else { None }
    }

    /// The command's own output then goes to stderr.
    pub(super) fn takes_stdout(&self) -> bool {
        matches!(self, Self::Stdout)
    }

    /// The file stays locked while it is open, so that two recorders never share a name.
    pub(super) fn create_journal(&self) -> Result<(PathBuf, File)> {
        let Self::File(path) = self else {
            let (file, path) = tempfile::Builder::new().prefix("trace").suffix(".partial").tempfile()?.keep()?;
            return Ok((path, file));
        };
        let partial = with_suffix(path, ".partial");
        if let Ok(earlier) = File::open(&partial) {
            if matches!(earlier.try_lock(), Err(TryLockError::WouldBlock)) {
                bail!("another recorder is writing {}; choose another name with -o", partial.display());
            }
            // It is all that is left of a recording that was cut short.
            fs::rename(&partial, with_suffix(&partial, ".old"))?;
        }
        let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&partial);
        let file = file.with_context(|| format!("could not create {}", partial.display()))?;
        let _ = file.try_lock();
        give_to_calling_user(&file);
        Ok((partial, file))
    }

    /// The first of `NAME.1.twl`, `NAME.2.twl`… after `number` that does not exist.
    pub(super) fn snapshot(&self, number: &mut u32) -> Self {
        loop {
            *number += 1;
            let path = self.path().unwrap_or(Path::new("trace.twl")).with_extension(format!("{number}.twl"));
            if !path.exists() {
                return Self::File(path);
            }
        }
    }

    /// Converts a journal. The previous recording is moved aside only once the new one is whole.
    pub(super) fn save(&self, journal: &Path) -> Result<Trace> {
        let trace = {
            let mut options = inputs::default_options();
            options.for_drawing = true;
            let name = self.path().and_then(Path::file_name).map_or("recording".into(), |name| name.to_string_lossy());
            import::load(vec![files::input_at(journal)?.renamed(&name)], &options)?
        };
        let write = |out: &mut dyn Write| -> Result<()> {
            let mut out = BufWriter::with_capacity(1 << 18, out);
            export::write_twl(&trace, &mut out, &files::scratch_space())?;
            Ok(out.flush()?)
        };
        match self {
            Self::Stdout => write(&mut io::stdout().lock())?,
            Self::Stream(path) => write(&mut File::options().write(true).open(path)?)?,
            Self::File(path) => {
                let mut file = private_file_beside(path)?;
                write(file.as_file_mut())?;
                if path.exists() {
                    fs::rename(path, with_suffix(path, ".old"))?;
                }
                file.persist(path)?;
            }
        }
        Ok(trace)
    }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(super) fn private_file_beside(path: &Path) -> io::Result<NamedTempFile> {
    let file =
        NamedTempFile::new_in(path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new(".")))?;
    give_to_calling_user(file.as_file());
    Ok(file)
}

/// Who ran `sudo`.
fn calling_user() -> Option<(Uid, Gid)> {
    let id = |name| std::env::var(name).ok()?.parse::<u32>().ok();
    geteuid().is_root().then(|| Some((id("SUDO_UID")?.into(), id("SUDO_GID")?.into())))?
}

fn give_to_calling_user(file: &File) {
    if let Some((user, group)) = calling_user() {
        // Some file systems have no owners.
        let _ = fchown(file, Some(user.into()), Some(group.into()));
    }
}

/// Under `sudo`, gives up root for good.
pub fn become_calling_user() -> Result<()> {
    let Some((user, group)) = calling_user() else { return Ok(()) };
    match User::from_uid(user).ok().flatten() {
        Some(account) => initgroups(&std::ffi::CString::new(account.name.as_str())?, group)?,
        None => nix::unistd::setgroups(&[group])?,
    }
    setgid(group).and_then(|()| setuid(user)).context("could not give up root")
}
