//! Finds the recordings in a file that has several, one after another, as `perf record -o - >> all.data` leaves them.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use super::header::{Header, MAGICS, RECORD_HEADER_BYTES};
use super::records::{HARDWARE_TRACE, TRACING_DATA};
use crate::source::{Input, ReadAt, Reader, ScratchSpace, Section};
use crate::{Position, Result};

const MAX_RECORDINGS: usize = 1000;

/// Each recording of the file as an input of its own. There is at least one, and the first has the file's name.
pub(super) fn recordings(input: &Input, scratch: &ScratchSpace) -> Result<Vec<Input>> {
    let file = input.seekable(scratch)?;
    let mut recordings = Vec::new();
    let mut start = 0;
    while recordings.len() < MAX_RECORDINGS {
        let rest: Arc<dyn ReadAt> = Arc::new(Section::new(file.clone(), start, u64::MAX));
        let name = match recordings.len() {
            0 => input.name().to_owned(),
            earlier => format!("{} (recording {})", input.name(), earlier + 1),
        };
        // Damage is reported when the recording is read.
        let Ok(Some(size)) = start_of_next(&rest) else {
            recordings.push(Input::new(name, rest));
            return Ok(recordings);
        };
        recordings.push(Input::new(name, Arc::new(Section::new(rest, 0, size))));
        start += size;
    }
    let message = format!("it has more than the limit of {MAX_RECORDINGS} recordings; split it");
    Err(input.invalid(Position::Whole, message))
}

/// Where another recording follows the one that starts `file`.
fn start_of_next(file: &Arc<dyn ReadAt>) -> io::Result<Option<u64>> {
    let header = Header::read(&**file)?;
    if let Some(end) = header.end {
        let has_next = end > 0 && is_magic(&file.read_vec(end, RECORD_HEADER_BYTES as u64)?);
        return Ok(has_next.then_some(end));
    }

    // Piped output does not state its size, and neither does a file whose perf was killed.
    let mut offset = header.records.start;
    let records = Arc::new(Section::new(file.clone(), offset, u64::MAX));
    let mut records = BufReader::with_capacity(1 << 18, Reader::new(records));
    let mut start = [0; RECORD_HEADER_BYTES];
    let mut body = Vec::new();
    loop {
        records.read_exact(&mut start)?;
        if is_magic(&start) {
            return Ok(Some(offset).filter(|&offset| offset > 0));
        }
        let size = header.order.at(&start, 6, 2).unwrap_or(0);
        let Some(body_bytes) = (size as usize).checked_sub(RECORD_HEADER_BYTES) else {
            return Ok(None);
        };
        body.resize(body_bytes, 0);
        records.read_exact(&mut body)?;
        offset += size;
        let trailing_bytes = match header.order.at(&start, 0, 4) {
            Some(TRACING_DATA) => header.order.at(&body, 0, 4),
            Some(HARDWARE_TRACE) => header.order.at(&body, 0, 8),
            _ => None,
        };
        if let Some(bytes) = trailing_bytes {
            offset += io::copy(&mut records.by_ref().take(bytes), &mut io::sink())?;
        }
    }
}

pub(super) fn is_magic(bytes: &[u8]) -> bool {
    MAGICS.iter().any(|magic| bytes.starts_with(magic))
}
