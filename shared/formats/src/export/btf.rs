//! The Best Trace Format 2.1.3: `TIME,SOURCE,INSTANCE,TYPE,TARGET,INSTANCE,EVENT[,NOTE]`, in time order.

use std::io::Write;

use rustc_hash::{FxHashMap, FxHashSet};

use super::edges::{EVENT_KINDS, Edge, each_edge, shown};
use super::labels::Texts;
use super::schedule::Departures;
use super::{Exporter, Omissions, omissions};
use crate::annex::{self, BtfDetails, COPY, Tags};
use crate::build::Leaving;
use crate::model::{
    Catalog, Number, Owner, RowId, StringId, TaskId, Trace, TrackId, TrackKind, clocks,
};
use crate::table::csv_error;
use crate::{Error, Result};

pub const EXPORTER: Exporter = Exporter {
    name: "btf",
    about: "Best Trace Format",
    extensions: &[".btf"],
    write: |trace, out, _| write(trace, out),
};

fn write(trace: &Trace, out: &mut dyn Write) -> Result<Omissions> {
    use TrackKind::{Counter, Cpu, Instants, Wakeups};
    let catalog = trace.catalog();
    let carried = [EVENT_KINDS.as_slice(), &[Cpu, Wakeups]].concat();
    write_header(catalog, out).map_err(Error::Write)?;
    let entities = entities(catalog);
    let mut events = Events {
        csv: csv::WriterBuilder::new().flexible(true).from_writer(out),
        texts: Texts::new(trace),
        tags: Tags::new(trace),
        departures: Departures::new(trace),
        entities: &entities,
        instances: FxHashMap::default(),
        open: FxHashMap::default(),
        last_cores: FxHashMap::default(),
        signals: FxHashMap::default(),
    };
    annex::each_entry(trace, &mut |entry| events.comment(annex::BTF_ENTRY, entry))?;
    events.name_signals(catalog)?;
    let has_switches = catalog.has(Cpu);
    each_edge(trace, shown(catalog, &carried), |edge| {
        match edge.track.kind {
            Cpu => events.run(edge),
            Wakeups if has_switches => events.wakeup(edge),
            Wakeups => Ok(()),
            Counter => events.counter(edge),
            Instants => events.instant(edge),
            _ => events.slice(edge),
        }
    })?;
    events.csv.flush().map_err(Error::Write)?;
    let mut omissions = omissions::with_annex(catalog, &carried);
    omissions.push(
        "other tools will see no processes or wakers in BTF, and one kind of wait".to_owned(),
    );
    Ok(omissions)
}

fn write_header(catalog: &Catalog, out: &mut dyn Write) -> std::io::Result<()> {
    writeln!(out, "#version 2.1.3\n#creator Tracewell")?;
    if let Some(span) = catalog.span
        && let Some(to_wall_ns) = catalog.offset_to(clocks::REALTIME)
    {
        let seconds = span.start_ns.saturating_add(to_wall_ns) / 1_000_000_000;
        if let Ok(start) = jiff::Timestamp::from_second(seconds) {
            writeln!(out, "#creationDate {start}")?;
        }
    }
    writeln!(out, "#timeScale ns")
}

/// The columns of one line, after its time. The instance of the source is always 0.
#[derive(Default)]
struct Line<'a> {
    source: &'a str,
    /// The type of the target: `T` for a task, `R` for a runnable, `SIG` for a signal, `STI` for a stimulus.
    kind: &'a str,
    target: &'a str,
    instance: u64,
    event: &'a str,
    note: Option<&'a str>,
}

struct Events<'a> {
    csv: csv::Writer<&'a mut dyn Write>,
    texts: Texts<'a>,
    tags: Tags<'a>,
    departures: Departures<'a>,
    entities: &'a FxHashMap<Owner, String>,
    /// How many slices of each name have begun. BTF tells them apart by this number.
    instances: FxHashMap<StringId, u64>,
    /// The instance of each slice that is open.
    open: FxHashMap<RowId, u64>,
    last_cores: FxHashMap<Owner, &'a str>,
    /// The name of each counter's signal.
    signals: FxHashMap<TrackId, String>,
}

impl<'a> Events<'a> {
    fn comment(&mut self, opening: &str, json: &[u8]) -> Result<()> {
        self.csv
            .write_record([opening.as_bytes(), json])
            .map_err(|cause| Error::Write(csv_error(cause)))
    }

    /// BTF knows a signal only by its name. If an owner has two counters of one name, the second gets a number.
    fn name_signals(&mut self, catalog: &Catalog) -> Result<()> {
        let mut taken = FxHashSet::default();
        for (id, track) in shown(catalog, &[TrackKind::Counter]) {
            let source = self.entity(track.owner);
            let mut name = track.name.clone();
            while !taken.insert((source, name.clone())) {
                name = format!("{name}#{}", id.0);
            }
            let signal = serde_json::json!([source, name, id.0.to_string()]);
            self.comment(annex::BTF_SIGNAL, signal.to_string().as_bytes())?;
            self.signals.insert(id, name);
        }
        Ok(())
    }

    /// The note of a runnable or a stimulus: its tag, and its category and arguments if it has any.
    fn note(&mut self, edge: &Edge<'_>) -> Result<String> {
        if edge.is_end {
            return Ok(format!("{}{COPY}", annex::BTF_TAG));
        }
        let mut details = BtfDetails::default();
        if edge.track.kind != TrackKind::Syscalls {
            details.category = self.texts.get(edge.row.as_slice().category())?.to_string();
        }
        self.texts
            .each_arg(edge.track, &edge.row, edge.args, &mut |key, value| {
                details
                    .args
                    .push((key.to_owned(), serde_json::json!(value)));
            })?;
        let mut note = format!("{}{}", annex::BTF_TAG, self.tags.of(edge)?);
        if !details.category.is_empty() || !details.args.is_empty() {
            note = format!("{note} {}", serde_json::json!(details));
        }
        Ok(note)
    }

    fn entity(&self, owner: Owner) -> &'a str {
        self.entities.get(&owner).map_or("Trace", String::as_str)
    }

    fn run(&mut self, edge: &Edge<'_>) -> Result<()> {
        let row = &edge.row;
        let Some(task) = row.as_cpu().actor().task().map(Owner::Task) else {
            return Ok(());
        };
        let core = self.entity(edge.track.owner);
        let event = if !edge.is_end {
            match self.last_cores.insert(task, core) {
                None => "start",
                Some(_) => "resume",
            }
        } else if self.departures.is_cut(row) {
            return Ok(());
        } else {
            match self.departures.after(row)? {
                Leaving::Preempted => "preempt",
                Leaving::Dead => "terminate",
                _ => "wait",
            }
        };
        let line = Line {
            source: core,
            kind: "T",
            target: self.entity(task),
            event,
            ..Line::default()
        };
        self.write(edge.ts_ns, line)
    }

    fn wakeup(&mut self, edge: &Edge<'_>) -> Result<()> {
        let task = edge.track.owner;
        if let Some(id) = task.task()
            && !self.departures.is_followed(id, &edge.row)?
        {
            return Ok(());
        }
        let line = Line {
            source: self.last_cores.get(&task).copied().unwrap_or("Core_0"),
            kind: "T",
            target: self.entity(task),
            event: "release",
            ..Line::default()
        };
        self.write(edge.ts_ns, line)
    }

    fn counter(&mut self, edge: &Edge<'_>) -> Result<()> {
        let value = match edge.row.as_counter().number() {
            Number::Int(value) => value.to_string(),
            Number::Float(value) => format!("{value:?}"),
        };
        let name = self.signals[&edge.id.lane.track].clone();
        let line = Line {
            source: self.entity(edge.track.owner),
            kind: "SIG",
            target: &name,
            event: "write",
            note: Some(&value),
            ..Line::default()
        };
        self.write(edge.ts_ns, line)
    }

    fn instant(&mut self, edge: &Edge<'_>) -> Result<()> {
        let name = self.texts.get(edge.row.name_id())?;
        let note = self.note(edge)?;
        let line = Line {
            source: self.entity(edge.track.owner),
            kind: "STI",
            target: &name,
            event: "trigger",
            note: Some(&note),
            ..Line::default()
        };
        self.write(edge.ts_ns, line)
    }

    /// Slices and system calls become runnables.
    fn slice(&mut self, edge: &Edge<'_>) -> Result<()> {
        let (instance, event) = if edge.is_end {
            (self.open.remove(&edge.id).unwrap_or(0), "terminate")
        } else {
            let count = self.instances.entry(edge.row.name_id()).or_default();
            let instance = *count;
            *count += 1;
            self.open.insert(edge.id, instance);
            (instance, "start")
        };
        let name = self.texts.get(edge.row.name_id())?;
        let note = self.note(edge)?;
        let line = Line {
            source: self.entity(edge.track.owner),
            kind: "R",
            target: &name,
            instance,
            event,
            note: Some(&note),
        };
        self.write(edge.ts_ns, line)
    }

    fn write(&mut self, ts_ns: i64, line: Line<'_>) -> Result<()> {
        let mut time = itoa::Buffer::new();
        let mut instance = itoa::Buffer::new();
        let columns = [
            time.format(ts_ns),
            line.source,
            "0",
            line.kind,
            line.target,
            instance.format(line.instance),
            line.event,
        ];
        self.csv
            .write_record(columns.into_iter().chain(line.note))
            .map_err(|cause| Error::Write(csv_error(cause)))
    }
}

/// Names each thread, process and CPU. BTF knows an entity only by its name, so a thread's name ends in its id, and a
/// name that is taken gets a number.
fn entities(catalog: &Catalog) -> FxHashMap<Owner, String> {
    let tasks = (0..catalog.tasks.len() as u32).map(TaskId).map(Owner::Task);
    let mut names = FxHashMap::default();
    let mut taken = FxHashSet::default();
    for owner in tasks.chain(catalog.tracks.iter().map(|track| track.owner)) {
        let (name, id) = match owner {
            _ if names.contains_key(&owner) => continue,
            Owner::Global => continue,
            Owner::Cpu(cpu) => (format!("Core_{cpu}"), None),
            Owner::Task(task) => (
                catalog
                    .task(task)
                    .and_then(|task| task.name.clone())
                    .unwrap_or_default(),
                catalog.tid_of(owner),
            ),
            Owner::Process(_) => (
                catalog
                    .pid_of(owner)
                    .map_or("Process".to_owned(), |pid| format!("Process_{pid}")),
                None,
            ),
        };
        let id = id.map(|id| format!("[{id}]")).unwrap_or_default();
        let candidates = [format!("{name}{id}"), format!("{name}#{}{id}", names.len())];
        if let Some(unique) = candidates
            .into_iter()
            .find(|candidate| !taken.contains(candidate))
        {
            taken.insert(unique.clone());
            names.insert(owner, unique);
        }
    }
    names
}
