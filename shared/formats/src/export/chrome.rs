//! Chrome's Trace Event Format.

use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use super::edges::{Edge, each_edge, each_row, never_ends, piles, timed};
use super::labels::{Ids, Texts};
use super::schedule::{self, Change};
use super::{Exporter, Omissions, omissions};
use crate::model::{Actor, Flags, Number, Owner, StackId, TaskId, Trace, TrackKind};
use crate::sorting::Sorting;
use crate::table::printable;
use crate::time::format_seconds;
use crate::{Error, Result};

pub const EXPORTER: Exporter = Exporter {
    name: "chrome",
    about: "Chrome trace JSON",
    extensions: &[".json"],
    write: |trace, out, _| write(trace, out),
};

const ON_THREADS: [TrackKind; 2] = [TrackKind::Slices, TrackKind::Syscalls];

fn write(trace: &Trace, out: &mut dyn Write) -> Result<Omissions> {
    use TrackKind::{AsyncSlices, Counter, Cpu, FlowsOut, Instants, Samples, Slices, Syscalls};
    let catalog = trace.catalog();
    let ids = Ids::new(catalog, 0);
    let texts = Texts::new(trace);
    let mut json = Json {
        trace,
        out,
        ids,
        texts,
        line: Vec::new(),
        is_first: true,
        last_id: 0,
    };
    json.raw("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[")?;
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
    let carried = [
        Slices,
        AsyncSlices,
        Syscalls,
        Instants,
        Counter,
        FlowsOut,
        Samples,
        Cpu,
    ];
    let remarks = [json.ids.omission(), schedule::omission(catalog)]
        .into_iter()
        .flatten();
    Ok(omissions::unless_timed(catalog, &carried)
        .into_iter()
        .chain(remarks)
        .collect())
}

struct Json<'a> {
    trace: &'a Trace,
    out: &'a mut dyn Write,
    ids: Ids,
    texts: Texts<'a>,
    /// The object being written.
    line: Vec<u8>,
    is_first: bool,
    /// Of async slices and flows.
    last_id: u64,
}

impl Json<'_> {
    fn metadata(&mut self) -> Result<()> {
        let catalog = self.trace.catalog();
        let mut described = Vec::new();
        for (owner, _, name) in &self.ids.processes {
            let process = catalog
                .process_of(*owner)
                .and_then(|process| catalog.process(process));
            described.push((
                *owner,
                "process",
                name.clone(),
                process.and_then(|process| process.sort_index),
            ));
        }
        let tasks = (0..).map(TaskId).zip(&catalog.tasks);
        described.extend(tasks.map(|(id, task)| {
            (
                Owner::Task(id),
                "thread",
                task.name.clone(),
                task.sort_index,
            )
        }));
        for (owner, kind, name, sort_index) in described {
            let values = [
                ("name", name.map(serde_json::Value::from)),
                ("sort_index", sort_index.map(Into::into)),
            ];
            for (key, value) in values
                .into_iter()
                .filter_map(|(key, value)| Some((key, value?)))
            {
                self.start("M", &format!("{kind}_{key}"), owner)
                    .member("args", &serde_json::json!({ key: value }))
                    .end()?;
            }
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
                let end_ns = if never_ends(edge.track, &edge.row) {
                    None
                } else {
                    Some(edge.row.end_ns())
                };
                while open_until
                    .pop_if(|until_ns| *until_ns <= edge.ts_ns)
                    .is_some()
                {}
                if open_until
                    .last()
                    .is_none_or(|&until_ns| end_ns.unwrap_or(i64::MAX) <= until_ns)
                {
                    open_until.push(end_ns.unwrap_or(i64::MAX));
                    self.start_row(if end_ns.is_some() { "X" } else { "B" }, edge, edge.ts_ns)?;
                    end_ns.map(|_| self.time("dur", edge.row.dur_ns));
                    return self.end_with_args(edge);
                }
                self.last_id += 1;
                self.async_half("b", edge, edge.ts_ns, self.last_id)?;
                end_ns.map_or(Ok(()), |end_ns| {
                    self.async_half("e", edge, end_ns, self.last_id)
                })
            })?;
        }
        Ok(())
    }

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
            self.end_with_args(edge)
        } else {
            self.end()
        }
    }

    fn instants(&mut self) -> Result<()> {
        for (id, track) in timed(self.trace.catalog(), &[TrackKind::Instants]) {
            let scope = match track.owner {
                Owner::Task(_) => "t",
                Owner::Global => "g",
                Owner::Process(_) | Owner::Cpu(_) => "p",
            };
            each_row(self.trace, [(id, track)], |edge| {
                self.start_row("i", edge, edge.ts_ns)?
                    .member("s", scope)
                    .end_with_args(edge)
            })?;
        }
        Ok(())
    }

    /// A counter belongs to a process, so a second of one name gets an id.
    fn counters(&mut self) -> Result<()> {
        let mut named = FxHashSet::default();
        for (id, track) in timed(self.trace.catalog(), &[TrackKind::Counter]) {
            let is_repeat = !named.insert((self.ids.pid(track.owner), &track.name));
            let tag = is_repeat.then(|| format!("{}.{}", self.ids.tid(track.owner), id.0));
            each_row(self.trace, [(id, track)], |edge| {
                self.start("C", &track.name, track.owner)
                    .time("ts", edge.ts_ns);
                tag.as_ref().map(|tag| self.member("id", tag));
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
                    .end()?;
                self.start("f", &name, Owner::Task(row.as_flow().other_task()))
                    .member("cat", "flow")
                    .member("id", &id);
                if !row.has(Flags::BINDS_TO_NEXT) {
                    self.member("bp", "e");
                }
                self.time("ts", row.as_flow().other_ns()).end()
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
                (0..edge.row.as_sample().samples()).try_for_each(|_| {
                    self.open()
                        .member("name", &track.name)
                        .ids_of(track.owner)
                        .time("ts", edge.ts_ns);
                    self.member("sf", &edge.row.as_sample().stack().0)
                        .member("weight", &1)
                        .end()
                })
            })?;
        }
        self.raw("\n],\"stackFrames\":{")?;
        let mut frames: Vec<_> = frames.into_iter().collect();
        frames.order_by_key(|&(stack, _)| stack);
        for (stack, frame) in frames {
            let function = self.texts.get(frame.function)?;
            let module = self.texts.get(frame.module)?;
            self.open().line.pop();
            self.value(&stack.0.to_string()).line.extend(b":{");
            self.member(
                "name",
                if stack == StackId::EMPTY {
                    "[unknown]"
                } else {
                    &function
                },
            )
            .member("category", &*module);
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
        self.raw(",\"systemTraceEvents\":\"# tracer: nop\\n")?;
        let mut text = Vec::new();
        let ids = &self.ids;
        let identify = |actor: Actor| {
            let (tid, name) = schedule::identify(actor, ids, catalog);
            (tid, printable(name))
        };
        schedule::each_change(self.trace, |ts_ns, cpu, change| {
            let (Change::Switch { prev: current, .. } | Change::Wakeup { waker: current, .. }) =
                change;
            let (tid, name) = identify(current);
            let seconds = format_seconds(ts_ns);
            let pid = current
                .task()
                .map_or(tid, |task| ids.pid(Owner::Task(task)));
            let mut print = || -> io::Result<()> {
                text.clear();
                write!(
                    text,
                    "{name:>16}-{tid} ({pid:5}) [{cpu:03}] d..2 {seconds}: "
                )?;
                match change {
                    Change::Switch { leaving, next, .. } => {
                        let state = schedule::linux_state(leaving).0;
                        let (next_tid, next_name) = identify(next);
                        write!(
                            text,
                            "sched_switch: prev_comm={name} prev_pid={tid} prev_prio=120 prev_state={state} "
                        )?;
                        writeln!(
                            text,
                            "==> next_comm={next_name} next_pid={next_tid} next_prio=120"
                        )?;
                    }
                    Change::Wakeup { task, .. } => {
                        let (tid, name) = identify(Actor::Task(task));
                        writeln!(
                            text,
                            "sched_waking: comm={name} pid={tid} prio=120 target_cpu={cpu:03}"
                        )?;
                    }
                }
                self.line.clear();
                serde_json::to_writer(&mut self.line, &String::from_utf8_lossy(&text))?;
                self.out.write_all(&self.line[1..self.line.len() - 1])
            };
            print().map_err(Error::Write)
        })?;
        self.raw("\"")
    }

    /// Text between lists, after which the next object is a first again.
    fn raw(&mut self, text: &str) -> Result<()> {
        self.is_first = true;
        self.out.write_all(text.as_bytes()).map_err(Error::Write)
    }

    fn open(&mut self) -> &mut Self {
        self.line.clear();
        self.line.extend(if std::mem::take(&mut self.is_first) {
            &b"\n{"[..]
        } else {
            b",\n{"
        });
        self
    }

    fn start(&mut self, phase: &str, name: &str, owner: Owner) -> &mut Self {
        self.open()
            .member("ph", phase)
            .member("name", name)
            .ids_of(owner)
    }

    fn start_row(&mut self, phase: &str, edge: &Edge<'_>, ts_ns: i64) -> Result<&mut Self> {
        let (name, category) = self.texts.label(edge.track, &edge.row)?;
        Ok(self
            .start(phase, &name, edge.track.owner)
            .member("cat", &*category)
            .time("ts", ts_ns))
    }

    fn ids_of(&mut self, owner: Owner) -> &mut Self {
        let pid = self.ids.pid(owner);
        let tid = self.ids.tid(owner);
        self.member("pid", &pid).member("tid", &tid)
    }

    /// Microseconds with three decimals, so that no float is involved.
    fn time(&mut self, key: &str, ns: i64) -> &mut Self {
        let sign = if ns < 0 { "-" } else { "" };
        let fraction = ns.unsigned_abs() % 1000;
        self.key(key).line.extend(sign.as_bytes());
        self.value(&(ns.unsigned_abs() / 1000));
        if fraction != 0 {
            self.line.push(b'.');
            self.line
                .extend([100, 10, 1].map(|place| b'0' + (fraction / place % 10) as u8));
        }
        self
    }

    fn key(&mut self, key: &str) -> &mut Self {
        if self.line.last() != Some(&b'{') {
            self.line.push(b',');
        }
        self.value(key).line.push(b':');
        self
    }

    fn value(&mut self, value: &(impl serde::Serialize + ?Sized)) -> &mut Self {
        // Writing text or a number to memory cannot fail.
        _ = serde_json::to_writer(&mut self.line, value);
        self
    }

    fn member(&mut self, key: &str, value: &(impl serde::Serialize + ?Sized)) -> &mut Self {
        self.key(key).value(value)
    }

    fn end_with_args(&mut self, edge: &Edge<'_>) -> Result<()> {
        let line = &mut self.line;
        let mut separator = &b",\"args\":{"[..];
        let mut cname = None;
        self.texts
            .each_arg(edge.track, &edge.row, edge.args, &mut |key, value| {
                if let ("cname", crate::event::Value::Text(text)) = (key, &value) {
                    cname = Some(text.to_string());
                    return;
                }
                line.extend(std::mem::replace(&mut separator, b","));
                _ = serde_json::to_writer(&mut *line, key);
                line.push(b':');
                _ = serde_json::to_writer(&mut *line, &value);
            })?;
        line.extend((separator == b",").then_some(b'}'));
        if let Some(cname) = cname {
            self.member("cname", &cname);
        }
        self.end()
    }

    fn end(&mut self) -> Result<()> {
        self.line.push(b'}');
        self.out.write_all(&self.line).map_err(Error::Write)
    }
}
