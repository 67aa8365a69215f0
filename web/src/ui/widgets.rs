//! Controls that several parts of the page use.

use leptos::prelude::*;
use tracewell::table::format_count;
use tracewell::time::{Span, format_duration};
use tracewell_view::timeline::{Clock, Histogram, Ruler, Viewport};
use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlSelectElement};

use super::dom::{icon, icons, percent, px};

/// The widest that a digit of a tick's label is, and the space before the label.
const TICK_CHAR_PX: f64 = 6.5;
const TICK_PADDING_PX: f64 = 4.0;
/// A tooltip this near the bottom of the window opens upwards.
const TOOLTIP_HEIGHT_PX: f64 = 130.0;

pub fn icon_button(
    label: impl Into<String>,
    path: &'static str,
    act: impl Fn() + 'static,
) -> AnyView {
    let label = label.into();
    view! { <button class="quiet" title=label.clone() aria-label=label on:click=move |_| act()>{icon(path)}</button> }
        .into_any()
}

/// A drop-down list. Each choice is a value and its text.
pub fn picker<T>(
    label: &str,
    choices: Vec<(T, impl Into<String>)>,
    chosen: Signal<T>,
    choose: impl Fn(T) + 'static,
) -> AnyView
where
    T: Clone + PartialEq + Send + Sync + 'static,
{
    let values: Vec<T> = choices.iter().map(|(value, _)| value.clone()).collect();
    let options = choices.into_iter().map(|(value, text)| {
        let text: String = text.into();
        view! { <option prop:selected=move || chosen.get() == value>{text}</option> }
    });
    let change = move |event| {
        let index = event_target::<HtmlSelectElement>(&event).selected_index();
        if let Some(value) = values.get(index as usize) {
            choose(value.clone());
        }
    };
    view! {
        <select aria-label=label.to_owned() title=label.to_owned() on:change=change>
            {options.collect_view()}
        </select>
    }
    .into_any()
}

/// A button that opens a box of controls. The browser closes it on Escape or a click elsewhere.
pub fn menu(id: &'static str, label: &'static str, content: AnyView) -> AnyView {
    // It opens on the side of its button that has more room.
    let place = move |event: web_sys::MouseEvent| {
        let button = event
            .current_target()?
            .unchecked_into::<Element>()
            .get_bounding_client_rect();
        let page = document().body()?.get_bounding_client_rect();
        let style = web_sys::HtmlElement::style(&super::dom::by_id(id)?);
        let right = page.width() - button.right();
        let inset = if button.top() < page.height() / 2.0 {
            format!("{}px {right}px auto auto", button.bottom() + 4.0)
        } else {
            format!(
                "auto {right}px {}px auto",
                page.height() - button.top() + 4.0
            )
        };
        style.set_property("inset", &inset).ok()
    };
    let on_click = move |event| {
        place(event);
    };
    view! {
        <button class="quiet" popovertarget=id on:click=on_click>{label}{icon(icons::DOWN)}</button>
        <div class="menu" id=id popover="auto" role="group" aria-label=label>{content}</div>
    }
    .into_any()
}

/// The ticks of a ruler. A label that the right edge would cut is left out, as its first digits would read as
/// another number.
pub fn ticks(viewport: Viewport, width_px: f64, clock: Clock) -> AnyView {
    let tick = |(share, label): (f64, String)| {
        let fits = (1.0 - share) * width_px > TICK_CHAR_PX * label.len() as f64 + TICK_PADDING_PX;
        view! { <span class="tick" style:left=percent(share)>{if fits { label } else { "\u{a0}".to_owned() }}</span> }
    };
    Ruler::new(viewport, width_px, clock)
        .ticks
        .into_iter()
        .map(tick)
        .collect_view()
        .into_any()
}

/// A tooltip at a position in the window. It opens away from the nearer edges of the page.
pub fn tooltip((x_px, y_px): (i32, i32), heading: AnyView, lines: Vec<String>) -> AnyView {
    let width_px = window()
        .inner_width()
        .ok()
        .and_then(|px| px.as_f64())
        .unwrap_or_default();
    let height_px = window()
        .inner_height()
        .ok()
        .and_then(|px| px.as_f64())
        .unwrap_or_default();
    let is_leftward = f64::from(x_px) > width_px * 0.7;
    let is_upward = f64::from(y_px) > height_px - TOOLTIP_HEIGHT_PX;
    view! {
        <div
            class="tooltip"
            role="tooltip"
            class:leftward=is_leftward
            class:upward=is_upward
            style:left=px(x_px)
            style:top=px(y_px)
        >
            <p>{heading}</p>
            {lines.into_iter().map(|line| view! { <p class="muted">{line}</p> }).collect_view()}
        </div>
    }
    .into_any()
}

/// A histogram of durations. The bars that overlap `lit` are highlighted, and a click calls `choose` with a bar's range.
pub fn histogram(
    histogram: &Histogram,
    lit: Option<Span>,
    choose: impl Fn(Span) + Copy + 'static,
) -> AnyView {
    let bars: Vec<(Span, u64)> = histogram.bars().collect();
    let tallest = bars.iter().map(|&(_, count)| count).max().unwrap_or(1) as f64;
    let ends = [
        bars.first().map(|(span, _)| span.start_ns),
        bars.last().map(|(span, _)| span.end_ns),
    ];
    let bar = |(durations, count): (Span, u64)| {
        let [from, to] = [durations.start_ns, durations.end_ns].map(format_duration);
        let label = format!("{} from {from} to {to}", format_count(count as i64));
        let is_lit = lit.is_some_and(|lit| lit.intersection(durations).is_some());
        // The square root keeps a tail of single events in sight beside a peak of thousands.
        let height = percent((count as f64 / tallest).sqrt());
        view! {
            <button
                title=label.clone()
                aria-label=label
                disabled=count == 0
                class:lit=is_lit
                on:click=move |_| choose(durations)
            >
                <span style:height=height />
            </button>
        }
    };
    view! {
        <div class="histogram" role="group" aria-label="Histogram of durations">
            <div class="bars">{bars.into_iter().map(bar).collect_view()}</div>
            <div class="ends muted">{ends.map(|ns| view! { <span>{ns.map(format_duration)}</span> })}</div>
        </div>
    }
    .into_any()
}
