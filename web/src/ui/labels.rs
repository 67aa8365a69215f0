//! Text on a canvas, cut to fit its bar.

use std::ops::Range;

use leptos::prelude::document;
use tracewell_view::timeline::{Strip, Viewport};
use wasm_bindgen::JsCast;
use web_sys::CanvasRenderingContext2d;

use super::dom::{self, Size};

const PADDING_PX: f64 = 4.0;
/// The width that is assumed for a character outside ASCII.
const WIDE_CHAR_PX: f64 = 11.0;
const ELLIPSIS_PX: f64 = 0.8 * WIDE_CHAR_PX;
/// A label that would be cut to less than this is not drawn.
const MIN_CHARS: usize = 2;

/// The widths of the ASCII characters. Asking the canvas for each label would cost more than drawing it.
pub struct Labels(Vec<f64>);

impl Labels {
    pub fn measure() -> Self {
        let canvas = document().create_element("canvas").ok();
        let context =
            canvas.and_then(|canvas| dom::context_of(canvas.unchecked_ref(), Size::default()));
        let width_of = |code: u8| {
            let letter = char::from(code).to_string();
            let metrics = context.as_ref()?.measure_text(&letter).ok()?;
            Some(metrics.width())
        };
        Self(
            (0..128)
                .map(|code| width_of(code).unwrap_or(WIDE_CHAR_PX))
                .collect(),
        )
    }

    /// `top_px` is where the strip's own `top_px` counts from.
    pub fn write_strip(
        &self,
        context: &CanvasRenderingContext2d,
        strip: &Strip,
        top_px: f64,
        viewport: Viewport,
        width_px: f64,
    ) {
        let middle_px = top_px + f64::from(strip.top_px) + f64::from(strip.height_px) / 2.0;
        for (span, text) in &strip.labels {
            let [left, right] = [span.start_ns, span.end_ns]
                .map(|ts_ns| viewport.share_of(ts_ns).clamp(0.0, 1.0) * width_px);
            self.write(context, text, left..right, middle_px);
        }
    }

    /// Writes `text` between two horizontal positions, cut with an ellipsis if it is too long.
    pub fn write(
        &self,
        context: &CanvasRenderingContext2d,
        text: &str,
        x_px: Range<f64>,
        middle_px: f64,
    ) {
        let room_px = x_px.end - x_px.start - 1.5 * PADDING_PX;
        let x_px = (x_px.start + PADDING_PX).round();
        let y_px = middle_px + 0.5;
        if self.fitting(text, room_px).len() == text.len() {
            let _ = context.fill_text(text, x_px, y_px);
            return;
        }
        let start = self.fitting(text, room_px - ELLIPSIS_PX);
        if start.len() >= MIN_CHARS {
            let _ = context.fill_text(&format!("{start}…"), x_px, y_px);
        }
    }

    /// The longest start of `text` that is no wider than `room_px`.
    fn fitting<'a>(&self, text: &'a str, room_px: f64) -> &'a str {
        let mut used_px = 0.0;
        for (index, letter) in text.char_indices() {
            used_px += self.0.get(letter as usize).copied().unwrap_or(WIDE_CHAR_PX);
            if used_px > room_px {
                return &text[..index];
            }
        }
        text
    }
}
