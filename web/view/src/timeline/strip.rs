//! One lane as a row of pixel columns. Its size depends on the screen alone, however many events the lane holds.

use serde::{Deserialize, Serialize};

use super::{Ink, Viewport};
use crate::time::Span;

pub(super) const FULL: u8 = u8::MAX;
/// Something that is there never vanishes, however small its share of a column.
const MIN_HEIGHT: f32 = 0.14;
const MIN_STRENGTH: f32 = 0.55;
/// The last column of a wide event is pale, which separates it from a neighbour of the same colour.
const EDGE_STRENGTH: f32 = 0.3;
const MIN_COLUMNS_FOR_EDGE: usize = 4;

/// Two bars that stand on the strip's floor, the front one hiding the back one. Heights are out of [`FULL`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Cell {
    pub front: Ink,
    pub front_height: u8,
    pub back: Ink,
    pub back_height: u8,
    /// What shows above both.
    pub ground: Ink,
}

impl Cell {
    pub fn bar(ink: Ink, height: u8) -> Self {
        Self {
            front: ink,
            front_height: height,
            ..Self::default()
        }
    }
}

pub(super) fn height_of(share: f32) -> u8 {
    if share > 0.0 {
        (share.clamp(MIN_HEIGHT, 1.0) * f32::from(FULL)).round() as u8
    } else {
        0
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Strip {
    /// The distance from the top of its band.
    pub top_px: u32,
    pub height_px: u32,
    pub labels: Vec<(Span, String)>,
    /// Runs of equal cells, with their lengths.
    pub(super) runs: Vec<(Cell, u16)>,
}

impl Strip {
    pub(super) fn new(top_px: u32, height_px: u32, cells: &[Cell]) -> Self {
        let runs = cells
            .chunk_by(Cell::eq)
            .map(|run| (run[0], run.len() as u16))
            .collect();
        Self {
            top_px,
            height_px,
            labels: Vec::new(),
            runs,
        }
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = Cell> {
        self.runs
            .iter()
            .flat_map(|&(cell, length)| std::iter::repeat_n(cell, length.into()))
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Column {
    /// The share of the column's time that is covered.
    pub covered: f32,
    /// The ink of the event that covers most of the column, and that event's share.
    pub ink: Ink,
    ink_share: f32,
    is_edge: bool,
}

impl Column {
    /// A cell of full height, which is paler the less of the column is covered.
    pub(crate) fn shaded(self) -> Cell {
        let strength = if self.is_edge {
            EDGE_STRENGTH
        } else {
            MIN_STRENGTH + (1.0 - MIN_STRENGTH) * self.covered
        };
        if self.covered > 0.0 {
            Cell::bar(self.inked(strength), FULL)
        } else {
            Cell::default()
        }
    }

    /// A cell whose height is the share of the column that is covered.
    pub fn filled(self) -> Cell {
        Cell::bar(
            self.inked(if self.is_edge { EDGE_STRENGTH } else { 1.0 }),
            height_of(self.covered),
        )
    }

    fn inked(self, strength: f32) -> Ink {
        if self.ink == Ink::DIMMED {
            self.ink
        } else {
            self.ink.faded(strength)
        }
    }
}

/// Adds up how much of each pixel column is covered.
pub(super) struct Coverage {
    viewport: Viewport,
    pub columns: Vec<Column>,
}

impl Coverage {
    pub fn new(viewport: Viewport, columns: u16) -> Self {
        Self {
            viewport,
            columns: vec![Column::default(); columns.into()],
        }
    }

    /// The covered share of each column. It exceeds 1 where several tracks were added.
    pub fn shares(&self) -> Vec<f32> {
        self.columns.iter().map(|column| column.covered).collect()
    }

    /// Spreads `covered_ns` evenly over `span`.
    pub fn add(&mut self, span: Span, covered_ns: i64, ink: Ink) {
        let width = self.columns.len() as f64;
        let [start, end] =
            [span.start_ns, span.end_ns].map(|ts_ns| self.viewport.share_of(ts_ns) * width);
        if end < 0.0 || start >= width {
            return;
        }
        let density = covered_ns as f64 / span.duration_ns().max(1) as f64;
        let first = start as usize;
        let after = (end.ceil() as usize).clamp(first + 1, self.columns.len());
        for (x, column) in (first..).zip(&mut self.columns[first..after]) {
            let overlap = end.min(x as f64 + 1.0) - start.max(x as f64);
            let share = ((overlap * density) as f32).max(f32::MIN_POSITIVE);
            column.covered += share;
            // A dimmed event gets a negative weight, so that any hit of the search in the column shows through it.
            let weight = if ink == Ink::DIMMED {
                share - 2.0
            } else {
                share
            };
            if column.ink == Ink::NONE || weight > column.ink_share {
                column.ink = ink;
                column.ink_share = weight;
            }
        }

        if after - first >= MIN_COLUMNS_FOR_EDGE && end < width && covered_ns == span.duration_ns()
        {
            self.columns[end.round() as usize - 1].is_edge = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_half_busy_column_is_half_as_tall_in_the_colour_of_its_longest_event() {
        let mut coverage = Coverage::new(Viewport::of(Span::new(0, 400)), 4);
        coverage.add(Span::new(100, 110), 10, Ink::BLOCKED);
        coverage.add(Span::new(160, 300), 140, Ink::RUNNING);
        coverage.add(Span::new(350, 350), 0, Ink::FAILED);

        let cells: Vec<_> = coverage
            .columns
            .iter()
            .map(|column| column.filled())
            .collect();
        let expected = [(Ink::RUNNING, 128), (Ink::RUNNING, FULL), (Ink::FAILED, 36)];
        assert_eq!(cells[0].front_height, 0);
        assert_eq!(
            cells[1..],
            expected.map(|(ink, height)| Cell::bar(ink, height))
        );
    }
}
