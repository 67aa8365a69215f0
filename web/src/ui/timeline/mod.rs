//! The timeline: an overview strip, a ruler, and the bands with their titles.

mod arranging;
mod canvas;
mod gestures;
mod keys;
mod overview;
mod picture;
mod ruler;
mod scenes;
mod titles;

use leptos::{html, prelude::*};
use tracewell::time::Span;
use tracewell_view::timeline::{Camera, Probe, Viewport};
use web_sys::MouseEvent;

use super::dom::{self, percent, px};
use super::state::{Axis, Run, Scroll};
use super::why;
use super::widgets::tooltip;
use crate::protocol::requests::HoverTracks;
use gestures::Pointer;
pub use gestures::on_wheel;
pub use keys::steer_by_keys;
pub use picture::picture;
pub use titles::FILTER_ID;

const CANVAS_ID: &str = "tracks";
pub const SCROLLER_ID: &str = "scroller";
/// The empty space below the last band.
const BOTTOM_MARGIN_PX: u32 = 24;

pub fn timeline(run: Run) -> impl IntoView {
    let appearance = run.shared.appearance;
    let scroller = NodeRef::<html::Div>::new();
    let stage = NodeRef::<html::Div>::new();
    let scroller_size = dom::size_of(scroller);
    let size = dom::size_of(stage);
    let pointer = Pointer::new(None);
    let probed = RwSignal::new(None::<Probe>);
    // A reply may arrive after the pointer has left.
    let hovered = Memo::new(move |_| {
        if pointer.with(Option::is_some) {
            probed.get()
        } else {
            None
        }
    });
    let spotlight = Memo::new(move |_| hovered.with(|probe| probe.as_ref()?.on_cpu));
    let camera = Memo::new(move |_| Camera {
        viewport: run.axis.viewport(),
        width_px: size.get().width_px,
        columns: size.get().columns(),
        scroll_px: run.scroll.px(),
        height_px: size.get().height_px,
        arrangement: run.tracks.arrangement(),
        colouring: appearance.colouring(),
        selected: run.selection.event(),
        target: run.selection.target(),
        spotlight: spotlight.get(),
        blur: 0,
    });

    scenes::follow(run, camera);
    Effect::new(move || {
        let Some(hover) = pointer.get() else {
            probed.set(None);
            return;
        };
        // Another event comes under a still pointer when the view moves, so the effect subscribes to these two.
        run.axis.viewport();
        run.scroll.px();
        run.trace.ask(
            HoverTracks(camera.get_untracked(), hover.on_stage),
            move |probe| {
                probed.try_set(probe);
            },
        );
    });

    let describe = move || {
        let (probe, hover) = hovered.get().zip(pointer.get())?;
        let heading = view! {
            {appearance.swatch(probe.ink)}
            <b>{probe.title}</b>
            <span class="amount">{probe.amount}</span>
        };
        Some(tooltip(hover.in_window, heading.into_any(), probe.lines))
    };
    let list_height = move || {
        px(run
            .drawing
            .scene()
            .height_px
            .saturating_add(BOTTOM_MARGIN_PX))
    };
    let is_empty = move || run.drawing.is_drawn() && run.drawing.scene().height_px == 0;
    view! {
        <section class="timeline" aria-label="Timeline">
            <div class="timeline-head">
                {titles::controls(run.tracks, run.side)}
                {overview::overview(run.trace, run.drawing, run.axis, appearance)}
                {ruler::clock_picker(run.axis)}
                {ruler::ruler(run.axis, run.selection, run.markers)}
                {why::ribbons(run, camera)}
            </div>
            <div
                id=run.side.element_id(SCROLLER_ID)
                class="scroller"
                tabindex="0"
                role="group"
                aria-label="Tracks. W and S zoom, A and D pan"
                node_ref=scroller
                on:scroll=move |event| run.scroll.set_px(dom::scroll_top(&event))
            >
                <div class="track-list" style:height=list_height>
                    <div class="screen" style:height=move || px(scroller_size.get().height_px)>
                        {titles::titles(run)}
                        <div class="stage" class:pointing=move || hovered.with(Option::is_some) node_ref=stage>
                            {canvas::tracks(run, size)}
                            {move || hovered.get().map(|probe| outline(run.axis, run.scroll, probe))}
                            {move || is_empty().then(|| view! { <p class="nothing">"No track matches."</p> })}
                        </div>
                    </div>
                </div>
            </div>
            {gestures::attach(run, stage, camera, pointer)}
            {describe}
        </section>
    }
}

/// Where a span lies, as values for CSS.
#[derive(Clone, PartialEq)]
struct Extent {
    left: String,
    width: String,
}

fn extent(viewport: Viewport, span: Span) -> Extent {
    let start = near_share_of(viewport, span.start_ns);
    let end = near_share_of(viewport, span.end_ns);
    Extent {
        left: percent(start),
        width: percent(end - start),
    }
}

/// Where a time lies, as a share of the width. A time that is out of sight is put just outside the edge, since browsers
/// cannot place things that are very far away.
fn near_share_of(viewport: Viewport, ts_ns: i64) -> f64 {
    viewport.share_of(ts_ns).clamp(-0.01, 1.01)
}

/// Where the pointer is on `node`, as a share of its width between 0 and 1.
fn share_at(node: NodeRef<html::Div>, event: &MouseEvent) -> f64 {
    let Some(element) = node.get_untracked() else {
        return 0.0;
    };
    dom::point_on(&element, event).share.clamp(0.0, 1.0)
}

/// The frame around the event under the pointer.
fn outline(axis: Axis, scroll: Scroll, probe: Probe) -> impl IntoView {
    let Extent { left, width } = extent(axis.viewport(), probe.span);
    let top = px(probe.place.top_on_screen(scroll.px()));
    let height = px(probe.place.height_px);
    view! { <div class="hovered" style:left=left style:width=width style:top=top style:height=height /> }
}
