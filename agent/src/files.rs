//! Files as the library reads them, and scratch space that moves to disk when it grows.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail};
use tempfile::SpooledTempFile;
use tracewell::model::Trace;
use tracewell::source::{Input, MemoryScratch, ReadAt, Scratch, ScratchSpace};

const SCRATCH_MEMORY_BYTES: u64 = 256 << 20;

/// A file, every file under a folder, or standard input for `-`.
pub fn inputs_at(path: &Path) -> Result<Vec<Input>> {
    if path == Path::new("-") {
        return Ok(vec![spooled("stdin", io::stdin().lock())?]);
    }
    let name = name_of(path);
    if !path.metadata().with_context(|| format!("{name}: could not open"))?.is_dir() {
        return Ok(vec![input_at(path)?]);
    }
    let mut inputs = Vec::new();
    for entry in walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name() {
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
    if metadata.len() < 1 << 16 {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).with_context(context)?;
        return Ok(Input::from_bytes(name, bytes));
    }
    Ok(Input::new(name, Arc::new(DiskFile { file: Mutex::new(file), size: metadata.len() })))
}

/// The file stays open, so its bytes stay the same when another takes its name.
pub fn bytes_of(file: File) -> io::Result<Arc<dyn ReadAt>> {
    Ok(Arc::new(DiskFile { size: file.metadata()?.len(), file: Mutex::new(file) }))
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
    write_twl(trace, &file).map(|()| file)
}

pub fn name_of(path: &Path) -> String {
    let plain: std::path::PathBuf = path.components().collect();
    plain.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

pub fn scratch_space() -> ScratchSpace {
    ScratchSpace::new(|| Arc::new(SpillingScratch::default()))
}

fn spooled(name: &str, mut stream: impl Read) -> Result<Input> {
    let mut copy = SpooledTempFile::new(SCRATCH_MEMORY_BYTES as usize);
    let size = io::copy(&mut stream, &mut copy).with_context(|| format!("{name}: could not read"))?;
    Ok(Input::new(name, Arc::new(DiskFile { file: Mutex::new(copy), size })))
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct DiskFile<F = File> {
    file: Mutex<F>,
    size: u64,
}

impl<F: Read + Seek + Send> ReadAt for DiskFile<F> {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let mut file = locked(&self.file);
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(buffer)
    }
}

/// Memory for the first bytes, and a temporary file for the rest.
#[derive(Default)]
struct SpillingScratch {
    memory: MemoryScratch,
    disk: Mutex<Option<DiskFile>>,
}

impl ReadAt for SpillingScratch {
    fn size(&self) -> u64 {
        self.memory.size() + locked(&self.disk).as_ref().map_or(0, |disk| disk.size)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let in_memory = self.memory.size();
        let (front, back) = buffer.split_at_mut(in_memory.saturating_sub(offset).min(buffer.len() as u64) as usize);
        self.memory.read_at(offset.min(in_memory), front)?;
        match &*locked(&self.disk) {
            _ if back.is_empty() => Ok(()),
            Some(disk) => disk.read_at(offset.saturating_sub(in_memory), back),
            None => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }
}

impl Scratch for SpillingScratch {
    fn append(&self, bytes: &[u8]) -> io::Result<u64> {
        let mut disk = locked(&self.disk);
        if self.memory.size() < SCRATCH_MEMORY_BYTES {
            return self.memory.append(bytes);
        }
        let explained = |cause: io::Error| io::Error::new(cause.kind(), format!("scratch space in TMPDIR: {cause}"));
        let disk = match &mut *disk {
            Some(disk) => disk,
            none => none.insert(DiskFile { file: Mutex::new(tempfile::tempfile().map_err(explained)?), size: 0 }),
        };
        let mut file = locked(&disk.file);
        file.seek(SeekFrom::Start(disk.size)).and_then(|_| file.write_all(bytes)).map_err(explained)?;
        let offset = self.memory.size() + disk.size;
        disk.size += bytes.len() as u64;
        Ok(offset)
    }
}
