//! The list of the files that the agent wrote to a site, with a fingerprint of each. It may replace or remove only
//! those, and only while they are unchanged.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub const FILE_NAME: &str = "tracewell-site.json";

/// Tells a file from one that somebody edited or replaced. It is no defence against forgery.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub bytes: u64,
    pub crc32: u32,
}

impl Fingerprint {
    /// Carriage returns do not count in text, since git may change line endings when it checks a site out.
    pub fn of_content(name: &str, content: &[u8]) -> Self {
        let is_text = is_text(name);
        let mut crc = flate2::Crc::new();
        let mut bytes = 0;
        for piece in content.split(|&byte| is_text && byte == b'\r') {
            crc.update(piece);
            bytes += piece.len() as u64;
        }
        Self {
            bytes,
            crc32: crc.sum(),
        }
    }

    pub fn of_binary(content: impl Read) -> io::Result<Self> {
        let mut content = flate2::CrcReader::new(content);
        let bytes = io::copy(&mut content, &mut io::sink())?;
        Ok(Self {
            bytes,
            crc32: content.crc().sum(),
        })
    }

    /// `None` unless a regular file that can be read is there. The agent writes no links, so a link is someone else's.
    pub fn of_file(folder: &Path, name: &str) -> Option<Self> {
        let path = folder.join(name);
        if !path.symlink_metadata().ok()?.is_file() {
            return None;
        }
        if is_text(name) {
            return Some(Self::of_content(name, &fs::read(path).ok()?));
        }
        Self::of_binary(File::open(path).ok()?).ok()
    }
}

fn is_text(name: &str) -> bool {
    [".html", ".js", ".css", ".json"]
        .iter()
        .any(|extension| name.ends_with(extension))
}

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    /// By path from the site's folder, with `/`.
    pub files: BTreeMap<String, Fingerprint>,
}

impl Ledger {
    /// The ledger of a new site is empty. Files that have gone are forgotten.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        if path.symlink_metadata().is_err() {
            return Ok(Self::default());
        }
        let json =
            fs::read(&path).with_context(|| format!("{}: could not read", path.display()))?;
        let mut ledger: Self = serde_json::from_slice(&json).with_context(|| {
            format!(
                "{}: is damaged, or is not Tracewell's; move it away",
                path.display()
            )
        })?;
        ledger
            .files
            .retain(|name, _| folder.join(name).symlink_metadata().is_ok());
        Ok(ledger)
    }

    /// True if the file is still as the agent wrote it.
    pub fn vouches_for(&self, folder: &Path, name: &str) -> bool {
        self.files
            .get(name)
            .is_some_and(|&written| Fingerprint::of_file(folder, name) == Some(written))
    }
}
