//! The tracks with their titles and the ruler, as one picture to save.

use leptos::prelude::*;
use tracewell_view::timeline::{Ink, Ruler};
use wasm_bindgen::JsCast;
use web_sys::HtmlCanvasElement;

use crate::ui::dom::{self, Size};
use crate::ui::state::Run;

const TITLES_PX: f64 = 220.0;
const RULER_PX: f64 = 22.0;
/// How far a title is indented for each level, and how far its middle is below the top of its band.
const INDENT_PX: f64 = 12.0;
const TITLE_MIDDLE_PX: f64 = 11.0;

pub fn picture(run: Run) -> Option<HtmlCanvasElement> {
    let labels = run.shared.appearance.labels();
    let tracks: HtmlCanvasElement = dom::by_id(super::CANVAS_ID)?.unchecked_into();
    let width_px = f64::from(tracks.client_width());
    let height_px = f64::from(tracks.client_height());
    let size = Size {
        width_px: TITLES_PX + width_px,
        height_px: RULER_PX + height_px,
        scale: window().device_pixel_ratio(),
    };
    let picture: HtmlCanvasElement = document().create_element("canvas").ok()?.unchecked_into();
    let context = dom::context_of(&picture, size)?;
    let theme = run.shared.appearance.theme();
    context.set_fill_style_str(&theme.css(Ink::NONE));
    context.fill_rect(0.0, 0.0, size.width_px, size.height_px);
    context
        .draw_image_with_html_canvas_element_and_dw_and_dh(
            &tracks, TITLES_PX, RULER_PX, width_px, height_px,
        )
        .ok()?;

    context.set_fill_style_str(&theme.css(Ink::TEXT));
    let ruler = Ruler::new(run.axis.viewport(), width_px, run.axis.clock());
    labels.write(
        &context,
        &ruler.base.map(|base| base + " +").unwrap_or_default(),
        0.0..TITLES_PX,
        RULER_PX / 2.0,
    );
    for (share, label) in ruler.ticks {
        labels.write(
            &context,
            &label,
            TITLES_PX + share * width_px..size.width_px,
            RULER_PX / 2.0,
        );
    }
    let scene = run.drawing.scene();
    for (band, _) in &scene.bands {
        let top_px = band.place.top_on_screen(run.scroll.px());
        if band.place.is_pinned || top_px >= scene.pinned_px.into() {
            let text = format!("{} {}", band.title, band.note);
            labels.write(
                &context,
                &text,
                INDENT_PX * f64::from(band.level)..TITLES_PX,
                RULER_PX + top_px + TITLE_MIDDLE_PX,
            );
        }
    }
    Some(picture)
}
