//! Paints the last scene for the current viewport, so that input never waits for the worker.

use leptos::{html, prelude::*};
use tracewell::time::Span;
use tracewell_view::timeline::{
    Arrow, Band, Ink, Pixels, Place, Ruler, Scene, Strip, Theme, Viewport,
};
use web_sys::CanvasRenderingContext2d;

use crate::ui::dom::{self, Size};
use crate::ui::labels::Labels;
use crate::ui::state::App;

pub fn tracks(app: App, size: Memo<Size>) -> impl IntoView {
    let canvas = NodeRef::<html::Canvas>::new();
    let pixels = StoredValue::new(Pixels::default());
    let is_due = StoredValue::new(false);
    let draw = move || {
        is_due.try_update_value(|is_due| *is_due = false)?;
        let size = size.get_untracked();
        let scene = app.scene.get_untracked();
        let context = dom::context_of(&canvas.get_untracked()?, size)?;
        let (viewport, scroll_px, theme) =
            untrack(|| (app.viewport.get(), app.scroll_px.get(), app.theme.get()));
        let frame = Frame {
            context,
            size,
            viewport,
            scroll_px,
            theme,
            scene: &scene,
        };
        untrack(|| pixels.update_value(|pixels| frame.paint(app, pixels)));
        if scene.columns > 0 && !app.is_drawn.get_untracked() {
            app.is_drawn.set(true);
        }
        Some(())
    };
    Effect::new(move || {
        let _ = (
            size.get(),
            canvas.get(),
            app.viewport.get(),
            app.scroll_px.get(),
            app.theme.get(),
            app.clock.get(),
        );
        let _ = (
            app.scene.track(),
            app.range.track(),
            app.dragged.track(),
            app.markers.track(),
            app.why.path.track(),
        );
        if !is_due.get_value() {
            is_due.set_value(true);
            request_animation_frame(move || _ = draw());
        }
    });
    view! { <canvas id=app.id(super::CANVAS_ID) role="img" aria-label="Tracks over time" node_ref=canvas /> }
}

struct Frame<'a> {
    context: CanvasRenderingContext2d,
    size: Size,
    viewport: Viewport,
    scroll_px: f64,
    theme: Theme,
    scene: &'a Scene,
}

impl Frame<'_> {
    fn paint(&self, app: App, pixels: &mut Pixels) {
        let ruler = Ruler::new(self.viewport, self.size.width_px, app.clock.get());
        let grid: Vec<f64> = ruler.ticks.iter().map(|&(share, _)| share).collect();
        pixels.reset(
            self.size.in_device_pixels(),
            self.size.scale,
            self.theme,
            &grid,
        );
        pixels.map(self.scene.viewport, self.scene.columns, self.viewport);
        let (pinned, scrolled) = self.scene.bands.split_at(
            self.scene
                .bands
                .partition_point(|(band, _)| band.place.is_pinned),
        );
        self.bands(pixels, scrolled);
        if !pinned.is_empty() {
            pixels.clear(0.0..self.scene.pinned_px.into());
            self.bands(pixels, pinned);
            pixels.rule(self.scene.pinned_px.into(), 1.0);
        }
        dom::put_pixels(&self.context, pixels, self.size);

        self.labels(&app.labels);
        app.summary
            .with(|summary| summary.iter().for_each(|summary| self.hatch(&summary.lost)));
        if let Some(range) = app.dragged.get().or(app.range.get()) {
            self.range(
                range.span,
                |band| range.bands.iter().any(|&(id, _)| id == band.id),
                range.bands.is_empty(),
            );
        }
        crate::ui::why::paint_path(app, &self.context, self.size);
        self.context
            .set_fill_style_str(&self.theme.css(Ink::BLOCKED));
        for (ts_ns, _) in app.markers.get() {
            self.context
                .fill_rect(self.x_of(ts_ns).round(), 0.0, 1.0, self.size.height_px);
        }
        if let Some((span, place)) = self.scene.selected.filter(|&(_, place)| self.shows(place)) {
            let left = self.x_of(span.start_ns).round();
            let right = self.x_of(span.end_ns).round();
            self.context
                .set_stroke_style_str(&self.theme.css(Ink::TEXT));
            self.context.set_line_width(2.0);
            let top = place.top_on_screen(self.scroll_px);
            let height = f64::from(place.height_px);
            self.context
                .stroke_rect(left - 1.0, top - 1.0, right - left + 2.0, height + 1.0);
        }
        for arrow in self.scene.arrows.iter() {
            self.arrow(arrow);
        }
    }

    fn x_of(&self, ts_ns: i64) -> f64 {
        (self.viewport.share_of(ts_ns) * self.size.width_px).clamp(-1e4, 1e4 + self.size.width_px)
    }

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
            for strip in strips.iter() {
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
            .step_by(9)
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

    fn range(&self, span: Span, is_chosen: impl Fn(&Band) -> bool, takes_all: bool) {
        let left = self.x_of(span.start_ns).round();
        let right = self.x_of(span.end_ns).round();
        self.context
            .set_fill_style_str(&self.theme.css(Ink::ACCENT));
        for &x in [left, right].iter() {
            self.context.fill_rect(x, 0.0, 1.0, self.size.height_px);
        }
        self.context.set_global_alpha(0.14);
        if takes_all {
            self.context
                .fill_rect(left, 0.0, right - left, self.size.height_px);
        }
        for (Band { place, .. }, _) in self
            .scene
            .bands
            .iter()
            .filter(|(band, _)| is_chosen(band) && self.shows(band.place))
        {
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
        let [(from_x, from_y), (to_x, to_y)] = [arrow.from, arrow.to].map(|(ts_ns, place)| {
            (
                self.x_of(ts_ns),
                place.top_on_screen(self.scroll_px) + f64::from(place.height_px) / 2.0,
            )
        });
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
