//! The order of a grid's lines.

use rustc_hash::FxHashMap;

use super::columns::{Heading, headings, total};
use super::{Shape, View};
use crate::model::{Catalog, TaskId};
use crate::sorting::Sorting;
use crate::table::{Cell, Role, Table, Unit};
use crate::timeline::Histogram;

pub(super) enum Content {
    Row(usize),
    /// The totals of a group, and how many rows it has.
    Group(Vec<Cell>, usize),
}

/// A line of the grid. Its other fields are those of [`Line`](super::Line).
pub(super) struct Placed {
    pub content: Content,
    pub key: u32,
    pub depth: u32,
    pub is_open: Option<bool>,
}

impl Placed {
    fn row(index: usize, depth: u32, is_open: Option<bool>) -> Self {
        Self {
            content: Content::Row(index),
            key: index as u32,
            depth,
            is_open,
        }
    }
}

pub(super) struct Arranged {
    pub columns: Vec<(usize, Heading)>,
    /// The indexes of the rows that pass the filter, in sorted order.
    pub rows: Vec<usize>,
    pub lines: Vec<Placed>,
    pub totals: Option<Vec<Cell>>,
    pub histogram: Option<Histogram>,
}

impl Arranged {
    pub fn new(table: &Table, parents: &[Option<usize>], view: &View) -> Self {
        let filter = view.filter.to_lowercase();
        let passes = |row: &usize| {
            let cells = table.rows[*row].cells.iter().zip(&table.columns);
            let texts = cells.filter(|(_, column)| matches!(column.unit, Unit::Text | Unit::Id));
            let text = texts
                .map(|(cell, column)| cell.for_people(column.unit).to_lowercase() + "\n")
                .collect::<String>();
            filter.split_whitespace().all(|word| text.contains(word))
        };
        let mut rows: Vec<usize> = (0..table.rows.len())
            .filter(|row| filter.is_empty() || passes(row))
            .collect();
        let histogram = table.column_with_role(Role::EventDuration).map(|index| {
            let mut histogram = Histogram::default();
            let ns_of = |row: &usize| table.rows[*row].cells[index].as_i64();
            for ns in rows.iter().filter_map(ns_of) {
                histogram.add(ns);
            }
            rows.retain(|row| {
                view.durations
                    .is_none_or(|durations| ns_of(row).is_some_and(|ns| durations.contains(ns)))
            });
            histogram
        });
        rows.order_by(|&one, &other| {
            let one = &table.rows[one];
            let other = &table.rows[other];
            let by_kind = one.is_summary.cmp(&other.is_summary);
            by_kind.then_with(|| order(table, view, &one.cells, &other.cells))
        });

        let lines = match &view.shape {
            Shape::ProcessTree => tree(&rows, parents, view),
            Shape::GroupedBy(name) if let Some(index) = table.column_index(name) => {
                groups(table, &rows, index, view)
            }
            _ => rows.iter().map(|&row| Placed::row(row, 0, None)).collect(),
        };
        let columns = headings(table, view);
        let totals = totals_of(table, &rows);
        let shows_a_total = columns
            .iter()
            .any(|(index, heading)| heading.is_shown && !totals[*index].is_empty());
        // A table with a histogram lists single events. They nest and overlap, so their sum would mean nothing.
        let has_totals = shows_a_total && rows.len() > 1 && histogram.is_none();
        let totals = has_totals.then_some(totals);
        Self {
            columns,
            rows,
            lines,
            totals,
            histogram,
        }
    }
}

/// Compares two rows by the column that the view sorts by. Empty cells come last in both directions.
fn order(table: &Table, view: &View, one: &[Cell], other: &[Cell]) -> std::cmp::Ordering {
    let sort = view
        .sort
        .as_ref()
        .and_then(|(name, descends)| Some((table.column_index(name)?, *descends)));
    let Some((index, descends)) = sort else {
        return std::cmp::Ordering::Equal;
    };
    let one = &one[index];
    let other = &other[index];
    let by_value = if descends {
        other.compare(one)
    } else {
        one.compare(other)
    };
    one.is_empty().cmp(&other.is_empty()).then(by_value)
}

fn totals_of(table: &Table, rows: &[usize]) -> Vec<Cell> {
    (0..table.columns.len())
        .map(|index| total(table, index, rows))
        .collect()
}

/// A line for each value of `column`, with the group's rows below it if it is open. Unless the view sorts them, groups
/// are ordered by their first total of durations, and then by their size.
fn groups(table: &Table, rows: &[usize], column: usize, view: &View) -> Vec<Placed> {
    let value = |row: usize| &table.rows[row].cells[column];
    let mut by_value = rows.to_vec();
    by_value.order_by(|&one, &other| value(one).compare(value(other)));
    let groups = by_value
        .chunk_by(|&one, &other| value(one) == value(other))
        .map(|members| {
            let mut totals = totals_of(table, members);
            totals[column] = value(members[0]).clone();
            (totals, members)
        });
    let mut groups: Vec<_> = groups.collect();
    let has_time = |index: &usize| {
        table.columns[*index].unit == Unit::Duration
            && groups.iter().any(|(totals, _)| !totals[*index].is_empty())
    };
    let first_time = (0..table.columns.len()).find(has_time);
    groups.order_by_key(|(totals, members)| {
        std::cmp::Reverse((
            first_time.and_then(|index| totals[index].as_i64()),
            members.len(),
        ))
    });
    groups.order_by(|one, other| order(table, view, &one.0, &other.0));
    groups.order_by_key(|(_, members)| members.iter().all(|&row| table.rows[row].is_summary));

    let mut lines = Vec::new();
    for (totals, members) in groups {
        // A row's key is its index. A group's is the complement of its lowest index, so that the two never clash.
        let key = !(members.iter().min().copied().unwrap_or(0) as u32);
        let is_open = view.toggled.contains(&key);
        lines.push(Placed {
            content: Content::Group(totals, members.len()),
            key,
            depth: 0,
            is_open: Some(is_open),
        });
        if is_open {
            lines.extend(members.iter().map(|&row| Placed::row(row, 1, None)));
        }
    }
    lines
}

/// The rows as a tree, depth first. A row whose parent is filtered out goes under its nearest ancestor that
/// is not.
fn tree(rows: &[usize], parents: &[Option<usize>], view: &View) -> Vec<Placed> {
    // The key `None` holds the roots. Each list is in reverse order, because it is pushed onto a stack below.
    let mut children: FxHashMap<Option<usize>, Vec<usize>> =
        rows.iter().map(|&row| (Some(row), Vec::new())).collect();
    for &row in rows.iter().rev() {
        let parent = std::iter::successors(parents[row], |&row| parents[row])
            .find(|&row| children.contains_key(&Some(row)));
        children.entry(parent).or_default().push(row);
    }
    let mut waiting: Vec<_> = children
        .remove(&None)
        .unwrap_or_default()
        .into_iter()
        .map(|row| (row, 0))
        .collect();
    let mut lines = Vec::new();
    while let Some((row, depth)) = waiting.pop() {
        let below = children.remove(&Some(row)).unwrap_or_default();
        let is_open = !view.toggled.contains(&(row as u32));
        lines.push(Placed::row(
            row,
            depth,
            (!below.is_empty()).then_some(is_open),
        ));
        if is_open {
            waiting.extend(below.into_iter().map(|row| (row, depth + 1)));
        }
    }
    lines
}

/// The row that each row goes under in the process tree. A thread goes under the main thread of its process, and a main
/// thread under the task that started it. There is no tree unless each row is about a different task.
pub(super) fn parents(table: &Table, catalog: &Catalog) -> Vec<Option<usize>> {
    let mut parents = vec![None; table.rows.len()];
    let row_of: FxHashMap<TaskId, usize> = table
        .rows
        .iter()
        .zip(0..)
        .filter_map(|(row, at)| Some((row.link.task?, at)))
        .collect();
    if row_of.len() != table.rows.len() {
        return parents;
    }
    let main_of: FxHashMap<_, _> = row_of
        .keys()
        .filter_map(|&id| Some((catalog.process_led_by(id)?, id)))
        .collect();
    for (row, id) in table
        .rows
        .iter()
        .enumerate()
        .filter_map(|(at, row)| Some((at, row.link.task?)))
    {
        let Some(task) = catalog.task(id) else {
            continue;
        };
        let above = match task.process.and_then(|process| main_of.get(&process)) {
            Some(&main) if main != id => Some(main),
            _ => task.parent,
        };
        let parent = above.and_then(|task| row_of.get(&task).copied());
        // Only a damaged file has a loop, but it must not hang the tree.
        let makes_loop =
            std::iter::successors(parent, |&row| parents[row]).any(|ancestor| ancestor == row);
        if !makes_loop {
            parents[row] = parent;
        }
    }
    parents
}
