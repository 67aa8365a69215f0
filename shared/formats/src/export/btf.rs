//! The Best Trace Format 2.1.3: `TIME,SOURCE,INSTANCE,TYPE,TARGET,INSTANCE,EVENT[,NOTE]`, in time order.

use std::io::Write;

use rustc_hash::{FxHashMap, FxHashSet};

use super::edges::{each_edge, timed};
use super::labels::Texts;
use super::schedule::Departures;
use super::{Exporter, Omissions, omissions};
use crate::build::Leaving;
use crate::model::{
    Catalog, Flags, Number, Owner, RowId, StringId, TaskId, Trace, TrackKind, clocks,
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
    use TrackKind::{AsyncSlices, Counter, Cpu, Instants, Slices, Syscalls, Wakeups};
    let catalog = trace.catalog();
    let carried = [
        Slices,
        AsyncSlices,
        Syscalls,
        Instants,
        Counter,
        Cpu,
        Wakeups,
    ];
    let start = catalog
        .span
        .zip(catalog.offset_to(clocks::REALTIME))
        .and_then(|(span, to_wall_ns)| {
            jiff::Timestamp::from_second(span.start_ns.saturating_add(to_wall_ns) / 1_000_000_000)
                .ok()
        });
    let date = start
        .map(|start| format!("#creationDate {start}\n"))
        .unwrap_or_default();
    write!(
        out,
        "#version 2.1.3\n#creator Tracewell\n{date}#timeScale ns\n"
    )
    .map_err(Error::Write)?;

    let mut csv = csv::WriterBuilder::new().flexible(true).from_writer(out);
    let mut texts = Texts::new(trace);
    let departures = Departures::new(trace);
    let entities = entities(catalog);
    let entity = |owner| entities.get(&owner).map_or("Trace", String::as_str);
    let mut instances = FxHashMap::<StringId, u64>::default();
    let mut open = FxHashMap::<RowId, u64>::default();
    let mut last_cores = FxHashMap::default();
    let has_switches = catalog.has(Cpu);
    each_edge(trace, timed(catalog, &carried), |edge| {
        let row = &edge.row;
        let source = entity(edge.track.owner);
        let mut line = |source: &str,
                        kind: &str,
                        target: &str,
                        instance: u64,
                        event: &str,
                        note: Option<&str>| {
            let [mut time, mut number] = [itoa::Buffer::new(); 2];
            let columns = [
                time.format(edge.ts_ns),
                source,
                "0",
                kind,
                target,
                number.format(instance),
                event,
            ];
            csv.write_record(columns.into_iter().chain(note))
                .map_err(|cause| Error::Write(csv_error(cause)))
        };
        match edge.track.kind {
            Cpu => {
                let Some(task) = row.as_cpu().actor().task() else {
                    return Ok(());
                };
                let event = match edge.is_end {
                    false if last_cores.insert(task, source).is_none() => "start",
                    false => "resume",
                    true if row.has(Flags::UNFINISHED | Flags::CLIPPED)
                        && !row.has(Flags::SWITCHED_OUT) =>
                    {
                        return Ok(());
                    }
                    true => match departures.after(row)? {
                        Leaving::Preempted => "preempt",
                        Leaving::Dead => "terminate",
                        _ => "wait",
                    },
                };
                line(source, "T", entity(Owner::Task(task)), 0, event, None)
            }
            Wakeups if !has_switches => Ok(()),
            Wakeups => {
                let core = edge
                    .track
                    .owner
                    .task()
                    .and_then(|task| last_cores.get(&task).copied());
                line(core.unwrap_or("Core_0"), "T", source, 0, "release", None)
            }
            Counter => {
                let value = match row.as_counter().number() {
                    Number::Int(value) => value.to_string(),
                    Number::Float(value) => format!("{value:?}"),
                };
                line(source, "SIG", &edge.track.name, 0, "write", Some(&value))
            }
            Instants => line(
                source,
                "STI",
                &texts.get(row.name_id())?,
                0,
                "trigger",
                None,
            ),
            _ if edge.is_end => line(
                source,
                "R",
                &texts.get(row.name_id())?,
                open.remove(&edge.id).unwrap_or(0),
                "terminate",
                None,
            ),
            _ => {
                let count = instances.entry(row.name_id()).or_default();
                open.insert(edge.id, *count);
                *count += 1;
                line(
                    source,
                    "R",
                    &texts.get(row.name_id())?,
                    *count - 1,
                    "start",
                    None,
                )
            }
        }
    })?;
    csv.flush().map_err(Error::Write)?;
    let mut omissions = omissions::unless_timed(catalog, &carried);
    omissions.push(
        "BTF has no arguments, categories, processes or wakers, and one kind of wait".to_owned(),
    );
    Ok(omissions)
}

/// An entity is known only by its name, so a thread's ends in its id, and no two are the same.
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
        names.extend(
            candidates
                .into_iter()
                .find(|unique| taken.insert(unique.clone()))
                .map(|unique| (owner, unique)),
        );
    }
    names
}
