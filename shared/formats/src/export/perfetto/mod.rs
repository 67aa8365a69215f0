//! Perfetto's protobuf: track events, with ftrace events for scheduling and perf samples for stacks.

mod packets;
mod system;

use std::io::Write;

use rustc_hash::{FxHashMap, FxHashSet};

use self::packets::Packets;
use super::edges::{EVENT_KINDS, Edge, each_edge, each_row, never_ends, piles, shown, timed};
use super::ids::Ids;
use super::labels::{SYSCALL_CATEGORY, Texts};
use super::{Exporter, Omissions, omissions};
use crate::Result;
use crate::annex::{self, Tags};
use crate::event::Value;
use crate::import::perfetto::schema::{
    annotation, counter, event, interned, legacy, packet, process, thread, track,
};
use crate::model::{Flags, Number, Owner, TaskId, Trace, Track, TrackId, TrackKind};
use crate::protobuf::Writer;

pub const EXPORTER: Exporter = Exporter {
    name: "perfetto",
    about: "Perfetto protobuf",
    extensions: &[".pftrace", ".perfetto-trace", ".perfetto", ".pb"],
    write: |trace, out, _| write(trace, out),
};

fn write(trace: &Trace, out: &mut dyn Write) -> Result<Omissions> {
    use TrackKind::{FlowsOut, Instants, Slices};
    let catalog = trace.catalog();
    let ids = Ids::new(catalog, 1);
    let texts = Texts::new(trace);
    let packets = Packets::new(out);
    let mut events = Events {
        trace,
        ids,
        texts,
        tags: Tags::new(trace),
        packets,
        uuids: FxHashMap::default(),
        last_uuid: 0,
    };
    events.describe_owners()?;
    annex::each_entry(trace, &mut |entry| {
        events
            .packets
            .write(None, packet::ANNEX_ENTRY, |field| field.0.extend(entry))
    })?;
    // A thread's main instants, and one track of its main slices, go on the track of the thread itself.
    let mut has_own_slices = FxHashSet::default();
    for (id, track) in shown(catalog, &EVENT_KINDS) {
        let is_main = track.name.is_empty() && track.owner.task().is_some();
        let is_owners = match track.kind {
            Instants if is_main => true,
            Slices if is_main => has_own_slices.insert(track.owner),
            _ => false,
        };
        events.write_track(id, track, is_owners)?;
    }
    // A flow binds to the slice that is open at its time, so at equal times it must come after the beginning.
    let mut last_flow = 0;
    for track in timed(catalog, &[FlowsOut]) {
        each_row(trace, [track], |edge| {
            last_flow += 1;
            events.write_flow(edge, last_flow)
        })?;
    }
    system::write_samples(&mut events)?;
    system::write_schedule(&mut events)?;

    let mut omissions = omissions::of_chrome_and_perfetto(catalog, &events.ids);
    if catalog.span.is_some_and(|span| span.start_ns < 0) {
        let message = "Perfetto drops events before time zero; move them with --clock-offset";
        omissions.push(message.to_owned());
    }
    Ok(omissions)
}

struct Events<'a> {
    trace: &'a Trace,
    ids: Ids,
    texts: Texts<'a>,
    tags: Tags<'a>,
    packets: Packets<'a>,
    uuids: FxHashMap<Owner, u64>,
    last_uuid: u64,
}

impl Events<'_> {
    /// Writes the descriptor of a new track, and gives its uuid.
    fn describe(&mut self, fill: impl FnOnce(&mut Writer)) -> Result<u64> {
        self.last_uuid += 1;
        self.packets
            .write(None, packet::TRACK_DESCRIPTOR, |track| {
                fill(track.uint(track::UUID, self.last_uuid));
            })?;
        Ok(self.last_uuid)
    }

    fn describe_owners(&mut self) -> Result<()> {
        // Even an empty trace has a packet, by which its format is known.
        let root = self.describe(|track| _ = track.bytes(track::NAME, "Trace"))?;
        for (owner, pid, name) in self.ids.processes.clone() {
            let uuid = match owner {
                Owner::Global => root,
                Owner::Cpu(_) => {
                    self.describe(|track| _ = track.bytes(track::NAME, name.unwrap_or_default()))?
                }
                Owner::Process(_) | Owner::Task(_) => self.describe(|track| {
                    track.message(track::PROCESS, |process| {
                        process.int(process::PID, pid);
                        if let Some(name) = name {
                            process.bytes(process::NAME, name);
                        }
                    });
                })?,
            };
            self.uuids.insert(owner, uuid);
        }
        for (owner, task) in (0..)
            .map(TaskId)
            .map(Owner::Task)
            .zip(&self.trace.catalog().tasks)
        {
            let pid = self.ids.pid(owner);
            let tid = self.ids.tid(owner);
            let uuid = self.describe(|track| {
                track.message(track::THREAD, |thread| {
                    thread.int(thread::PID, pid).int(thread::TID, tid);
                    if let Some(name) = &task.name {
                        thread.bytes(thread::NAME, name);
                    }
                });
            })?;
            self.uuids.insert(owner, uuid);
        }
        Ok(())
    }

    fn uuid(&self, owner: Owner) -> u64 {
        self.uuids.get(&owner).copied().unwrap_or(0)
    }

    /// Slices on one of Perfetto's tracks must nest, so each pile gets its own. The first may be the owner's.
    fn write_track(&mut self, id: TrackId, track: &Track, is_owners: bool) -> Result<()> {
        let parent = self.uuid(track.owner);
        let mut uuids = Vec::new();
        let name = match track.kind {
            TrackKind::Syscalls if track.name.is_empty() => "system calls",
            _ => &track.name,
        };
        for (lane, first_lane) in (0..).zip(piles(track)) {
            let uuid = match uuids.last() {
                Some(&last) if lane != first_lane => last,
                None if is_owners => parent,
                _ => self.describe(|descriptor| {
                    descriptor
                        .uint(track::PARENT, parent)
                        .bytes(track::NAME, name);
                    if track.kind == TrackKind::Counter {
                        let unit = counter::UNITS
                            .into_iter()
                            .find(|&(_, unit)| unit == track.unit);
                        descriptor.message(track::COUNTER, |of| {
                            if let Some((code, _)) = unit {
                                of.uint(counter::UNIT, code);
                            }
                        });
                    }
                })?,
            };
            uuids.push(uuid);
        }
        let mut fields = Writer::default();
        // How many slices are open on each of those tracks, and will end.
        let mut awaited_ends = FxHashMap::<u64, i64>::default();
        each_edge(self.trace, [(id, track)], |edge| {
            let mut uuid = uuids[edge.id.lane.index as usize];
            let awaited = awaited_ends.entry(uuid).or_default();
            if !never_ends(track, &edge.row) {
                *awaited += if edge.is_end { -1 } else { 1 };
            } else if *awaited > 0 {
                // This slice never ends. On the same track it would take the end of the slice around it.
                uuid = self.describe(|descriptor| {
                    _ = descriptor
                        .uint(track::PARENT, parent)
                        .bytes(track::NAME, name);
                })?;
            }
            self.write_edge(edge, uuid, fields.clear())
        })
    }

    fn write_edge(&mut self, edge: &Edge<'_>, uuid: u64, fields: &mut Writer) -> Result<()> {
        match (edge.track.kind, edge.row.as_counter().number()) {
            _ if edge.is_end => fields.uint(event::TYPE, event::TYPE_END),
            (TrackKind::Counter, Number::Int(value)) => fields
                .uint(event::TYPE, event::TYPE_COUNTER)
                .int(event::VALUE, value),
            (TrackKind::Counter, Number::Float(value)) => fields
                .uint(event::TYPE, event::TYPE_COUNTER)
                .fixed64(event::DOUBLE_VALUE, value.to_bits()),
            (kind, _) => {
                let (name, category) = self.texts.label(edge.track, &edge.row)?;
                fields.uint(
                    event::NAME_IID,
                    self.packets
                        .intern_text(interned::EVENT_NAMES, edge.row.name_id(), &name),
                );
                if kind == TrackKind::Syscalls {
                    fields.bytes(event::CATEGORIES, SYSCALL_CATEGORY);
                } else if !category.is_empty() {
                    let id = self.packets.intern_text(
                        interned::CATEGORIES,
                        edge.row.as_slice().category(),
                        &category,
                    );
                    fields.uint(event::CATEGORY_IIDS, id);
                }
                self.texts
                    .each_arg(edge.track, &edge.row, edge.args, &mut |key, value| {
                        fields.message(event::ANNOTATIONS, |entry| {
                            annotate(entry.bytes(annotation::NAME, key), &value);
                        });
                    })?;
                fields.uint(
                    event::TYPE,
                    if kind == TrackKind::Instants {
                        event::TYPE_INSTANT
                    } else {
                        event::TYPE_BEGIN
                    },
                )
            }
        };
        if !edge.is_end {
            self.packets.tag_next(self.tags.of(edge)?);
        }
        self.packets
            .write(Some(edge.ts_ns), packet::TRACK_EVENT, |event| {
                event.uint(event::TRACK, uuid).0.extend(&fields.0);
            })
    }

    /// Writes legacy flow events. Perfetto's newer flow ids belong to whole slices, and would lose an arrow's own times.
    fn write_flow(&mut self, &Edge { row, track, .. }: &Edge<'_>, id: u64) -> Result<()> {
        let name = self.packets.intern_text(
            interned::EVENT_NAMES,
            row.name_id(),
            &self.texts.get(row.name_id())?,
        );
        let head = (
            b'f',
            Owner::Task(row.as_flow().other_task()),
            row.as_flow().other_ns(),
        );
        for (phase, owner, ts_ns) in [(b's', track.owner, row.start_ns), head] {
            let uuid = self.uuid(owner);
            self.packets
                .write(Some(ts_ns), packet::TRACK_EVENT, |event| {
                    event
                        .uint(event::TRACK, uuid)
                        .uint(event::NAME_IID, name)
                        .bytes(event::CATEGORIES, "flow");
                    event.message(event::LEGACY, |flow| {
                        flow.uint(legacy::PHASE, phase.into()).uint(legacy::ID, id);
                        flow.uint(
                            legacy::BINDS_TO_ENCLOSING,
                            (!row.has(Flags::BINDS_TO_NEXT)).into(),
                        );
                    });
                })?;
        }
        Ok(())
    }
}

fn annotate(out: &mut Writer, value: &Value<'_>) {
    match value {
        Value::Bool(value) => _ = out.uint(annotation::BOOL, (*value).into()),
        Value::Int(value) => _ = out.int(annotation::INT, *value),
        Value::UInt(value) => _ = out.uint(annotation::UINT, *value),
        Value::Float(value) => _ = out.fixed64(annotation::DOUBLE, value.to_bits()),
        Value::Text(text) => _ = out.bytes(annotation::STRING, text.as_bytes()),
        Value::Bytes(_) => _ = out.bytes(annotation::STRING, value.to_string()),
        Value::List(items) if !items.is_empty() => {
            for item in items.iter() {
                out.message(annotation::ITEMS, |out| annotate(out, item));
            }
        }
        Value::Map(entries) if !entries.is_empty() => {
            for (key, value) in entries {
                out.message(annotation::ENTRIES, |out| {
                    annotate(out.bytes(annotation::NAME, key.as_bytes()), value);
                });
            }
        }
        other => _ = out.bytes(annotation::JSON, other.to_string()),
    }
}
