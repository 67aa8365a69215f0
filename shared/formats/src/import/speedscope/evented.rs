//! A profile of frames that open and close.
//!
//! From one event to the next, the open frames are one stack, whose weight is the distance between
//! the two. For example, `open a` at 0, `open b` at 2, `close b` at 5 and `close a` at 6 give `a`
//! the weights 2 and 1, and `a;b` the weight 3. If the unit is a time, each frame is a slice too.

use serde::Deserialize;

use super::{Function, JsonNumber, Profile};
use crate::build::Builder;
use crate::model::{Args, Number, StackId, StringId, TaskId, TrackId, TrackKind};
use crate::{Position, WarningKind};

/// How far below the innermost open frame a close looks for its frame.
const MAX_SEARCH_DEPTH: usize = 64;

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Event {
    r#type: Option<char>,
    at: Option<JsonNumber>,
    frame: Option<usize>,
}

struct Replay<'a> {
    profile: &'a Profile,
    functions: &'a [Function],
    trace: &'a mut Builder,
    samples: TrackId,
    slices: Option<TrackId>,
    /// Each open frame, with the stack that ends in it.
    open: Vec<(usize, StackId)>,
    now: Number,
}

pub fn report(
    profile: &Profile,
    functions: &[Function],
    task: TaskId,
    samples: TrackId,
    trace: &mut Builder,
) {
    let Some(first) = profile.events.iter().find_map(|event| event.at.as_ref()) else {
        return;
    };
    let has_times = profile.unit_ns().is_some();
    let mut replay = Replay {
        profile,
        functions,
        samples,
        slices: has_times.then(|| trace.task_track(task, TrackKind::Slices)),
        trace,
        open: Vec::new(),
        now: profile.amount(first),
    };
    for event in &profile.events {
        if replay.event(event).is_none() {
            replay.warn("skipped an event that is malformed, or closes a frame that is not open");
        }
    }
    if !replay.open.is_empty() {
        replay.warn("a frame is never closed; it counts up to the end of its profile");
        let end = profile.end_value.as_ref().map(|end| profile.amount(end));
        if let Some(end) = end.filter(|end| end.as_f64() > replay.now.as_f64()) {
            replay.move_to(end);
        }
        if let Some(slices) = replay.slices {
            let end_ns = profile.time_ns(replay.now);
            replay.trace.cut_open_slices(slices, end_ns);
        }
    }
}

impl Replay<'_> {
    fn event(&mut self, event: &Event) -> Option<()> {
        let frame = event.frame?;
        let function = *self.functions.get(frame)?;
        self.move_to(self.profile.amount(event.at.as_ref()?));
        match event.r#type? {
            'O' => self.open(frame, function),
            'C' => {
                let mut innermost = self.open.iter().rev().take(MAX_SEARCH_DEPTH);
                let frames_inside = innermost.position(|&(open, _)| open == frame)?;
                if frames_inside > 0 {
                    self.warn("a frame closes before those inside it; they are closed with it");
                }
                for _ in 0..=frames_inside {
                    self.close_innermost();
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn open(&mut self, frame: usize, function: Function) {
        let caller = self.open.last().map_or(StackId::EMPTY, |&(_, stack)| stack);
        let stack = function.called_by(caller, self.trace);
        self.open.push((frame, stack));
        if let Some(slices) = self.slices {
            let ts_ns = self.profile.time_ns(self.now);
            self.trace
                .begin(slices, ts_ns, function.name.into(), Args::NONE);
        }
    }

    fn close_innermost(&mut self) {
        self.open.pop();
        if let Some(slices) = self.slices {
            let ts_ns = self.profile.time_ns(self.now);
            self.trace.end(slices, ts_ns, StringId::EMPTY, Args::NONE);
        }
    }

    /// Gives the open stack the distance from the last event to `position`.
    fn move_to(&mut self, position: Number) {
        let weight = match (self.now, position) {
            (Number::Int(from), Number::Int(to)) => Number::Int(to.saturating_sub(from)),
            (from, to) => Number::Float(to.as_f64() - from.as_f64()),
        };
        if weight.as_f64() < 0.0 {
            self.warn("an event is earlier than the one before it, and is moved up to that");
            return;
        }
        if let Some(&(_, stack)) = self.open.last()
            && weight.as_f64() > 0.0
        {
            let ts_ns = self.profile.time_ns(self.now);
            self.profile
                .report_stack(self.samples, ts_ns, stack, 0, weight, self.trace);
        }
        self.now = position;
    }

    fn warn(&mut self, message: &str) {
        self.trace
            .warn(WarningKind::Damaged, Position::Whole, message);
    }
}
