//! Stack samples: the `samples` list, `P` events, and V8's profiles, whole or in chunks.
//!
//! They are held back to the end, since the frames and profiles that they refer to may come later
//! in the file.

use rustc_hash::FxHashMap;

use super::record::{Record, parse_record};
use super::scan::{self, Scanner};
use super::threads::Threads;
use crate::build::{Builder, Sorter};
use crate::import::v8;
use crate::model::{Definition, Number, Owner, StackId, StringId, TrackKind};
use crate::source::ScratchSpace;
use crate::time::{MICROS, parse_decimal};
use crate::{Position, Result, WarningKind};

/// This is deeper than any real stack. It stops the walk if frames are each other's parents.
const MAX_DEPTH: usize = 100_000;
/// A profile starts when its `Profile` event is written. If the two times are further apart than
/// this, they are on different clocks.
const MAX_START_DELAY_NS: u64 = 1_000_000_000;

pub struct Samples {
    held: Sorter,
    frames: Vec<u8>,
}

/// True for the event in which DevTools stores a whole profile. Its phase is `I` or `X`.
pub fn holds_whole_profile(record: &Record, event: &[u8]) -> bool {
    scan::unquoted(record.name.of(event)) == b"CpuProfile"
        && scan::member(record.args.of(event), "data")
            .is_some_and(|data| scan::member(data, "cpuProfile").is_some())
}

struct Reporter<'a> {
    trace: &'a mut Builder,
    threads: &'a mut Threads,
    frames: FxHashMap<&'a [u8], &'a [u8]>,
    stacks: FxHashMap<&'a [u8], StackId>,
    chunks: v8::Chunks,
}

impl Samples {
    pub fn new(space: &ScratchSpace) -> Self {
        Self {
            held: Sorter::new(space),
            frames: Vec::new(),
        }
    }

    pub fn set_frames(&mut self, frames: &[u8]) {
        self.frames = frames.to_vec();
    }

    pub fn add(&mut self, ts_ns: i64, event: &[u8]) {
        self.held.push(ts_ns, event);
    }

    /// Holds an entry of the `samples` list, or a whole profile. These sort after all events, in the
    /// order of the file.
    pub fn add_last(&mut self, sample: &[u8]) {
        self.held.push(i64::MAX, sample);
    }

    pub fn report(self, threads: &mut Threads, trace: &mut Builder) -> Result<()> {
        let mut reporter = Reporter {
            trace,
            threads,
            frames: scan::members(&self.frames).collect(),
            stacks: FxHashMap::default(),
            chunks: v8::Chunks::default(),
        };
        let mut held = self.held.finish()?;
        while let Some((_, event)) = held.next_record()? {
            let record = parse_record(&mut Scanner::new(event, 0), event);
            // A `P` event was counted when it was read. An entry of the list has no phase, and was
            // not.
            if record.is_none_or(|record| record.phase == 0) {
                reporter.trace.count_events(1);
            }
            let reported = record.and_then(|record| reporter.report(&record, event));
            if reported.is_none() {
                reporter.trace.warn(
                    WarningKind::Damaged,
                    Position::Whole,
                    "skipped samples whose time, stack or profile is missing",
                );
            }
        }
        reporter.chunks.finish(reporter.trace);
        Ok(())
    }
}

fn number_in(object: &[u8], key: &str) -> Option<Number> {
    let text = scan::text(scan::member(object, key)?);
    let whole = text.parse().ok().map(Number::Int);
    whole.or_else(|| text.parse().ok().map(Number::Float))
}

impl Reporter<'_> {
    fn report(&mut self, record: &Record, event: &[u8]) -> Option<()> {
        let name = scan::text(record.name.of(event));
        let data = scan::member(record.args.of(event), "data");
        match (&*name, data) {
            ("CpuProfile", Some(data)) if holds_whole_profile(record, event) => {
                return self.whole_profile(record, event, data);
            }
            ("Profile" | "CpuProfile", Some(data)) => return self.start(record, event, data),
            ("ProfileChunk" | "CpuProfileChunk", Some(data)) => {
                let key = self.profile_key(record, event)?;
                return self
                    .chunks
                    .add(key, &String::from_utf8_lossy(data), self.trace);
            }
            // The last chunk of a profile may be empty.
            ("ProfileChunk", None) => return Some(()),
            _ => {}
        }
        let stack = match (scan::member(event, "sf"), scan::member(event, "stack")) {
            (Some(frame), _) => self.stack(scan::unquoted(frame))?,
            (None, Some(addresses)) => {
                scan::items(addresses).fold(StackId::EMPTY, |caller, address| {
                    let function = self.trace.string(&scan::text(address));
                    self.trace.frame(caller, function, StringId::EMPTY)
                })
            }
            (None, None) => {
                let function = self.trace.string(&name);
                self.trace.frame(StackId::EMPTY, function, StringId::EMPTY)
            }
        };
        let task = self.threads.task_of_sample(record, event, self.trace);
        let track = self
            .trace
            .track(Owner::Task(task), TrackKind::Samples, &name);
        match number_in(event, "weight") {
            None | Some(Number::Int(1)) => self.trace.sample(track, record.ts_ns?, stack, 1),
            Some(weight) => self
                .trace
                .weighted_sample(track, record.ts_ns?, stack, 1, weight),
        }
        Some(())
    }

    /// The stack that ends in the frame of `stackFrames` that has this id.
    fn stack(&mut self, id: &[u8]) -> Option<StackId> {
        let mut next = Some(id);
        let mut caller = StackId::EMPTY;
        let mut unseen = Vec::new();
        while let Some(id) = next
            && unseen.len() < MAX_DEPTH
        {
            if let Some(&known) = self.stacks.get(id) {
                caller = known;
                break;
            }
            let (&id, &frame) = self.frames.get_key_value(id)?;
            unseen.push((id, frame));
            next = scan::member(frame, "parent")
                .map(scan::unquoted)
                .filter(|parent| self.frames.contains_key(parent));
        }
        if unseen.len() == MAX_DEPTH {
            self.trace.warn(
                WarningKind::Limit,
                Position::Whole,
                "cut a stack that is circular, or reaches the limit of 100,000 frames",
            );
        }
        for (id, frame) in unseen.into_iter().rev() {
            let [function, module, file] = ["name", "category", "file"].map(|key| {
                self.trace
                    .string(&scan::text(scan::member(frame, key).unwrap_or_default()))
            });
            let [line, column] = ["line", "column"]
                .map(|key| number_in(frame, key).map_or(0, |number| number.as_f64() as i64));
            let definition = Definition::new(file, line, column);
            caller = self
                .trace
                .defined_frame(caller, function, module, definition);
            self.stacks.insert(id, caller);
        }
        Some(caller)
    }

    fn profile_key(&mut self, record: &Record, event: &[u8]) -> Option<u64> {
        let id = scan::member(event, "id").or(scan::member(event, "id2"))?;
        let process = self.threads.process(record, event, self.trace);
        Some(Builder::key((process, id)))
    }

    fn start(&mut self, record: &Record, event: &[u8], data: &[u8]) -> Option<()> {
        let key = self.profile_key(record, event)?;
        let task = self.threads.task(record, event, self.trace);
        let ts_ns = record.ts_ns?;
        let start_ns = scan::member(data, "startTime")
            .and_then(|micros| parse_decimal(micros, MICROS))
            .filter(|start_ns| start_ns.abs_diff(ts_ns) <= MAX_START_DELAY_NS)
            .unwrap_or(ts_ns);
        let source = scan::text(scan::member(data, "source").unwrap_or_default());
        self.chunks.start(key, task, &source, start_ns, self.trace);
        Some(())
    }

    fn whole_profile(&mut self, record: &Record, event: &[u8], data: &[u8]) -> Option<()> {
        let profile = v8::Profile::parse(&String::from_utf8_lossy(data)).ok()?;
        let task = self.threads.task(record, event, self.trace);
        if profile.has_only_totals() {
            let message = "a profile has only totals, so its samples are all placed at its start";
            self.trace
                .warn(WarningKind::Estimated, Position::Whole, message);
        }
        // If chunks cover the same time, adding the two would count that time twice.
        let is_repeat = profile
            .span()
            .is_some_and(|span| self.chunks.overlap(task, span));
        let name = if is_repeat { "CpuProfile" } else { "" };
        profile.report(task, name, record.ts_ns?, self.trace);
        Some(())
    }
}
