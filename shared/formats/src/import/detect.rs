//! From files, folders and archives to sources, each with its format. The format is found from the content.

use std::collections::{HashMap, HashSet};

use super::{FORMATS, Files, Format, Options};
use crate::sorting::Sorting;
use crate::source::{self, Head, Input};
use crate::{Error, Position, Result, WarningKind, Warnings};

const MAX_ARCHIVE_DEPTH: usize = 3;
const MAX_BANNER_LINES: usize = 30;
const ELF_MAGIC: &[u8] = b"\x7fELF";

/// Formats that we know by sight but do not read: a magic number, a name, and the way out.
const FOREIGN: &[(&[u8], &str, &str)] = &[
    (b"BZh", "bzip2 data", "expand it with `bunzip2`"),
    (b"\x04\x22\x4d\x18", "LZ4 data", "expand it with `lz4 -d`"),
    (
        b"7z\xbc\xaf\x27\x1c",
        "a 7z archive",
        "unpack it with `7z x`",
    ),
    (
        b"Ftrace!",
        "uftrace data",
        "convert it with `uftrace dump --chrome > trace.json`",
    ),
    (
        b"SIMPLEPERF",
        "a simpleperf report",
        "open the perf.data that it was made from",
    ),
    (
        b"FLR\0",
        "a Java Flight Recorder file",
        "convert it with async-profiler's `jfrconv -o collapsed`",
    ),
    (
        b"tracy",
        "a Tracy capture",
        "open it in Tracy, or export it with `tracy-csvexport`",
    ),
    (
        b"tlZ\x04",
        "a Tracy capture",
        "open it in Tracy, or export it with `tracy-csvexport`",
    ),
    (
        b"tZst",
        "a Tracy capture",
        "open it in Tracy, or export it with `tracy-csvexport`",
    ),
    (
        b"go 1.",
        "a Go execution trace",
        "convert it with `go tool trace -pprof=sched FILE > sched.pprof`",
    ),
    (
        b"Nettrace",
        "a .NET trace",
        "convert it with `dotnet-trace convert --format Chromium`",
    ),
    (
        b"\x10\x00\x04FxT",
        "a Fuchsia trace",
        "convert it with Perfetto's `traceconv json`",
    ),
    (
        ELF_MAGIC,
        "a program, not a trace",
        "record it with `agent record -- PROGRAM`",
    ),
];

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
    let fruitful: HashSet<&str> = inputs.filter_map(Input::container).collect();
    for input in &skipped {
        let container = input.container().unwrap_or_default();
        if !fruitful.contains(container) {
            return Err(Error::invalid(
                container,
                Position::Whole,
                "holds no trace in a format that Tracewell reads",
            ));
        }
        found.warnings.add_as(
            kind_of_skipped(&input.head()?),
            container,
            Position::Whole,
            &format!("skipped {}, which is not a trace", input.file_name()),
        );
    }
    // A set of files would take a thread for each.
    if let [(_, Files { inputs, .. })] = &mut found.sources[..]
        && let [input] = &mut inputs[..]
        && options.extra_threads > 0
    {
        input.expand_ahead();
    }
    if found.sources.is_empty() {
        Err(Error::Usage("no file to read".to_owned()))
    } else {
        Ok(found)
    }
}

/// A folder often holds notes and programs beside its traces, and those can be ignored. An empty file
/// may be a trace that was never written, and one in a foreign format is a trace that we cannot read.
fn kind_of_skipped(head: &Head) -> WarningKind {
    let is_foreign = FOREIGN
        .iter()
        .any(|(magic, ..)| head.bytes.starts_with(magic));
    if head.bytes.is_empty() {
        WarningKind::Damaged
    } else if is_foreign && !head.bytes.starts_with(ELF_MAGIC) {
        WarningKind::Unsupported
    } else {
        WarningKind::Irregular
    }
}

fn candidates(options: &Options) -> Result<Vec<&'static Format>> {
    let formats: Vec<_> = FORMATS
        .iter()
        .filter(|format| {
            options
                .format
                .as_ref()
                .is_none_or(|name| name == format.name)
        })
        .collect();
    if formats.is_empty() {
        let names: Vec<_> = FORMATS.iter().map(|format| format.name).collect();
        let name = options.format.as_deref().unwrap_or_default();
        return Err(Error::Usage(format!(
            "unknown format {name:?}; the formats are {}",
            names.join(", ")
        )));
    }
    Ok(formats)
}

fn unpack(input: Input, options: &Options, depth: usize, files: &mut Vec<Input>) -> Result<()> {
    // What macOS adds when it makes an archive or opens a folder.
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
            for member in members {
                unpack(
                    member.found_in(input.container().unwrap_or(input.name())),
                    options,
                    depth + 1,
                    files,
                )?;
            }
        }
    }
    Ok(())
}

/// A trace that is named twice counts twice, so its files must not meet in one set.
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

fn find_in_pool<'a>(
    pool: Vec<Input>,
    formats: &[&'static Format],
    options: &'a Options,
    found: &mut Found<'a>,
    skipped: &mut Vec<Input>,
) -> Result<()> {
    let mut unclaimed: Vec<usize> = (0..pool.len()).collect();
    let mut sources = Vec::new();
    for (format, claim) in formats
        .iter()
        .filter_map(|&format| Some((format, format.claim?)))
    {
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
        let head = pool[index].head()?;
        let is_forced = options.format.is_some() && input.container().is_none();
        match formats
            .iter()
            .find(|format| is_forced || (format.sniff)(&head))
        {
            Some(format) => sources.push((format, vec![index])),
            None if input.container().is_some() => skipped.push(input.clone()),
            None => return Err(input.invalid(Position::Whole, why_unreadable(&head))),
        }
    }
    // The first source named sets the clock.
    sources.order_by_key(|(_, set)| set.iter().min().copied());
    let files = |set: Vec<usize>| Files {
        inputs: set.into_iter().map(|index| pool[index].clone()).collect(),
        options,
    };
    found.sources.extend(
        sources
            .into_iter()
            .map(|(format, set)| (format, files(set))),
    );
    Ok(())
}

fn why_unreadable(head: &Head) -> String {
    if let Some((_, name, remedy)) = FOREIGN
        .iter()
        .find(|(magic, ..)| head.bytes.starts_with(magic))
    {
        return format!("this is {name}; {remedy}");
    }
    match head.lines().next() {
        None => "the file is empty".to_owned(),
        Some(_) if head.text.contains('\0') => {
            "binary data in no format that Tracewell reads; if it is a CTF stream, \
            as Zephyr and barectf write, add its `metadata` file, or name that with --metadata"
                .to_owned()
        }
        Some(line) if line.trim_end().contains('\r') => source::CR_ALONE.to_owned(),
        Some(_) if head.is_coloured_json() => {
            "this JSON has colour codes; print it again without them".to_owned()
        }
        Some(line) => {
            let start: String = line.chars().take(60).collect();
            if let Some((line, name)) = format_below_banner(&head.text) {
                format!(
                    "{name} data begins at line {line}; remove the text above it, which begins {start:?}"
                )
            } else if let Some(name) = format_of(&with_decimal_points(&head.text)) {
                format!("this {name} data has decimal commas; print it again with LC_ALL=C")
            } else {
                format!("not in a format that Tracewell reads; it begins {start:?}")
            }
        }
    }
}

fn format_of(text: &str) -> Option<&'static str> {
    let head = Head {
        bytes: text.into(),
        text: text.to_owned(),
    };
    FORMATS
        .iter()
        .find(|format| (format.sniff)(&head))
        .map(|format| format.name)
}

/// A shell's prompt or a program's greeting is often saved with the output.
fn format_below_banner(text: &str) -> Option<(usize, &'static str)> {
    let rests = text
        .match_indices('\n')
        .take(MAX_BANNER_LINES)
        .map(|(end, _)| &text[end + 1..]);
    let mut filled = (2..)
        .zip(rests)
        .filter(|(_, rest)| !rest.starts_with(['\r', '\n']));
    filled.find_map(|(line, rest)| Some((line, format_of(rest)?)))
}

/// Tools print hundredths, microseconds or nanoseconds.
fn with_decimal_points(text: &str) -> String {
    let point = |(at, character): (usize, char)| {
        let decimals = || {
            text[at + 1..]
                .bytes()
                .take_while(u8::is_ascii_digit)
                .count()
        };
        let is_point = character == ','
            && text[..at].ends_with(char::is_numeric)
            && matches!(decimals(), 2 | 6 | 9);
        if is_point { '.' } else { character }
    };
    text.char_indices().map(point).collect()
}
