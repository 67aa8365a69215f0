//! Combines the cells of several rows, as each column declares.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Cell, Table, TableRow};

/// How a column is totalled. Rows whose cell is empty are left out, unless the variant says otherwise.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Total {
    Sum,
    Min,
    Max,
    /// The smallest time. It is unknown if that of any row is.
    Earliest,
    /// The largest time. It is unknown if that of any row is.
    Latest,
    /// An average: the sum of one column, divided by the sum of another.
    Ratio {
        numerator: Cow<'static, str>,
        denominator: Cow<'static, str>,
    },
    /// No total would be true, as for a name, a median, or times that overlap.
    #[serde(other)]
    None,
}

impl Total {
    /// Takes the names of two columns of the same table.
    pub const fn ratio(numerator: &'static str, denominator: &'static str) -> Self {
        Self::Ratio {
            numerator: Cow::Borrowed(numerator),
            denominator: Cow::Borrowed(denominator),
        }
    }
}

impl Table {
    /// The total of the column at this index, over some of the table's rows. Summaries are left out.
    pub fn total<'a, Rows>(&self, column: usize, rows: Rows) -> Cell
    where
        Rows: Iterator<Item = &'a TableRow> + Clone,
    {
        let rows = rows.filter(|row| !row.is_summary);
        let mut cells = rows.clone().map(|row| &row.cells[column]);
        let known = cells.clone().filter(|cell| !cell.is_empty());
        let picked = match &self.columns[column].total {
            Total::None => None,
            Total::Sum => return sum(known),
            Total::Earliest | Total::Latest if cells.any(Cell::is_empty) => None,
            Total::Min | Total::Earliest => known.min_by(|left, right| left.compare(right)),
            Total::Max | Total::Latest => known.max_by(|left, right| left.compare(right)),
            Total::Ratio {
                numerator,
                denominator,
            } => return self.ratio(numerator, denominator, rows).into(),
        };
        picked.cloned().unwrap_or_default()
    }

    fn ratio<'a, Rows>(&self, numerator: &str, denominator: &str, rows: Rows) -> Option<i64>
    where
        Rows: Iterator<Item = &'a TableRow> + Clone,
    {
        let sum_of = |name| {
            let column = self.column_index(name)?;
            let cells = rows.clone().map(|row| &row.cells[column]);
            sum(cells.filter(|cell| !cell.is_empty())).as_i64()
        };
        sum_of(numerator)?.checked_div(sum_of(denominator)?)
    }
}

/// The sum stays an exact integer for as long as the cells are integers.
fn sum<'a>(cells: impl Iterator<Item = &'a Cell>) -> Cell {
    let add = |left: Cell, right: Cell| {
        if let (Cell::Int(left), Cell::Int(right)) = (&left, &right) {
            return Cell::Int(left.saturating_add(*right));
        }
        match (left.as_f64(), right.as_f64()) {
            (Some(left), Some(right)) => Cell::from(left + right),
            _ => Cell::Empty,
        }
    };
    cells.cloned().reduce(add).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cells;
    use crate::table::{Column, Unit};

    #[test]
    fn a_total_follows_the_declaration_and_not_the_name() {
        let column = |name, total| Column::new(name, Unit::Count).totalled(total);
        let mut table = Table::with_columns(vec![
            column("max", Total::Sum),
            column("calls", Total::Sum),
            column("sum", Total::Max),
            column("count", Total::None),
            column("each", Total::ratio("max", "calls")),
            column("start", Total::Earliest),
        ]);
        table.push(cells![10, 1, 7, 3, 10, 5]);
        table.push(cells![20, 4, None::<i64>, 3, 5, None::<i64>]);

        let totals: Vec<_> = (0..table.columns.len())
            .map(|column| table.total(column, table.rows.iter()).as_i64())
            .collect();
        assert_eq!(totals, [Some(30), Some(5), Some(7), None, Some(6), None]);
    }
}
