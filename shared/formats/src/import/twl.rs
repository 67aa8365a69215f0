//! Our own format. It is opened, not imported: its rows stay in the file until they are needed.
//!
//! For hosts that cap the size of a file, it may be cut anywhere into `NAME.twl.001`,
//! `NAME.twl.002` and so on.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use super::Options;
use super::format::{Files, Format, Reader};
use crate::model::Trace;
use crate::source::{Input, ReadAt};
use crate::{Position, Result, store};

pub const FORMAT: Format = Format {
    name: "twl",
    about: "Tracewell recordings",
    sniff: |head| head.bytes.starts_with(&store::MAGIC),
    reader: Reader::Open(open),
    claim: Some(claim_parts),
    stream: None,
};

fn open(files: &Files<'_>) -> Result<Trace> {
    let mut parts = Vec::new();
    let mut size = 0;
    for input in &files.inputs {
        let bytes = input.seekable(&files.options.scratch)?;
        let start = size;
        size += bytes.size();
        parts.push((start, bytes));
    }
    store::open(files.first().name(), Arc::new(Joined { parts, size }))
}

/// Groups `NAME.twl.001`, `NAME.twl.002` and so on into one source, in that order.
fn claim_parts(inputs: &[Input], _: &Options) -> Result<Vec<Vec<usize>>> {
    let mut sets = BTreeMap::<&str, BTreeMap<usize, usize>>::new();
    for (index, input) in inputs.iter().enumerate() {
        // Log rotation makes `.twl.1`, which is a whole file.
        if let Some((stem, digits)) = input.name().rsplit_once(".twl.")
            && digits.len() >= 3
            && let Ok(number) = digits.parse()
        {
            sets.entry(stem).or_default().insert(number, index);
        }
    }
    sets.retain(|_, parts| parts.len() > 1);

    let mut claimed = Vec::new();
    for parts in sets.into_values() {
        for (expected, (&number, &index)) in (1..).zip(&parts) {
            if number != expected {
                let message = format!("part {expected:03} of this trace is missing");
                return Err(inputs[index].invalid(Position::Whole, message));
            }
        }
        claimed.push(parts.into_values().collect());
    }
    Ok(claimed)
}

/// The parts of a split file, read as one file.
struct Joined {
    /// Each part, after the offset in the whole file at which it starts.
    parts: Vec<(u64, Arc<dyn ReadAt>)>,
    size: u64,
}

impl Joined {
    /// For each part that the range touches: its index, and the offset and length within that part.
    fn pieces(&self, offset: u64, length: u64) -> impl Iterator<Item = (usize, u64, u64)> {
        self.parts
            .iter()
            .enumerate()
            .filter_map(move |(index, (start, part))| {
                let from = offset.max(*start);
                let to = offset.saturating_add(length).min(start + part.size());
                (from < to).then(|| (index, from - start, to - from))
            })
    }
}

impl ReadAt for Joined {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        for (index, offset, length) in self.pieces(offset, buffer.len() as u64) {
            let (piece, rest) = buffer.split_at_mut(length as usize);
            self.parts[index].1.read_at(offset, piece)?;
            buffer = rest;
        }
        if buffer.is_empty() {
            Ok(())
        } else {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }

    fn prefetch(&self, ranges: &[(u64, u64)]) {
        let mut by_part = BTreeMap::<usize, Vec<_>>::new();
        for (index, offset, length) in ranges
            .iter()
            .flat_map(|&(offset, length)| self.pieces(offset, length))
        {
            by_part.entry(index).or_default().push((offset, length));
        }
        for (index, ranges) in by_part {
            self.parts[index].1.prefetch(&ranges);
        }
    }

    fn is_at_hand(&self, offset: u64, length: u64) -> bool {
        self.pieces(offset, length)
            .all(|(index, offset, length)| self.parts[index].1.is_at_hand(offset, length))
    }
}
