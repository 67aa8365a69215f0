//! From the paths that the user names to the library's inputs, and from a trace to a file.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use tempfile::SpooledTempFile;
use tracewell::model::Trace;
use tracewell::source::{Input, ReadAt};

pub use crate::disk::scratch_space;
use crate::disk::{DiskFile, SCRATCH_MEMORY_BYTES};

/// A file smaller than this is read into memory at once.
const SMALL_FILE_BYTES: u64 = 64 << 10;

/// The inputs that a path names: a file, every file under a folder, or standard input for `-`.
pub fn inputs_at(path: &Path) -> Result<Vec<Input>> {
    if path == Path::new("-") {
        return Ok(vec![spooled("stdin", io::stdin().lock())?]);
    }
    let name = name_of(path);
    if !path
        .metadata()
        .with_context(|| format!("{name}: could not open"))?
        .is_dir()
    {
        return Ok(vec![input_at(path)?]);
    }
    let mut inputs = Vec::new();
    for entry in walkdir::WalkDir::new(path)
        .follow_links(true)
        .sort_by_file_name()
    {
        let entry = entry.with_context(|| format!("{name}: could not read"))?;
        if entry.file_type().is_file() {
            inputs.push(input_at(entry.path())?.found_in(&name));
        }
    }
    if inputs.is_empty() {
        bail!("{name}: holds no trace; the folder is empty");
    }
    Ok(inputs)
}

pub fn input_at(path: &Path) -> Result<Input> {
    let name = name_of(path);
    let context = || format!("{name}: could not open");
    let mut file = File::open(path).with_context(context)?;
    let metadata = file.metadata().with_context(context)?;
    // Pipes, and the files of procfs and tracefs, have no size and cannot be read twice.
    if !metadata.is_file() || metadata.len() == 0 {
        return spooled(&name, file);
    }
    // A folder of many small files would otherwise hold a descriptor for each.
    if metadata.len() < SMALL_FILE_BYTES {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).with_context(context)?;
        return Ok(Input::from_bytes(name, bytes));
    }
    let bytes = crate::open_files::bytes_at(path, file).with_context(context)?;
    Ok(Input::new(name, bytes))
}

/// Raises the soft limit on open files to the hard one. The usual 1,024 is too few for the streams of
/// a large machine's trace, or for the tasks of a recording. If that works, returns the old soft and
/// hard limits.
#[cfg(target_os = "linux")]
pub fn allow_many_open_files() -> Option<(libc::rlim_t, libc::rlim_t)> {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).ok()?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).ok()?;
    Some((soft, hard))
}

/// The file stays open, so its bytes stay the same when another takes its name.
pub fn bytes_of(file: File) -> io::Result<Arc<dyn ReadAt>> {
    Ok(Arc::new(DiskFile {
        size: file.metadata()?.len(),
        file: Mutex::new(file),
    }))
}

/// Writes a trace to an empty file, and goes back to its start.
pub fn write_twl(trace: &Trace, mut file: &File) -> Result<()> {
    let mut out = io::BufWriter::new(file);
    tracewell::export::write_twl(trace, &mut out, &scratch_space())?;
    out.flush()?;
    Ok(file.rewind()?)
}

pub fn temporary_twl(trace: &Trace) -> Result<File> {
    let file = tempfile::tempfile().context("could not make a file in TMPDIR")?;
    write_twl(trace, &file)?;
    Ok(file)
}

pub fn name_of(path: &Path) -> String {
    let plain: std::path::PathBuf = path.components().collect();
    plain
        .to_string_lossy()
        .replace(std::path::MAIN_SEPARATOR, "/")
}

/// Copies a stream, into memory or a temporary file, so that it can be read more than once.
fn spooled(name: &str, mut stream: impl Read) -> Result<Input> {
    let mut copy = SpooledTempFile::new(SCRATCH_MEMORY_BYTES as usize);
    let size =
        io::copy(&mut stream, &mut copy).with_context(|| format!("{name}: could not read"))?;
    Ok(Input::new(
        name,
        Arc::new(DiskFile {
            file: Mutex::new(copy),
            size,
        }),
    ))
}
