//! What lies under the pointer.

use serde::{Deserialize, Serialize};

use super::details::format_number;
use super::lanes::{shift_for, span_of};
use super::outline::task_label;
use super::{Camera, Ink, Place, Target, Timeline};
use crate::Result;
use crate::event::Fields;
use crate::model::{Flags, RowId, TaskId, TrackKind};
use crate::time::{Span, format_duration};

/// How far the pointer may miss something thin.
const REACH_PX: f64 = 4.0;
const ARGUMENTS_SHOWN: usize = 3;
const MAX_LINE_CHARS: usize = 160;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    pub row: RowId,
    pub span: Span,
    pub place: Place,
    pub title: String,
    /// A duration, or a counter's value.
    pub amount: String,
    pub ink: Ink,
    pub lines: Vec<String>,
    /// The task, if this is a run on a CPU.
    pub on_cpu: Option<TaskId>,
    /// Set on the track of a query, where `row` is no event of the trace.
    pub stands_for: Option<Target>,
}

impl Timeline {
    /// `share` is of the camera's width, and `y_px` counts from its top.
    pub fn probe(&self, camera: &Camera, share: f64, y_px: f64) -> Result<Option<Probe>> {
        let layout = self.layout(&camera.arrangement);
        if y_px < layout.results_px.into() {
            return self.probe_results(camera, share, y_px);
        }
        let is_under = |place: Place| place.touches(camera.scroll_px, y_px, y_px);
        let band = layout.bands.iter().find(|band| is_under(band.place));
        let lanes = band.map(|band| band.lanes(self)).unwrap_or_default();
        let Some((lane, place)) = lanes.into_iter().find(|&(_, place)| is_under(place)) else {
            return Ok(None);
        };

        let track = self.track_of(lane)?;
        let ts_ns = camera.viewport.time_at(share);
        let reach = REACH_PX / camera.width_px;
        let found = if track.kind == TrackKind::Counter {
            self.trace
                .row_at_or_before(lane, ts_ns)?
                .map(|(id, _)| (id, 1))
        } else {
            let window = camera.viewport.span_between(share - reach, share + reach);
            let mut marks =
                self.trace
                    .marks(lane, window, shift_for(camera.viewport, camera.width_px))?;
            self.keep_shown(&camera.arrangement, lane, &mut marks);
            // The pointer lies between nanoseconds when they are wider than a pixel.
            let distance = |span: Span| {
                let [start, end] =
                    [span.start_ns, span.end_ns].map(|ts_ns| camera.viewport.share_of(ts_ns));
                (start - share).max(share - end)
            };
            let near = marks
                .iter()
                .map(|mark| (distance(span_of(mark)), mark))
                .filter(|(distance, _)| *distance <= reach);
            let nearest = near.min_by(|one, other| one.0.total_cmp(&other.0));
            nearest.map(|(_, mark)| {
                (
                    RowId {
                        lane,
                        ordinal: mark.ordinal,
                    },
                    mark.rows,
                )
            })
        };
        let Some((id, merged)) = found else {
            return Ok(None);
        };
        let row = self.row(id)?;

        let on_cpu = row
            .as_cpu()
            .actor()
            .task()
            .filter(|_| track.kind == TrackKind::Cpu);
        let mut lines = Vec::from_iter(
            track
                .owner
                .task()
                .map(|task| task_label(self.catalog(), task)),
        );
        if matches!(track.kind, TrackKind::Cpu | TrackKind::States) {
            lines.extend(on_cpu.or(track.owner.task()).and_then(|task| {
                self.catalog()
                    .task(task)?
                    .cmdline
                    .as_deref()
                    .map(str::to_owned)
            }));
        }
        if track.kind == TrackKind::Syscalls
            && let Some(error) = row.as_syscall().error()
        {
            lines.push(format!("failed: {}", self.trace.text(error)?));
        }
        let limit = lines.len() + ARGUMENTS_SHOWN;
        self.trace
            .args(id)?
            .args()
            .each(&mut |key, value| lines.push(format!("{key}: {value}")));
        lines.truncate(limit);
        lines.extend(
            (merged > 1).then(|| format!("One of {merged} in this pixel; zoom in for the others")),
        );
        Ok(Some(Probe {
            row: id,
            span: row.span(),
            place,
            title: self.title_of(lane, &row)?,
            amount: match track.kind {
                TrackKind::Counter => format_number(row.as_counter().number(), track.unit),
                TrackKind::Instants | TrackKind::Samples => String::new(),
                _ if row.has(Flags::NO_DURATION) => String::new(),
                _ if row.has(Flags::UNFINISHED) => format!("≥ {}", format_duration(row.dur_ns)),
                _ => format_duration(row.dur_ns),
            },
            ink: self.ink_of(id, track.kind, &row, camera.colouring)?,
            lines: lines
                .iter()
                .map(|line| line.chars().take(MAX_LINE_CHARS).collect())
                .collect(),
            on_cpu,
            stands_for: None,
        }))
    }
}
