//! The files that a command will read, surveyed before it starts: no output may replace one, or have more readers.

use std::collections::HashMap;
use std::fs::Metadata;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use tracewell::Error;

use super::Audience;
use super::draft::{folder_of, follow_links};

/// What all the names of one file have in common: its device and inode.
#[cfg(unix)]
type FileId = (u64, u64);
#[cfg(not(unix))]
type FileId = PathBuf;

#[derive(Default)]
pub struct Sources {
    files: HashMap<FileId, Source>,
    /// The folder of `--symfs`. It may be a whole system, so it is not walked.
    programs: Option<PathBuf>,
    audience: Audience,
}

struct Source {
    /// For messages.
    description: String,
    /// True if the user named a folder that holds the file, rather than the file.
    is_in_folder: bool,
}

impl Sources {
    /// Adds a file, all that is under a folder, or standard input for `-`. What cannot be read is left for the reader
    /// to report.
    pub fn add(&mut self, path: &Path) {
        self.add_except(path, None);
    }

    /// As [`add`](Self::add), but leaves out one folder inside `path`.
    pub fn add_except(&mut self, path: &Path, left_out: Option<&Path>) {
        if path == Path::new("-") {
            return self.add_standard_input();
        }
        let walk = walkdir::WalkDir::new(path).follow_links(true).into_iter();
        for entry in walk
            .filter_entry(|entry| Some(entry.path()) != left_out)
            .flatten()
        {
            let Ok(metadata) = entry.path().metadata() else {
                continue;
            };
            let is_in_folder = entry.depth() > 0;
            if is_in_folder && !metadata.is_file() && !metadata.is_dir() {
                continue;
            }
            let description = match is_in_folder {
                true => format!(
                    "{}, in the input folder {}",
                    entry.path().display(),
                    path.display()
                ),
                false => format!("the input {}", path.display()),
            };
            self.insert(
                entry.path(),
                &metadata,
                Source {
                    description,
                    is_in_folder,
                },
            );
        }
    }

    /// Names the folder in which the programs of a `perf.data` are looked for.
    pub fn add_programs(&mut self, folder: &Path) {
        self.programs = folder.canonicalize().ok();
    }

    fn add_standard_input(&mut self) {
        match stream_metadata(std::io::stdin()) {
            Some(metadata) => {
                let source = Source {
                    description: "the file on standard input".to_owned(),
                    is_in_folder: false,
                };
                self.insert(Path::new("/dev/stdin"), &metadata, source);
            }
            None => self.audience = Audience::Nobody,
        }
    }

    fn insert(&mut self, path: &Path, metadata: &Metadata, source: Source) {
        // A pipe or a socket does not say where its bytes come from, so they are taken to be private.
        let is_stored = metadata.is_file() || metadata.is_dir();
        let audience = if is_stored {
            Audience::of(path, metadata)
        } else {
            Audience::Nobody
        };
        self.audience = self.audience.shared_with(audience);

        if let Some(id) = file_id(path, metadata) {
            let is_known = self.files.contains_key(&id);
            if !is_known || !source.is_in_folder {
                self.files.insert(id, source);
            }
        }
    }

    /// Those who may read all the sources.
    pub fn audience(&self) -> Audience {
        self.audience
    }

    /// Fails if `output`, where `-` is standard output, is one of the sources under any name.
    pub fn refuse_as_output(&self, output: &Path) -> Result<()> {
        if output == Path::new("-") {
            return self.refuse_standard_output();
        }
        if let Some(input) = self.describe(output) {
            bail!(Error::Usage(format!(
                "{}: this would overwrite {input}; name another output",
                output.display()
            )));
        }
        Ok(())
    }

    /// Says which source the file at `path` is, if it is one.
    pub fn describe(&self, path: &Path) -> Option<&str> {
        let id = file_id(path, &path.metadata().ok()?)?;
        match self.files.get(&id) {
            Some(source) => Some(&source.description),
            None => self
                .is_program(path)
                .then_some("a program in the folder of --symfs"),
        }
    }

    fn is_program(&self, path: &Path) -> bool {
        let Some(folder) = &self.programs else {
            return false;
        };
        let mut magic = [0; 4];
        path.canonicalize()
            .is_ok_and(|path| path.starts_with(folder))
            && std::fs::File::open(path)
                .and_then(|mut file| file.read_exact(&mut magic))
                .is_ok()
            && magic == *b"\x7fELF"
    }

    fn refuse_standard_output(&self) -> Result<()> {
        let Some(metadata) = stream_metadata(std::io::stdout()) else {
            return Ok(());
        };
        let Some(source) = file_id(Path::new("-"), &metadata).and_then(|id| self.files.get(&id))
        else {
            return Ok(());
        };
        // For `agent tasks logs/ > logs/tasks.txt` the shell has made an empty file, in which nothing can be lost.
        if source.is_in_folder && metadata.len() == 0 {
            return Ok(());
        }
        bail!(Error::Usage(format!(
            "standard output is {}; redirect it to another file",
            source.description
        )))
    }
}

/// Fails if two outputs of one command are the same file, so that the second would replace the first.
pub fn refuse_same_output(first: &Path, second: &Path) -> Result<()> {
    let id = |path: &Path| {
        let metadata = if path == Path::new("-") {
            stream_metadata(std::io::stdout())
        } else {
            path.metadata().ok()
        };
        file_id(path, &metadata?)
    };
    let future_place = |path: &Path| {
        if path == Path::new("-") || path.exists() {
            return None;
        }
        let path = follow_links(path).ok()?;
        Some(
            folder_of(&path)
                .canonicalize()
                .ok()?
                .join(path.file_name()?),
        )
    };
    let is_one_file = id(first).is_some() && id(first) == id(second);
    let will_be_one_file =
        future_place(first).is_some() && future_place(first) == future_place(second);
    let both_stream = first == Path::new("-") && second == Path::new("-");
    if (is_one_file || will_be_one_file) && !both_stream {
        bail!(Error::Usage(format!(
            "{}: both outputs go to this file; name another for one",
            first.display()
        )));
    }
    Ok(())
}

/// `None` for anything but a regular file: one terminal or socket may well be both input and output.
#[cfg(unix)]
fn file_id(_path: &Path, metadata: &Metadata) -> Option<FileId> {
    use std::os::unix::fs::MetadataExt;
    metadata.is_file().then(|| (metadata.dev(), metadata.ino()))
}

#[cfg(not(unix))]
fn file_id(path: &Path, metadata: &Metadata) -> Option<FileId> {
    path.canonicalize().ok().filter(|_| metadata.is_file())
}

#[cfg(unix)]
fn stream_metadata(stream: impl std::os::fd::AsFd) -> Option<Metadata> {
    std::fs::File::from(stream.as_fd().try_clone_to_owned().ok()?)
        .metadata()
        .ok()
}

#[cfg(not(unix))]
fn stream_metadata<S>(_stream: S) -> Option<Metadata> {
    None
}
