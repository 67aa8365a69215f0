//! The members of zip and tar archives, as inputs of their own. Nothing is ever written under a member's name.

use std::io::BufReader;
use std::sync::Arc;

use super::compression::Compression;
use super::{Input, ReadAt, Reader, ScratchSpace, Section};
use crate::{Position, Result};

const MAX_MEMBERS: usize = 1_000_000;
/// Where a tar header has its magic.
const TAR_MAGIC_RANGE: std::ops::Range<usize> = 257..263;

/// The files in an archive, or `None` if `input` is not one.
#[doc(hidden)]
pub fn members(input: &Input, space: &ScratchSpace) -> Result<Option<Vec<Input>>> {
    let head = input.first_bytes(512)?;
    if head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06") {
        zip_members(input, input.seekable(space)?).map(Some)
    } else if matches!(head.get(TAR_MAGIC_RANGE), Some(b"ustar\0" | b"ustar ")) {
        tar_members(input, input.seekable(space)?).map(Some)
    } else {
        Ok(None)
    }
}

fn member(archive: &Input, bytes: &Arc<dyn ReadAt>, path: &[u8], start: u64, size: u64) -> Input {
    let path = String::from_utf8_lossy(path);
    let parts: Vec<&str> = path
        .split(['/', '\\'])
        .filter(|part| !matches!(*part, "" | "." | ".."))
        .collect();
    Input::new(
        format!("{}/{}", archive.name(), parts.join("/")),
        Arc::new(Section::new(bytes.clone(), start, size)),
    )
}

fn too_many_members(input: &Input) -> crate::Error {
    input.invalid(
        Position::Whole,
        format!("more than the limit of {MAX_MEMBERS} files in one archive"),
    )
}

fn zip_members(input: &Input, bytes: Arc<dyn ReadAt>) -> Result<Vec<Input>> {
    let damaged = |cause| {
        input.invalid(
            Position::Whole,
            format!("the zip archive is cut or damaged: {cause}"),
        )
    };
    let mut archive =
        zip::ZipArchive::new(BufReader::new(Reader::new(bytes.clone()))).map_err(damaged)?;
    if archive.len() > MAX_MEMBERS {
        return Err(too_many_members(input));
    }
    let mut members = Vec::new();
    let mut stored_bytes = 0u64;
    for index in 0..archive.len() {
        let file = archive.by_index_raw(index).map_err(damaged)?;
        if !file.is_file() {
            continue;
        }
        let Some(start) = file.data_start() else {
            continue;
        };
        // A zip bomb can have many members that share the same bytes, each of which would expand them again.
        stored_bytes = stored_bytes.saturating_add(file.compressed_size());
        if stored_bytes > bytes.size() {
            return Err(input.invalid(
                Position::Whole,
                "the zip archive is damaged: its members overlap",
            ));
        }
        let stored = member(
            input,
            &bytes,
            file.name_raw(),
            start,
            file.compressed_size(),
        );
        members.push(match file.compression() {
            _ if file.encrypted() => {
                return Err(stored.invalid(Position::Whole, "encrypted; unzip it first"));
            }
            zip::CompressionMethod::DEFLATE => stored.through(Compression::Deflate),
            // zstd and xz begin with their own magic, so `Input::unwrapped` will find them.
            zip::CompressionMethod::STORE
            | zip::CompressionMethod::ZSTD
            | zip::CompressionMethod::XZ => stored,
            other => {
                return Err(stored.invalid(
                    Position::Whole,
                    format!("compressed with {other}; unzip it first"),
                ));
            }
        });
    }
    Ok(members)
}

fn tar_members(input: &Input, bytes: Arc<dyn ReadAt>) -> Result<Vec<Input>> {
    let damaged = |cause| {
        input.invalid(
            Position::Whole,
            format!("the tar archive is cut or damaged: {cause}"),
        )
    };
    let mut archive = tar::Archive::new(Reader::new(bytes.clone()));
    let mut members = Vec::new();
    for entry in archive.entries_with_seek().map_err(damaged)? {
        let entry = entry.map_err(damaged)?;
        if entry.header().entry_type().is_file() {
            members.push(member(
                input,
                &bytes,
                &entry.path_bytes(),
                entry.raw_file_position(),
                entry.size(),
            ));
        }
        if members.len() > MAX_MEMBERS {
            return Err(too_many_members(input));
        }
    }
    Ok(members)
}
