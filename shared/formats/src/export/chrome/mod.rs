//! Chrome's Trace Event Format.

mod objects;
mod systrace;

use std::io::Write;

use rustc_hash::{FxHashMap, FxHashSet};

use super::edges::{Edge, each_edge, each_row, never_ends, piles, sample_events, shown, timed};
use super::ids::Ids;
use super::labels::Texts;

use super::{Exporter, Omissions, omissions, schedule};
use crate::annex::{self, COPY, Tag, Tags};
use crate::model::{Flags, Number, Owner, StackId, TaskId, Trace, TrackKind};
use crate::sorting::Sorting;

use crate::{Error, Result};

pub const EXPORTER: Exporter = Exporter {
    name: "chrome",
    about: "Chrome trace JSON",
    extensions: &[".json"],
    write: |trace, out, _| write(trace, out),
};

const ON_THREADS: [TrackKind; 2] = [TrackKind::Slices, TrackKind::Syscalls];

fn write(trace: &Trace, out: &mut dyn Write) -> Result<Omissions> {
    let catalog = trace.catalog();
    let ids = Ids::new(catalog, 0);
    let texts = Texts::new(trace);
    let mut json = Json {
        trace,
        out,
        ids,
        texts,
        tags: Tags::new(trace),
        line: Vec::new(),
        is_first: true,
        last_id: 0,
    };
    json.raw("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[")?;
    json.annex()?;
    json.metadata()?;
    json.thread_slices()?;
    json.async_slices()?;
    json.instants()?;
    json.counters()?;
    json.flows()?;
    json.raw("\n]")?;
    json.samples()?;
    json.system_trace()?;
    json.raw("}\n")?;
    Ok(omissions::of_chrome_and_perfetto(catalog, &json.ids))
}

struct Json<'a> {
    trace: &'a Trace,
    out: &'a mut dyn Write,
    ids: Ids,
    texts: Texts<'a>,
    tags: Tags<'a>,
    /// The object being written.
    line: Vec<u8>,
    /// True if no object has been written to the current list yet.
    is_first: bool,
    /// The last id that was given to an async slice or a flow.
    last_id: u64,
}

impl Json<'_> {
    fn annex(&mut self) -> Result<()> {
        annex::each_entry(self.trace, &mut |entry| {
            self.open()
                .member("ph", "M")
                .member("name", annex::JSON_ENTRY)
                .member("pid", &0)
                .key("args")
                .line
                .extend(entry);
            self.end()
        })
    }

    fn metadata(&mut self) -> Result<()> {
        let catalog = self.trace.catalog();
        for (owner, _, name) in self.ids.processes.clone() {
            let process = catalog
                .process_of(owner)
                .and_then(|process| catalog.process(process));
            let sort_index = process.and_then(|process| process.sort_index);
            self.describe(owner, "process", name.as_deref(), sort_index)?;
        }
        for (id, task) in (0..).map(TaskId).zip(&catalog.tasks) {
            self.describe(
                Owner::Task(id),
                "thread",
                task.name.as_deref(),
                task.sort_index,
            )?;
        }
        Ok(())
    }

    /// Writes the metadata events of one process or thread. `kind` says which of the two it is.
    fn describe(
        &mut self,
        owner: Owner,
        kind: &str,
        name: Option<&str>,
        sort_index: Option<i64>,
    ) -> Result<()> {
        if let Some(name) = name {
            self.start("M", &format!("{kind}_name"), owner)
                .member("args", &serde_json::json!({ "name": name }))
                .tag(COPY)
                .end()?;
        }
        if let Some(sort_index) = sort_index {
            self.start("M", &format!("{kind}_sort_index"), owner)
                .member("args", &serde_json::json!({ "sort_index": sort_index }))
                .tag(COPY)
                .end()?;
        }
        Ok(())
    }

    /// Readers drop a complete event that overlaps another of its thread, so such a slice is written as async.
    fn thread_slices(&mut self) -> Result<()> {
        let mut tracks: Vec<_> = timed(self.trace.catalog(), &ON_THREADS).collect();
        tracks.retain(|(_, track)| track.owner.task().is_some());
        tracks.order_by_key(|(_, track)| (track.owner, track.kind == TrackKind::Syscalls));
        for of_thread in tracks.chunk_by(|(_, left), (_, right)| left.owner == right.owner) {
            let mut open_until = Vec::new();
            each_row(self.trace, of_thread.iter().copied(), |edge| {
                self.thread_slice(edge, &mut open_until)
            })?;
        }
        Ok(())
    }

    /// `open_until` has the ends of the slices that are open on the thread, outermost first.
    fn thread_slice(&mut self, edge: &Edge<'_>, open_until: &mut Vec<i64>) -> Result<()> {
        let has_end = !never_ends(edge.track, &edge.row);
        let end_ns = if has_end { edge.row.end_ns() } else { i64::MAX };
        while open_until
            .last()
            .is_some_and(|&until_ns| until_ns <= edge.ts_ns)
        {
            open_until.pop();
        }

        let nests = open_until.last().is_none_or(|&until_ns| end_ns <= until_ns);
        if nests {
            open_until.push(end_ns);
            let tag = self.tags.of(edge)?;
            if has_end {
                self.start_row("X", edge, edge.ts_ns)?
                    .time("dur", edge.row.dur_ns)
                    .tag(Tag { dur_ns: 0, ..tag });
            } else {
                self.start_row("B", edge, edge.ts_ns)?.tag(tag);
            }
            return self.end_with_args(edge);
        }
        self.last_id += 1;
        self.async_half("b", edge, edge.ts_ns, self.last_id)?;
        if has_end {
            self.async_half("e", edge, end_ns, self.last_id)?;
        }
        Ok(())
    }

    /// Async slices with one id must nest, so each pile of a track gets an id of its own.
    fn async_slices(&mut self) -> Result<()> {
        for (id, track) in timed(
            self.trace.catalog(),
            &[TrackKind::Slices, TrackKind::AsyncSlices],
        ) {
            if track.kind == TrackKind::AsyncSlices || track.owner.task().is_none() {
                let piles = piles(track);
                let first_id = self.last_id + 1;
                self.last_id += piles.len() as u64;
                each_edge(self.trace, [(id, track)], |edge| {
                    let id = first_id + u64::from(piles[edge.id.lane.index as usize]);
                    self.async_half(if edge.is_end { "e" } else { "b" }, edge, edge.ts_ns, id)
                })?;
            }
        }
        Ok(())
    }

    fn async_half(&mut self, phase: &str, edge: &Edge<'_>, ts_ns: i64, id: u64) -> Result<()> {
        self.start_row(phase, edge, ts_ns)?
            .key("id2")
            .line
            .extend(b"{\"local\":\"");
        self.line.extend(itoa::Buffer::new().format(id).as_bytes());
        self.line.extend(b"\"}");
        if phase == "b" {
            let tag = self.tags.of(edge)?;
            self.tag(tag).end_with_args(edge)
        } else {
            self.tag(COPY).end()
        }
    }

    fn instants(&mut self) -> Result<()> {
        for (id, track) in shown(self.trace.catalog(), &[TrackKind::Instants]) {
            let scope = match track.owner {
                Owner::Task(_) => "t",
                Owner::Global => "g",
                Owner::Process(_) | Owner::Cpu(_) => "p",
            };
            each_row(self.trace, [(id, track)], |edge| {
                let tag = self.tags.of(edge)?;
                self.start_row("i", edge, edge.ts_ns)?
                    .member("s", scope)
                    .tag(tag)
                    .end_with_args(edge)
            })?;
        }
        Ok(())
    }

    /// In this format a counter belongs to a process. If a process has two of one name, the second gets an id.
    fn counters(&mut self) -> Result<()> {
        let mut named = FxHashSet::default();
        for (id, track) in timed(self.trace.catalog(), &[TrackKind::Counter]) {
            let is_repeat = !named.insert((self.ids.pid(track.owner), &track.name));
            let suffix = is_repeat.then(|| format!("{}.{}", self.ids.tid(track.owner), id.0));
            each_row(self.trace, [(id, track)], |edge| {
                let tag = self.tags.of(edge)?;
                self.start("C", &track.name, track.owner)
                    .time("ts", edge.ts_ns)
                    .tag(tag);
                if let Some(suffix) = &suffix {
                    self.member("id", suffix);
                }
                self.key("args").line.extend(b"{\"value\":");
                match edge.row.as_counter().number() {
                    Number::Int(value) => self.value(&value),
                    Number::Float(value) => self.value(&value),
                };
                self.line.push(b'}');
                self.end()
            })?;
        }
        Ok(())
    }

    fn flows(&mut self) -> Result<()> {
        for track in timed(self.trace.catalog(), &[TrackKind::FlowsOut]) {
            each_row(self.trace, [track], |&Edge { row, track, .. }| {
                self.last_id += 1;
                let name = self.texts.get(row.name_id())?;
                let id = self.last_id;
                self.start("s", &name, track.owner)
                    .member("cat", "flow")
                    .member("id", &id)
                    .time("ts", row.start_ns)
                    .tag(COPY)
                    .end()?;
                self.start("f", &name, Owner::Task(row.as_flow().other_task()))
                    .member("cat", "flow")
                    .member("id", &id);
                if !row.has(Flags::BINDS_TO_NEXT) {
                    self.member("bp", "e");
                }
                self.time("ts", row.as_flow().other_ns()).tag(COPY).end()
            })?;
        }
        Ok(())
    }

    fn samples(&mut self) -> Result<()> {
        let tracks = timed(self.trace.catalog(), &[TrackKind::Samples]);
        let mut frames = FxHashMap::default();
        if tracks.clone().next().is_none() {
            return Ok(());
        }
        self.raw(",\"samples\":[")?;
        for (id, track) in tracks {
            each_row(self.trace, [(id, track)], |edge| {
                let mut stack = edge.row.as_sample().stack();
                while !frames.contains_key(&stack) {
                    stack = frames
                        .entry(stack)
                        .or_insert(self.trace.frame(stack)?)
                        .caller;
                }
                let sample = edge.row.as_sample();
                let samples = sample_events(&edge.row);
                let weight = match sample.weight() {
                    Number::Int(weight) if samples > 0 && weight % samples == 0 => {
                        serde_json::Value::from(weight / samples)
                    }
                    weight => (weight.as_f64() / samples as f64).into(),
                };
                for _ in 0..samples {
                    self.open()
                        .member("name", &track.name)
                        .ids_of(track.owner)
                        .time("ts", edge.ts_ns)
                        .member("sf", &sample.stack().0)
                        .member("weight", &weight)
                        .tag(COPY)
                        .end()?;
                }
                Ok(())
            })?;
        }
        self.raw("\n],\"stackFrames\":{")?;
        let mut frames: Vec<_> = frames.into_iter().collect();
        frames.order_by_key(|&(stack, _)| stack);
        for (stack, frame) in frames {
            let function = self.texts.get(frame.function)?;
            let module = self.texts.get(frame.module)?;
            // These objects are the members of a map, so the key goes before the brace that `open` wrote.
            self.open().line.pop();
            self.value(&stack.0.to_string()).line.extend(b":{");
            let name = if stack == StackId::EMPTY {
                "[unknown]"
            } else {
                &function
            };
            self.member("name", name).member("category", &*module);
            let file = self.texts.get(frame.definition.file)?;
            if !file.is_empty() {
                self.member("file", &*file);
            }
            for (key, number) in [
                ("line", frame.definition.line),
                ("column", frame.definition.column),
            ] {
                if let Some(number) = number {
                    self.member(key, &number);
                }
            }
            if frame.caller != StackId::EMPTY {
                self.member("parent", &frame.caller.0.to_string());
            }
            self.end()?;
        }
        self.raw("\n}")
    }

    /// Scheduling goes into one string of ftrace text, as in Android's systrace.
    fn system_trace(&mut self) -> Result<()> {
        let catalog = self.trace.catalog();
        if !catalog.has(TrackKind::Cpu) {
            return Ok(());
        }
        self.raw(",\"systemTraceEvents\":\"")?;
        self.raw(annex::JSON_SYSTEM_TRACE)?;
        let mut text = Vec::new();
        let mut last_change = None;
        schedule::each_change(self.trace, |ts_ns, cpu, change| {
            text.clear();
            systrace::write_line(&mut text, ts_ns, cpu, &change, &self.ids, catalog)
                .map_err(Error::Write)?;
            last_change = Some((ts_ns, cpu));
            self.piece_of_string(&text)
        })?;
        if let Some((ts_ns, cpu)) = last_change {
            for task in (0..catalog.tasks.len() as u32).map(TaskId) {
                text.clear();
                systrace::write_true_name(&mut text, ts_ns, cpu, task, &self.ids, catalog)
                    .map_err(Error::Write)?;
                self.piece_of_string(&text)?;
            }
        }
        self.raw("\"")
    }

    /// Writes text that is escaped as a JSON string is, but has no quotes.
    fn piece_of_string(&mut self, text: &[u8]) -> Result<()> {
        self.line.clear();
        self.value(&String::from_utf8_lossy(text));
        let escaped = &self.line[1..self.line.len() - 1];
        self.out.write_all(escaped).map_err(Error::Write)
    }
}
