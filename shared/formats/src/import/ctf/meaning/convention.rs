//! Events whose names say that they begin and end something.

use rustc_hash::FxHashMap;

use super::super::decode::EventLayout;
use super::open_slices::inferred;
use super::report::Report;
use crate::WarningKind;
use crate::build::{Builder, Label};
use crate::model::{ArgsWriter, StringId, TrackId, TrackKind};
use crate::sorting::Sorting;

const SUFFIXES: [(&str, &str); 5] = [
    ("entry", "exit"),
    ("enter", "exit"),
    ("begin", "end"),
    ("start", "stop"),
    ("start", "end"),
];
/// How many of the latest beginnings with an end's ids are searched for one on its own thread.
const BEGINNINGS_SEARCHED: usize = 256;

/// One half of a pair of event classes.
pub struct Convention {
    pub is_begin: bool,
    name: StringId,
    /// The field names of the begin event. The end event's fields of the same names are dropped.
    begin_fields: Vec<String>,
    /// The id fields that both events have, which tell overlapping operations apart.
    id_fields: Vec<String>,
}

impl Convention {
    /// A name is half of a pair only if the metadata has the other half.
    pub fn of(
        class: &EventLayout,
        classes: &FxHashMap<&str, &EventLayout>,
        trace: &mut Builder,
    ) -> Option<Self> {
        let at = class.name.rfind(['_', '.', ':']).filter(|&at| at > 0)?;
        let (stem, suffix) = class.name.split_at(at + 1);
        let sibling = |suffix: &str| classes.get(format!("{stem}{suffix}").as_str());
        let (begin, end) = SUFFIXES
            .iter()
            .filter(|(begin, end)| suffix == *begin || suffix == *end)
            .find_map(|(begin, end)| sibling(begin).zip(sibling(end)))?;
        let begin_fields: Vec<String> = begin
            .payload
            .iter()
            .map(|member| member.name.clone())
            .collect();
        let id_fields = end.payload.iter().map(|member| &member.name);
        let id_fields = id_fields
            .filter(|name| (*name == "id" || name.ends_with("_id")) && begin_fields.contains(name));
        let id_fields = id_fields.cloned().collect();
        let name = trace.string(&stem[..at]);
        Some(Self {
            is_begin: begin.name == class.name,
            name,
            begin_fields,
            id_fields,
        })
    }

    /// Reports the event as the begin or end of a nested slice. An end closes the innermost slice of
    /// its name on its thread.
    pub fn nest(&self, report: &mut Report) {
        if self.is_begin {
            report.begin(self.name);
        } else {
            report.end(self.name, &self.begin_fields);
        }
    }
}

struct Begun {
    track: TrackId,
    ts_ns: i64,
    label: Label,
    args: ArgsWriter,
    /// True if another slice with the same ids was open too, and no thread tells the two apart.
    is_confusable: bool,
}

/// Pairs that carry ids, and so may overlap and end on another thread.
#[derive(Default)]
pub struct Pairs {
    open: FxHashMap<u64, Vec<Begun>>,
    spare_args: Vec<ArgsWriter>,
    stray_ends: u64,
}

impl Pairs {
    pub fn report(&mut self, half: &Convention, report: &mut Report) {
        if half.id_fields.is_empty() {
            half.nest(report);
            return;
        }
        report.args.clear();
        for value in half
            .id_fields
            .iter()
            .filter_map(|field| report.event.fields.get(field))
        {
            report
                .args
                .value("", &value.as_i64().map_or(value, Into::into));
        }
        let key = Builder::key((half.name, report.event.pid, report.args.args().packed()));
        let track = report.track(TrackKind::Slices);
        let ts_ns = report.ts_ns;
        let open = self.open.entry(key).or_default();
        if half.is_begin {
            let mut args = self.spare_args.pop().unwrap_or_default();
            args.clear().fields(report.event.fields);
            let is_confusable = report.lacks_thread && !open.is_empty();
            if let Some(earlier) = open.last_mut() {
                earlier.is_confusable |= is_confusable;
            }
            open.push(Begun {
                is_confusable,
                track,
                ts_ns,
                label: Label {
                    name: half.name,
                    ..report.label
                },
                args,
            });
            return;
        }
        // An end prefers the latest beginning on its own thread, and else takes the latest of all.
        let own = open
            .iter()
            .enumerate()
            .rev()
            .take(BEGINNINGS_SEARCHED)
            .find(|(_, begun)| begun.track == track);
        let index = own.map(|(index, _)| index).or(open.len().checked_sub(1));
        match index.map(|index| open.remove(index)) {
            Some(mut begun) => {
                begun.args.extend(report.new_fields(&half.begin_fields));
                if begun.is_confusable {
                    begun.label = inferred(begun.label, report.trace);
                }
                report.trace.slice(
                    begun.track,
                    begun.ts_ns,
                    ts_ns.saturating_sub(begun.ts_ns),
                    begun.label,
                    begun.args.args(),
                );
                self.spare_args.push(begun.args);
            }
            None => self.stray_ends += 1,
        }
        if open.is_empty() {
            self.open.remove(&key);
        }
    }

    /// Leaves every open pair unfinished. This is needed after a loss of events: ids are reused, so
    /// a later end may belong to a beginning that was lost.
    pub fn cut_all(&mut self, trace: &mut Builder) {
        let mut unfinished: Vec<Begun> = std::mem::take(&mut self.open)
            .into_values()
            .flatten()
            .collect();
        unfinished.order_by_key(|begun| (begun.ts_ns, begun.label.name));
        for Begun {
            track,
            ts_ns,
            label,
            args,
            ..
        } in unfinished
        {
            trace.unfinished_slice(track, ts_ns, label, args.args());
        }
    }

    pub fn finish(mut self, trace: &mut Builder) {
        self.cut_all(trace);
        let message =
            "skipped the end of a slice whose beginning, with the same ids, is not in the trace";
        trace.warn_many(
            WarningKind::Unpaired,
            crate::Position::Whole,
            message,
            self.stray_ends,
        );
    }
}
