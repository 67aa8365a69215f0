//! One process: its strings and names, then the records of all its files, merged by time.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::clock::Clock;
use super::heap::{self, Heap};
use super::record::{self, Kind, Record};
use crate::build::{Builder, FlowPhase, Label};
use crate::event::{Tournament, Value};
use crate::import::tracepoint::{ByteOrder, c_string};
use crate::model::{
    Args, ArgsWriter, Number, Owner, ProcessId, StringId, TaskId, TrackId, TrackKind,
};
use crate::source::Input;
use crate::table::Unit;
use crate::{Position, Result, WarningKind};

pub(super) const NO_TASK: &str = "(outside any task)";
const MAX_TEXT_BYTES: u64 = 1 << 20;
const MAX_FACTS: usize = 1000;

/// Reads the thread id and the name of the cut from `TID[!CUT][-HALF].sea`. In its ring mode the
/// collector alternates between two files, whose `HALF` is 0 and 1.
pub(super) fn thread_and_cut(input: &Input) -> Option<(i64, Option<&str>)> {
    let stem = input.file_name().strip_suffix(".sea")?;
    let stem = stem
        .strip_suffix("-0")
        .or(stem.strip_suffix("-1"))
        .unwrap_or(stem);
    let (tid, cut) = stem
        .split_once('!')
        .map_or((stem, None), |(tid, cut)| (tid, Some(cut)));
    Some((tid.parse().ok()?, cut))
}

/// A task, in SEAPI's sense of a slice, that has begun and not ended.
struct Open {
    domain: StringId,
    id: Option<u64>,
    name: StringId,
    /// They come as records of their own, and are given to the builder with the end.
    args: ArgsWriter,
}

/// A link between two tasks of one domain, by their ids.
struct Relation {
    domain: StringId,
    tail: u64,
    head: u64,
    name: StringId,
}

/// Where a record belongs.
#[derive(Clone, Copy)]
struct Place {
    task: TaskId,
    process: ProcessId,
    domain: StringId,
}

#[derive(Default)]
struct Process {
    /// `None` if the folder's name does not end in one.
    pid: Option<i64>,
    clock: Clock,
    pointer_bytes: usize,
    strings: FxHashMap<u64, StringId>,
    /// File name and size, by base address.
    modules: BTreeMap<u64, (String, u64)>,
    /// By process and thread id, which are negative for the tracks that a program makes up.
    tasks: FxHashMap<(Option<i64>, i64), (TaskId, ProcessId)>,
    processes: FxHashMap<Option<i64>, ProcessId>,
    open: FxHashMap<TaskId, Vec<Open>>,
    overlapped: FxHashMap<(StringId, u64), ArgsWriter>,
    /// The tracks on which a marker lasts until the next.
    phases: Vec<TrackId>,
    /// Where and when each task with an id began, by its domain and that id.
    begun: FxHashMap<(StringId, u64), (TaskId, i64)>,
    relations: Vec<Relation>,
    heap: Heap,
}

/// The records of one thread in one domain.
struct RecordFile<'a> {
    input: &'a Input,
    tid: i64,
    domain: StringId,
    reader: record::Reader,
    /// The record that has been read but not yet reported.
    waiting: Option<Record>,
}

impl RecordFile<'_> {
    /// Reads the next record, and returns its time.
    fn advance(&mut self, trace: &mut Builder) -> Option<i64> {
        match Record::read(&mut self.reader) {
            Ok(record) => self.waiting = record,
            Err(_) => warn_of_damage(
                self.input,
                "cut or damaged; the records before that are loaded",
                trace,
            ),
        }
        Some(self.waiting.as_ref()?.ts_ns)
    }
}

fn warn_of_damage(input: &Input, message: &str, trace: &mut Builder) {
    trace
        .warnings()
        .add_as(WarningKind::Damaged, input.name(), Position::Whole, message);
}

/// Reads the files of the process whose folder is `NAME-PID`.
pub(super) fn import(
    folder: &str,
    inputs: &[&Input],
    clock: Clock,
    trace: &mut Builder,
) -> Result<()> {
    let pid = folder
        .rsplit_once('-')
        .and_then(|(_, pid)| pid.parse().ok());
    let mut process = Process {
        pid,
        clock,
        pointer_bytes: 8,
        ..Process::default()
    };
    for input in inputs {
        let is_binary = [".sea", ".mem", ".jit"]
            .iter()
            .any(|ending| input.name().ends_with(ending));
        if is_binary {
            continue;
        }
        let bytes = input.read_all(MAX_TEXT_BYTES)?;
        if process
            .describe(input.file_name(), &c_string(&bytes), trace)
            .is_none()
        {
            warn_of_damage(
                input,
                "skipped, since its name or content is not the collector's",
                trace,
            );
        }
    }
    process.report_records(inputs, trace)?;
    process.report_relations(trace);
    for input in inputs {
        if input.file_name() == "stat.mem" {
            process.report_heap_totals(input, trace);
        }
    }
    Ok(())
}

impl Process {
    /// Reports the records of all the `.sea` files, in time order.
    fn report_records(&mut self, inputs: &[&Input], trace: &mut Builder) -> Result<()> {
        let mut files = Vec::new();
        for &input in inputs.iter().filter(|input| input.name().ends_with(".sea")) {
            let (tid, _) = thread_and_cut(input)
                .ok_or_else(|| input.invalid(Position::Whole, "its name is not a thread's id"))?;
            let domain = trace.string(input.folder().rsplit('/').next().unwrap_or_default());
            files.push(RecordFile {
                input,
                tid,
                domain,
                reader: record::reader(input),
                waiting: None,
            });
        }
        let mut order = Tournament::new(files.len());
        for (index, file) in files.iter_mut().enumerate() {
            order.set(index, file.advance(trace));
        }
        while let Some(index) = order.earliest() {
            let file = &mut files[index];
            if let Some(record) = file.waiting.take() {
                let pid = record.virtual_pid.or(self.pid);
                let tid = record.virtual_tid.unwrap_or(file.tid);
                let (task, process) = self.task(pid, tid, trace);
                let place = Place {
                    task,
                    process,
                    domain: file.domain,
                };
                self.report(&record, place, trace);
            }
            order.set(index, file.advance(trace));
        }
        Ok(())
    }

    fn report_heap_totals(&self, input: &Input, trace: &mut Builder) {
        let name_of = |handle| match self.strings.get(&handle) {
            Some(&name) => trace.text(name).to_owned(),
            None => self.place(handle),
        };
        match heap::totals(&mut record::reader(input), self.pointer_bytes, name_of) {
            Ok(table) if table.rows.is_empty() => {}
            Ok(table) => trace.table("memory", table),
            Err(_) => warn_of_damage(input, "skipped, since it is cut or damaged", trace),
        }
    }

    /// A record is named by a string, or else by its function's address, or else by its domain.
    fn name_of(&self, record: &Record, domain: StringId, trace: &mut Builder) -> StringId {
        let Some(handle) = record.name else {
            return match record.function {
                Some(address) => trace.string(&self.place(address)),
                None => domain,
            };
        };
        if let Some(&name) = self.strings.get(&handle) {
            return name;
        }
        trace.warn(
            WarningKind::Damaged,
            Position::Whole,
            "a name is shown as its number, since its .str file is missing",
        );
        trace.string(&handle.to_string())
    }

    /// Reads one of the small text files that name a string, a thread, a process or a module.
    fn describe(&mut self, file_name: &str, text: &str, trace: &mut Builder) -> Option<()> {
        match file_name.rsplit_once('.')? {
            (handle, "str") => {
                self.strings
                    .insert(handle.parse().ok()?, trace.string(text));
            }
            (ids, "tid") => {
                let (pid, tid) = ids.split_once(',')?;
                let pid = pid.parse().ok().filter(|&pid| pid < 0).or(self.pid);
                let (task, _) = self.task(pid, tid.parse().ok()?, trace);
                trace.name_task(task, text);
            }
            (pid, "pid") => {
                let process = self.process(Some(pid.parse().ok()?), trace);
                trace.process_mut(process).name = Some(text.to_owned());
            }
            (base, "mdl") => {
                let (path, size) = text.trim_end().rsplit_once(' ')?;
                self.modules.insert(
                    base.parse().ok()?,
                    (
                        path.rsplit(['/', '\\']).next()?.to_owned(),
                        size.parse().ok()?,
                    ),
                );
            }
            // The `.dct` file is a Python dictionary, such as `{'bits': 64}`.
            _ => {
                let (_, bits) = text.split_once("bits")?;
                if bits
                    .trim_start_matches(['\'', '"', ':', ' '])
                    .starts_with("32")
                {
                    self.pointer_bytes = 4;
                }
            }
        }
        Some(())
    }

    fn process(&mut self, pid: Option<i64>, trace: &mut Builder) -> ProcessId {
        *self.processes.entry(pid).or_insert_with(|| match pid {
            Some(pid @ 1..) => trace.process(pid),
            _ => trace.add_process(pid),
        })
    }

    fn task(&mut self, pid: Option<i64>, tid: i64, trace: &mut Builder) -> (TaskId, ProcessId) {
        let process = self.process(pid, trace);
        let is_real = tid > 0 && pid == self.pid;
        *self.tasks.entry((pid, tid)).or_insert_with(|| {
            let task = if is_real {
                trace.task(tid)
            } else {
                trace.add_task(Some(tid), None)
            };
            (task, *trace.task_mut(task).process.get_or_insert(process))
        })
    }

    /// Names an address by its module and its offset there. The collector gives the size of the
    /// main program as 0, so a module of that size has no upper bound.
    fn place(&self, address: u64) -> String {
        match self.modules.range(..=address).next_back() {
            Some((base, (name, size))) if *size == 0 || address - base < *size => {
                format!("{name}+{:#x}", address - base)
            }
            _ => format!("{address:#x}"),
        }
    }

    fn report(&mut self, record: &Record, at: Place, trace: &mut Builder) {
        let ts_ns = self.clock.convert(record.ts_ns);
        let Place { task, domain, .. } = at;
        let name = self.name_of(record, domain, trace);
        let label = Label {
            name,
            category: domain,
        };
        let id = record.id.unwrap_or(0);
        let key = Builder::key((
            at.process,
            domain,
            id,
            matches!(record.kind, Kind::FrameBegin | Kind::FrameEnd),
        ));
        trace.count_events(1);
        if matches!(record.kind, Kind::Begin | Kind::OverlappedBegin) && record.id.is_some() {
            self.begun.insert((domain, id), (task, ts_ns));
        }
        match record.kind {
            Kind::Begin => self.begin(record, at, label, trace),
            Kind::End => {
                let open = self.open.entry(task).or_default();
                let track = domain_track(at, trace);
                let ended = open
                    .iter()
                    .rposition(|open| open.domain == domain)
                    .map(|index| open.remove(index));
                trace.end(
                    track,
                    ts_ns,
                    StringId::EMPTY,
                    ended.as_ref().map_or(Args::NONE, |open| open.args.args()),
                );
            }
            Kind::OverlappedBegin => {
                self.overlapped.insert((domain, id), ArgsWriter::default());
                trace.async_begin(Owner::Task(task), key, ts_ns, label, Args::NONE);
            }
            Kind::FrameBegin => {
                trace.async_begin(Owner::Process(at.process), key, ts_ns, label, Args::NONE);
            }
            Kind::OverlappedEnd | Kind::FrameEnd => {
                let args = match record.kind {
                    Kind::OverlappedEnd => self.overlapped.remove(&(domain, id)),
                    _ => None,
                };
                trace.async_end(key, ts_ns, StringId::EMPTY, args.unwrap_or_default().args());
            }
            Kind::Metadata => self.metadata(record, at, name, trace),
            Kind::Marker => self.marker(record, at, label, trace),
            Kind::Counter => self.counter(record, at, name, trace),
            Kind::ObjectNew | Kind::ObjectSnapshot | Kind::ObjectDelete => {
                object(record, at, ts_ns, label, trace);
            }
            Kind::Relation => self.relations.push(Relation {
                domain,
                tail: record.parent.unwrap_or(0),
                head: id,
                name,
            }),
        }
    }

    fn begin(&mut self, record: &Record, at: Place, label: Label, trace: &mut Builder) {
        let track = domain_track(at, trace);
        let ts_ns = self.clock.convert(record.ts_ns);
        let mut args = ArgsWriter::default();
        if let Some(stack) = &record.data {
            let addresses = stack
                .chunks_exact(self.pointer_bytes)
                .filter_map(|address| ByteOrder::Little.unsigned(address));
            args.value(
                "stack",
                &Value::List(
                    addresses
                        .map(|address| self.place(address).into())
                        .collect(),
                ),
            );
        }
        if let Some(dur_ns) = record.value.filter(|&dur_ns| dur_ns != 0.0) {
            let end_ns = self
                .clock
                .convert(record.ts_ns.saturating_add(dur_ns as i64));
            trace.slice(
                track,
                ts_ns,
                end_ns.saturating_sub(ts_ns),
                label,
                args.args(),
            );
            return;
        }
        trace.begin(track, ts_ns, label, args.args());
        args.clear();
        self.open.entry(at.task).or_default().push(Open {
            domain: at.domain,
            id: record.id,
            name: label.name,
            args,
        });
    }

    fn metadata(&mut self, record: &Record, at: Place, key: StringId, trace: &mut Builder) {
        let value = record
            .data
            .as_deref()
            .map(|text| Value::Text(c_string(text)))
            .or(record.value.map(Value::Float));
        let key = trace.text(key).to_owned();
        let value = value.unwrap_or(Value::Null);
        let Some(id) = record.id else {
            if key == "__process__" {
                trace.process_mut(at.process).name = Some(value.to_string());
            } else if trace.source().facts.len() < MAX_FACTS {
                trace.source().facts.push((key, value.to_string()));
            }
            return;
        };
        let mut open = self.open.entry(at.task).or_default().iter_mut().rev();
        let nested = open
            .find(|open| open.domain == at.domain && open.id.unwrap_or(0) == id)
            .map(|open| &mut open.args);
        match nested.or(self.overlapped.get_mut(&(at.domain, id))) {
            Some(args) => {
                args.value(&key, &value);
            }
            None => trace.warn(
                WarningKind::Unpaired,
                Position::Whole,
                "skipped an argument of a task that is not open",
            ),
        }
    }

    fn marker(&mut self, record: &Record, at: Place, label: Label, trace: &mut Builder) {
        let ts_ns = self.clock.convert(record.ts_ns);
        let owner = match record.data.as_deref().unwrap_or_default() {
            b"global" => Owner::Global,
            b"track_group" => Owner::Process(at.process),
            b"task" => {
                let track = trace.track(Owner::Task(at.task), TrackKind::Slices, "markers");
                if self.phases.contains(&track) {
                    trace.end(track, ts_ns, StringId::EMPTY, Args::NONE);
                } else {
                    self.phases.push(track);
                }
                trace.begin(track, ts_ns, label, Args::NONE);
                return;
            }
            _ => Owner::Task(at.task),
        };
        let track = trace.track(owner, TrackKind::Instants, "");
        trace.instant(track, ts_ns, label, Args::NONE);
    }

    fn counter(&mut self, record: &Record, at: Place, name: StringId, trace: &mut Builder) {
        let owner = Owner::Process(at.process);
        let ts_ns = self.clock.convert(record.ts_ns);
        let value = record.value.unwrap_or(f64::NAN);
        let title = trace.text(name).to_owned();
        let track = trace.counter_track(owner, &title, Unit::Number);
        trace.counter(
            track,
            ts_ns,
            if (value as i64) as f64 == value {
                Number::Int(value as i64)
            } else {
                Number::Float(value)
            },
        );
        if trace.text(at.domain) == "Memory" {
            let innermost = self.open.get(&at.task).and_then(|open| open.last());
            let site = innermost.map_or_else(|| trace.string(NO_TASK), |open| open.name);
            self.heap
                .count(owner, ts_ns, name, value as i64, site, trace);
        }
    }

    /// An arrow joins the beginnings of the two tasks, from the earlier.
    fn report_relations(&self, trace: &mut Builder) {
        for (index, relation) in self.relations.iter().enumerate() {
            let begun = |id| self.begun.get(&(relation.domain, id));
            let (Some(&tail), Some(&head)) = (begun(relation.tail), begun(relation.head)) else {
                trace.warn(
                    WarningKind::Unpaired,
                    Position::Whole,
                    "skipped a relation to a task that is not in the recording",
                );
                continue;
            };
            let key = Builder::key((tail.0, index));
            let (from, to) = if tail.1 <= head.1 {
                (tail, head)
            } else {
                (head, tail)
            };
            trace.flow(key, FlowPhase::Start, from.0, from.1, relation.name);
            trace.flow(key, FlowPhase::End, to.0, to.1, relation.name);
        }
    }
}

/// Tasks nest within a domain, not across domains.
fn domain_track(at: Place, trace: &mut Builder) -> TrackId {
    let domain = trace.text(at.domain).to_owned();
    trace.track(Owner::Task(at.task), TrackKind::Slices, &domain)
}

fn object(record: &Record, at: Place, ts_ns: i64, label: Label, trace: &mut Builder) {
    let mut args = ArgsWriter::default();
    let step = match record.kind {
        Kind::ObjectNew => "new",
        Kind::ObjectDelete => "delete",
        _ => "snapshot",
    };
    args.text("object", step)
        .value("id", &record.id.map_or(Value::Null, Value::UInt));
    let state = c_string(record.data.as_deref().unwrap_or_default());
    for (key, value) in state.split(',').filter_map(|pair| pair.split_once('=')) {
        args.text(key, value);
    }
    let track = trace.task_track(at.task, TrackKind::Instants);
    trace.instant(track, ts_ns, label, args.args());
}
