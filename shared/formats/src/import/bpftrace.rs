//! What bpftrace prints. A key of `@[kstack, ustack, comm] = count()` has a frame a line, the leaf
//! first.

use super::scoreboard::{Maps, map_entry};
use super::{Files, Format};
use crate::build::Builder;
use crate::model::{Owner, StackId, StringId, TrackKind};
use crate::source::Head;
use crate::{Position, Result, WarningKind};

pub const FORMAT: Format = Format::new(
    "bpftrace",
    "bpftrace maps, histograms and stacks",
    sniff,
    import,
);

const CUT_ENTRY: &str = "skipped a stack that has no count";

fn sniff(head: &Head) -> bool {
    let opens_stack = |line: &str| opening(line).is_some_and(|(_, keys)| !keys.contains("]:"));
    let mut entry = head.lines().skip_while(|line| !opens_stack(line)).skip(1);
    let has_stack = entry.next().is_some_and(is_frame) && entry.any(|line| closing(line).is_some());
    has_stack || head.lines().any(|line| map_entry(line).is_some())
}

/// An entry of a map whose key is being read. A key that holds a stack spans several lines.
#[derive(Default)]
struct Entry {
    map: String,
    /// Keys that are not stacks, such as `comm`; they become the outermost frames.
    labels: Vec<StringId>,
    /// The function and the module of each frame, the innermost first.
    frames: Vec<(StringId, StringId)>,
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    trace.set_untimed();
    let mut lines = files.first().lines();
    let mut open = None::<Entry>;
    let mut maps = Maps::default();
    while let Some(line) = lines.next_line()? {
        let mut text = line.text;
        if (open.is_none() || map_entry(text).is_some()) && maps.read(text) {
            continue;
        }
        if let Some((map, keys)) = opening(text) {
            if open.is_some() {
                trace.warn(WarningKind::Damaged, line.position, CUT_ENTRY);
            }
            open = Some(Entry {
                map: map.to_owned(),
                ..Entry::default()
            });
            text = keys.trim_start();
        }
        let Some(entry) = &mut open else {
            trace.warn(
                WarningKind::Irregular,
                line.position,
                "skipped a line that is no part of a map, perhaps the script's own output",
            );
            continue;
        };
        let end = closing(text);
        if end.is_none() && is_frame(text) {
            let (function, module) = parse_frame(text.trim());
            entry
                .frames
                .push((trace.string(function), trace.string(module)));
            continue;
        }
        let labels = end
            .map_or(text, |(keys, _)| keys)
            .split(',')
            .map(str::trim)
            .filter(|label| !label.is_empty());
        entry.labels.extend(labels.map(|label| trace.string(label)));
        if let Some((_, count)) = end {
            let labels = entry.labels.iter().map(|&label| (label, StringId::EMPTY));
            let frames = labels.chain(entry.frames.iter().rev().copied());
            let stack = frames.fold(StackId::EMPTY, |caller, (function, module)| {
                trace.frame(caller, function, module)
            });
            let track = trace.track(Owner::Global, TrackKind::Samples, &entry.map);
            trace.sample(track, 0, stack, count);
            trace.count_events(1);
            open = None;
        }
    }
    if open.is_some() {
        trace.warn(WarningKind::Damaged, Position::Whole, CUT_ENTRY);
    }
    lines.report_damage_or_cut(trace.warnings());
    maps.report(trace);
    Ok(())
}

/// Splits the first line of an entry, `@name[keys`, into the map's name and the keys.
fn opening(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix('@')?.split_once('[')
}

/// Splits the last line of an entry, `keys]: count`, into the keys and the count.
fn closing(line: &str) -> Option<(&str, i64)> {
    let (keys, count) = line.rsplit_once("]:")?;
    Some((keys, count.trim().parse().ok().filter(|&count| count >= 0)?))
}

fn is_frame(line: &str) -> bool {
    line.starts_with([' ', '\t']) && !line.trim().is_empty()
}

/// Gives the function and the module of a frame. bpftrace prints `function+12`, or in its perf mode
/// `address function+12 (/path/module)`.
fn parse_frame(text: &str) -> (&str, &str) {
    let is_address =
        |word: &str| word.len() >= 6 && word.bytes().all(|digit| digit.is_ascii_hexdigit());
    let text = text
        .split_once(' ')
        .filter(|(address, _)| is_address(address))
        .map_or(text, |(_, rest)| rest);
    let (text, path) = text
        .strip_suffix(')')
        .and_then(|text| text.rsplit_once(" (/"))
        .unwrap_or((text, ""));
    let offset = text
        .rsplit_once('+')
        .filter(|(_, offset)| offset.parse::<u64>().is_ok());
    (
        offset.map_or(text, |(function, _)| function),
        path.rsplit('/').next().unwrap_or(path),
    )
}

#[cfg(test)]
mod tests {
    use tracewell_testing::{import_bytes, ints, table, warnings};

    #[test]
    fn other_keys_become_roots_and_offsets_are_dropped() {
        let text = "Attaching 1 probe...\n@[\n    read+5\n, \n    40112a main+30 (/bin/app)\n, app]: 2\n\
            @[\n    main+9\n, app]: 5\n@[\n    cut+1\n";
        let trace = import_bytes(text);

        let stacks = table(&trace, "stacks");
        assert_eq!(ints(&stacks, ("name", "read"), ["self_samples"]), [Some(2)]);
        assert_eq!(
            ints(&stacks, ("name", "app"), ["self_samples", "total_samples"]),
            [Some(0), Some(7)]
        );
        assert_eq!(
            ints(&stacks, ("module", "app"), ["total_samples"]),
            [Some(2)]
        );
        assert_eq!(
            warnings(&trace),
            ["input: skipped a stack that has no count"]
        );
    }
}
