//! strace's text, in a file, on standard error among the program's own output, or in the files of
//! `-ff`.

mod arguments;
mod call_cost;
mod calls;
mod clock;
mod filter;
mod line;
mod log;
mod output;
mod sockets;
mod summary;
#[cfg(test)]
mod tests;
mod threads;

use std::collections::BTreeMap;

use self::calls::Calls;
use self::clock::Timekeeper;
use self::line::{Body, Clock, Ending, Line};
use self::log::Log;
use super::{Files, Format, Options};
use crate::build::Builder;

use crate::Result;
use crate::sorting::Sorting;
use crate::source::{Head, Input};

pub(crate) use arguments::unescape_bytes;

pub const FORMAT: Format =
    Format::new("strace", "strace output, and -ff sets", sniff, import).with_sets(claim);

/// A program may print this much before strace's first line.
const LINES_SNIFFED: usize = 200;

/// The first line that only strace would print.
fn first_line(head: &Head) -> Option<Line<'_>> {
    head.lines()
        .take(LINES_SNIFFED)
        .filter_map(line::parse)
        .find(|line| match line.body {
            Body::Call { rest, .. } | Body::Resumed { rest, .. } => {
                line::ending(rest) != Ending::Broken || line::notice(rest).is_some()
            }
            _ => true,
        })
}

fn sniff(head: &Head) -> bool {
    first_line(head).is_some() || head.lines().take(LINES_SNIFFED).any(summary::is_heading)
}

/// `trace.1234`, which may be compressed, gives `trace` and 1234.
fn stem_and_tid(input: &Input) -> Option<(&str, i64)> {
    let name = [".gz", ".zst", ".xz"]
        .iter()
        .find_map(|suffix| input.name().strip_suffix(suffix));
    let (stem, tid) = name.unwrap_or(input.name()).rsplit_once('.')?;
    Some((stem, tid.parse::<u32>().ok()?.into()))
}

/// Groups the files that `-ff` writes, one for each thread, by the part of their names before the
/// id.
fn claim(inputs: &[Input], _: &Options) -> Result<Vec<Vec<usize>>> {
    #[derive(Default)]
    struct Set {
        indices: Vec<usize>,
        has_log: bool,
    }
    let mut sets = BTreeMap::<&str, Set>::new();
    for (index, input) in inputs.iter().enumerate() {
        let Some((stem, _)) = stem_and_tid(input) else {
            continue;
        };
        let head = input.head()?;
        // A filter can leave a thread's file empty.
        let is_log = first_line(&head).is_some_and(|line| line.tid.is_none());
        if is_log || head.bytes.is_empty() {
            let set = sets.entry(stem).or_default();
            set.indices.push(index);
            set.has_log |= is_log;
        }
    }
    Ok(sets
        .into_values()
        .filter(|set| set.has_log)
        .map(|set| set.indices)
        .collect())
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let is_set = files.inputs.len() > 1;
    let mut inputs: Vec<_> = files
        .inputs
        .iter()
        .map(|input| (stem_and_tid(input).map(|(_, tid)| tid), input))
        .collect();
    inputs.order_by_key(|&(tid, _)| tid);
    let mut first_stamp = None;
    for (_, input) in &inputs {
        if let Some(line) = first_line(&input.head()?) {
            first_stamp = line.stamp;
            break;
        }
    }
    // The gaps of `-r` count from the last line in any file, so in a set they cannot give times.
    let time = Timekeeper::new(first_stamp.filter(|stamp| !is_set || stamp.clock != Clock::Gaps));
    let mut log = Log::new(
        Calls::new(trace, time),
        first_stamp.map(|stamp| stamp.clock),
    );
    log.calls.sockets.is_set = is_set;
    if is_set {
        for tid in inputs.iter().filter_map(|&(tid, _)| tid) {
            log.calls.threads.attach(tid, false, log.calls.trace);
        }
    }
    // Backwards, since a thread that calls `execve` ends the call in the file of its process, whose
    // id is lower.
    for (index, &(tid, input)) in inputs.iter().enumerate().rev() {
        log.calls.time.start_file(index);
        let file_tid = if is_set { tid } else { None };
        log.read(input, file_tid)?;
    }
    log.finish(first_stamp.map(|stamp| stamp.ns), files.first())
}
