//! The events of a built trace: one for each slice, call, switch, wakeup, sample, counter value and instant.

use std::sync::Arc;

use super::{Event, EventStream, Fields, Value};
use crate::model::system_calls::futex;
use crate::model::{
    Actor, Flags, Number, OrderedRows, Owner, Row, StringId, Trace, Track, TrackId, TrackKind,
};
use crate::time::Span;
use crate::{Result, Warnings};

type Entries = Vec<(&'static str, Value<'static>)>;

#[doc(hidden)]
pub fn from_tracks(trace: Trace) -> Result<Box<dyn EventStream>> {
    from_some_tracks(trace, |_| true)
}

#[doc(hidden)]
pub fn from_some_tracks(
    trace: Trace,
    is_wanted: impl Fn(&Track) -> bool,
) -> Result<Box<dyn EventStream>> {
    let tracks = (0..).map(TrackId).zip(&trace.catalog().tracks);
    let listed = tracks.filter(|(_, track)| {
        is_wanted(track)
            && !matches!(
                track.kind,
                TrackKind::Cpu | TrackKind::FlowsIn | TrackKind::FlowsOut
            )
    });
    let lanes = listed.flat_map(|(id, track)| track.lane_ids(id));
    let rows = OrderedRows::new(lanes.map(|lane| trace.rows(lane, Span::ALL).with_args()))?;
    let warnings = trace.catalog().warnings.clone();
    Ok(Box::new(TrackEvents {
        trace,
        rows,
        name: "".into(),
        fields: Vec::new(),
        context: Vec::new(),
        warnings,
    }))
}

struct TrackEvents {
    trace: Trace,
    rows: OrderedRows,
    name: Arc<str>,
    /// The fields of the current event that are not among its row's arguments.
    fields: Entries,
    context: Entries,
    warnings: Warnings,
}

impl TrackEvents {
    fn current(&self) -> Option<(Row, &Track)> {
        let (row, cursor) = self.rows.current()?;
        Some((row, self.trace.catalog().track(cursor.id().lane.track)?))
    }

    /// Fills in the name, fields and context for a row. Returns false if the row is not an event of its own.
    fn describe(&mut self, row: Row, id: TrackId) -> Result<bool> {
        let Self {
            trace,
            name,
            fields,
            context,
            ..
        } = self;
        let Some(track) = trace.catalog().track(id) else {
            return Ok(false);
        };
        let text = |id: StringId| trace.text(id).map(|text| Value::from(text.to_string()));
        fields.clear();
        context.clear();
        let kind = match track.kind {
            TrackKind::Slices | TrackKind::AsyncSlices | TrackKind::Instants => {
                *name = trace.text(row.name_id())?;
                let category = row.as_slice().category();
                if category != StringId::EMPTY {
                    context.push(("category", text(category)?));
                }
                if track.kind.holds_slices() {
                    "slice"
                } else {
                    "instant"
                }
            }
            TrackKind::Syscalls => {
                *name = trace.text(row.name_id())?;
                let call = row.as_syscall();
                if let Some(result) = call.result() {
                    fields.push(("result", result.into()));
                }
                if let Some(error) = call.error() {
                    fields.push(("error", text(error)?));
                }
                "syscall"
            }
            TrackKind::PolledCalls => {
                *name = trace.text(row.name_id())?;
                "polled_call"
            }
            // A context switch is listed as the run that it ends. The wait after it does not say whether there was one.
            TrackKind::States if row.has(Flags::SWITCHED_OUT) => {
                *name = "run".into();
                fields.push((
                    "preempted",
                    row.was_preempted().map_or(Value::Null, Value::Bool),
                ));
                "switch"
            }
            TrackKind::Wakeups => {
                *name = "wakeup".into();
                match row.as_wakeup().waker() {
                    Actor::Task(waker) => {
                        if let Some(tid) = trace.catalog().tid_of(Owner::Task(waker)) {
                            fields.push(("waker_tid", tid.into()));
                        }
                    }
                    Actor::Interrupt => fields.push(("from_interrupt", Value::Bool(true))),
                    _ => {}
                }
                "wakeup"
            }
            TrackKind::Counter => {
                *name = track.name.as_str().into();
                fields.push(("value", number_value(row.as_counter().number())));
                "counter"
            }
            TrackKind::Samples | TrackKind::OffCpuSamples => {
                *name = if track.name.is_empty() {
                    "sample"
                } else {
                    &track.name
                }
                .into();
                describe_sample(trace, row, track.is_weighted, fields)?;
                if track.kind == TrackKind::Samples {
                    "sample"
                } else {
                    "off_cpu_sample"
                }
            }
            _ => return Ok(false),
        };
        context.insert(0, ("kind", kind.into()));
        let has_duration = matches!(kind, "syscall" | "polled_call")
            || (trace.catalog().is_timed(track)
                && matches!(kind, "slice" | "switch" | "off_cpu_sample"));
        if row.has(Flags::UNFINISHED) {
            context.push(("unfinished", Value::Bool(true)));
        } else if has_duration && !row.has(Flags::NO_DURATION) {
            context.push(("dur_ns", row.dur_ns.into()));
        }
        Ok(true)
    }
}

fn describe_sample(
    trace: &Trace,
    row: Row,
    is_weighted: bool,
    fields: &mut Vec<(&'static str, Value<'static>)>,
) -> Result<()> {
    let sample = row.as_sample();
    let mut functions = Vec::new();
    for frame in trace.frames(sample.stack())? {
        functions.push(Value::from(trace.text(frame.function)?.to_string()));
    }
    fields.push(("stack", Value::List(functions)));
    fields.push(("samples", sample.samples().into()));
    if is_weighted {
        fields.push(("weight", number_value(sample.weight())));
    }
    Ok(())
}

fn number_value(number: Number) -> Value<'static> {
    match number {
        Number::Int(value) => Value::Int(value),
        Number::Float(value) => Value::Float(value),
    }
}

impl Fields for TrackEvents {
    fn each<'a>(&'a self, visit: &mut dyn FnMut(&str, Value<'a>)) {
        if let Some((_, cursor)) = self.rows.current() {
            futex::visit_readably(&self.name, cursor.args(), visit);
        }
        self.fields.each(visit);
    }
}

impl EventStream for TrackEvents {
    fn advance(&mut self) -> Result<bool> {
        while let Some((row, cursor)) = self.rows.next_row()? {
            let track = cursor.id().lane.track;
            if self.describe(row, track)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn event(&self) -> Event<'_> {
        let Some((row, track)) = self.current() else {
            return Event::new(None, "");
        };
        let catalog = self.trace.catalog();
        Event {
            cpu: if track.kind == TrackKind::States {
                row.as_state().cpu()
            } else {
                track.owner.cpu()
            },
            pid: catalog.pid_of(track.owner),
            tid: catalog.tid_of(track.owner),
            task_name: track
                .owner
                .task()
                .and_then(|task| catalog.task(task)?.name.as_deref()),
            fields: self,
            context: &self.context,
            ..Event::new(catalog.is_timed(track).then_some(row.start_ns), &self.name)
        }
    }

    fn wall_clock_offset_ns(&self) -> Option<i64> {
        self.trace
            .catalog()
            .offset_to(crate::model::clocks::REALTIME)
    }

    fn has_losses(&self) -> bool {
        !self.trace.catalog().losses.is_empty()
    }

    fn take_warnings(&mut self) -> Warnings {
        std::mem::take(&mut self.warnings)
    }
}
