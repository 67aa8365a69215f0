//! The answer to a question: typed columns, rows, and notes on what the numbers leave out.

mod cell;
mod machine;

pub use cell::{Cell, format_bytes, format_count, printable};
pub(crate) use machine::csv_error;
pub use machine::{spreadsheet_safe, write_csv, write_json};
use serde::{Deserialize, Serialize};

use crate::model::{RowId, TaskId, TrackId};
use crate::sorting::Sorting;
use crate::time::Span;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Unit {
    Text,
    /// A number that names something, and is never summed.
    Id,
    Count,
    /// Nanoseconds.
    Duration,
    /// Nanoseconds on the trace's clock.
    Time,
    Bytes,
    /// From 0 to 1.
    Share,
    #[default]
    #[serde(other)]
    Number,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Column {
    pub name: String,
    pub unit: Unit,
    /// Left out at first where people read the table.
    #[serde(default)]
    pub is_detail: bool,
}

impl Column {
    pub fn new(name: &str, unit: Unit) -> Self {
        Self { name: name.to_owned(), unit, is_detail: false }
    }
}

/// Where a row's evidence lies in the trace.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Link {
    pub task: Option<TaskId>,
    pub track: Option<TrackId>,
    /// For a row that sums many, the longest of them.
    pub row: Option<RowId>,
    pub span: Option<Span>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TableRow {
    #[serde(deserialize_with = "crate::model::compact::list")]
    pub cells: Vec<Cell>,
    #[serde(default)]
    pub link: Link,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<TableRow>,
    /// What is missing or estimated, and why.
    pub notes: Vec<String>,
}

impl Table {
    pub fn new(columns: &[(&str, Unit)]) -> Self {
        Self { columns: columns.iter().map(|&(name, unit)| Column::new(name, unit)).collect(), ..Self::default() }
    }

    pub fn with_details(mut self, names: &[&str]) -> Self {
        self.columns.iter_mut().for_each(|column| column.is_detail |= names.contains(&column.name.as_str()));
        self
    }

    /// Returns the new row's link, to be filled in.
    pub fn push(&mut self, cells: Vec<Cell>) -> &mut Link {
        debug_assert_eq!(cells.len(), self.columns.len());
        &mut self.rows.push_mut(TableRow { cells, link: Link::default() }).link
    }

    /// Adds another table's rows, and those of its columns that this one lacks.
    pub(crate) fn append(&mut self, other: Table) {
        let mut indexes = Vec::new();
        for column in other.columns {
            indexes.push(self.column_index(&column.name).unwrap_or_else(|| {
                self.add_column(column, |_, _| Cell::Empty);
                self.columns.len() - 1
            }));
        }
        self.notes.extend(other.notes);
        for row in other.rows {
            let mut cells = vec![Cell::Empty; self.columns.len()];
            indexes.iter().zip(row.cells).for_each(|(&index, cell)| cells[index] = cell);
            *self.push(cells) = row.link;
        }
    }

    /// `cell` is given the table as it was, and the index of each row.
    pub(crate) fn add_column(&mut self, column: Column, cell: impl Fn(&Self, usize) -> Cell) {
        let cells: Vec<Cell> = (0..self.rows.len()).map(|row| cell(self, row)).collect();
        self.rows.iter_mut().zip(cells).for_each(|(row, cell)| row.cells.push(cell));
        self.columns.push(column);
    }

    pub fn column_index(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    /// Empty where there is no such row or column.
    pub fn cell(&self, row: usize, column: &str) -> &Cell {
        let cell = self.rows.get(row).zip(self.column_index(column)).and_then(|(row, index)| row.cells.get(index));
        cell.unwrap_or(&Cell::Empty)
    }

    /// A stable sort, with empty cells last in both directions.
    pub fn sort_by(&mut self, column: &str, is_descending: bool) {
        let Some(index) = self.column_index(column) else { return };
        self.rows.order_by(|left, right| {
            let [left, right] = [left, right].map(|row| row.cells.get(index).unwrap_or(&Cell::Empty));
            left.compare_in_column(right, is_descending)
        });
    }

    /// Largest first, by the first column and then by the next. Rows that tie go by their own first cell.
    pub(crate) fn rank_by(&mut self, columns: &[&str]) {
        self.rows.order_by(|left, right| left.cells[0].compare(&right.cells[0]));
        columns.iter().rev().for_each(|column| self.sort_by(column, true));
    }
}

/// Converts each value to a [`Cell`].
#[macro_export]
macro_rules! cells {
    ($($value:expr),* $(,)?) => { vec![$($crate::table::Cell::from($value)),*] };
}
