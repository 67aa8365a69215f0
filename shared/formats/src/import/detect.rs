//! Turns files, folders and archives into sources, and finds each source's format from its content.

use std::collections::{HashMap, HashSet};

use super::foreign::Foreign;
use super::unreadable::{why_no_trace, why_skipped, why_unreadable};
use super::{FORMATS, Files, Format, Options};
use crate::sorting::Sorting;
use crate::source::{self, Input};
use crate::{Error, Position, Result, Warnings};

const MAX_ARCHIVE_DEPTH: usize = 3;

pub(super) struct Found<'a> {
    pub sources: Vec<(&'static Format, Files<'a>)>,
    pub warnings: Warnings,
}

pub(super) fn find_sources(inputs: Vec<Input>, options: &Options) -> Result<Found<'_>> {
    let formats = candidates(options)?;
    let mut files = Vec::new();
    for input in inputs {
        unpack(input, options, 0, &mut files)?;
    }
    let mut found = Found {
        sources: Vec::new(),
        warnings: Warnings::default(),
    };
    let mut skipped = Vec::new();
    for pool in pools_without_repeats(files) {
        find_in_pool(pool, &formats, options, &mut found, &mut skipped)?;
    }

    let inputs = found.sources.iter().flat_map(|(_, files)| &files.inputs);
    // A folder or an archive may hold other files too, as long as it holds a trace.
    let with_traces: HashSet<&str> = inputs.filter_map(Input::container).collect();
    for input in &skipped {
        let container = input.container().unwrap_or_default();
        if !with_traces.contains(container) {
            let files = skipped
                .iter()
                .filter(|file| file.container() == Some(container));
            let message = why_no_trace(files)?;
            return Err(Error::invalid(container, Position::Whole, message));
        }
        let (kind, message) = why_skipped(input.file_name(), &input.head()?);
        found
            .warnings
            .add_as(kind, container, Position::Whole, &message);
    }
    // Decompress ahead on a thread, but only for a lone file, since each file would need its own.
    if let [(_, Files { inputs, .. })] = &mut found.sources[..]
        && let [input] = &mut inputs[..]
        && options.extra_threads > 0
    {
        input.expand_ahead();
    }
    if found.sources.is_empty() {
        return Err(Error::Usage("no file to read".to_owned()));
    }
    Ok(found)
}

/// The formats to try: all of them, or only the one that the options name.
fn candidates(options: &Options) -> Result<Vec<&'static Format>> {
    let Some(name) = &options.format else {
        return Ok(FORMATS.iter().collect());
    };
    if let Some(format) = FORMATS.iter().find(|format| format.name == name) {
        return Ok(vec![format]);
    }
    let names: Vec<_> = FORMATS.iter().map(|format| format.name).collect();
    Err(Error::Usage(format!(
        "unknown format {name:?}; the formats are {}",
        names.join(", ")
    )))
}

/// Adds `input` to `files`. If it is an archive, adds the files in it instead.
fn unpack(input: Input, options: &Options, depth: usize, files: &mut Vec<Input>) -> Result<()> {
    // macOS adds these files when it makes an archive or opens a folder.
    if input.container().is_some()
        && (input.file_name().starts_with("._") || input.file_name() == ".DS_Store")
    {
        return Ok(());
    }
    let input = input.unwrapped()?;
    match source::members(&input, &options.scratch)? {
        None => files.push(input),
        Some(_) if depth == MAX_ARCHIVE_DEPTH => {
            return Err(input.invalid(
                Position::Whole,
                "archives nest deeper than the limit of 3; unpack it first",
            ));
        }
        Some(members) if members.is_empty() => {
            return Err(input.invalid(Position::Whole, "the archive holds no files"));
        }
        Some(members) => {
            let container = input.container().unwrap_or(input.name());
            for member in members {
                unpack(member.found_in(container), options, depth + 1, files)?;
            }
        }
    }
    Ok(())
}

/// Divides the files into pools, so that no pool has the same name twice: `a b a` gives `a b` and
/// `a`. A trace that is named twice is read twice, so a format must not group both copies into one
/// source.
fn pools_without_repeats(files: Vec<Input>) -> Vec<Vec<Input>> {
    let mut pools = Vec::<Vec<Input>>::new();
    let mut repeats = HashMap::<String, usize>::new();
    for file in files {
        let seen = repeats.entry(file.name().to_owned()).or_default();
        if *seen == pools.len() {
            pools.push(Vec::new());
        }
        pools[*seen].push(file);
        *seen += 1;
    }
    pools
}

/// Lets the formats that span files claim theirs, and then recognises each file that is left. A
/// file in no known format is an error if the user named it, and goes to `skipped` if it was found
/// in a folder or an archive.
fn find_in_pool<'a>(
    pool: Vec<Input>,
    formats: &[&'static Format],
    options: &'a Options,
    found: &mut Found<'a>,
    skipped: &mut Vec<Input>,
) -> Result<()> {
    let mut unclaimed: Vec<usize> = (0..pool.len()).collect();
    let mut sources = Vec::new();
    for &format in formats {
        let Some(claim) = format.claim else {
            continue;
        };
        let offered: Vec<Input> = unclaimed.iter().map(|&index| pool[index].clone()).collect();
        let mut claimed = HashSet::new();
        for set in claim(&offered, options)?
            .into_iter()
            .filter(|set| !set.is_empty())
        {
            let set: Vec<usize> = set.into_iter().map(|index| unclaimed[index]).collect();
            claimed.extend(set.iter().copied());
            sources.push((format, set));
        }
        unclaimed.retain(|index| !claimed.contains(index));
    }
    for index in unclaimed {
        let input = &pool[index];
        let head = input.head()?;
        let is_forced = options.format.is_some() && input.container().is_none();
        let is_foreign = Foreign::of(&head).is_some();
        match formats
            .iter()
            .find(|format| is_forced || !is_foreign && (format.sniff)(&head))
        {
            Some(&format) => sources.push((format, vec![index])),
            None if input.container().is_some() => skipped.push(input.clone()),
            None => return Err(input.invalid(Position::Whole, why_unreadable(&head))),
        }
    }
    // Restore the order in which the files were named, since the first source sets the clock.
    sources.order_by_key(|(_, set)| set.iter().min().copied());
    for (format, set) in sources {
        let inputs = set.into_iter().map(|index| pool[index].clone()).collect();
        found.sources.push((format, Files { inputs, options }));
    }
    Ok(())
}
