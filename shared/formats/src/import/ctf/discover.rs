//! Finds the traces among a set of files, and joins the files of each data stream.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::cursor::{Cursor, HEADER_READ_BYTES, Packet, StreamFile};
use super::decode::Layout;
use super::metadata::{self, class::Role};
use crate::sorting::Sorting;
use crate::source::{Input, ScratchSpace};
use crate::time::Span;
use crate::{Position, Result, WarningKind, Warnings};

/// The files that one `metadata` describes.
pub struct Folder {
    pub metadata: Input,
    pub streams: Vec<Input>,
}

/// One trace, which rotation may have spread over several folders.
pub struct TraceFiles {
    /// The name of its first folder.
    pub name: String,
    /// For each data stream, its files in time order.
    pub streams: Vec<Vec<StreamFile>>,
}

pub fn traces(
    folders: Vec<Folder>,
    scratch: &ScratchSpace,
    warnings: &mut Warnings,
) -> Result<Vec<TraceFiles>> {
    let mut traces = Vec::<TraceFiles>::new();
    let mut by_uuid = FxHashMap::default();
    let mut instances = BTreeMap::<_, Vec<_>>::new();
    for Folder { metadata, streams } in folders {
        let invalid =
            |message| metadata.invalid(Position::Whole, format!("CTF metadata: {message}"));
        let layout = Rc::new(Layout::compile(metadata::read(&metadata)?).map_err(invalid)?);
        let index = layout.uuid.clone().map_or(traces.len(), |uuid| {
            *by_uuid.entry(uuid).or_insert(traces.len())
        });
        if index == traces.len() {
            let name = Some(metadata.folder())
                .filter(|folder| !folder.is_empty())
                .unwrap_or(metadata.name())
                .to_owned();
            traces.push(TraceFiles {
                name,
                streams: Vec::new(),
            });
        }
        for input in streams {
            let name = input.name().to_owned();
            let bytes = input.seekable(scratch)?;
            let start_offset = banner_bytes(&input, &layout, warnings)?;
            let file = StreamFile {
                name,
                bytes,
                layout: layout.clone(),
                start_offset,
            };
            let mut cursor = Cursor::new(file.clone(), HEADER_READ_BYTES);
            match (cursor.next_packet(), cursor.packet) {
                (Ok(false), _) => {}
                (
                    Ok(true),
                    Packet {
                        instance: Some(instance),
                        begin_ns: Some(begin_ns),
                        ..
                    },
                ) => {
                    instances
                        .entry((index, cursor.class.id, instance))
                        .or_default()
                        .push((begin_ns, file));
                }
                _ => traces[index].streams.push(vec![file]),
            }
        }
    }
    for ((index, ..), mut files) in instances {
        files.order_by_key(|(begin_ns, _)| *begin_ns);
        traces[index]
            .streams
            .extend(join(files.into_iter().map(|(_, file)| file).collect()));
    }
    Ok(traces)
}

/// A capture of a serial port may begin with the lines that the device printed as it started.
fn banner_bytes(input: &Input, layout: &Layout, warnings: &mut Warnings) -> Result<u64> {
    if layout.header_roles[Role::Magic as usize] > 0 {
        return Ok(0);
    }
    let head = input.first_bytes(4096)?;
    let is_text = |line: &&[u8]| {
        line.ends_with(b"\n")
            && line
                .iter()
                .all(|byte| matches!(byte, b' '..=b'~' | b'\r' | b'\n'))
    };
    let mut length = 0;
    let mut banner_end = 0;
    for line in head
        .split_inclusive(|&byte| byte == b'\n')
        .take_while(is_text)
    {
        length += line.len() as u64;
        if line.starts_with(b"***") && line.trim_ascii_end().ends_with(b"***") {
            banner_end = length;
        }
    }
    if banner_end > 0 {
        warnings.add_as(
            WarningKind::Irregular,
            input.name(),
            Position::Byte(banner_end),
            "a boot banner before the first event is skipped",
        );
    }
    Ok(banner_end)
}

/// The offset and header of each packet. It stops silently at damage, which is reported when the
/// events are read.
fn packets(file: &StreamFile) -> impl Iterator<Item = (u64, Packet)> + use<> {
    let mut cursor = Cursor::new(file.clone(), HEADER_READ_BYTES);
    std::iter::from_fn(move || {
        cursor
            .next_packet()
            .ok()?
            .then_some((cursor.packet_offset, cursor.packet))
    })
}

/// Chains the files of one stream instance, which come sorted by time, into one stream.
///
/// Successive snapshots repeat packets, and these are read only once. A file that overlaps the chain
/// in any other way comes from another recording, and becomes a stream of its own.
fn join(files: Vec<StreamFile>) -> Vec<Vec<StreamFile>> {
    if files.len() == 1 {
        return vec![files];
    }
    let mut chain = Vec::new();
    let mut apart = Vec::new();
    let mut seen = FxHashSet::default();
    let mut end_ns = None;
    for file in files {
        let packets: Vec<_> = packets(&file)
            .skip_while(|(_, packet)| seen.contains(packet))
            .collect();
        let (Some(&(start_offset, first)), Some((_, last))) = (packets.first(), packets.last())
        else {
            continue;
        };
        if first.begin_ns < end_ns {
            apart.push(vec![file]);
            continue;
        }
        end_ns = last.end_ns.or(last.begin_ns);
        seen.extend(packets.iter().map(|(_, packet)| *packet));
        chain.push(StreamFile {
            start_offset,
            ..file
        });
    }
    apart.push(chain);
    apart
}

impl TraceFiles {
    /// The time that the packets of all its streams cover, or why there is none.
    pub fn intersection(&self) -> Result<Span, &'static str> {
        self.streams.iter().try_fold(Span::ALL, |common, files| {
            let span = stream_span(files)
                .ok_or("its packets have no times, so its streams cannot be intersected")?;
            common
                .intersection(span)
                .ok_or("its streams have no time in common, so their intersection is empty")
        })
    }
}

/// The time that a stream's packets cover. It is stretched to include the first and last event,
/// because some tracers give events times outside those of their packets.
fn stream_span(files: &[StreamFile]) -> Option<Span> {
    let packet_span = |file: StreamFile| {
        let mut cursor = Cursor::new(file, 1 << 16);
        cursor.next_packet().ok()?;
        let begin_ns = cursor.packet.begin_ns?;
        let mut span = Span::new(begin_ns, cursor.packet.end_ns.unwrap_or(begin_ns));
        while let Ok(true) = cursor.next_event() {
            let ts_ns = cursor.class.time_ns(cursor.get(Role::Clock))?;
            span = span.union(Span::new(ts_ns, ts_ns));
        }
        Some(span)
    };
    let first = files.first()?;
    let last = files.last()?;
    let last = StreamFile {
        start_offset: packets(last).last()?.0,
        ..last.clone()
    };
    Some(packet_span(first.clone())?.union(packet_span(last)?))
}
