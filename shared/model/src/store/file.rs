//! The `.twl` file: a header, blocks, and a trailer that points at the catalog.

use std::io::Write;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::{BlockReader, BlockRef, BlockWriter, Codec, JsonBlock, LaneWriter, Tally, events};
use crate::model::{Catalog, Lane, Loss, Owner, Process, Source, Task, Trace, Track, TrackId};
use crate::source::{ReadAt, Reader, Scratch, ScratchSpace};
use crate::table::Column;
use crate::time::Span;
use crate::{Error, Position, Result, Warnings, parallel};

/// As in PNG, the unusual bytes reveal a transfer that treated the file as text.
pub const MAGIC: [u8; 8] = *b"\x89TWL\r\n\x1a\n";
const VERSION: u32 = 1;
/// The magic and the version.
const HEADER_BYTES: u64 = 12;
/// The offset and the length of the catalog's block, and the magic again.
const TRAILER_BYTES: u64 = 20;

/// A [`Catalog`] as it is written. It borrows all that is the same in the file, since a copy would double the memory.
#[derive(Serialize)]
struct SavedCatalog<'a> {
    span: &'a Option<Span>,
    sources: &'a [Source],
    processes: &'a [Process],
    tasks: &'a [Task],
    tracks: SavedTracks<'a>,
    stat_columns: &'a [Column],
    losses: &'a [Loss],
    warnings: &'a Warnings,
    tables: Vec<(String, BlockRef)>,
    answers: Vec<(String, BlockRef)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    originals: Vec<(u32, BlockRef)>,
    string_pages: Vec<BlockRef>,
    frame_pages: Vec<BlockRef>,
}

struct SavedTracks<'a> {
    tracks: &'a [Track],
    /// The root in the file of each of their lanes, packed to less than half its size.
    roots: Vec<u8>,
    /// Where the blocks of the roots begin. The offsets in `roots` count from there.
    roots_offset: u64,
}

impl Serialize for SavedTracks<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let mut unread = self.roots.as_slice();
        serializer.collect_seq(self.tracks.iter().cloned().map(|mut track| {
            for Lane { root, .. } in &mut track.lanes {
                (*root, unread) =
                    postcard::take_from_bytes(unread).expect("each lane's root was packed");
                root.block.0 += self.roots_offset;
                if !root.is_leaf() {
                    root.side.0 += self.roots_offset;
                }
            }
            track
        }))
    }
}

/// Writes a trace as a `.twl` file. `answers` is called last, so another thread can work on them in the meantime.
pub fn save(
    trace: &Trace,
    answers: impl FnOnce() -> Result<Vec<(String, JsonBlock)>>,
    out: &mut dyn Write,
    space: &ScratchSpace,
) -> Result<()> {
    let pack = || pack_originals(trace, space);
    if trace.originals.is_empty() {
        return save_parts(trace, pack, answers, out, space);
    }
    parallel::meanwhile(pack, |packed| {
        save_parts(trace, packed, answers, out, space)
    })
}

/// Blocks of original events that wait in scratch space for their turn.
struct PackedOriginals {
    bytes: Arc<dyn Scratch>,
    /// The blocks of each source, with offsets that count from the start of `bytes`.
    by_source: Vec<(u32, Vec<BlockRef>)>,
}

fn pack_originals(trace: &Trace, space: &ScratchSpace) -> Result<PackedOriginals> {
    let bytes = space.create();
    let mut blocks = BlockWriter::staging_in(bytes.clone());
    let mut by_source = Vec::new();
    for originals in trace.originals.iter() {
        let written = events::write(&mut *originals.open()?, &mut blocks)?;
        by_source.push((originals.source, written));
    }
    Ok(PackedOriginals { bytes, by_source })
}

fn save_parts(
    trace: &Trace,
    originals: impl FnOnce() -> Result<PackedOriginals>,
    answers: impl FnOnce() -> Result<Vec<(String, JsonBlock)>>,
    out: &mut dyn Write,
    space: &ScratchSpace,
) -> Result<()> {
    let mut blocks = BlockWriter::to_stream(out);
    let header = [MAGIC.as_slice(), &VERSION.to_le_bytes()].concat();
    blocks.append(header.as_slice())?;
    let Catalog {
        span,
        sources,
        processes,
        tasks,
        tracks: _,
        stat_columns,
        losses,
        warnings,
        tables,
        answers: _,
        originals: _,
        string_pages,
        frame_pages,
    } = trace.catalog();
    let mut catalog = SavedCatalog {
        span,
        sources,
        processes,
        tasks,
        tracks: copy_lanes(trace, &mut blocks, space)?,
        stat_columns,
        losses,
        warnings,
        tables: tables.clone(),
        answers: Vec::new(),
        originals: Vec::new(),
        string_pages: string_pages.clone(),
        frame_pages: frame_pages.clone(),
    };

    let packed = originals()?;
    let packed_offset = blocks.append(Reader::new(packed.bytes))?;
    for (source, mut listed) in packed.by_source {
        for block in &mut listed {
            block.0 += packed_offset;
        }
        catalog.originals.push((source, blocks.put_json(&listed)?));
    }

    let tables = catalog.tables.iter_mut().map(|(_, block)| block);
    for block in catalog
        .frame_pages
        .iter_mut()
        .chain(&mut catalog.string_pages)
        .chain(tables)
    {
        let content = trace
            .blocks
            .decode(*block, |content| Some(content.to_vec()))?;
        *block = blocks.put_with(Codec::Deflate, |out| *out = content)?;
    }
    for (name, answer) in answers()? {
        catalog.answers.push((name, blocks.put_ready(answer)?));
    }
    let BlockRef(offset, length) = blocks.put_json(&catalog)?;
    let trailer = [
        offset.to_le_bytes().as_slice(),
        &length.to_le_bytes(),
        &MAGIC,
    ]
    .concat();
    blocks.append(trailer.as_slice())?;
    Ok(())
}

/// Copies the rows of every lane into the file. The viewer's first frame needs the root of each lane, so the roots are
/// collected in scratch space and written side by side at the end, where one read fetches them all.
fn copy_lanes<'a>(
    trace: &'a Trace,
    blocks: &mut BlockWriter<'_>,
    space: &ScratchSpace,
) -> Result<SavedTracks<'a>> {
    let tracks = &trace.catalog().tracks;
    let root_blocks = space.create();
    blocks.roots = Some(Box::new(BlockWriter::staging_in(root_blocks.clone())));
    let mut roots = Vec::new();
    for (id, track) in (0..).map(TrackId).zip(tracks) {
        for (lane_id, lane) in track.lane_ids(id).zip(&track.lanes) {
            let mut writer = LaneWriter::new(track.kind, lane.depth);
            let mut rows = trace.rows(lane_id, Span::ALL).with_args();
            while let Some(row) = rows.next_row()? {
                writer.push(row, rows.args(), blocks)?;
            }
            let copy = writer.finish(blocks, &mut Tally::default())?;
            let root = copy
                .ok_or_else(|| trace.blocks.damaged("a lane has no rows"))?
                .root;
            roots = postcard::to_extend(&root, roots).expect("a vector takes any node");
        }
    }
    blocks.roots = None;
    let roots_offset = blocks.append(Reader::new(root_blocks))?;
    Ok(SavedTracks {
        tracks,
        roots,
        roots_offset,
    })
}

/// Opens a `.twl` file. Only its header, trailer and catalog are read now, and the rest when it is asked for.
pub fn open(file: &str, bytes: Arc<dyn ReadAt>) -> Result<Trace> {
    let invalid = |message: &str| Error::invalid(file, Position::Whole, message);
    let remedy = if file.ends_with(".twl.001") {
        "name all of its parts"
    } else {
        "copy or convert it again"
    };
    let cut = || {
        invalid(&format!(
            "this .twl file is cut short: its index, which comes last, is missing; {remedy}"
        ))
    };
    let read = |offset, length| {
        bytes
            .read_vec(offset, length)
            .map_err(|cause| Error::read(file, cause))
    };
    if bytes.size() < HEADER_BYTES + TRAILER_BYTES {
        return Err(cut());
    }
    let header = read(0, HEADER_BYTES)?;
    let version = header
        .strip_prefix(&MAGIC)
        .map(little_endian)
        .ok_or_else(|| invalid("this is not a .twl file"))?;
    if version != u64::from(VERSION) {
        return Err(invalid(&format!(
            "this is .twl version {version}, and this release reads {VERSION}; update Tracewell"
        )));
    }
    let trailer = read(bytes.size() - TRAILER_BYTES, TRAILER_BYTES)?;
    let (offset, length) = trailer.strip_suffix(&MAGIC).ok_or_else(cut)?.split_at(8);

    let blocks = BlockReader::new(file, bytes);
    let catalog = blocks.json(BlockRef(
        little_endian(offset),
        little_endian(length) as u32,
    ))?;
    if !refers_only_to_itself(&catalog) {
        return Err(blocks.damaged("its catalog names a task, process or source that is not there"));
    }
    let mut trace = Trace::new(catalog, blocks);
    let listed = trace.catalog().originals.iter();
    trace.originals = listed
        .map(|&(source, index)| events::originals_in(trace.blocks.clone(), source, index))
        .collect();
    Ok(trace)
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rev()
        .fold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn refers_only_to_itself(catalog: &Catalog) -> bool {
    let exists = |owner| match owner {
        Owner::Process(process) => catalog.process(process).is_some(),
        Owner::Task(task) => catalog.task(task).is_some(),
        Owner::Global | Owner::Cpu(_) => true,
    };
    let track_is_sound =
        |track: &Track| exists(track.owner) && (track.source as usize) < catalog.sources.len();
    let task_is_sound = |task: &Task| {
        let column_exists = |(column, _)| (column as usize) < catalog.stat_columns.len();
        task.process.map(Owner::Process).is_none_or(exists)
            && task.parent.map(Owner::Task).is_none_or(exists)
            && task.stats.iter().all(column_exists)
    };
    let source_exists = |&(source, _): &(u32, BlockRef)| (source as usize) < catalog.sources.len();
    catalog.originals.iter().all(source_exists)
        && catalog.tracks.iter().all(track_is_sound)
        && catalog.tasks.iter().all(task_is_sound)
}
