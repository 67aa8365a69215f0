//! The results of SQL queries on the timeline. Each is a small trace of its own, so that no table counts its rows.

use super::outline::TasksByTid;
use super::{Arrangement, Band, BandId, Camera, Probe, Strip, Target, Timeline};
use crate::build::Builder;
use crate::event::Fields;
use crate::model::{ArgsWriter, Catalog, Number, Owner, TaskId, Trace, TrackKind};
use crate::source::ScratchSpace;
use crate::table::{Cell, Table, Unit, format_count};
use crate::time::Span;
use crate::{Error, Result};

/// In a result's own outline, the group of global tracks and the one band in it.
const GROUP: BandId = BandId(0);
const BAND: BandId = BandId(1);

fn whole(cell: &Cell) -> Option<i64> {
    cell.as_i64()
        .or_else(|| Some(cell.as_f64()?.round() as i64))
}

fn span_of(result: &Table, row: usize) -> Option<Span> {
    let start_ns = whole(result.cell(row, "ts_ns"))?;
    let dur_ns = whole(result.cell(row, "dur_ns")).unwrap_or(0);
    if dur_ns < 0 {
        return None;
    }
    let span = Span::new(start_ns, start_ns.checked_add(dur_ns)?);
    Span::VALID.covers(span).then_some(span)
}

/// Makes each row of a result lead to its `ts_ns` and `dur_ns`, on the thread of its `thread_id` or `tid`.
pub fn link_result(result: &mut Table, catalog: &Catalog) {
    let by_tid = TasksByTid::new(catalog);
    for row in 0..result.rows.len() {
        let span = span_of(result, row);
        let by_id = result
            .cell(row, "thread_id")
            .as_i64()
            .and_then(|id| id.try_into().ok())
            .map(TaskId);
        let task = by_id
            .filter(|&task| catalog.task(task).is_some())
            .or_else(|| by_tid.find(result.cell(row, "tid").as_i64()?, span.unwrap_or(Span::ALL)));
        result.rows[row].link.span = span;
        result.rows[row].link.task = task;
    }
}

/// Makes a trace with one track out of a result that has been through [`link_result`].
///
/// The track holds slices if the result has a column `dur_ns`, a counter if it has `value`, and otherwise instants. The
/// trace has one note, which says how many rows are drawn.
pub fn trace_of_result(result: &Table, within: Span, space: &ScratchSpace) -> Result<Trace> {
    let kind = if result.column_index("dur_ns").is_some() {
        TrackKind::AsyncSlices
    } else if result.column_index("value").is_some() {
        TrackKind::Counter
    } else {
        TrackKind::Instants
    };
    let mut trace = Builder::new("SQL", "sql", space);
    let track = trace.track(Owner::Global, kind, "SQL");
    let mut args = ArgsWriter::default();
    let mut drawn = 0;
    let is_own = |name: &str| ["name", "ts_ns", "dur_ns", "thread_id"].contains(&name);
    // Events are named by the column `name`, or else by the first column of text.
    let label_at = result.column_index("name");
    let label_at = label_at.or_else(|| {
        result
            .rows
            .first()?
            .cells
            .iter()
            .position(|cell| cell.as_str().is_some())
    });
    for (index, row) in result.rows.iter().enumerate() {
        let Some(span) = row.link.span else { continue };
        args.clear();
        for (column, cell) in result.columns.iter().zip(&row.cells) {
            if !cell.is_empty() && !is_own(&column.name) {
                args.text(&column.name, &cell.for_people(column.unit));
            }
        }
        if let Some(task) = row.link.task {
            args.int("thread_id", task.0.into());
        }
        let label = trace
            .string(&label_at.map_or("row".to_owned(), |at| row.cells[at].for_people(Unit::Text)))
            .into();
        match (kind, result.cell(index, "value")) {
            (TrackKind::Counter, &Cell::Int(value)) => {
                trace.counter(track, span.start_ns, Number::Int(value));
            }
            (TrackKind::Counter, &Cell::Float(value)) if value.is_finite() => {
                trace.counter(track, span.start_ns, value);
            }
            (TrackKind::Counter, _) => continue,
            (TrackKind::Instants, _) => trace.instant(track, span.start_ns, label, args.args()),
            _ if result.cell(index, "dur_ns").as_f64().is_none() => continue,
            _ => trace.lone_slice(track, span.start_ns, span.duration_ns(), label, args.args()),
        }
        drawn += 1;
    }
    if drawn == 0 {
        let needs = "a track needs a column ts_ns, with numbers in dur_ns for slices or in value for a counter";
        return Err(Error::Unanswerable(format!("no row can be drawn: {needs}")));
    }
    // A counter's last value holds until the end.
    trace.include_time(within.end_ns);
    let mut note = format_count(drawn as i64);
    if drawn < result.rows.len() {
        note += &format!(" of {}", format_count(result.rows.len() as i64));
    }
    // A result has a note if it was cut short.
    if !result.notes.is_empty() {
        note.push('+');
    }
    note += if result.rows.len() == 1 {
        " row"
    } else {
        " rows"
    };
    trace.source().notes.push(note);
    trace.finish(true)
}

/// A result that is shown, and where.
struct Shown<'a> {
    sql: &'a str,
    id: BandId,
    timeline: std::rc::Rc<Timeline>,
    arrangement: Arrangement,
    top_px: u32,
    height_px: u32,
}

impl Shown<'_> {
    fn camera(&self, camera: &Camera) -> Camera {
        Camera {
            arrangement: self.arrangement.clone(),
            selected: None,
            target: None,
            ..camera.clone()
        }
    }
}

impl BandId {
    /// The band of the query that comes at `index` in [`Arrangement::queries`].
    fn of_query(index: usize) -> Self {
        Self(u32::MAX - index as u32)
    }

    pub fn is_of_query(self) -> bool {
        self.0 > u32::MAX / 2
    }
}

impl Timeline {
    /// Keeps the result of `sql`. It is drawn above all bands whenever [`Arrangement::queries`] has `sql`.
    pub fn add_result(&self, sql: String, trace: Trace) {
        self.results
            .borrow_mut()
            .insert(sql, Timeline::new(trace).into());
        self.layout.take();
    }

    fn shown_results<'a>(&self, all: &'a Arrangement) -> Vec<Shown<'a>> {
        let mut top_px = 0;
        let mut shown = Vec::new();
        for (index, sql) in all.queries.iter().enumerate() {
            let Some(timeline) = self.results.borrow().get(sql).cloned() else {
                continue;
            };
            let Some(node) = timeline.outline.nodes.get(BAND.0 as usize) else {
                continue;
            };
            // The result's own timeline shows nothing but its one band, which is pinned so that it does not scroll.
            let id = BandId::of_query(index);
            let mut arrangement = Arrangement {
                pinned: vec![node.key.clone()],
                hidden: [GROUP].into(),
                folded: [(BAND, all.folded.get(&id).copied().unwrap_or(true))].into(),
                ..Arrangement::default()
            };
            if let Some(&percent) = all.heights.get(&id) {
                arrangement.heights.insert(BAND, percent);
            }
            let height_px = timeline.layout(&arrangement).pinned_px;
            shown.push(Shown {
                sql,
                id,
                timeline,
                arrangement,
                top_px,
                height_px,
            });
            top_px += height_px;
        }
        shown
    }

    pub(super) fn results_px(&self, arrangement: &Arrangement) -> u32 {
        self.shown_results(arrangement)
            .iter()
            .map(|shown| shown.height_px)
            .sum()
    }

    pub(super) fn result_bands(&self, camera: &Camera) -> Result<Vec<(Band, Vec<Strip>)>> {
        let mut bands = Vec::new();
        for shown in self.shown_results(&camera.arrangement) {
            let tally: String = shown
                .timeline
                .catalog()
                .sources
                .iter()
                .map(|source| source.notes.concat())
                .collect();
            for (mut band, strips) in shown.timeline.scene(&shown.camera(camera))?.bands {
                band.note = format!("{tally} {}", band.note).trim_end().to_owned();
                band.title = shown.sql.split_whitespace().collect::<Vec<_>>().join(" ");
                band.id = shown.id;
                band.key = shown.sql.to_owned();
                band.place.top_px = shown.top_px;
                bands.push((band, strips));
            }
        }
        Ok(bands)
    }

    pub(super) fn probe_results(
        &self,
        camera: &Camera,
        share: f64,
        y_px: f64,
    ) -> Result<Option<Probe>> {
        let shown = self.shown_results(&camera.arrangement);
        let Some(shown) = shown.iter().rfind(|shown| f64::from(shown.top_px) <= y_px) else {
            return Ok(None);
        };
        let probe =
            shown
                .timeline
                .probe(&shown.camera(camera), share, y_px - f64::from(shown.top_px))?;
        let Some(mut probe) = probe else {
            return Ok(None);
        };
        let task = shown
            .timeline
            .trace
            .args(probe.row)?
            .args()
            .int("thread_id")
            .map(|id| TaskId(id as u32));
        probe.place.top_px += shown.top_px;
        Ok(Some(Probe {
            stands_for: Some(Target::Moment(task, probe.span)),
            ..probe
        }))
    }
}
