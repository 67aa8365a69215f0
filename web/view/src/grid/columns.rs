//! Which columns show, under what titles, and how their cells read.

use serde::{Deserialize, Serialize};

use super::{Shape, View};
use crate::analysis::command_gist;
use crate::model::State;
use crate::sorting::Sorting;
use crate::table::{Cell, Column, Role, Table, Unit, format_count, printable};
use crate::timeline::Clock;

const ROWS_MEASURED: usize = 500;
const MAX_TEXT_CHARS: u32 = 48;
const MAX_LAST_TEXT_CHARS: usize = 240;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Heading {
    pub name: String,
    pub title: String,
    pub is_numeric: bool,
    pub is_shown: bool,
    pub can_group: bool,
    pub width_chars: u32,
}

/// With the index of each in the table. What tells rows apart comes first.
pub(super) fn headings(table: &Table, view: &View) -> Vec<(usize, Heading)> {
    let is_grouped_by =
        |column: &Column| matches!(&view.shape, Shape::GroupedBy(name) if *name == column.name);
    let all_rows: Vec<usize> = (0..table.rows.len()).collect();
    let heading = |(index, column): (usize, &Column)| {
        let cells = || table.rows.iter().map(|row| &row.cells[index]);
        let is_exception = matches!(column.role, Role::Exception | Role::TimeIn(State::Unsplit));
        let says_something =
            cells().any(|cell| !(cell.is_empty() || (is_exception && *cell == Cell::Int(0))));
        let by_default = !column.is_detail && (says_something || table.rows.is_empty());
        let title = column.heading();
        let longest = cells()
            .take(ROWS_MEASURED)
            .map(|cell| text_of(cell, column, Clock::Since(0)).0.chars().count())
            .max()
            .unwrap_or(0);
        // There must be room for the total too, and for a time of day.
        let least = if column.unit == Unit::Time {
            19
        } else {
            total(table, index, &all_rows).for_people(column.unit).len()
        };
        let longest = longest.max(least);
        let heading = Heading {
            name: column.name.clone(),
            is_numeric: column.unit != Unit::Text,
            is_shown: is_grouped_by(column)
                || view.shown.get(&column.name).copied().unwrap_or(by_default),
            can_group: says_something,
            width_chars: longest
                .min(MAX_LAST_TEXT_CHARS)
                .max(title.chars().count() + 1) as u32
                + 1,
            title,
        };
        (index, heading)
    };
    let mut headings: Vec<_> = table.columns.iter().enumerate().map(heading).collect();
    headings.order_by_key(|&(index, _)| match table.columns[index].role {
        _ if is_grouped_by(&table.columns[index]) => 0,
        Role::Label if table.column_with_role(Role::CommandLine).is_some() => 1,
        Role::CommandLine => 2,
        _ => 3,
    });
    // Only the last column can be wide without pushing others out of sight.
    for (_, heading) in headings
        .iter_mut()
        .rev()
        .filter(|(_, heading)| heading.is_shown)
        .skip(1)
    {
        heading.width_chars = heading.width_chars.min(MAX_TEXT_CHARS);
    }
    headings
}

/// The text of a cell, and the whole of it where that is shortened.
pub(super) fn text_of(cell: &Cell, column: &Column, clock: Clock) -> (String, Option<String>) {
    match (cell, column.unit) {
        (Cell::Int(ts_ns), Unit::Time) => (clock.format_in_full(*ts_ns), None),
        (Cell::Int(ns), Unit::Duration) => (
            cell.for_people(column.unit),
            Some(format!("{} ns", format_count(*ns))),
        ),
        (Cell::Text(line), _) if column.role == Role::CommandLine => {
            let program = line
                .split(' ')
                .next()
                .and_then(|path| path.rsplit('/').next())
                .unwrap_or_default();
            (
                printable(format!("{program} {}", command_gist(line)).trim_end()).into_owned(),
                Some(line.clone()),
            )
        }
        _ => (cell.for_people(column.unit), None),
    }
}

/// The total of a column over the rows at these indexes.
pub(super) fn total(table: &Table, column: usize, rows: &[usize]) -> Cell {
    table.total(column, rows.iter().map(|&row| &table.rows[row]))
}
