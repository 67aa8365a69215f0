//! The critical path: a strip under the ruler, another of how many tasks ran at once, and a line across the tracks.

use std::sync::Arc;

use gloo_timers::callback::Timeout;
use leptos::{html, prelude::*};
use tracewell_view::timeline::{Camera, Ink, Parallelism, PathScene, Pixels, Ribbon, Spot};
use web_sys::{CanvasRenderingContext2d, MouseEvent, WheelEvent};

use crate::inquiry::{Inquiry, Walk};
use crate::protocol::Request;
use crate::ui::dom::{self, Size};
use crate::ui::state::App;
use crate::ui::timeline::on_wheel;
use crate::ui::widgets::tooltip;

/// Counting tasks reads every thread, so it waits for the view to rest.
const QUIET_MS: u32 = 80;
/// With more hops than this in sight, the lines between bands would hide the bands.
const MAX_SOLID_HOPS: usize = 60;

/// Where the pointer is: as a share of the width, and on the page.
type Pointer = RwSignal<Option<(f64, (i32, i32))>>;

/// Rows for the grid of the timeline's head.
pub fn ribbons(app: App, camera: Memo<Camera>) -> impl IntoView {
    let summary = app.summary.get_untracked().unwrap_or_default();
    let camera = Memo::new(move |_| {
        let Camera {
            viewport,
            width_px,
            columns,
            arrangement,
            ..
        } = camera.get();
        Camera {
            viewport,
            width_px,
            columns,
            arrangement,
            ..Camera::default()
        }
        .widened()
    });
    let walk = RwSignal::new(None);
    view! {
        {summary.has_activity.then(|| path(app, camera, walk))}
        {summary.has_states.then(|| parallelism(app, camera, walk))}
    }
}

fn path(app: App, camera: Memo<Camera>, walk: RwSignal<Option<Walk>>) -> AnyView {
    let focus = super::focus(app);
    let pointer = Pointer::default();
    let hovered = RwSignal::new(None::<Spot>);
    let scene = RwSignal::new(None::<Arc<PathScene>>);
    let crosses_tracks = RwSignal::new(true);
    dom::effect(move || {
        let request = Request::Inquire(Inquiry::Walk(focus.get()?));
        walk.set(None);
        // The bar of findings says what went wrong.
        app.try_ask(request, move |outcome: Result<Walk, String>| {
            _ = walk.try_set(outcome.ok().or(Some(Walk::NoEnd)))
        });
        Some(())
    });
    // The hits of a search, and the track of a query, move the bands under an unchanged camera.
    Effect::new(move || match walk.get().inspect(|_| app.found.track()) {
        Some(Walk::Done) => app.ask(
            Request::Inquire(Inquiry::PathScene(camera.get())),
            move |made: PathScene| {
                scene.try_set(
                    Some(Arc::new(made))
                        .filter(|_| walk.try_get_untracked() == Some(Some(Walk::Done))),
                );
            },
        ),
        _ => scene.set(None),
    });
    Effect::new(move || {
        app.why
            .path
            .set(scene.get().filter(|_| crosses_tracks.get()))
    });
    dom::effect(move || {
        let request = Request::Inquire(Inquiry::PathSpot(app.time_at(pointer.get()?.0)));
        app.ask(request, move |spot: Option<Spot>| _ = hovered.try_set(spot));
        Some(())
    });
    let pick = move |share| {
        app.ask(
            Request::Inquire(Inquiry::PathPick(app.time_at(share))),
            move |spot: Option<Spot>| {
                if let Some(target) = spot.and_then(|spot| spot.target) {
                    app.go_to(target);
                }
            },
        );
    };

    let made = Signal::derive(move || scene.get().map(|scene| scene.ribbon.clone()));
    let toggle = move |event| crosses_tracks.set(event_target_checked(&event));
    let control = view! { <input type="checkbox" checked title="Draw it across the tracks" aria-label="Draw the critical path across the tracks" on:change=toggle /> };
    let instead = move || {
        match walk.get()? {
        Walk::Done => None,
        Walk::NoEnd => Some(view! { <p class="muted">"No command ends here. Select a task or an event, and press E."</p> }.into_any()),
        Walk::TooLong => Some(
            view! { <p><button class="link" on:click=move |_| app.why.insists.set(true)>"Walk the whole path"</button>", or select a range."</p> }
                .into_any(),
        ),
    }
    };
    let describe = move || {
        let (spot, (_, at)) = hovered.get().zip(pointer.get())?;
        Some(tooltip(
            at,
            view! { <b>{spot.title}</b> }.into_any(),
            spot.lines,
        ))
    };
    ribbon(
        app,
        "Critical path",
        made,
        pointer,
        pick,
        [
            control.into_any(),
            view! { {instead} {describe} }.into_any(),
        ],
    )
}

fn parallelism(app: App, camera: Memo<Camera>, walk: RwSignal<Option<Walk>>) -> AnyView {
    let counted = RwSignal::new(None::<Arc<Parallelism>>);
    let pointer = Pointer::default();
    Effect::new(move |_: Option<Option<Timeout>>| {
        let request = Request::Inquire(Inquiry::Parallelism(walk.get().map(|_| camera.get())?));
        // The tracks' own scene tells of a file that cannot be read.
        let show =
            move |made: Result<Parallelism, String>| _ = counted.try_set(made.ok().map(Arc::new));
        Some(Timeout::new(QUIET_MS, move || app.try_ask(request, show)))
    });
    let describe = move || {
        let ((share, at), counted) = pointer.get().zip(counted.get())?;
        let column = counted.ribbon.viewport.share_of(app.time_at(share))
            * f64::from(counted.ribbon.columns);
        let [running, waiting] = *counted.tasks.get(column as usize)?;
        let heading = view! { <b>{format!("{running:.1} running")}</b> };
        Some(tooltip(
            at,
            heading.into_any(),
            vec![format!("{waiting:.1} waiting for a CPU")],
        ))
    };
    let made = Signal::derive(move || counted.get().map(|counted| counted.ribbon.clone()));
    ribbon(
        app,
        "Tasks at once",
        made,
        pointer,
        |_| {},
        [().into_any(), describe.into_any()],
    )
}

/// `control` goes beside the title, and `above` on top of the strip.
fn ribbon(
    app: App,
    title: &'static str,
    made: Signal<Option<Ribbon>>,
    pointer: Pointer,
    pick: impl Fn(f64) + 'static,
    [control, above]: [AnyView; 2],
) -> AnyView {
    let node = NodeRef::<html::Div>::new();
    let canvas = NodeRef::<html::Canvas>::new();
    let size = dom::size_of(node);
    dom::effect(move || {
        let mut pixels = Pixels::default();
        let size = size.get();
        let viewport = app.viewport.get();
        let theme = app.theme.get();
        let context = dom::context_of(&canvas.get()?, size)?;
        let made = made.get().unwrap_or_default();
        pixels.reset(size.in_device_pixels(), size.scale, theme, &[]);
        pixels.map(made.viewport, made.columns, viewport);
        pixels.draw(&made.strip, 0.0);
        dom::put_pixels(&context, &pixels, size);
        context.set_fill_style_str(&theme.css(Ink::TEXT));
        app.labels
            .write_strip(&context, &made.strip, 0.0, viewport, size.width_px);
        Some(())
    });
    let share_at = move |event: &MouseEvent| {
        node.get_untracked()
            .map_or(0.0, |node| dom::place_on(&node, event).0)
    };
    view! {
        <div class="ribbon-title">
            {title}
            <span class="muted">{move || made.with(|made| made.as_ref().map(|made| made.note.clone()))}</span>
            {control}
        </div>
        <div
            class="ribbon"
            node_ref=node
            on:mousemove=move |event| pointer.set(Some((share_at(&event), (event.client_x(), event.client_y()))))
            on:mouseleave=move |_| pointer.set(None)
            on:click=move |event| pick(share_at(&event))
            on:wheel=move |event: WheelEvent| _ = node.get_untracked().inspect(|node| on_wheel(app, &event, node, true))
        >
            <canvas role="img" aria-label=title node_ref=canvas />
            {above}
        </div>
    }
    .into_any()
}

/// A line along the top of each band while the path is with its task, and from band to band where it changes hands.
pub fn paint_path(app: App, context: &CanvasRenderingContext2d, size: Size) -> Option<()> {
    let path = app.why.path.get()?;
    let viewport = app.viewport.get();
    let scroll_px = app.scroll_px.get();
    let pinned_px = f64::from(app.scene.with(|scene| scene.pinned_px));
    let x_of = |ts_ns| (viewport.share_of(ts_ns).clamp(-0.01, 1.01) * size.width_px).round();
    let hop_alpha = if path.stays.len() <= MAX_SOLID_HOPS {
        0.9
    } else {
        0.12
    };
    context.set_fill_style_str(&app.theme.get().css(Ink::FAILED));
    let mut last_y_px = None;
    for &(span, place) in &path.stays {
        let Some(place) = place else {
            last_y_px = None;
            continue;
        };
        let left_px = x_of(span.start_ns);
        let top_px = place.top_on_screen(scroll_px).round();
        let y_px = if place.is_pinned {
            top_px
        } else {
            top_px.max(pinned_px)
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
    Some(())
}
