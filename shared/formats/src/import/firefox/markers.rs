//! A thread's markers, which become instants and slices. Their intervals overlap freely, so the
//! slices go on async tracks, one for each category.

use rustc_hash::{FxHashMap, FxHashSet};

use super::strings::Strings;
use super::value::Json;
use crate::build::{Builder, Label};
use crate::event::Value;
use crate::model::{ArgsWriter, Owner, StringId, TaskId, TrackKind};
use crate::{Position, WarningKind};

/// An argument can refer to a long shared string, such as a screenshot. It is cut to this length.
const MAX_SHARED_TEXT_BYTES: usize = 4096;
/// The name of a category or of a type of payload is used many times over. A longer one is ignored.
const MAX_NAME_BYTES: usize = 256;

/// Where a marker is in time, in nanoseconds.
enum Timing {
    Instant(i64),
    Interval(i64, i64),
    Start(i64),
    End(i64),
}

impl Timing {
    fn of_phase(phase: i64, start_ns: Option<i64>, end_ns: Option<i64>) -> Option<Self> {
        Some(match phase {
            0 => Self::Instant(start_ns?),
            1 => Self::Interval(start_ns?, end_ns?),
            2 => Self::Start(start_ns?),
            3 => Self::End(end_ns?),
            _ => return None,
        })
    }

    /// Old markers have one time and no phase. Their payload says the rest.
    fn of_payload(payload: &Json, ts_ns: Option<i64>) -> Option<Self> {
        let interval = payload.get("interval").text();
        let start_ns = payload.get("startTime").time_ns();
        let end_ns = payload.get("endTime").time_ns();
        Some(match (interval, start_ns, end_ns) {
            (Some("start"), ..) => Self::Start(ts_ns?),
            (Some("end"), ..) => Self::End(ts_ns?),
            (_, Some(start_ns), Some(end_ns)) if start_ns != end_ns => {
                Self::Interval(start_ns, end_ns)
            }
            _ => Self::Instant(ts_ns?),
        })
    }
}

/// What a profile says about the markers of all its threads.
pub struct Markers<'a> {
    categories: Vec<StringId>,
    /// The type of payload and the key of each field whose value is the index of a string.
    string_fields: FxHashSet<(&'a str, &'a str)>,
    offset_ns: i64,
}

impl<'a> Markers<'a> {
    pub fn new(meta: &'a Json, offset_ns: i64, trace: &mut Builder) -> Self {
        let mut categories = Vec::new();
        for category in meta.get("categories").items() {
            categories.push(trace.string(short_name(category.get("name"))));
        }
        let mut string_fields = FxHashSet::default();
        for schema in meta.get("markerSchema").items() {
            let payload_type = short_name(schema.get("name"));
            for field in schema.get("fields").or(schema.get("data")).items() {
                if let Some("unique-string" | "flow-id" | "terminating-flow-id") =
                    field.get("format").text()
                {
                    string_fields.insert((payload_type, short_name(field.get("key"))));
                }
            }
        }
        Self {
            categories,
            string_fields,
            offset_ns,
        }
    }

    pub fn report(
        &self,
        thread: &Json,
        strings: &mut Strings<'_>,
        task: TaskId,
        trace: &mut Builder,
    ) {
        let table = thread.get("markers");
        let [names, payloads, categories] = ["name", "data", "category"].map(|of| table.column(of));
        let [phases, starts, ends, times] =
            ["phase", "startTime", "endTime", "time"].map(|of| table.column(of));
        let shifted = |ts_ns: i64| ts_ns.saturating_add(self.offset_ns);
        let mut tracks = FxHashMap::default();
        let mut args = ArgsWriter::default();
        let mut skipped = 0;
        trace.count_events(names.len() as u64);
        for row in 0..names.len() {
            let payload = payloads.at(row);
            let timing = match phases.at(row).int() {
                Some(phase) => {
                    Timing::of_phase(phase, starts.at(row).time_ns(), ends.at(row).time_ns())
                }
                None => Timing::of_payload(payload, times.at(row).time_ns()),
            };
            let name = self
                .name_in(payload, strings, trace)
                .or_else(|| strings.id(names.at(row), trace));
            let (Some(timing), Some(name)) = (timing, name) else {
                skipped += 1;
                continue;
            };
            let category = categories.at(row).index();
            let category = category.and_then(|index| self.categories.get(index).copied());
            let label = Label {
                name,
                category: category.unwrap_or_default(),
            };
            if trace.keeps_args() {
                self.pack_args(payload, strings, &mut args);
            }
            let mut slice_track = |trace: &mut Builder| {
                *tracks.entry(category).or_insert_with(|| {
                    let name = category.map_or("markers", |id| trace.text(id)).to_owned();
                    trace.track(Owner::Task(task), TrackKind::AsyncSlices, &name)
                })
            };
            // An end belongs to the last start that has its name.
            let key = Builder::key((task, name));
            match timing {
                Timing::Instant(ts_ns) => {
                    let track = trace.task_track(task, TrackKind::Instants);
                    trace.instant(track, shifted(ts_ns), label, args.args());
                }
                Timing::Interval(start_ns, end_ns) => {
                    let track = slice_track(trace);
                    let dur_ns = end_ns.saturating_sub(start_ns);
                    trace.lone_slice(track, shifted(start_ns), dur_ns, label, args.args());
                }
                Timing::Start(ts_ns) => {
                    let track = slice_track(trace);
                    trace.async_begin_on(track, key, shifted(ts_ns), label, args.args());
                }
                Timing::End(ts_ns) => trace.async_end(key, shifted(ts_ns), name, args.args()),
            }
        }
        let message = "skipped a marker whose name or time is missing";
        trace.warn_many(WarningKind::Damaged, Position::Whole, message, skipped);
    }

    /// The markers that a program makes itself all have one name, and their own is in the payload.
    fn name_in(
        &self,
        payload: &Json,
        strings: &mut Strings<'_>,
        trace: &mut Builder,
    ) -> Option<StringId> {
        let Some("UserTiming" | "SimpleMarker") = payload.get("type").text() else {
            return None;
        };
        match payload.get("name") {
            Json::Text(name) => Some(trace.string(name)),
            index => strings.id(index, trace),
        }
    }

    fn pack_args(&self, payload: &Json, strings: &Strings<'_>, args: &mut ArgsWriter) {
        args.clear();
        let payload_type = short_name(payload.get("type"));
        for (key, value) in payload.members() {
            // These refer to the tables of stacks, and mean nothing without them.
            if matches!((&**key, value), ("stack" | "cause", Json::Object(_))) {
                continue;
            }
            match strings.text(value) {
                Some(text) if self.string_fields.contains(&(payload_type, key)) => {
                    let is_within = |&end: &usize| text.is_char_boundary(end);
                    let end = (0..=MAX_SHARED_TEXT_BYTES.min(text.len())).rfind(is_within);
                    args.text(key, &text[..end.unwrap_or(0)])
                }
                _ => args.value(key, &to_value(value)),
            };
        }
    }
}

fn short_name(name: &Json) -> &str {
    let short = name.text().filter(|name| name.len() <= MAX_NAME_BYTES);
    short.unwrap_or_default()
}

fn to_value(json: &Json) -> Value<'_> {
    match json {
        Json::Null => Value::Null,
        Json::Bool(value) => Value::Bool(*value),
        Json::Int(number) => Value::Int(*number),
        Json::Float(number) => Value::Float(*number),
        Json::Text(text) => Value::Text((&**text).into()),
        Json::List(items) => Value::List(items.iter().map(to_value).collect()),
        Json::Object(members) => {
            let members = members.iter();
            let entries = members.map(|(key, value)| ((&**key).into(), to_value(value)));
            Value::Map(entries.collect())
        }
    }
}

/// Firefox's old DevTools made the samples' times count from the start of the recording. They left
/// the markers' times as they were, and did not save the difference.
pub fn skip(thread: &Json, trace: &mut Builder) {
    let count = thread.get("markers").column("name").len() as u64;
    let message =
        "skipped a marker, since this recording has markers and samples on different clocks";
    trace.warn_many(WarningKind::NotShown, Position::Whole, message, count);
}
