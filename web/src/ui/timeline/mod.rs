//! The timeline: an overview strip, a ruler, and the bands with their titles.

mod arranging;
mod axis;
mod canvas;
mod gestures;
mod picture;
mod scenes;
mod titles;

use leptos::{html, prelude::*};
use tracewell::time::Span;
use tracewell_view::timeline::{Camera, Place, Probe, Viewport};

use super::dom::{self, percent, px};
use super::state::App;
use super::widgets::tooltip;
use crate::protocol::Request;
use gestures::Pointer;
pub use gestures::{on_wheel, steer_by_keys};
pub use picture::picture;
pub use titles::{FILTER_ID, toggle_pin};

const CANVAS_ID: &str = "tracks";
pub const SCROLLER_ID: &str = "scroller";

pub fn timeline(app: App) -> impl IntoView {
    let scroller = NodeRef::<html::Div>::new();
    let stage = NodeRef::<html::Div>::new();
    let scroller_size = dom::size_of(scroller);
    let size = dom::size_of(stage);
    let pointer = Pointer::new(None);
    let probed = RwSignal::new(None::<Probe>);
    let hovered = Memo::new(move |_| {
        pointer
            .with(Option::is_some)
            .then(|| probed.get())
            .flatten()
    });
    let spotlight = Memo::new(move |_| hovered.with(|probe| probe.as_ref()?.on_cpu));
    let camera = Memo::new(move |_| Camera {
        viewport: app.viewport.get(),
        width_px: size.get().width_px,
        columns: size.get().in_device_pixels().0 as u16,
        scroll_px: app.scroll_px.get(),
        height_px: size.get().height_px,
        arrangement: app.arrangement.get(),
        colouring: app.colouring.get(),
        selected: app.selected.get(),
        target: app.target.get(),
        spotlight: spotlight.get(),
        blur: 0,
    });

    scenes::follow(app, camera);
    Effect::new(move || match pointer.get() {
        Some(((share, y_px), _)) => {
            app.viewport.track();
            app.scroll_px.track();
            let request = Request::Probe(camera.get_untracked(), share, y_px);
            app.ask(request, move |probe: Option<Probe>| {
                drop(probed.try_set(probe))
            });
        }
        None => probed.set(None),
    });

    let describe = move || {
        let (
            Probe {
                ink,
                title,
                amount,
                lines,
                ..
            },
            (_, at),
        ) = hovered.get().zip(pointer.get())?;
        Some(tooltip(
            at,
            view! { {app.swatch(ink)}<b>{title}</b><span class="amount">{amount}</span> }
                .into_any(),
            lines,
        ))
    };
    let list_height = move || px(app.scene.with(|scene| scene.height_px.saturating_add(24)));
    let is_empty = move || app.is_drawn.get() && app.scene.with(|scene| scene.height_px == 0);
    view! {
        <section class="timeline" aria-label="Timeline">
            <div class="timeline-head">
                {titles::controls(app)}
                {axis::overview(app)}
                {axis::clock_picker(app)}
                {axis::ruler(app)}
                {super::why::ribbons(app, camera)}
            </div>
            <div
                id=app.id(SCROLLER_ID)
                class="scroller"
                tabindex="0"
                role="group"
                aria-label="Tracks. W and S zoom, A and D pan"
                node_ref=scroller
                on:scroll=move |event| app.scroll_px.set(event_target::<web_sys::Element>(&event).scroll_top().into())
            >
                <div class="track-list" style:height=list_height>
                    <div class="screen" style:height=move || px(scroller_size.get().height_px)>
                        {titles::titles(app)}
                        <div class="stage" class:pointing=move || hovered.with(Option::is_some) node_ref=stage>
                            {canvas::tracks(app, size)}
                            {move || hovered.get().map(|probe| outline(app, probe.span, probe.place))}
                            {move || is_empty().then(|| view! { <p class="nothing">"No track matches."</p> })}
                        </div>
                    </div>
                </div>
            </div>
            {gestures::attach(app, stage, camera, pointer)}
            {describe}
        </section>
    }
}

/// Where a span lies, as CSS `left` and `width`. Far edges are cut, as browsers cannot place them.
fn extent(viewport: Viewport, span: Span) -> (String, String) {
    let [start, end] =
        [span.start_ns, span.end_ns].map(|ts_ns| viewport.share_of(ts_ns).clamp(-0.01, 1.01));
    (percent(start), percent(end - start))
}

fn outline(app: App, span: Span, place: Place) -> impl IntoView {
    let (left, width) = extent(app.viewport.get(), span);
    let top = px(place.top_on_screen(app.scroll_px.get()));
    view! { <div class="hovered" style:left=left style:width=width style:top=top style:height=px(place.height_px) /> }
}
