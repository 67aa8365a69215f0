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
    /// Its totals, and how many rows it has.
    Group(Vec<Cell>, usize),
}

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
    /// Those that pass the filter, sorted.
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
            order(
                table,
                view,
                &table.rows[one].cells,
                &table.rows[other].cells,
            )
        });

        let lines = match &view.shape {
            Shape::ProcessTree => tree(&rows, parents, view),
            Shape::GroupedBy(name) if let Some(index) = table.column_index(name) => {
                groups(table, &rows, index, view)
            }
            _ => rows.iter().map(|&row| Placed::row(row, 0, None)).collect(),
        };
        let columns = headings(table, view);
        // Single events nest and overlap, so their sum would mean nothing.
        let totals = Some(totals_of(table, &rows)).filter(|totals| {
            rows.len() > 1
                && histogram.is_none()
                && columns
                    .iter()
                    .any(|(index, shown)| shown.is_shown && !totals[*index].is_empty())
        });
        Self {
            columns,
            rows,
            lines,
            totals,
            histogram,
        }
    }
}

/// Empty cells come last in both directions.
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
    one.is_empty().cmp(&other.is_empty()).then(if descends {
        other.compare(one)
    } else {
        one.compare(other)
    })
}

fn totals_of(table: &Table, rows: &[usize]) -> Vec<Cell> {
    (0..table.columns.len())
        .map(|index| total(table, index, rows))
        .collect()
}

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

    let mut lines = Vec::new();
    for (totals, members) in groups {
        let key = !(members.iter().min().copied().unwrap_or(0) as u32);
        let is_open = view.toggled.contains(&key);
        lines.push(Placed {
            content: Content::Group(totals, members.len()),
            key,
            depth: 0,
            is_open: Some(is_open),
        });
        lines.extend(
            members
                .iter()
                .filter(|_| is_open)
                .map(|&row| Placed::row(row, 1, None)),
        );
    }
    lines
}

/// A row whose parent is filtered out goes under its nearest ancestor that is not.
fn tree(rows: &[usize], parents: &[Option<usize>], view: &View) -> Vec<Placed> {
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
        waiting.extend(
            below
                .into_iter()
                .filter(|_| is_open)
                .map(|row| (row, depth + 1)),
        );
    }
    lines
}

/// Threads go under the main thread of their process, and that under the task which started it.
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
        let above = catalog.task(id).and_then(|task| {
            task.process
                .and_then(|process| main_of.get(&process).copied())
                .filter(|main| *main != id)
                .or(task.parent)
        });
        let parent = above.and_then(|task| row_of.get(&task).copied());
        // Only a damaged file has a loop, but it must not hang the tree.
        parents[row] = parent.filter(|_| {
            std::iter::successors(parent, |&row| parents[row]).all(|ancestor| ancestor != row)
        });
    }
    parents
}
