//! Stack samples: the `samples` list, `P` events, and V8's profile chunks.
//!
//! They are held back to the end, since the frames and profiles that they refer to may come later
//! in the file.

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::record::{Record, parse_record};
use super::scan::{self, Scanner};
use super::threads::Threads;
use crate::build::{Builder, Sorter};
use crate::import::v8;
use crate::model::{Definition, Number, Owner, ProcessId, StackId, StringId, TrackId, TrackKind};
use crate::source::ScratchSpace;
use crate::time::{MICROS, parse_decimal};
use crate::{Position, Result, WarningKind};

/// This is deeper than any real stack. It stops the walk if frames are each other's parents.
const MAX_DEPTH: usize = 100_000;

pub struct Samples {
    held: Sorter,
    frames: Vec<u8>,
}

struct Profile {
    track: TrackId,
    now_ns: i64,
    nodes: v8::Nodes,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Chunk {
    cpu_profile: ChunkProfile,
    time_deltas: Vec<f64>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct ChunkProfile {
    nodes: Vec<v8::Node>,
    samples: Vec<u64>,
}

struct Reporter<'a> {
    trace: &'a mut Builder,
    threads: &'a mut Threads,
    frames: FxHashMap<&'a [u8], &'a [u8]>,
    stacks: FxHashMap<&'a [u8], StackId>,
    profiles: FxHashMap<(ProcessId, Vec<u8>), Profile>,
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

    /// Holds an entry of the `samples` list. These sort after all events, in the order of the file.
    pub fn add_listed(&mut self, sample: &[u8]) {
        self.held.push(i64::MAX, sample);
    }

    pub fn report(self, threads: &mut Threads, trace: &mut Builder) -> Result<()> {
        let mut reporter = Reporter {
            trace,
            threads,
            frames: scan::members(&self.frames).collect(),
            stacks: FxHashMap::default(),
            profiles: FxHashMap::default(),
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
        if name.starts_with("Profile")
            && let Some(data) = scan::member(record.args.of(event), "data")
        {
            return self.profile(record, event, data, name == "Profile");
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

    /// Reads the start of a V8 profile, or a chunk of its samples. The samples belong to the thread
    /// that started the profile, although another thread writes the chunks.
    fn profile(
        &mut self,
        record: &Record,
        event: &[u8],
        data: &[u8],
        is_start: bool,
    ) -> Option<()> {
        let id = scan::member(event, "id").or(scan::member(event, "id2"))?;
        let key = (self.threads.process(record, event, self.trace), id.to_vec());
        if is_start {
            let task = self.threads.task(record, event, self.trace);
            let now_ns = scan::member(data, "startTime")
                .and_then(|micros| parse_decimal(micros, MICROS))
                .or(record.ts_ns)?;
            let track = self.trace.task_track(task, TrackKind::Samples);
            self.profiles.insert(
                key,
                Profile {
                    track,
                    now_ns,
                    nodes: v8::Nodes::default(),
                },
            );
            return Some(());
        }
        let profile = self.profiles.get_mut(&key)?;
        let chunk = serde_json::from_slice::<Chunk>(data).ok()?;
        profile.nodes.add(chunk.cpu_profile.nodes);
        profile.nodes.report(
            &chunk.cpu_profile.samples,
            &chunk.time_deltas,
            &mut profile.now_ns,
            profile.track,
            self.trace,
        );
        Some(())
    }
}
