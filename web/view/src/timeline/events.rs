//! Single events as a table, and how one compares with the others of its name.

use std::collections::BinaryHeap;

use serde::{Deserialize, Serialize};

use super::outline::task_name;
use super::search::{Matcher, NAMED_KINDS};
use super::{Histogram, Search, Timeline, kind_name};
use crate::analysis::Query;
use crate::event::{Fields, Value};
use crate::model::{Flags, Row, RowId, TrackKind};
use crate::sorting::Sorting;
use crate::table::{Cell, Column, Role, Table, Unit, format_count};
use crate::time::Span;
use crate::{Error, Result, cells};

/// The length of a list that shows only the first or the longest events.
const MAX_LISTED_ROWS: usize = 10_000;
/// How many events fit in the viewer's memory as a table.
const MAX_WHOLE_ROWS: usize = 250_000;
const MAX_ARGUMENT_COLUMNS: usize = 24;
const NAMELESS_KINDS: [TrackKind; 4] = [
    TrackKind::Cpu,
    TrackKind::Wakeups,
    TrackKind::Counter,
    TrackKind::Samples,
];
const COLUMNS: [(&str, Unit); 9] = [
    ("ts_ns", Unit::Time),
    ("name", Unit::Text),
    ("dur_ns", Unit::Duration),
    ("kind", Unit::Text),
    ("thread", Unit::Text),
    ("tid", Unit::Id),
    ("cpu", Unit::Id),
    ("result", Unit::Text),
    ("arguments", Unit::Text),
];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct EventFilter {
    pub search: Search,
    /// Only events of the same kind and name as this one, the longest first.
    pub like: Option<RowId>,
    /// The least and the greatest duration.
    pub durations: Option<Span>,
    pub extent: EventExtent,
}

/// Which of the events that pass the filter are wanted, should there be many.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum EventExtent {
    #[default]
    First,
    Longest,
    /// All of them, to be sorted or grouped. If there are too many, the table is empty and a note says why.
    AllToArrange,
    /// All of them. If there are too many, that is an error.
    AllToSave,
}

impl EventFilter {
    pub fn wants_all(&self) -> bool {
        matches!(
            self.extent,
            EventExtent::AllToArrange | EventExtent::AllToSave
        )
    }

    fn max_rows(&self) -> usize {
        if self.wants_all() {
            MAX_WHOLE_ROWS
        } else {
            MAX_LISTED_ROWS
        }
    }

    fn is_longest_first(&self) -> bool {
        self.like.is_some() || self.extent == EventExtent::Longest
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub count: u64,
    /// How many are longer than the event, if it has a duration.
    pub longer: Option<u64>,
    pub mean_ns: i64,
    pub histogram: Histogram,
}

fn duration_of(kind: TrackKind, row: &Row) -> Option<i64> {
    let lasts = kind.holds_slices() || matches!(kind, TrackKind::Syscalls | TrackKind::Cpu);
    (lasts && !row.has(Flags::UNFINISHED | Flags::NO_DURATION)).then_some(row.dur_ns)
}

/// Slices count together, async or not, as they do in their table.
fn kinds_like(kind: TrackKind) -> Vec<TrackKind> {
    NAMED_KINDS
        .into_iter()
        .filter(|other| *other == kind || (other.holds_slices() && kind.holds_slices()))
        .collect()
}

impl Timeline {
    /// Compares an event with the others of its name that reach into the query's range, which are not clipped to it.
    /// The result is `None` if none of them has a duration.
    pub async fn compare(&self, query: &Query, id: RowId) -> Result<Option<Comparison>> {
        let own = self.row(id)?;
        let kind = self.track_of(id.lane)?.kind;
        let mut comparison = Comparison::default();
        let mut total_ns = 0i128;
        let mut longer = 0;
        for (track_id, track) in kinds_like(kind)
            .into_iter()
            .flat_map(|kind| query.tracks(kind))
        {
            for lane in track.lane_ids(track_id) {
                let mut rows = self.trace.rows(lane, query.span);
                while let Some(row) = rows.next_row()? {
                    if row.name == own.name
                        && let Some(ns) = duration_of(kind, &row)
                    {
                        comparison.count += 1;
                        comparison.histogram.add(ns);
                        total_ns += i128::from(ns);
                        longer += u64::from(ns > own.dur_ns);
                    }
                    query.pause(1).await;
                }
            }
        }
        if comparison.count == 0 {
            return Ok(None);
        }
        comparison.mean_ns = (total_ns / i128::from(comparison.count)) as i64;
        if duration_of(kind, &own).is_some() {
            comparison.longer = Some(longer);
        }
        Ok(Some(comparison))
    }

    /// The events that reach into the query's range, unclipped, in time order.
    pub async fn events(&self, query: &Query, filter: &EventFilter) -> Result<Table> {
        let mut chosen = self.choose_events(query, filter).await?.into_sorted_vec();
        let mut table = Table::new(&COLUMNS)
            .with_role(Role::EventDuration, "dur_ns")
            .with_title("time", "ts_ns")
            .with_title("duration", "dur_ns");
        if chosen.len() > filter.max_rows() {
            let count = format_count(filter.max_rows() as i64);
            let too_many = |purpose: &str| {
                format!(
                    "More than {count} events are too many to {purpose}. Filter, select a range, or use SQL."
                )
            };
            match filter.extent {
                EventExtent::AllToSave => return Err(Error::Usage(too_many("save as one table"))),
                EventExtent::AllToArrange => {
                    chosen.clear();
                    table.notes.push(too_many("sort or group this way"));
                }
                EventExtent::First | EventExtent::Longest => {
                    chosen.pop();
                    let which = if filter.is_longest_first() {
                        "longest"
                    } else {
                        "first"
                    };
                    let advice = "Filter, or select a range, to reach the others.";
                    table
                        .notes
                        .push(format!("These are the {which} {count}. {advice}"));
                }
            }
        }
        // Reading lane by lane decodes each chunk once.
        let mut reads: Vec<(RowId, usize)> = chosen.iter().map(|&(_, id)| id).zip(0..).collect();
        reads.order();
        table.rows.resize(reads.len(), Default::default());
        for (id, index) in reads {
            table.rows[index].cells = self.cells_of(id, &mut table.columns)?;
            table.rows[index].link.row = Some(id);
            query.pause(16).await;
        }
        for row in &mut table.rows {
            row.cells.resize(table.columns.len(), Cell::Empty);
        }
        Ok(table)
    }

    /// The best events that pass the filter, each with its rank, in which lower is better. One more than is shown is
    /// kept, so that the caller can tell whether there were too many.
    async fn choose_events(
        &self,
        query: &Query,
        filter: &EventFilter,
    ) -> Result<BinaryHeap<(i64, RowId)>> {
        let mut matcher = Matcher::new(&filter.search)?;
        let (kinds, name) = match filter.like {
            Some(id) => (
                kinds_like(self.track_of(id.lane)?.kind),
                Some(self.row(id)?.name),
            ),
            None => ([NAMED_KINDS, NAMELESS_KINDS].concat(), None),
        };
        let max_rows = filter.max_rows();
        let mut chosen = BinaryHeap::new();
        for (id, track) in kinds.into_iter().flat_map(|kind| query.tracks(kind)) {
            for lane in track.lane_ids(id) {
                let rows = self.trace.rows(lane, query.span);
                let mut rows = if matcher.is_empty() {
                    rows
                } else {
                    rows.with_args()
                };
                while let Some(row) = rows.next_row()? {
                    query.pause(1).await;
                    let rank = if filter.is_longest_first() {
                        // Among those of one name, an unfinished event ranks by how long it is known to have lasted.
                        let known_ns = duration_of(track.kind, &row).or(name.map(|_| row.dur_ns));
                        known_ns.map_or(i64::MAX, i64::saturating_neg)
                    } else {
                        row.start_ns
                    };
                    if chosen.len() > max_rows
                        && chosen.peek().is_some_and(|&(worst, _)| rank >= worst)
                    {
                        if filter.is_longest_first() {
                            continue;
                        }
                        // The lane is in time order, so its other rows rank even worse.
                        break;
                    }
                    let lasts = |durations: Span| {
                        duration_of(track.kind, &row).is_some_and(|ns| durations.contains(ns))
                    };
                    let is_selected = track.kind != TrackKind::Cpu
                        || row
                            .as_cpu()
                            .actor()
                            .task()
                            .map_or(query.tasks.is_none(), |task| query.includes(task));
                    if is_selected
                        && name.is_none_or(|name| name == row.name)
                        && filter.durations.is_none_or(lasts)
                        && (matcher.is_empty()
                            || matcher.matches(self, (lane, track.kind), &row, rows.args())?)
                    {
                        chosen.push((rank, rows.id()));
                        if chosen.len() > max_rows + 1 {
                            chosen.pop();
                        }
                    }
                }
            }
        }
        Ok(chosen)
    }

    /// The cells of an event's row. Each argument also gets a column of its own, to sort or group by.
    fn cells_of(&self, id: RowId, columns: &mut Vec<Column>) -> Result<Vec<Cell>> {
        let catalog = self.catalog();
        let row = self.row(id)?;
        let track = self.track_of(id.lane)?;
        let task = super::task_of(track, &row);
        let result = match track.kind {
            TrackKind::Syscalls => match row.as_syscall().error() {
                Some(error) => self.trace.text(error)?.into(),
                None => row.as_syscall().result().into(),
            },
            TrackKind::Counter => row.as_counter().number().into(),
            TrackKind::Wakeups => {
                format!("by {}", self.actor_label(row.as_wakeup().waker())).into()
            }
            _ => Cell::Empty,
        };
        let is_timed = catalog.is_timed(track);
        let mut cells = cells![
            is_timed.then_some(row.start_ns),
            self.title_of(id.lane, &row)?,
            if is_timed {
                duration_of(track.kind, &row)
            } else {
                None
            },
            kind_name(track.kind),
            task.map(|task| task_name(catalog, task)),
            task.and_then(|task| catalog.task(task)?.tid),
            track.owner.cpu(),
            result,
            Cell::Empty,
        ];
        let mut arguments = Vec::new();
        self.trace.args(id)?.args().each(&mut |key, value| {
            arguments.push(format!("{key}={value}"));
            let name = format!("args.{key}");
            let index = columns
                .iter()
                .position(|column| column.name == name)
                .unwrap_or(columns.len());
            if index < COLUMNS.len() + MAX_ARGUMENT_COLUMNS {
                if index == columns.len() {
                    columns.push(Column {
                        is_detail: true,
                        ..Column::new(&name, Unit::Text).titled(name.clone())
                    });
                }
                cells.resize(columns.len(), Cell::Empty);
                cells[index] = if let Value::Int(number) = value {
                    number.into()
                } else {
                    value.to_string().into()
                };
            }
        });
        cells[COLUMNS.len() - 1] = (!arguments.is_empty()).then(|| arguments.join("  ")).into();
        Ok(cells)
    }
}
