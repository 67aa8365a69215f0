//! Which of the inputs are CTF, and which of those make one recording.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::cursor::PACKET_MAGIC;
use super::discover::Folder;
use super::metadata;
use crate::import::{FORMATS, Options};
use crate::source::{Head, Input};
use crate::{Position, Result};

/// Indexes into the inputs.
#[derive(Default)]
struct Members {
    metadata: Option<usize>,
    streams: Vec<usize>,
    /// They belong to the trace, but need not be read.
    extras: Vec<usize>,
}

pub fn has_magic(head: &Head) -> bool {
    [PACKET_MAGIC.to_le_bytes(), PACKET_MAGIC.to_be_bytes()]
        .iter()
        .any(|magic| head.bytes.starts_with(magic))
}

/// Folders join if they are chunks of one trace, or the domains of one LTTng session, whose threads are the same.
pub fn claim(inputs: &[Input], options: &Options) -> Result<Vec<Vec<usize>>> {
    let mut sets = Vec::<Vec<usize>>::new();
    let mut by_uuid = FxHashMap::default();
    let mut by_session = FxHashMap::default();
    let folders = group(inputs, options)?;
    let is_alone = folders.len() == 1;
    for (
        folder,
        Members {
            metadata,
            streams,
            extras,
        },
    ) in folders
    {
        let input = metadata.map(|index| &inputs[index]).filter(|_| !is_alone);
        let uuid = input.and_then(|input| metadata::read(input).ok()?.uuid);
        let session = (input.and_then(Input::container), session_folder(folder));
        let known = uuid
            .as_ref()
            .and_then(|uuid| by_uuid.get(uuid))
            .or(by_session.get(&session));
        let set = known.copied().unwrap_or(sets.len());
        sets.resize_with(sets.len().max(set + 1), Vec::new);
        sets[set].extend(metadata.into_iter().chain(streams).chain(extras));
        by_uuid.extend(uuid.map(|uuid| (uuid, set)));
        by_session.entry(session).or_insert(set);
    }
    Ok(sets)
}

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

fn group<'a>(inputs: &'a [Input], options: &Options) -> Result<BTreeMap<&'a str, Members>> {
    let mut folders = BTreeMap::<&str, Members>::new();
    for (index, input) in inputs.iter().enumerate() {
        let is_named = input.file_name() == "metadata";
        let is_candidate =
            is_named || input.file_name().contains("metadata") || input.container().is_none();
        if is_candidate && metadata::is_metadata(&input.head()?, is_named) {
            let members = folders.entry(input.folder()).or_default();
            members.metadata = members.metadata.filter(|_| !is_named).or(Some(index));
        }
    }
    let only_folder = folders
        .keys()
        .next()
        .copied()
        .filter(|_| folders.len() == 1);
    let has_no_metadata = folders.is_empty();
    for (index, input) in inputs.iter().enumerate() {
        let indexed = input
            .folder()
            .strip_suffix("index")
            .filter(|_| input.name().ends_with(".idx"));
        if let Some(members) =
            indexed.and_then(|folder| folders.get_mut(folder.trim_end_matches('/')))
        {
            members.extras.push(index);
            continue;
        }
        // Loose files may come from different places, and Zephyr's tools call their capture `channel0_0`.
        let home = Some(input.folder()).filter(|folder| folders.contains_key(folder));
        let home = home.or(only_folder.filter(|_| input.container().is_none()));
        let is_orphan = options.metadata.is_some()
            || (has_no_metadata && input.file_name().starts_with("channel"));
        let Some(folder) = home.or(is_orphan.then(|| input.folder())) else {
            continue;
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

/// A stream need have no magic number, so it is whatever is not something else: another format, a program or a text.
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
