//! What earlier packets of one writer leave for later ones: interned values, defaults and running
//! totals.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::clocks::SequenceClocks;
use super::schema::{event, interned, packet, sample};
use crate::build::Builder;
use crate::model::{Number, StackId, StringId, TaskId};
use crate::protobuf::Message;

#[derive(Default)]
pub struct Defaults {
    pub clock: Option<u64>,
    pub track: Option<u64>,
    pub extra_tracks: Vec<u64>,
    pub extra_double_tracks: Vec<u64>,
    pub sampled_event: String,
    pub fixed_period: Option<i64>,
}

#[derive(Default)]
pub struct Sequence {
    pub id: u64,
    /// Packets were lost since the state was last cleared.
    pub is_broken: bool,
    pub defaults: Defaults,
    pub clocks: SequenceClocks,
    pub thread: Option<TaskId>,
    /// The time from which old writers count their deltas.
    pub legacy_us: Option<i64>,
    /// The running total of each incremental counter, by its track's uuid.
    pub totals: FxHashMap<u64, Number>,
    pub stacks: FxHashMap<u64, StackId>,
    /// Interned values, by their field of `InternedData` and their id. Names go straight into the
    /// trace's strings. Other values are kept as encoded messages until an event refers to them.
    strings: FxHashMap<(u32, u64), StringId>,
    messages: FxHashMap<(u32, u64), Box<[u8]>>,
}

impl Sequence {
    pub fn clear(&mut self) {
        *self = Self {
            id: self.id,
            clocks: std::mem::take(&mut self.clocks),
            thread: self.thread,
            ..Self::default()
        };
    }

    pub fn set_defaults(&mut self, defaults: &Message<'_>) {
        let events = defaults.message(packet::TRACK_EVENT).unwrap_or_default();
        let timebase = defaults
            .message(sample::DEFAULTS)
            .and_then(|own| own.message(sample::DEFAULTS_TIMEBASE));
        self.defaults = Defaults {
            clock: defaults.uint(packet::CLOCK_ID),
            track: events.uint(event::TRACK),
            extra_tracks: events.varints(event::EXTRA_TRACKS).collect(),
            extra_double_tracks: events.varints(event::EXTRA_DOUBLE_TRACKS).collect(),
            fixed_period: timebase.as_ref().and_then(super::periods::fixed_period),
            sampled_event: timebase
                .map(|timebase| super::samples::event_name(&timebase))
                .unwrap_or_default(),
        };
    }

    pub fn intern(&mut self, data: &Message<'_>, trace: &mut Builder) {
        for field in data.clone() {
            let key = (
                field.number,
                field.message().uint(interned::ID).unwrap_or(0),
            );
            match field.number {
                interned::CATEGORIES
                | interned::EVENT_NAMES
                | interned::FUNCTION_NAMES
                | interned::MAPPING_PATHS
                | interned::SOURCE_PATHS
                | interned::KERNEL_SYMBOLS => {
                    let text = field.message().text(interned::TEXT).unwrap_or_default();
                    self.strings.insert(key, trace.string(&text));
                }
                interned::ANNOTATION_NAMES
                | interned::ANNOTATION_STRINGS
                | interned::LOG_BODIES
                | interned::SOURCE_LOCATIONS
                | interned::FRAMES
                | interned::CALLSTACKS
                | interned::MAPPINGS => {
                    self.messages.insert(key, field.bytes.into());
                }
                _ => {}
            }
        }
    }

    #[inline]
    pub fn string(&self, kind: u32, id: u64) -> Option<StringId> {
        self.strings.get(&(kind, id)).copied()
    }

    #[inline]
    pub fn message(&self, kind: u32, id: u64) -> Option<Message<'_>> {
        self.messages.get(&(kind, id)).map(|bytes| Message(bytes))
    }

    /// The text of an interned string that was kept as a message.
    #[inline]
    pub fn text(&self, kind: u32, id: u64) -> Option<Cow<'_, str>> {
        self.message(kind, id)?.text(interned::TEXT)
    }
}
