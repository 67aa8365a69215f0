//! Reads the lines of a log: `START END MTIME OUTPUT HASH`, with tabs between. `START` and `END` are milliseconds since
//! the build began. Version 4 has the command in place of its hash.

use rustc_hash::FxHashMap;

use crate::build::Builder;
use crate::model::StringId;
use crate::source::Input;
use crate::time::{MILLIS, Span, parse_decimal};
use crate::{Result, WarningKind};

pub const SIGNATURE: &str = "# ninja log v";
pub const SECOND_NS: i64 = 1_000_000_000;
/// Ninja keeps its milliseconds in an `int`.
const MAX_STEP_END_NS: i64 = i32::MAX as i64 * 1_000_000;
/// On Windows, Ninja counts from this many seconds after 1970.
const WINDOWS_EPOCH_S: i64 = 978_296_800;

pub struct Log {
    /// From version 6 on, most mtimes are when the step began. Before, they are when it wrote its output.
    pub has_start_mtimes: bool,
    /// True if Ninja or the file system kept mtimes only to the second.
    pub has_whole_seconds: bool,
    /// In the order of the file.
    pub steps: Vec<Step>,
}

/// One run of one command.
pub struct Step {
    pub start_ns: i64,
    pub end_ns: i64,
    /// Nanoseconds since 1970. `None` if the step made no file, left it as an earlier step had, or `may_be_restated`.
    pub mtime_ns: Option<i64>,
    pub outputs: Vec<StringId>,
    /// The index of the last step before this one that made one of its outputs. It must be of an earlier build.
    pub repeats: Option<usize>,
    /// True if the step regenerated `build.ninja`, and its line may have been rewritten since. Whenever CMake, Meson or
    /// GN is run by hand, it calls `ninja -t restat`, which gives that line a new mtime and leaves its old times.
    pub may_be_restated: bool,
}

impl Step {
    pub fn dur_ns(&self) -> i64 {
        self.end_ns - self.start_ns
    }
}

struct Entry<'a> {
    start_ns: i64,
    end_ns: i64,
    mtime_ns: Option<i64>,
    output: &'a str,
    command: &'a str,
}

pub fn read(input: &Input, trace: &mut Builder) -> Result<Log> {
    let mut lines = input.lines();
    let mut version = None;
    let mut steps = Steps::default();
    while let Some(line) = lines.next_line()? {
        let text = line.text.trim();
        if let Some(entry) = parse_line(text) {
            trace.count_events(1);
            steps.add(&entry, trace.string(entry.output));
        } else if let Some(number) = text.strip_prefix(SIGNATURE)
            && let Ok(number) = number.parse::<u32>()
        {
            version.get_or_insert(number);
        } else if !text.is_empty() && (!text.starts_with('#') || text.contains('\t')) {
            let message = "skipped a line that is not a build step";
            trace.warn(WarningKind::Damaged, line.position, message);
        }
    }
    lines.report_damage(trace.warnings());
    let mut mtimes_ns = steps.all.iter().filter_map(|step| step.mtime_ns);
    Ok(Log {
        has_whole_seconds: mtimes_ns.all(|mtime_ns| mtime_ns % SECOND_NS == 0),
        has_start_mtimes: version >= Some(6),
        steps: steps.all,
    })
}

/// Joins lines into steps, since a step with several outputs has a line for each.
#[derive(Default)]
struct Steps {
    all: Vec<Step>,
    /// The last step with each start, end and command.
    by_identity: FxHashMap<u64, usize>,
    /// The last step that made each output, and the mtime that it logged.
    by_output: FxHashMap<StringId, (usize, Option<i64>)>,
    has_repeats: bool,
}

impl Steps {
    fn add(&mut self, entry: &Entry<'_>, output: StringId) {
        let earlier = self.by_output.get(&output).copied();
        let repeats = earlier.map(|(step, _)| step);
        self.has_repeats |= repeats.is_some();

        let identity = Builder::key((entry.start_ns, entry.end_ns, entry.command));
        let index = match self.by_identity.get(&identity) {
            // A step's lines are adjacent, but for the part of the log that was compacted, in which no output repeats.
            Some(&step)
                if repeats != Some(step) && (step + 1 == self.all.len() || !self.has_repeats) =>
            {
                step
            }
            _ => {
                self.all.push(Step {
                    start_ns: entry.start_ns,
                    end_ns: entry.end_ns,
                    mtime_ns: None,
                    outputs: Vec::new(),
                    repeats: None,
                    may_be_restated: false,
                });
                self.all.len() - 1
            }
        };
        self.by_identity.insert(identity, index);
        self.by_output.insert(output, (index, entry.mtime_ns));

        let step = &mut self.all[index];
        step.outputs.push(output);
        step.repeats = step.repeats.max(repeats);
        if earlier.is_none_or(|(_, mtime_ns)| mtime_ns != entry.mtime_ns) {
            step.mtime_ns = step.mtime_ns.max(entry.mtime_ns);
        }
        // `restat` compacts the log, so a line after a repeat is as Ninja appended it.
        step.may_be_restated |= !self.has_repeats && is_manifest(entry.output);
        if step.may_be_restated {
            step.mtime_ns = None;
        }
    }
}

/// True for `build.ninja`, for CMake's `build-Release.ninja`, and for GN's `build.ninja.stamp`.
fn is_manifest(output: &str) -> bool {
    let name = output.strip_suffix(".stamp").unwrap_or(output);
    name.strip_suffix(".ninja")
        .is_some_and(|stem| stem == "build" || stem.starts_with("build-") && !stem.contains('/'))
}

fn parse_line(line: &str) -> Option<Entry<'_>> {
    let mut columns = line.splitn(5, '\t');
    let mut time = || parse_decimal(columns.next()?.as_bytes(), MILLIS);
    let start_ns = time()?;
    let end_ns = time()?;
    let entry = Entry {
        start_ns,
        end_ns,
        mtime_ns: parse_mtime(columns.next()?),
        output: columns.next()?,
        command: columns.next()?,
    };
    (0 <= start_ns && start_ns <= end_ns && end_ns <= MAX_STEP_END_NS).then_some(entry)
}

/// The unit depends on the system and on Ninja's release, and not on the log's version. So the size must tell it.
fn parse_mtime(text: &str) -> Option<i64> {
    let mtime: i64 = text.parse().ok()?;
    let mtime_ns = match mtime {
        // A missing file has 0, and reproducible builds give theirs 1.
        ..100_000_000 => return None,
        // Before Ninja 1.9 it is seconds.
        100_000_000..1_000_000_000 => (mtime + WINDOWS_EPOCH_S) * SECOND_NS,
        1_000_000_000..4_000_000_000 => mtime * SECOND_NS,
        // Since then it is units of 100 ns on Windows, and nanoseconds elsewhere.
        1_000_000_000_000_000..30_000_000_000_000_000 => mtime * 100 + WINDOWS_EPOCH_S * SECOND_NS,
        _ => mtime,
    };
    Span::VALID.contains(mtime_ns).then_some(mtime_ns)
}
