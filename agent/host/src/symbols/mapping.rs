//! One executable mapping of a process.

use std::{fs, io};

use super::table::parse_hex;

/// Executable memory, as `PERF_RECORD_MMAP2` or `/proc/PID/maps` reports it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub file_offset: u64,
    /// As the process sees it; or a name such as `[vdso]` or `//anon`.
    pub path: String,
    /// Tells apart files of one path. 0 if not known.
    pub inode: u64,
    /// Empty if not known. A file with another id is not used, since it has been rebuilt.
    pub build_id: Vec<u8>,
}

impl Mapping {
    pub fn of_process(pid: u32) -> io::Result<Vec<Self>> {
        let maps = fs::read(format!("/proc/{pid}/maps"))?;
        Ok(String::from_utf8_lossy(&maps)
            .lines()
            .filter_map(Self::parse)
            .collect())
    }

    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let permissions = fields.next()?;
        if !permissions.contains('x') {
            return None;
        }
        Some(Self {
            start: parse_hex(start)?,
            end: parse_hex(end)?,
            file_offset: parse_hex(fields.next()?)?,
            inode: fields.nth(1)?.parse().ok()?,
            path: fields.next().unwrap_or_default().trim_start().to_owned(),
            build_id: Vec::new(),
        })
    }

    pub fn is_file(&self) -> bool {
        self.path.starts_with('/') && !self.path.starts_with("//")
    }
}
