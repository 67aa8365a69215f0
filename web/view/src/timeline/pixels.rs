//! Turns strips into an image. Copying rows of pixels is several times faster than a canvas call for each bar.

use std::ops::Range;

use super::strip::{Cell, FULL};
use super::{Ink, Strip, Theme, Viewport};
use crate::palette::Rgba;

#[derive(Default)]
pub struct Pixels {
    width: usize,
    /// Device pixels to a CSS pixel.
    scale: f64,
    image: Vec<Rgba>,
    inks: Vec<Rgba>,
    /// What a line looks like where nothing is drawn.
    paper: Vec<Rgba>,
    /// For each column of the image, the index of the cell that it shows. It is out of range where there is none.
    cell_of_column: Vec<usize>,
}

impl Pixels {
    /// Starts an image of `width` by `height` device pixels, with grid lines at these shares of its width.
    pub fn reset(&mut self, (width, height): (u32, u32), scale: f64, theme: Theme, grid: &[f64]) {
        self.width = width.max(1) as usize;
        self.scale = scale;
        self.inks = (0..=u8::MAX).map(|ink| theme.rgba(Ink(ink))).collect();
        self.paper = vec![theme.rgba(Ink::NONE); self.width];
        for share in grid {
            if let Some(pixel) = self.paper.get_mut((share * self.width as f64) as usize) {
                *pixel = theme.rgba(Ink::GREY.at(0.15));
            }
        }
        self.image
            .resize(self.width * height as usize, Rgba::default());
        self.clear(0.0..f64::INFINITY);
    }

    /// Strips that have `columns` cells across `made_for` are stretched to show `viewport`.
    pub fn map(&mut self, made_for: Viewport, columns: u16, viewport: Viewport) {
        let (start, end) = made_for.place_of(viewport);
        let cell_of = |x: usize| {
            (start + (end - start) * (x as f64 + 0.5) / self.width as f64) * f64::from(columns)
        };
        let cells = (0..self.width).map(cell_of).map(|cell| {
            if cell < 0.0 {
                usize::MAX
            } else {
                cell as usize
            }
        });
        self.cell_of_column = cells.collect();
    }

    pub fn clear(&mut self, y_px: Range<f64>) {
        let lines = self.lines(y_px);
        for line in self
            .image
            .chunks_exact_mut(self.width)
            .take(lines.end)
            .skip(lines.start)
        {
            line.copy_from_slice(&self.paper);
        }
    }

    /// A hairline just above `y_px`.
    pub fn rule(&mut self, y_px: f64, strength: f32) {
        let line = ((y_px * self.scale).round() as usize).checked_sub(1);
        if let Some(line) = line.and_then(|line| self.image.chunks_exact_mut(self.width).nth(line))
        {
            line.fill(self.inks[usize::from(Ink::GREY.at(strength).0)]);
        }
    }

    pub fn draw(&mut self, strip: &Strip, row_top_px: f64) {
        let top_px = row_top_px + f64::from(strip.top_px);
        let bottom_px = top_px + f64::from(strip.height_px);
        let lines = self.lines(top_px..bottom_px);
        if lines.is_empty() {
            return;
        }
        let cells: Vec<Cell> = strip.cells().collect();
        let shown = self
            .cell_of_column
            .iter()
            .map(|&cell| cells.get(cell).copied().unwrap_or_default());
        let shown: Vec<Cell> = shown.collect();
        // A line differs from the one above it only where a bar's top lies between them.
        let mut is_top = [false; FULL as usize + 1];
        for (cell, _) in &strip.runs {
            is_top[usize::from(cell.front_height)] = true;
            is_top[usize::from(cell.back_height)] = true;
        }
        let floor = (bottom_px * self.scale).round();
        let height = f64::from(strip.height_px) * self.scale;
        let mut level_above = None;
        for y in lines {
            // This is the height of the line's middle above the strip's floor, out of `FULL`.
            let level = ((floor - y as f64 - 0.5) / height * f64::from(FULL))
                .min(f64::from(FULL - 1)) as u8;
            let start = y * self.width;
            let is_like_line_above = level_above.is_some_and(|above: u8| {
                !is_top[usize::from(level) + 1..=above.into()].contains(&true)
            });
            if is_like_line_above {
                self.image.copy_within(start - self.width..start, start);
            } else {
                for ((pixel, cell), paper) in
                    self.image[start..].iter_mut().zip(&shown).zip(&self.paper)
                {
                    *pixel = match (level < cell.front_height, level < cell.back_height) {
                        (true, _) => self.inks[usize::from(cell.front.0)],
                        (false, true) => self.inks[usize::from(cell.back.0)],
                        (false, false) if cell.ground == Ink::NONE => *paper,
                        (false, false) => self.inks[usize::from(cell.ground.0)],
                    };
                }
            }
            level_above = Some(level);
        }
    }

    pub fn bytes(&self) -> &[u8] {
        self.image.as_flattened()
    }

    fn lines(&self, y_px: Range<f64>) -> Range<usize> {
        let line =
            |y_px: f64| ((y_px * self.scale).round() as usize).min(self.image.len() / self.width);
        line(y_px.start)..line(y_px.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::Span;

    fn picture(viewport: Span, top_px: f64) -> Vec<String> {
        let waiting = Cell {
            back: Ink::RUNNABLE,
            back_height: FULL,
            ..Cell::bar(Ink::RUNNING, 64)
        };
        let strip = Strip::new(
            0,
            2,
            &[
                Cell::default(),
                Cell::bar(Ink::RUNNING, 128),
                waiting,
                waiting,
            ],
        );
        let mut pixels = Pixels::default();
        pixels.reset((4, 4), 2.0, Theme::Light, &[]);
        pixels.map(Viewport::of(Span::new(0, 400)), 4, Viewport::of(viewport));
        pixels.draw(&strip, top_px);

        let letters = [(Ink::NONE, '.'), (Ink::RUNNING, '#'), (Ink::RUNNABLE, 'w')];
        let letter = |pixel: &Rgba| {
            letters
                .iter()
                .find(|(ink, _)| Theme::Light.rgba(*ink) == *pixel)
                .unwrap()
                .1
        };
        pixels
            .image
            .chunks(4)
            .map(|line| line.iter().map(letter).collect())
            .collect()
    }

    #[test]
    fn bars_stand_on_the_floor_at_device_resolution() {
        assert_eq!(
            picture(Span::new(0, 400), 0.0),
            ["..ww", "..ww", ".#ww", ".###"]
        );
    }

    #[test]
    fn an_old_strip_follows_the_view_and_is_cut_at_the_edges() {
        assert_eq!(
            picture(Span::new(200, 600), -1.0),
            ["ww..", "##..", "....", "...."]
        );
        assert_eq!(
            picture(Span::new(100, 300), 0.5),
            ["....", "..ww", "..ww", "##ww"]
        );
    }
}
