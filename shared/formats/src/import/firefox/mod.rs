//! The Firefox Profiler's two formats, which samply, Python and `perf script report gecko` write too.
//!
//! In both, each thread has tables of samples and markers. A sample refers to a row of a table of
//! stacks, and that to a frame and to its caller's row.
//!
//! | | Gecko | Processed |
//! |---|---|---|
//! | A table is | a list of rows | a list for each column |
//! | A frame is | a text, such as `parse (app.js:12:5)` | a row in a table of functions |
//! | Other processes are | profiles within the profile, each with its own start | among the threads |
//!
//! The layout of each part is found from its members, and not from the version, since other
//! producers than Firefox mix the layouts of several versions.

mod counters;
mod frames;
mod libraries;
mod location;
mod markers;
mod samples;
mod strings;
mod symbols;
mod value;

use rustc_hash::FxHashMap;

use self::frames::{Frames, Naming};
use self::libraries::Libraries;
use self::markers::Markers;
use self::strings::Strings;
use self::symbols::Symbols;
use self::value::Json;
use super::json::{self, Outline};
use super::{Files, Format};
use crate::build::Builder;
use crate::model::{ProcessId, TaskId, clocks};
use crate::source::Head;
use crate::{Position, Result, WarningKind};

pub const FORMAT: Format = Format::new(
    "firefox",
    "Firefox Profiler JSON, Gecko or processed",
    sniff,
    import,
)
.with_sets(symbols::pair_with_profiles);

const NEWEST_GECKO_VERSION: i64 = 36;
const NEWEST_PROCESSED_VERSION: i64 = 70;
/// September 2001. A start before this is not on the wall clock: Python gives the time since boot.
const EARLIEST_DATE_NS: i64 = 1_000_000_000_000_000_000;

fn sniff(head: &Head) -> bool {
    let outline = Outline::of(head);
    // Any one of a profile's members can fill the bytes that are sniffed.
    let has_profile_at = |depth| {
        let has = |member, inner_keys| {
            outline.has_all(depth, &[member]) && outline.has_any(depth + 1, inner_keys)
        };
        has(
            "meta",
            &[
                "preprocessedProfileVersion",
                "stackwalk",
                "processType",
                "markerSchema",
            ],
        ) || has("libs", &["breakpadId", "debugName"])
            || has(
                "threads",
                &["frameTable", "stackTable", "registerTime", "processType"],
            )
            || has("shared", &["stringArray", "frameTable", "stackTable"])
            || has("counters", &["mainThreadIndex", "sample_groups"])
    };
    // The old Performance panel of Firefox's DevTools wraps the profile in a recording.
    has_profile_at(1)
        || outline.has_all(1, &["profile"]) && has_profile_at(2)
        || outline.has_all(1, &["label", "duration", "markers"])
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let input = files.first();
    let document: Json = json::parse(&json::read(input, trace)?, input, "a Firefox profile")?;
    let is_wrapped = !document.get("profile").is_null();
    let profile = document.get("profile").or(&document);
    let meta = profile.get("meta");
    if profile.get("threads").is_null() {
        let message = "it has no threads, so it is cut or not a Firefox profile";
        return Err(input.invalid(Position::Whole, message));
    }
    warn_if_newer(meta, trace);
    if meta.get("sampleUnits").get("time").text() == Some("bytes") {
        // A profile of a file's size has offsets in the place of times.
        trace.set_untimed();
    } else if !is_wrapped {
        link_clocks(meta, trace);
    }

    let mut reader = Reader {
        symbols: Symbols::of(files, trace)?,
        trace,
        processes: FxHashMap::default(),
        start_ns: meta.get("startTime").time_ns(),
        is_wrapped,
        has_running_lines: meta.get("product").text() == Some("Python"),
    };
    reader.profile(profile);
    if reader.symbols.has_unnamed() {
        let note = "Functions that could not be named are shown as a module and an offset. Open the \
                    profile where it was recorded, name a folder that holds its programs with \
                    --symfs, or add the .syms.json that samply can write.";
        trace.source().notes.push(note.to_owned());
    }
    Ok(())
}

fn warn_if_newer(meta: &Json, trace: &mut Builder) {
    let (version, newest) = match meta.get("preprocessedProfileVersion").int() {
        Some(version) => (version, NEWEST_PROCESSED_VERSION),
        None => (meta.get("version").int().unwrap_or(0), NEWEST_GECKO_VERSION),
    };
    if version > newest {
        let message = format!(
            "version {version} of the format is newer than {newest}, the last that Tracewell knows"
        );
        trace.warn(WarningKind::Irregular, Position::Whole, &message);
    }
}

fn link_clocks(meta: &Json, trace: &mut Builder) {
    if let Some(start_ns) = meta.get("startTime").time_ns()
        && start_ns >= EARLIEST_DATE_NS
    {
        trace.link_clock(clocks::REALTIME, start_ns);
    }
    let since_boot = meta.get("startTimeAsClockMonotonicNanosecondsSinceBoot");
    if let Some(start_ns) = since_boot.int() {
        trace.link_clock(clocks::MONOTONIC, start_ns);
    }
}

struct Reader<'a> {
    trace: &'a mut Builder,
    symbols: Symbols,
    /// By the id as it is written. samply tells apart two uses of one id as `12` and `12.1`.
    processes: FxHashMap<String, ProcessId>,
    /// The start of the outermost profile, from which the trace's times count.
    start_ns: Option<i64>,
    is_wrapped: bool,
    /// True if a function's line is the first that was seen running, and not where it begins.
    has_running_lines: bool,
}

impl Reader<'_> {
    /// Reads a profile, and those of other processes within it.
    fn profile(&mut self, profile: &Json) {
        let meta = profile.get("meta");
        let offset_ns = match (meta.get("startTime").time_ns(), self.start_ns) {
            (Some(own_ns), Some(outermost_ns)) => own_ns.saturating_sub(outermost_ns),
            _ => 0,
        };
        let libraries = Libraries::of(profile.get("libs"), self.trace);
        let markers = Markers::new(meta, offset_ns, self.trace);
        let cpu_unit = meta.get("sampleUnits").get("threadCPUDelta").text();
        // Later versions share more and more among the threads: first strings, and then stacks.
        let shared = profile.get("shared");
        let source_files = shared.get("sources").column("filename");
        let mut shared_strings = Strings::of(shared);
        let mut frames = Frames::new(source_files, self.has_running_lines);
        let mut naming = Naming {
            strings: &mut shared_strings,
            libraries: &libraries,
            symbols: &mut self.symbols,
        };
        let shared_stacks = frames.stacks(shared, &mut naming, self.trace);

        let mut first_process = None;
        for thread in profile.get("threads").items() {
            if let Some(text) = thread.text() {
                self.embedded_profile(text);
                continue;
            }
            let task = self.task(thread, &mut first_process);
            let mut own_strings = Strings::of(thread);
            let strings = if own_strings.is_empty() {
                &mut shared_strings
            } else {
                &mut own_strings
            };
            // Until version 41 of the processed format, each thread listed its libraries.
            let own_libraries = Libraries::of(thread.get("libs"), self.trace);
            let libraries = if thread.get("libs").is_null() {
                &libraries
            } else {
                &own_libraries
            };
            let mut naming = Naming {
                strings,
                libraries,
                symbols: &mut self.symbols,
            };
            let own_stacks = frames.stacks(thread, &mut naming, self.trace);
            let stacks = if own_stacks.is_empty() {
                &shared_stacks
            } else {
                &own_stacks
            };
            samples::report(thread, stacks, task, offset_ns, self.trace);
            samples::report_cpu_time(thread, cpu_unit, task, self.trace);
            if self.is_wrapped {
                markers::skip(thread, self.trace);
            } else {
                markers.report(thread, strings, task, self.trace);
            }
        }
        for counter in profile.get("counters").items() {
            let process = self.process(counter.get("pid"), &mut first_process);
            counters::report(counter, process, offset_ns, self.trace);
        }
        for child in profile.get("processes").items() {
            self.profile(child);
        }
    }

    /// Until version 5 of the Gecko format, another process's profile was a string among the threads.
    fn embedded_profile(&mut self, text: &str) {
        match serde_json::from_str(text) {
            Ok(profile) => self.profile(&profile),
            Err(_) => {
                let message = "skipped a process whose profile is not JSON";
                self.trace
                    .warn(WarningKind::Damaged, Position::Whole, message);
            }
        }
    }

    /// The process with this id. What has no id belongs to `first`, the profile's first process.
    fn process(&mut self, pid: &Json, first: &mut Option<ProcessId>) -> ProcessId {
        let Some(text) = id_text(pid) else {
            return *first.get_or_insert_with(|| self.trace.add_process(None));
        };
        let known = self.processes.entry(text);
        let process = *known.or_insert_with(|| self.trace.add_process(id_number(pid)));
        first.get_or_insert(process);
        process
    }

    fn task(&mut self, thread: &Json, first_process: &mut Option<ProcessId>) -> TaskId {
        let process = self.process(thread.get("pid"), first_process);
        if let Some(name) = thread.get("processName").text() {
            self.trace.process_mut(process).name = Some(name.to_owned());
        }
        let tid = id_number(thread.get("tid"));
        let task = self.trace.add_task(tid, Some(process));
        if let Some(name) = thread.get("name").text() {
            self.trace.name_task(task, name);
        }
        task
    }
}

fn id_text(id: &Json) -> Option<String> {
    let text = id.text().map(str::to_owned);
    text.or_else(|| Some(id.int()?.to_string()))
}

/// The number in an id such as `12`, `"12"` or `"12.1"`. An id may also be a mere label.
fn id_number(id: &Json) -> Option<i64> {
    id_text(id)?.split('.').next()?.parse().ok()
}
