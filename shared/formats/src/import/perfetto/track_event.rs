//! Track events: slices, instants, counters and flows.

use super::schema::{event, interned, legacy, snapshot};
use super::sequence::Sequence;
use super::{Reader, annotations};
use crate::annex::TaggedEvent;
use crate::build::{FlowPhase, Label};
use crate::model::{Args, Number, Owner, StringId, TaskId, TrackKind};
use crate::protobuf::{Message, Wire};
use crate::{Position, WarningKind};

#[derive(Default)]
struct TrackEvent<'a> {
    kind: u64,
    track: Option<u64>,
    label: Label,
    value: Option<Number>,
    legacy: Message<'a>,
    /// Old writers give the time here, on the monotonic clock.
    own_time_us: Option<i64>,
    has_flows: bool,
    has_extra_counters: bool,
}

/// Where and when an event happened.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub ts_ns: i64,
    uuid: u64,
    pub owner: Owner,
    /// The thread, if the event is on a thread's own track. Slices on any other track are async.
    pub stack: Option<TaskId>,
}

impl Reader<'_> {
    pub(super) fn track_event(
        &mut self,
        message: Message<'_>,
        ts_ns: Option<i64>,
        sequence: &mut Sequence,
    ) -> Option<()> {
        self.trace.count_events(1);
        let event = self.parse(message.clone(), sequence)?;
        let ts_ns = event
            .own_time_us
            .map_or(ts_ns, |micros| self.legacy_time(micros))?;
        let place = self.place(&event, ts_ns, sequence);
        if event.has_extra_counters {
            self.extra_counters(&message, ts_ns, sequence);
        }
        match event.kind {
            event::TYPE_BEGIN => self.begin(place, event.label),
            event::TYPE_END => self.end(place),
            event::TYPE_INSTANT => self.instant(place, event.label),
            event::TYPE_COUNTER => self.counter(place.uuid, ts_ns, event.value?, sequence)?,
            event::TYPE_STATE => self.change_state(place, event.label),
            _ => self.legacy_event(&event.legacy, event.label, place, sequence)?,
        }
        if event.has_flows {
            self.flows(message, place, event.label.name, sequence);
        }
        Some(())
    }

    /// An event of one of our own exports.
    pub(super) fn tagged_event(
        &mut self,
        message: Message<'_>,
        tag: &[u8],
        ts_ns: i64,
        sequence: &mut Sequence,
        position: Position,
    ) {
        let Some(parsed) = self.parse(message, sequence) else {
            self.trace
                .warn(WarningKind::Damaged, position, "skipped a damaged packet");
            return;
        };
        let event = TaggedEvent {
            ts_ns,
            dur_ns: None,
            label: parsed.label,
            number: parsed.value,
            args: self.args.args(),
        };
        self.annex.event(tag, &event, position, self.trace);
    }

    pub(super) fn legacy_time(&self, micros: i64) -> Option<i64> {
        self.clocks
            .convert(snapshot::MONOTONIC, micros.checked_mul(1000)?)
    }

    #[inline]
    fn parse<'a>(
        &mut self,
        mut message: Message<'a>,
        sequence: &mut Sequence,
    ) -> Option<TrackEvent<'a>> {
        let mut event = TrackEvent::default();
        self.args.clear();
        for field in message.by_ref() {
            match field.number {
                event::TYPE => event.kind = field.value,
                event::TRACK => event.track = Some(field.value),
                event::NAME_IID => {
                    event.label.name = self.interned(interned::EVENT_NAMES, field.value, sequence);
                }
                event::NAME => event.label.name = self.trace.string(&field.text()),
                event::CATEGORY_IIDS => {
                    for id in field.numbers(Wire::Varint) {
                        let category = self.interned(interned::CATEGORIES, id, sequence);
                        self.add_category(&mut event.label, category);
                    }
                }
                event::CATEGORIES => {
                    let category = self.trace.string(&field.text());
                    self.add_category(&mut event.label, category);
                }
                event::VALUE => event.value = Some(Number::Int(field.value as i64)),
                event::DOUBLE_VALUE => {
                    event.value = Some(Number::Float(f64::from_bits(field.value)));
                }
                event::LEGACY => event.legacy = field.message(),
                event::ABSOLUTE_US => event.own_time_us = Some(field.value as i64),
                event::DELTA_US => {
                    sequence.legacy_us = sequence.legacy_us?.checked_add(field.value as i64);
                    event.own_time_us = sequence.legacy_us;
                }
                event::FLOWS | event::ENDING_FLOWS | event::OLD_FLOWS | event::OLD_ENDING_FLOWS => {
                    event.has_flows = true;
                }
                event::EXTRA_VALUES | event::EXTRA_DOUBLE_VALUES => event.has_extra_counters = true,
                event::EXTRA_TRACKS | event::EXTRA_DOUBLE_TRACKS => {}
                _ => {
                    let is_unknown = annotations::add(field, sequence, &mut self.args).is_none();
                    self.has_typed_args |= is_unknown && field.wire == Wire::Sized;
                }
            }
        }
        if let Some(id) = event.legacy.uint(legacy::NAME_IID) {
            event.label.name = self.interned(interned::EVENT_NAMES, id, sequence);
        }
        message.is_empty().then_some(event)
    }

    #[inline]
    fn interned(&mut self, kind: u32, id: u64, sequence: &Sequence) -> StringId {
        sequence.string(kind, id).unwrap_or_else(|| {
            self.trace.warn(
                WarningKind::Lost,
                Position::Whole,
                "an event's name or category is not in the trace",
            );
            self.trace.string("[unknown]")
        })
    }

    #[inline]
    fn add_category(&mut self, label: &mut Label, category: StringId) {
        const MAX_JOINED_BYTES: usize = 1024;
        if label.category == StringId::EMPTY {
            label.category = category;
        } else if self.trace.text(label.category).len() < MAX_JOINED_BYTES {
            let joined = format!(
                "{},{}",
                self.trace.text(label.category),
                self.trace.text(category)
            );
            label.category = self.trace.string(&joined);
        }
    }

    #[inline]
    fn place(&mut self, event: &TrackEvent<'_>, ts_ns: i64, sequence: &Sequence) -> Place {
        let uuid = event.track.or(sequence.defaults.track).unwrap_or(0);
        if uuid != 0 {
            if !self.tracks.is_described(uuid) {
                self.trace.warn(
                    WarningKind::Lost,
                    Position::Whole,
                    "a track has no descriptor, so its name and thread are unknown",
                );
            }
            let (owner, is_own) = self.tracks.owner(uuid);
            return Place {
                ts_ns,
                uuid,
                owner,
                stack: if is_own { owner.task() } else { None },
            };
        }
        // Track 0 is global only where an event with a type names it. Otherwise the event belongs
        // to the sequence's thread, unless its legacy part names another.
        let is_global = event.track.is_some() && event.kind != 0;
        let mut task = if is_global { None } else { sequence.thread };
        let pid = event.legacy.int(legacy::PID);
        let tid = event.legacy.int(legacy::TID);
        let own_pid = task
            .and_then(|task| self.trace.task_mut(task).process)
            .and_then(|id| self.trace.process_mut(id).pid);
        if let Some((pid, tid)) = pid.or(own_pid).zip(tid.or(pid)) {
            task = Some(self.tracks.task(pid, tid, self.trace));
        }
        Place {
            ts_ns,
            uuid,
            owner: task.map_or(Owner::Global, Owner::Task),
            stack: task,
        }
    }

    #[inline]
    pub(super) fn begin(&mut self, place: Place, label: Label) {
        if let Some(task) = place.stack {
            let track = self.trace.task_track(task, TrackKind::Slices);
            self.trace
                .begin(track, place.ts_ns, label, self.args.args());
        } else {
            let track = self
                .tracks
                .track(place.uuid, TrackKind::AsyncSlices, self.trace);
            self.trace
                .async_begin_on(track, place.uuid, place.ts_ns, label, self.args.args());
        }
    }

    #[inline]
    pub(super) fn end(&mut self, place: Place) {
        if let Some(task) = place.stack {
            let track = self.trace.task_track(task, TrackKind::Slices);
            self.trace
                .end(track, place.ts_ns, StringId::EMPTY, self.args.args());
        } else {
            self.trace
                .async_end(place.uuid, place.ts_ns, StringId::EMPTY, self.args.args());
        }
    }

    pub(super) fn instant(&mut self, place: Place, label: Label) {
        let track = match place.stack {
            Some(task) => self.trace.task_track(task, TrackKind::Instants),
            None => self
                .tracks
                .track(place.uuid, TrackKind::Instants, self.trace),
        };
        self.trace
            .instant(track, place.ts_ns, label, self.args.args());
    }

    /// A state lasts until the next change. A change with no name only ends the state before.
    fn change_state(&mut self, place: Place, label: Label) {
        let has_state = label.name != StringId::EMPTY;
        if self.tracks.set_state(place.uuid, has_state) {
            self.trace
                .async_end(place.uuid, place.ts_ns, StringId::EMPTY, Args::NONE);
        }
        if has_state {
            self.begin(
                Place {
                    stack: None,
                    ..place
                },
                label,
            );
        }
    }

    fn counter(
        &mut self,
        uuid: u64,
        ts_ns: i64,
        mut value: Number,
        sequence: &mut Sequence,
    ) -> Option<()> {
        let counter = self.tracks.counter(uuid)?;
        if let Some(multiplier) = counter.multiplier {
            value = combine(value, multiplier.into(), i64::checked_mul, |left, right| {
                left * right
            });
        }
        if counter.is_incremental {
            let total = sequence.totals.entry(uuid).or_insert(Number::Int(0));
            *total = combine(*total, value, i64::checked_add, |left, right| left + right);
            value = *total;
        }
        let track = self.tracks.track(uuid, TrackKind::Counter, self.trace);
        self.trace.counter(track, ts_ns, value);
        Some(())
    }

    /// Any event can carry counter values, such as its thread's CPU time. Each goes to the track at
    /// the same place in the event's list of tracks, or else in the sequence's default list.
    fn extra_counters(&mut self, message: &Message<'_>, ts_ns: i64, sequence: &mut Sequence) {
        let lists = [
            (event::EXTRA_VALUES, event::EXTRA_TRACKS, Wire::Varint),
            (
                event::EXTRA_DOUBLE_VALUES,
                event::EXTRA_DOUBLE_TRACKS,
                Wire::Fixed64,
            ),
        ];
        for (values, tracks, wire) in lists {
            let mut own_tracks = message.varints(tracks);
            let is_int = wire == Wire::Varint;
            for (index, bits) in message
                .each(values)
                .flat_map(|field| field.numbers(wire))
                .enumerate()
            {
                let defaults = &sequence.defaults;
                let defaults = if is_int {
                    &defaults.extra_tracks
                } else {
                    &defaults.extra_double_tracks
                };
                let uuid = own_tracks.next().or(defaults.get(index).copied());
                let value = if is_int {
                    Number::Int(bits as i64)
                } else {
                    Number::Float(f64::from_bits(bits))
                };
                let reported = uuid.and_then(|uuid| self.counter(uuid, ts_ns, value, sequence));
                if reported.is_none() {
                    self.trace.warn(
                        WarningKind::Lost,
                        Position::Whole,
                        "skipped a counter value whose track is unknown",
                    );
                }
            }
        }
    }

    fn flows(&mut self, message: Message<'_>, place: Place, name: StringId, sequence: &Sequence) {
        for field in message {
            let (phase, wire) = match field.number {
                event::FLOWS => (FlowPhase::Link, Wire::Fixed64),
                event::OLD_FLOWS => (FlowPhase::Link, Wire::Varint),
                event::ENDING_FLOWS => (FlowPhase::Close, Wire::Fixed64),
                event::OLD_ENDING_FLOWS => (FlowPhase::Close, Wire::Varint),
                _ => continue,
            };
            for id in field.numbers(wire) {
                self.flow(id, phase, place, name, sequence);
            }
        }
    }

    /// Arrows join threads, so a point on any other track is put on the thread that wrote it.
    pub(super) fn flow(
        &mut self,
        key: u64,
        phase: FlowPhase,
        place: Place,
        name: StringId,
        sequence: &Sequence,
    ) {
        match place.owner.task().or(sequence.thread) {
            Some(task) => self.trace.flow(key, phase, task, place.ts_ns, name),
            None => self.trace.warn(
                WarningKind::NotShown,
                Position::Whole,
                "skipped a point of a flow that is on no thread",
            ),
        }
    }
}

/// Integers stay integers for as long as they fit.
fn combine(
    left: Number,
    right: Number,
    exact: fn(i64, i64) -> Option<i64>,
    inexact: fn(f64, f64) -> f64,
) -> Number {
    if let (Number::Int(left), Number::Int(right)) = (left, right)
        && let Some(result) = exact(left, right)
    {
        return Number::Int(result);
    }
    Number::Float(inexact(left.as_f64(), right.as_f64()))
}
