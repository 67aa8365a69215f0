//! Perfetto's protobuf traces. Field numbers are those of the `.proto` files under
//! `protos/perfetto/trace`.
//!
//! The file is read twice. The first pass finds the descriptions of tracks and clocks, since they
//! may come after the events that need them.

mod annotations;
mod clocks;
mod ftrace;
mod ftrace_schema;
mod legacy_event;
mod packets;
mod periods;
mod samples;
pub(crate) mod schema;
mod sequence;
mod system;
#[cfg(test)]
mod tests;
mod track_event;
mod tracks;
mod v8_profiles;

use rustc_hash::FxHashMap;

use self::clocks::Clocks;
use self::periods::Periods;
use self::schema::packet;
use self::sequence::Sequence;
use self::tracks::Tracks;
use super::{Files, Format};
use crate::annex::{COPY, Restorer};
use crate::build::Builder;
use crate::model::{ArgsWriter, Loss};
use crate::protobuf::{Field, Message, Wire};
use crate::source::Head;
use crate::{Position, Result, WarningKind};

pub const FORMAT: Format = Format::new("perfetto", "Perfetto protobuf", sniff, import);

/// The kinds of packet that we skip with a warning, by field number. Packets of Android's user
/// interface and services are skipped without one.
const UNREAD: &[(u32, &str)] = &[
    (7, "system statistics"),
    (37, "heap profiles"),
    (38, "battery counters"),
    (39, "Android logs"),
    (40, "power rails"),
    (52, "GPU counters"),
    (53, "GPU render stages"),
    (56, "Java heap graphs"),
    (57, "graphics frames"),
    (61, "symbols that were added after recording"),
    (64, "deobfuscation maps"),
    (68, "memory maps"),
    (71, "GPU memory totals"),
    (73, "memory dumps"),
    (74, "streamed allocations"),
    (75, "streamed frees"),
    (76, "frame timelines"),
    (77, "energy estimates"),
    (84, "statsd atoms"),
    (91, "power states"),
    (95, "ETW events"),
    (115, "wakelocks"),
    (117, "generic kernel task states"),
    (118, "generic CPU frequencies"),
    (119, "CPU time by user"),
    (120, "generic task renames"),
    (122, "generic process trees"),
    (129, "generic GPU frequencies"),
    (132, "journald entries"),
    (135, "generic stack samples"),
];

/// Perfetto has no magic number, so this checks that the file starts with plausible packets.
fn sniff(head: &Head) -> bool {
    let first: Vec<_> = Message(&head.bytes).take(4).collect();
    if first.is_empty() {
        return starts_with_long_packet(&head.bytes);
    }
    // Text that begins with an empty line can look like one packet. But it does not look like
    // several, or like a whole file, and it has no control characters below the tab.
    let may_be_text = first.len() == 1
        && !Message(&head.bytes).is_well_formed()
        && head.bytes.iter().all(|&byte| byte >= b'\t');
    let is_packet = |field: &Field<'_>| {
        field.number == packet::IN_TRACE
            && field.wire == Wire::Sized
            && field.message().is_well_formed()
    };
    !may_be_text
        && first.iter().all(is_packet)
        && first.iter().any(|packet| packet.message().any(is_telling))
}

/// Whether this is a field that almost every trace has in one of its first packets.
fn is_telling(field: Field<'_>) -> bool {
    match field.number {
        packet::TIMESTAMP | packet::SEQUENCE_ID => field.wire == Wire::Varint,
        packet::FTRACE_EVENTS
        | packet::PROCESS_TREE
        | packet::CLOCK_SNAPSHOT
        | packet::TRACK_DESCRIPTOR => field.wire == Wire::Sized && field.message().is_well_formed(),
        packet::COMPRESSED | packet::ZSTD_COMPRESSED => field.wire == Wire::Sized,
        _ => false,
    }
}

/// A packet of compressed packets or of ftrace events can be longer than the bytes that are
/// sniffed.
fn starts_with_long_packet(bytes: &[u8]) -> bool {
    // The top bit is set in all but the last byte of a length.
    let [packet::KEY, 0x80..=0xff, rest @ ..] = bytes else {
        return false;
    };
    let Some(end_of_length) = rest.iter().position(|&byte| byte < 0x80) else {
        return false;
    };
    let mut fields = Message(&rest[end_of_length + 1..]);
    if fields.any(is_telling) {
        return true;
    }
    // What is left is a field that is cut off, of which only the key can be read.
    let is_compressed = matches!(fields.0, [0x92, 0x03, ..]);
    let is_zstd_compressed = matches!(fields.0, [0xaa, 0x08, ..]);
    let is_long_ftrace_bundle = matches!(fields.0, [0x0a, 0x80..=0xff, ..]);
    is_compressed || is_zstd_compressed || is_long_ftrace_bundle
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let mut clocks = Clocks::default();
    let mut tracks = Tracks::default();
    let mut system = system::System::default();
    let mut ftrace = ftrace::Ftrace::new(files.options);
    packets::each(files.first(), |packet, _| {
        // Our own exports describe their tracks in their annex.
        let is_local =
            || !packet.is_set(packet::MACHINE_ID) && packet.field(packet::ANNEX_TAG).is_none();
        for field in packet.clone() {
            match field.number {
                packet::CLOCK_SNAPSHOT if is_local() => clocks.add_snapshot(&field.message()),
                packet::TRACK_DESCRIPTOR if is_local() => tracks.describe(&field.message(), trace),
                packet::PROCESS_DESCRIPTOR if is_local() => {
                    tracks.describe_process(&field.message(), trace);
                }
                packet::THREAD_DESCRIPTOR if is_local() => {
                    tracks.describe_thread(&field.message(), trace);
                }
                packet::PROCESS_TREE if is_local() => system.add_process_tree(&field.message()),
                packet::SYSTEM_INFO if is_local() => {
                    ftrace.describe_system(&field.message(), trace);
                }
                _ => {}
            }
        }
    })?;
    clocks.settle(trace);

    let mut reader = Reader {
        trace,
        clocks,
        tracks,
        ftrace,
        periods: Periods::new(&files.options.scratch),
        annex: Restorer::default(),
        v8_profiles: v8_profiles::V8Profiles::new(&files.options.scratch),
        args: ArgsWriter::default(),
        has_typed_args: false,
    };
    let mut sequences = FxHashMap::<u64, Sequence>::default();
    let warnings = packets::each(files.first(), |packet, position| {
        reader.packet(packet, position, &mut sequences);
    })?;
    let Reader {
        trace,
        ftrace,
        periods,
        v8_profiles,
        has_typed_args,
        ..
    } = reader;
    v8_profiles.report(trace)?;
    ftrace.finish(trace)?;
    periods.finish(trace)?;
    system.name_tasks(trace);
    trace.warnings().extend(warnings);
    if has_typed_args {
        let note = "Arguments in Chrome's and Android's own message types are not shown; debug annotations are.";
        trace.source().notes.push(note.to_owned());
    }
    Ok(())
}

struct Reader<'a> {
    trace: &'a mut Builder,
    clocks: Clocks,
    tracks: Tracks,
    ftrace: ftrace::Ftrace,
    periods: Periods,
    annex: Restorer,
    v8_profiles: v8_profiles::V8Profiles,
    args: ArgsWriter,
    has_typed_args: bool,
}

/// What a packet says besides its data.
#[derive(Default)]
struct Envelope<'a> {
    timestamp: Option<u64>,
    clock: Option<u64>,
    sequence: u64,
    flags: u64,
    follows_loss: bool,
    is_first: bool,
    is_remote: bool,
    defaults: Option<Message<'a>>,
    interned: Option<Message<'a>>,
    data: Option<Field<'a>>,
    /// Set in our own exports.
    tag: Option<&'a [u8]>,
}

impl<'a> Envelope<'a> {
    #[inline]
    fn of(mut packet: Message<'a>) -> Option<Self> {
        let mut envelope = Self::default();
        for field in packet.by_ref() {
            match field.number {
                packet::TIMESTAMP => envelope.timestamp = Some(field.value),
                packet::CLOCK_ID => envelope.clock = Some(field.value),
                packet::SEQUENCE_ID => envelope.sequence = field.value,
                packet::SEQUENCE_FLAGS => envelope.flags |= field.value,
                packet::STATE_CLEARED => envelope.flags |= field.value & packet::FLAG_STATE_CLEARED,
                packet::PREVIOUS_DROPPED => envelope.follows_loss = field.value != 0,
                packet::FIRST_ON_SEQUENCE => envelope.is_first = field.value != 0,
                packet::MACHINE_ID => envelope.is_remote = field.value != 0,
                packet::DEFAULTS => envelope.defaults = Some(field.message()),
                packet::INTERNED_DATA => envelope.interned = Some(field.message()),
                packet::ANNEX_TAG => envelope.tag = Some(field.bytes),
                _ if field.wire == Wire::Sized => envelope.data = Some(field),
                _ => {}
            }
        }
        packet.is_empty().then_some(envelope)
    }
}

impl Reader<'_> {
    fn packet(
        &mut self,
        packet: Message<'_>,
        position: Position,
        sequences: &mut FxHashMap<u64, Sequence>,
    ) {
        let Some(envelope) = Envelope::of(packet) else {
            self.trace
                .warn(WarningKind::Damaged, position, "skipped a damaged packet");
            return;
        };
        if envelope.is_remote {
            self.trace.warn(
                WarningKind::Unsupported,
                position,
                "skipped a packet from another machine",
            );
            return;
        }
        let is_new = !sequences.contains_key(&envelope.sequence);
        let sequence = sequences.entry(envelope.sequence).or_default();
        sequence.id = envelope.sequence;
        if envelope.follows_loss && !is_new && !envelope.is_first {
            self.periods.has_gaps |= !sequence.defaults.sampled_event.is_empty();
            sequence.is_broken = true;
            self.trace.lost(Loss {
                packets: 1,
                ..Loss::default()
            });
            self.ftrace.lose_packets(envelope.sequence);
        }
        if envelope.flags & packet::FLAG_STATE_CLEARED != 0 {
            sequence.clear();
        } else if envelope.flags & packet::FLAG_NEEDS_STATE != 0 && (is_new || sequence.is_broken) {
            sequence.is_broken = true;
            self.trace.warn(
                WarningKind::Lost,
                position,
                "skipped a packet that depends on lost ones; record with a larger buffer, or with \
                 incremental_state_config",
            );
            return;
        }
        if let Some(defaults) = &envelope.defaults {
            sequence.set_defaults(defaults);
        }
        if let Some(interned) = &envelope.interned {
            sequence.intern(interned, self.trace);
        }
        if let Some((tag, data)) = envelope.tag.zip(envelope.data) {
            if data.number == packet::ANNEX_ENTRY {
                self.annex
                    .entry(data.bytes, position, &mut self.tracks, self.trace);
            } else if tag != COPY.as_bytes() {
                let ts_ns = envelope.timestamp.unwrap_or(0) as i64;
                self.tagged_event(data.message(), tag, ts_ns, sequence, position);
            }
            return;
        }
        if let Some(data) = envelope.data
            && data.number == packet::CLOCK_SNAPSHOT
        {
            sequence.clocks.add_snapshot(&data.message(), &self.clocks);
            return;
        }
        let clock = envelope.clock.or(sequence.defaults.clock);
        // An incremental clock moves on even in a packet that has no data.
        let ts_ns = envelope
            .timestamp
            .and_then(|timestamp| sequence.clocks.convert(clock, timestamp, &self.clocks));
        let Some(data) = envelope.data else { return };
        if data.number == packet::FTRACE_EVENTS {
            self.ftrace.sequence = Some(envelope.sequence);
        }
        if self.data(data, ts_ns, sequence, position).is_none() {
            self.trace.warn(
                WarningKind::Damaged,
                position,
                "skipped an event that is damaged, or whose time, clock or track is unknown",
            );
        }
    }

    fn data(
        &mut self,
        data: Field<'_>,
        ts_ns: Option<i64>,
        sequence: &mut Sequence,
        at: Position,
    ) -> Option<()> {
        let message = data.message();
        match data.number {
            packet::TRACK_EVENT => self.track_event(message, ts_ns, sequence)?,
            packet::FTRACE_EVENTS => {
                self.ftrace
                    .add_bundle(&message, sequence, &self.clocks, self.trace)?;
            }
            packet::PERF_SAMPLE => self.perf_sample(&message, ts_ns, sequence)?,
            packet::STREAMING_PROFILE => self.streamed_samples(&message, ts_ns, sequence)?,
            packet::TRACE_CONFIG => self.periods.configure(&message),
            packet::PROCESS_STATS => system::process_counters(&message, ts_ns?, self.trace),
            packet::TRACE_STATS => system::report_buffers(&message, self.trace),
            packet::THREAD_DESCRIPTOR => self.adopt_thread(&message, sequence),
            packet::TRACK_DESCRIPTOR => {
                if let Some(thread) = message.message(schema::track::THREAD) {
                    self.adopt_thread(&thread, sequence);
                }
            }
            // The same field also carries Chrome's metadata, which is no loss.
            packet::CHROME_EVENTS if message.field(1).is_some() => {
                self.trace.warn(
                    WarningKind::Unsupported,
                    at,
                    "skipped events in Chrome's format of before 2019",
                );
            }
            number => {
                if let Some((_, kind)) = UNREAD.iter().find(|(unread, _)| *unread == number) {
                    self.trace.warn(
                        WarningKind::NotShown,
                        at,
                        &format!("skipped a packet of {kind}, which Tracewell does not read"),
                    );
                }
            }
        }
        Some(())
    }

    /// Events that name no track are those of the thread that their sequence described.
    fn adopt_thread(&mut self, thread: &Message<'_>, sequence: &mut Sequence) {
        sequence.thread = self.tracks.thread_of(thread, self.trace);
        sequence.legacy_us = thread
            .int(schema::thread::REFERENCE_US)
            .or(sequence.legacy_us);
    }
}
