//! Track events that carry a phase of Chrome's JSON format, as older parts of Chrome still write
//! them.

use super::Reader;
use super::schema::legacy;
use super::sequence::Sequence;
use super::track_event::Place;
use crate::build::{Builder, FlowPhase, Label};
use crate::model::{Number, Owner, StringId, TrackKind};
use crate::protobuf::Message;

impl Reader<'_> {
    /// An event that has no type, but a phase of Chrome's JSON format.
    pub(super) fn legacy_event(
        &mut self,
        legacy: &Message<'_>,
        label: Label,
        place: Place,
        sequence: &Sequence,
    ) -> Option<()> {
        let ts_ns = place.ts_ns;
        let process = match place.owner {
            Owner::Task(task) => self
                .trace
                .task_mut(task)
                .process
                .map_or(Owner::Global, Owner::Process),
            owner => owner,
        };
        let key = |name: Option<StringId>| {
            let local = legacy.uint(legacy::LOCAL_ID).map(|id| (id, process));
            let global = legacy.uint(legacy::ID).or(legacy.uint(legacy::GLOBAL_ID));
            Builder::key((
                local,
                global,
                legacy.text(legacy::ID_SCOPE),
                label.category,
                name,
            ))
        };
        let named_key = key(Some(label.name));
        let mut instant_of = |owner| {
            let track = self.trace.track(owner, TrackKind::Instants, "");
            self.trace.instant(track, ts_ns, label, self.args.args());
        };
        let phase = u8::try_from(legacy.uint(legacy::PHASE)?).ok()?;
        let scope = legacy.uint(legacy::INSTANT_SCOPE);
        match phase {
            b'i' | b'I' if scope == Some(legacy::SCOPE_GLOBAL) => instant_of(Owner::Global),
            b'i' | b'I' if scope == Some(legacy::SCOPE_PROCESS) => instant_of(process),
            b'n' | b'T' | b'p' => instant_of(process),
            b'B' => self.begin(place, label),
            b'E' => self.end(place),
            b'X' => {
                let dur_ns = legacy.int(legacy::DURATION_US)?.checked_mul(1000)?;
                let track = self.trace.task_track(place.stack?, TrackKind::Slices);
                self.trace
                    .slice(track, ts_ns, dur_ns, label, self.args.args());
            }
            b'b' => self
                .trace
                .async_begin(process, key(None), ts_ns, label, self.args.args()),
            b'e' => self
                .trace
                .async_end(key(None), ts_ns, label.name, self.args.args()),
            b'S' => self
                .trace
                .async_begin(process, named_key, ts_ns, label, self.args.args()),
            b'F' => self
                .trace
                .async_end(named_key, ts_ns, label.name, self.args.args()),
            b's' => self.flow(named_key, FlowPhase::Start, place, label.name, sequence),
            b't' => self.flow(named_key, FlowPhase::Step, place, label.name, sequence),
            b'f' if legacy.is_set(legacy::BINDS_TO_ENCLOSING) => {
                self.flow(named_key, FlowPhase::End, place, label.name, sequence);
            }
            b'f' => self.flow(named_key, FlowPhase::EndAtNext, place, label.name, sequence),
            b'C' => self.legacy_counters(process, ts_ns, label.name),
            b'M' => {}
            b'P' if matches!(self.trace.text(label.name), "Profile" | "ProfileChunk") => {
                let is_start = self.trace.text(label.name) == "Profile";
                let task = place.owner.task()?;
                let args = self.args.args();
                self.v8_profiles
                    .hold(is_start, legacy, task, ts_ns, args, self.trace)?;
            }
            _ => self.instant(place, label),
        }
        let bound = match legacy.uint(legacy::FLOW_DIRECTION) {
            Some(legacy::FLOW_IN) => FlowPhase::End,
            Some(legacy::FLOW_OUT) => FlowPhase::Start,
            Some(legacy::FLOW_IN_OUT) => FlowPhase::Link,
            _ => return Some(()),
        };
        self.flow(
            Builder::key(legacy.uint(legacy::BIND_ID)),
            bound,
            place,
            label.name,
            sequence,
        );
        Some(())
    }

    /// Each argument is a series.
    fn legacy_counters(&mut self, owner: Owner, ts_ns: i64, name: StringId) {
        let name = self.trace.text(name).to_owned();
        let trace = &mut *self.trace;
        self.args.args().visit(&mut |series, value| {
            let Some(number) = value
                .as_i64()
                .map(Number::Int)
                .or(value.as_f64().map(Number::Float))
            else {
                return;
            };
            let name = if series == "value" {
                &name
            } else {
                &format!("{name} {series}")
            };
            let track = trace.track(owner, TrackKind::Counter, name);
            trace.counter(track, ts_ns, number);
        });
    }
}
