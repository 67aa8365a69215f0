//! Bytes on disk as the library reads them, and scratch space that moves to disk when it grows.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tracewell::source::{MemoryScratch, ReadAt, Scratch, ScratchSpace};

pub const SCRATCH_MEMORY_BYTES: u64 = 256 << 20;

pub fn scratch_space() -> ScratchSpace {
    ScratchSpace::new(|| Arc::new(SpillingScratch::default()))
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct DiskFile<F = File> {
    pub file: Mutex<F>,
    pub size: u64,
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
        let (front, back) =
            buffer.split_at_mut(in_memory.saturating_sub(offset).min(buffer.len() as u64) as usize);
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
        let explained = |cause: io::Error| {
            io::Error::new(cause.kind(), format!("scratch space in TMPDIR: {cause}"))
        };
        let disk = match &mut *disk {
            Some(disk) => disk,
            none => none.insert(DiskFile {
                file: Mutex::new(tempfile::tempfile().map_err(explained)?),
                size: 0,
            }),
        };
        let mut file = locked(&disk.file);
        file.seek(SeekFrom::Start(disk.size))
            .and_then(|_| file.write_all(bytes))
            .map_err(explained)?;
        let offset = self.memory.size() + disk.size;
        disk.size += bytes.len() as u64;
        Ok(offset)
    }
}
