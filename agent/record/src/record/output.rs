//! Where a recording goes: `NAME`, with the previous one as `NAME.old`. Both are private to their owner.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tracewell::model::Trace;
use tracewell::source::Input;
use tracewell::{export, import};

use super::destination::{Destination, with_suffix};
use super::memory;
use super::owner::private_file_beside;
use super::partial::Partial;
use super::saves::SavedFile;
use crate::files;

/// What a save does with a file that already has the name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Previous {
    /// It is another recording, which becomes `NAME.old`.
    Keep,
    /// It is an earlier save of this recording.
    Replace,
}

#[derive(Clone)]
pub enum Output {
    File(Destination),
    /// A device or a pipe, which is written to and never replaced.
    Stream(PathBuf),
    Stdout,
}

impl Output {
    pub fn new(path: &Path) -> Result<Self> {
        if path == Path::new("-") || path == Path::new("/dev/stdout") {
            ensure!(
                !io::stdout().is_terminal(),
                "a recording is binary: redirect `-o -` to a file or a pipe"
            );
            return Ok(Self::Stdout);
        }
        Ok(match path.metadata() {
            Ok(found) if found.is_dir() => bail!(
                "{} is a folder; -o takes the name of a file",
                path.display()
            ),
            Ok(found) if !found.is_file() => Self::Stream(path.to_owned()),
            Ok(_) if path.is_symlink() => Self::File(Destination::new(&path.canonicalize()?)),
            _ => Self::File(Destination::new(path)),
        })
    }

    pub fn path(&self) -> Option<&Path> {
        if let Self::File(destination) = self {
            Some(destination.path())
        } else {
            None
        }
    }

    /// The command's own output then goes to stderr.
    pub(super) fn takes_stdout(&self) -> bool {
        matches!(self, Self::Stdout)
    }

    pub(super) fn create_partial(&self, has_command: bool) -> Result<Partial> {
        match self {
            Self::File(destination) => Partial::create(destination, has_command),
            Self::Stream(_) | Self::Stdout => Partial::temporary(),
        }
    }

    /// The first of `NAME.1.twl`, `NAME.2.twl`… after `number` that does not exist.
    pub(super) fn snapshot(&self, number: &mut u32) -> Self {
        let recording = match self {
            Self::File(destination) => destination.clone(),
            Self::Stream(_) | Self::Stdout => Destination::new(Path::new("trace.twl")),
        };
        loop {
            *number += 1;
            let snapshot = recording.map(|path| path.with_extension(format!("{number}.twl")));
            if !snapshot.path().exists() {
                return Self::File(snapshot);
            }
        }
    }

    /// The output, if it can be written now and again at the end. A stream cannot.
    pub(super) fn for_early_save(&self) -> Option<Self> {
        self.path().map(|_| self.clone())
    }

    /// Converts a journal. The previous recording is moved aside only once the new one is whole.
    pub(super) fn save(
        &self,
        journal: &File,
        previous: Previous,
    ) -> Result<(Trace, Option<SavedFile>)> {
        let trace = {
            let mut options = tracewell_host::reading::default_options();
            options.for_drawing = true;
            let name = self
                .path()
                .and_then(Path::file_name)
                .map_or("recording".into(), |name| name.to_string_lossy());
            import::load(
                vec![Input::new(name, files::bytes_of(journal.try_clone()?)?)],
                &options,
            )?
        };
        memory::release_freed();
        let write = |out: &mut dyn Write| -> Result<()> {
            let mut out = BufWriter::with_capacity(1 << 18, out);
            export::write_twl(&trace, &mut out, &files::scratch_space())?;
            Ok(out.flush()?)
        };
        let mut saved = None;
        match self {
            Self::Stdout => write(&mut io::stdout().lock())?,
            Self::Stream(path) => write(&mut File::options().write(true).open(path)?)?,
            Self::File(destination) => {
                let failed = || format!("could not write {}", destination.path().display());
                let path = destination.prepare().with_context(failed)?;
                ensure!(!path.is_dir(), "{} has become a folder", path.display());
                let mut file = private_file_beside(path).with_context(failed)?;
                write(file.as_file_mut())?;
                if path.exists() && previous == Previous::Keep {
                    fs::rename(path, with_suffix(path, ".old")).with_context(failed)?;
                }
                let file = match file.persist(path) {
                    Ok(file) => file,
                    // The command has removed it as it was written, so it is put back like one that is removed later.
                    Err(error) if error.file.as_file().metadata()?.nlink() == 0 => {
                        error.file.into_file()
                    }
                    Err(error) => return Err(error).with_context(failed),
                };
                saved = Some(SavedFile {
                    destination: destination.clone(),
                    file,
                });
            }
        }
        memory::release_freed();
        Ok((trace, saved))
    }
}
