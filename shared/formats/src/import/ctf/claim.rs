//! Which of the inputs are CTF, and which of those make one recording.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::cursor::PACKET_MAGIC;
use super::discover::Folder;
use super::metadata;
use crate::import::{FORMATS, Options};
use crate::source::{Head, Input};
use crate::{Position, Result};

/// The files of one trace folder, as indexes into the inputs.
#[derive(Default)]
struct Members {
    metadata: Option<usize>,
    streams: Vec<usize>,
    /// Files that belong to the trace but need not be read, such as LTTng's packet indexes.
    extras: Vec<usize>,
}

pub fn has_magic(head: &Head) -> bool {
    [PACKET_MAGIC.to_le_bytes(), PACKET_MAGIC.to_be_bytes()]
        .iter()
        .any(|magic| head.bytes.starts_with(magic))
}

/// Groups the inputs that are CTF into recordings, each a list of indexes into `inputs`.
///
/// Several folders make one recording if they are chunks of one trace (they have the same UUID), or
/// if they are the kernel and user-space domains of one LTTng session, which trace the same threads.
pub fn claim(inputs: &[Input], options: &Options) -> Result<Vec<Vec<usize>>> {
    let mut sets = Vec::<Vec<usize>>::new();
    let mut by_uuid = FxHashMap::default();
    let mut by_session = FxHashMap::default();
    let folders = group(inputs, options)?;
    let is_alone = folders.len() == 1;
    for (folder, members) in folders {
        // A lone folder has nothing to be joined with, so its metadata need not be parsed here.
        let input = match members.metadata {
            Some(index) if !is_alone => Some(&inputs[index]),
            _ => None,
        };
        let uuid = input.and_then(|input| metadata::read(input).ok()?.uuid);
        let session = (input.and_then(Input::container), session_folder(folder));
        let same_trace = uuid.as_ref().and_then(|uuid| by_uuid.get(uuid));
        let set = match same_trace.or(by_session.get(&session)) {
            Some(&set) => set,
            None => {
                sets.push(Vec::new());
                sets.len() - 1
            }
        };
        sets[set].extend(members.metadata);
        sets[set].extend(members.streams);
        sets[set].extend(members.extras);
        if let Some(uuid) = uuid {
            by_uuid.insert(uuid, set);
        }
        by_session.entry(session).or_insert(set);
    }
    Ok(sets)
}

/// The folder of the LTTng session, which keeps its traces in `SESSION/kernel` and under `SESSION/ust`.
fn session_folder(folder: &str) -> &str {
    folder
        .strip_suffix("/kernel")
        .or(folder.strip_suffix("/ust"))
        .or(folder.rsplit_once("/ust/").map(|(session, _)| session))
        .unwrap_or(folder)
}

/// Sorts a set that [`claim`] gave, or a lone stream, into its folders.
pub fn folders(inputs: &[Input], options: &Options) -> Result<Vec<Folder>> {
    let folder = |Members {
                      metadata, streams, ..
                  }| {
        let metadata = options
            .metadata
            .clone()
            .map(Input::unwrapped)
            .transpose()?
            .or(metadata.map(|index| inputs[index].clone()));
        Ok(metadata.map(|metadata| Folder {
            metadata,
            streams: streams
                .into_iter()
                .map(|index| inputs[index].clone())
                .collect(),
        }))
    };
    let folders: Option<Vec<Folder>> = group(inputs, options)?
        .into_values()
        .map(folder)
        .collect::<Result<_>>()?;
    folders.filter(|folders| !folders.is_empty()).ok_or_else(|| {
        let message = "a CTF stream cannot be read without its `metadata` file; put that beside it and open the folder, \
            or name it with --metadata FILE (Zephyr's is subsys/tracing/ctf/tsdl/metadata, in the tree that was built)";
        inputs[0].invalid(Position::Whole, message)
    })
}

/// Finds the metadata file of each folder, and then assigns each other input to a folder.
fn group<'a>(inputs: &'a [Input], options: &Options) -> Result<BTreeMap<&'a str, Members>> {
    let mut folders = BTreeMap::<&str, Members>::new();
    for (index, input) in inputs.iter().enumerate() {
        let is_named = input.file_name() == "metadata";
        let is_candidate =
            is_named || input.file_name().contains("metadata") || input.container().is_none();
        if is_candidate && metadata::is_metadata(&input.head()?, is_named) {
            let members = folders.entry(input.folder()).or_default();
            // A file that is called exactly `metadata` wins over others that only look like metadata.
            if is_named || members.metadata.is_none() {
                members.metadata = Some(index);
            }
        }
    }
    let only_folder = match folders.len() {
        1 => folders.keys().next().copied(),
        _ => None,
    };
    let has_no_metadata = folders.is_empty();
    for (index, input) in inputs.iter().enumerate() {
        if input.name().ends_with(".idx")
            && let Some(parent) = input.folder().strip_suffix("index")
            && let Some(members) = folders.get_mut(parent.trim_end_matches('/'))
        {
            members.extras.push(index);
            continue;
        }
        // Zephyr's tools call their capture `channel0_0`, and write no metadata beside it.
        let is_orphan = options.metadata.is_some()
            || (has_no_metadata && input.file_name().starts_with("channel"));
        let folder = match only_folder {
            _ if folders.contains_key(input.folder()) => input.folder(),
            // Files that were named one by one may lie in another folder than their metadata.
            Some(only_folder) if input.container().is_none() => only_folder,
            _ if is_orphan => input.folder(),
            _ => continue,
        };
        let head = input.head()?;
        let members = folders.get_mut(folder);
        if input.file_name().starts_with('.')
            || head.bytes.is_empty()
            || metadata::is_metadata(&head, input.file_name() == "metadata")
        {
            if let Some(members) = members.filter(|members| members.metadata != Some(index)) {
                members.extras.push(index);
            }
        } else if may_be_stream(&head) {
            folders.entry(folder).or_default().streams.push(index);
        }
    }
    Ok(folders)
}

/// A stream need not start with a magic number, so any file may be one unless it is recognised as
/// something else: another trace format, a program or text.
fn may_be_stream(head: &Head) -> bool {
    let is_text = head
        .text
        .chars()
        .all(|each| each.is_whitespace() || each == '\x1b' || !each.is_control());
    let is_other = || {
        is_text
            || head.bytes.starts_with(b"\x7fELF")
            || FORMATS.iter().any(|format| (format.sniff)(head))
    };
    has_magic(head) || !is_other()
}
