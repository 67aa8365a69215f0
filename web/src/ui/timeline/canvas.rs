//! Paints the last scene for the current viewport, so that input never waits for the worker.

use leptos::{html, prelude::*};
use tracewell::time::Span;
use tracewell_view::timeline::{
    Arrow, Band, Clock, Ink, PathScene, Pixels, Place, Ruler, Scene, Strip, Theme, Viewport,
};
use web_sys::CanvasRenderingContext2d;

use crate::protocol::Range;
use crate::ui::dom::{self, Size};
use crate::ui::labels::Labels;
use crate::ui::state::Run;

/// Positions further outside the canvas than this are clamped, since browsers draw huge shapes imprecisely.
const MAX_OUTSIDE_PX: f64 = 1e4;
const HATCH_SPACING_PX: usize = 9;
/// With more hops of the critical path than this in sight, the lines between bands are faint, or they would hide them.
const MAX_SOLID_HOPS: usize = 60;

pub fn tracks(run: Run, size: Memo<Size>) -> impl IntoView {
    let canvas = NodeRef::<html::Canvas>::new();
    let pixels = StoredValue::new(Pixels::default());
    let is_frame_requested = StoredValue::new(false);
    let draw = move || {
        // The component may have been removed since the frame was requested.
        is_frame_requested.try_update_value(|is_requested| *is_requested = false)?;
        let size = size.get();
        let scene = run.drawing.scene();
        let frame = Frame {
            context: dom::context_of(&canvas.get()?, size)?,
            size,
            viewport: run.axis.viewport(),
            scroll_px: run.scroll.px(),
            theme: run.shared.appearance.theme(),
            scene: &scene,
        };
        pixels.update_value(|pixels| frame.paint(run, pixels));
        if scene.columns > 0 {
            run.drawing.mark_drawn();
        }
        Some(())
    };
    Effect::new(move || {
        // Painting happens in the next animation frame, so what it depends on is read here to subscribe to it.
        size.get();
        canvas.get();
        run.axis.viewport();
        run.axis.clock();
        run.scroll.px();
        run.shared.appearance.theme();
        run.drawing.scene();
        run.selection.drawn_range();
        run.markers.track();
        run.why.drawn_path();
        if !is_frame_requested.get_value() {
            is_frame_requested.set_value(true);
            request_animation_frame(move || {
                untrack(draw);
            });
        }
    });
    let id = run.side.element_id(super::CANVAS_ID);
    view! { <canvas id=id role="img" aria-label="Tracks over time" node_ref=canvas /> }
}

/// What one frame is painted from.
struct Frame<'a> {
    context: CanvasRenderingContext2d,
    size: Size,
    viewport: Viewport,
    scroll_px: f64,
    theme: Theme,
    scene: &'a Scene,
}

impl Frame<'_> {
    /// Paints the layers from the bottom to the top.
    fn paint(&self, run: Run, pixels: &mut Pixels) {
        self.bars(pixels, run.axis.clock());
        self.labels(run.shared.appearance.labels());
        self.hatch(&run.trace.facts().lost);
        if let Some(range) = run.selection.drawn_range() {
            self.range(&range);
        }
        if let Some(path) = run.why.drawn_path() {
            self.path(&path);
        }
        self.context
            .set_fill_style_str(&self.theme.css(Ink::BLOCKED));
        for marker in run.markers.all() {
            self.vertical_line(self.x_of(marker.ts_ns).round());
        }
        if let Some((span, place)) = self.scene.selected
            && self.shows(place)
        {
            self.outline(span, place);
        }
        for arrow in &self.scene.arrows {
            self.arrow(arrow);
        }
    }

    fn bars(&self, pixels: &mut Pixels, clock: Clock) {
        let ruler = Ruler::new(self.viewport, self.size.width_px, clock);
        let grid: Vec<f64> = ruler.ticks.iter().map(|&(share, _)| share).collect();
        pixels.reset(
            self.size.in_device_pixels(),
            self.size.scale,
            self.theme,
            &grid,
        );
        pixels.map(self.scene.viewport, self.scene.columns, self.viewport);
        let pinned_count = self
            .scene
            .bands
            .partition_point(|(band, _)| band.place.is_pinned);
        let (pinned, scrolled) = self.scene.bands.split_at(pinned_count);
        self.bands(pixels, scrolled);
        if !pinned.is_empty() {
            pixels.clear(0.0..self.scene.pinned_px.into());
            self.bands(pixels, pinned);
            pixels.rule(self.scene.pinned_px.into(), 1.0);
        }
        dom::put_pixels(&self.context, pixels, self.size);
    }

    fn x_of(&self, ts_ns: i64) -> f64 {
        let x_px = self.viewport.share_of(ts_ns) * self.size.width_px;
        x_px.clamp(-MAX_OUTSIDE_PX, self.size.width_px + MAX_OUTSIDE_PX)
    }

    fn vertical_line(&self, x_px: f64) {
        self.context.fill_rect(x_px, 0.0, 1.0, self.size.height_px);
    }

    fn outline(&self, span: Span, place: Place) {
        let left = self.x_of(span.start_ns).round();
        let right = self.x_of(span.end_ns).round();
        let top = place.top_on_screen(self.scroll_px);
        let height = f64::from(place.height_px);
        self.context
            .set_stroke_style_str(&self.theme.css(Ink::TEXT));
        self.context.set_line_width(2.0);
        self.context
            .stroke_rect(left - 1.0, top - 1.0, right - left + 2.0, height + 1.0);
    }

    /// Draws the critical path: along the top of a band while it stays with that task, and from band to band where it
    /// passes to another.
    fn path(&self, path: &PathScene) {
        let context = &self.context;
        let x_of =
            |ts_ns| (super::near_share_of(self.viewport, ts_ns) * self.size.width_px).round();
        let hop_alpha = if path.stays.len() <= MAX_SOLID_HOPS {
            0.9
        } else {
            0.12
        };
        context.set_fill_style_str(&self.theme.css(Ink::FAILED));
        let mut last_y_px = None;
        for &(span, place) in &path.stays {
            let Some(place) = place else {
                last_y_px = None;
                continue;
            };
            let left_px = x_of(span.start_ns);
            let top_px = place.top_on_screen(self.scroll_px).round();
            // A band that has scrolled under the pinned ones is not drawn on, and hops to it end at their lower edge.
            let y_px = if place.is_pinned {
                top_px
            } else {
                top_px.max(self.scene.pinned_px.into())
            };
            if let Some(from_px) = last_y_px.replace(y_px) {
                context.set_global_alpha(hop_alpha);
                context.fill_rect(left_px, y_px.min(from_px), 1.0, (y_px - from_px).abs());
                context.set_global_alpha(1.0);
            }
            if y_px == top_px {
                context.fill_rect(left_px, y_px, (x_of(span.end_ns) - left_px).max(1.0), 3.0);
            }
        }
    }

    /// True if `place` is on screen and is not covered by the pinned bands.
    fn shows(&self, place: Place) -> bool {
        let top_px = place.top_on_screen(self.scroll_px);
        let is_covered =
            !place.is_pinned && self.scene.pinned_px > 0 && top_px < self.scene.pinned_px.into();
        !is_covered && place.touches(self.scroll_px, 0.0, self.size.height_px)
    }

    fn bands(&self, pixels: &mut Pixels, bands: &[(Band, Vec<Strip>)]) {
        for (band, strips) in bands {
            let top_px = band.place.top_on_screen(self.scroll_px);
            pixels.rule(top_px, if band.level == 0 { 0.45 } else { 0.15 });
            for strip in strips {
                pixels.draw(strip, top_px);
            }
        }
    }

    fn labels(&self, labels: &Labels) {
        self.context.set_fill_style_str(&self.theme.css(Ink::TEXT));
        for (band, strips) in &self.scene.bands {
            for strip in strips {
                let place = Place {
                    top_px: band.place.top_px + strip.top_px,
                    height_px: strip.height_px,
                    ..band.place
                };
                if self.shows(place) {
                    let top_px = band.place.top_on_screen(self.scroll_px);
                    labels.write_strip(
                        &self.context,
                        strip,
                        top_px,
                        self.viewport,
                        self.size.width_px,
                    );
                }
            }
        }
    }

    /// Draws diagonal lines over the stretches of time in which events were lost.
    fn hatch(&self, spans: &[Span]) {
        if spans.is_empty() {
            return;
        }
        self.context.save();
        self.context.begin_path();
        let mut last_px = None;
        for span in spans {
            let [left, right] = [span.start_ns, span.end_ns]
                .map(|ts_ns| self.x_of(ts_ns).clamp(-3.0, self.size.width_px).round());
            if last_px.replace((left, right)) != Some((left, right)) {
                self.context
                    .rect(left, 0.0, (right - left).max(2.0), self.size.height_px);
            }
        }
        self.context.clip();
        self.context.begin_path();
        for x_px in (0..(self.size.width_px + self.size.height_px) as u32)
            .step_by(HATCH_SPACING_PX)
            .map(f64::from)
        {
            self.context.move_to(x_px, 0.0);
            self.context
                .line_to(x_px - self.size.height_px, self.size.height_px);
        }
        self.context.set_global_alpha(0.55);
        self.context.set_line_width(1.5);
        self.context
            .set_stroke_style_str(&self.theme.css(Ink::FAILED));
        self.context.stroke();
        self.context.restore();
    }

    fn range(&self, range: &Range) {
        let span = range.span;
        let left = self.x_of(span.start_ns).round();
        let right = self.x_of(span.end_ns).round();
        self.context
            .set_fill_style_str(&self.theme.css(Ink::ACCENT));
        self.vertical_line(left);
        self.vertical_line(right);
        self.context.set_global_alpha(0.14);
        if range.bands.is_empty() {
            self.context
                .fill_rect(left, 0.0, right - left, self.size.height_px);
        }
        for (band, _) in &self.scene.bands {
            let place = band.place;
            let is_chosen = range.bands.iter().any(|&(id, _)| id == band.id);
            if !is_chosen || !self.shows(place) {
                continue;
            }
            self.context.fill_rect(
                left,
                place.top_on_screen(self.scroll_px),
                right - left,
                place.height_px.into(),
            );
        }
        self.context.set_global_alpha(1.0);
    }

    fn arrow(&self, arrow: &Arrow) {
        let position = |(ts_ns, place): (i64, Place)| {
            let middle_px = place.top_on_screen(self.scroll_px) + f64::from(place.height_px) / 2.0;
            (self.x_of(ts_ns), middle_px)
        };
        let (from_x, from_y) = position(arrow.from);
        let (to_x, to_y) = position(arrow.to);
        let context = &self.context;
        let colour = self.theme.css(Ink::TEXT);
        context.set_global_alpha(if arrow.is_selected { 1.0 } else { 0.35 });
        context.set_stroke_style_str(&colour);
        context.set_fill_style_str(&colour);
        context.set_line_width(if arrow.is_selected { 1.5 } else { 1.0 });
        let bend = ((to_x - from_x).abs() / 2.0).clamp(16.0, 60.0);
        context.begin_path();
        context.move_to(from_x, from_y);
        context.bezier_curve_to(from_x + bend, from_y, to_x - bend, to_y, to_x - 4.0, to_y);
        context.stroke();
        context.begin_path();
        context.move_to(to_x, to_y);
        context.line_to(to_x - 7.0, to_y - 3.5);
        context.line_to(to_x - 7.0, to_y + 3.5);
        context.fill();
        context.fill_rect(from_x - 1.5, from_y - 1.5, 3.0, 3.0);
        context.set_global_alpha(1.0);
    }
}
