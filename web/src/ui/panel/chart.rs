//! The tabs that hold a picture: the flame graph and the heat map.

use std::sync::Arc;

use leptos::{html, prelude::*};
use tracewell::analysis::Analysis;
use tracewell::analysis::stacks::{Direction, Measure, TreeRequest};
use tracewell_view::timeline::{Chart, Ink, Lens, Pixels, Ruler, Spot};
use web_sys::MouseEvent;

use super::choices::Choices;
use super::settings;
use super::table::{self, filter_box, notes};
use crate::protocol::{Picture, Request};
use crate::ui::dom::{self, px};
use crate::ui::state::App;
use crate::ui::widgets::{picker, ticks, tooltip};

pub fn flame_graph(app: App, measures: &[Measure]) -> AnyView {
    let Some((request, controls)) = flame_controls(measures) else {
        return ().into_any();
    };
    chart(
        app,
        "Flame graph",
        "Find functions",
        Signal::derive(move || Picture::Flame(request.get())),
        controls,
    )
}

pub fn flame_controls(measures: &[Measure]) -> Option<(RwSignal<TreeRequest>, AnyView)> {
    let request = RwSignal::new(TreeRequest::new(measures.first()?.clone()));
    let measures = measures
        .iter()
        .map(|measure| (measure.clone(), measure.name().to_owned()))
        .collect();
    let directions = vec![
        (Direction::TopDown, "Top-down"),
        (Direction::BottomUp, "Bottom-up"),
    ];
    let measure = Signal::derive(move || request.get().measure);
    let direction = Signal::derive(move || request.get().direction);
    let split =
        move |event| request.update(|request| request.by_thread = event_target_checked(&event));
    let controls = view! {
        {picker("What a frame's width measures", measures, measure, move |measure| request.update(|request| request.measure = measure))}
        {picker("Direction", directions, direction, move |direction| request.update(|request| request.direction = direction))}
        <label><input type="checkbox" on:change=split />"by thread"</label>
    };
    Some((request, controls.into_any()))
}

/// The same answer as a heat map or as a table.
pub fn heat_map(app: App, analysis: &'static Analysis, choices: Choices) -> AnyView {
    let is_table = RwSignal::new(false);
    let switch = move || {
        picker(
            "Show as",
            vec![(false, "Heat map"), (true, "Table")],
            is_table.into(),
            move |chosen| is_table.set(chosen),
        )
    };
    let content = move || {
        if is_table.get() {
            return untrack(|| table::of_analysis(app, analysis, choices, switch()));
        }
        let bin = analysis
            .options
            .iter()
            .map(|setting| settings::control(setting, choices.settings, Some("automatic")));
        let controls = view! { {switch()} {bin.collect_view()} };
        untrack(|| {
            chart(
                app,
                "Heat map",
                "Filter threads",
                Signal::derive(move || Picture::Heat(choices.settings.get())),
                controls.into_any(),
            )
        })
    };
    content.into_any()
}

pub fn chart(
    app: App,
    title: &'static str,
    search_label: &'static str,
    picture: Signal<Picture>,
    controls: AnyView,
) -> AnyView {
    let scroller = NodeRef::<html::Div>::new();
    let stage = NodeRef::<html::Div>::new();
    let canvas = NodeRef::<html::Canvas>::new();
    let scroller_size = dom::size_of(scroller);
    let size = dom::size_of(stage);
    let scroll_px = RwSignal::new(0.0);
    let focus = RwSignal::new(None);
    let search = RwSignal::new(String::new());
    let chart = RwSignal::new(Arc::<Chart>::default());
    let trouble = RwSignal::new(None);
    let hovered = RwSignal::new(None::<Spot>);
    let pointer = RwSignal::new(None);
    let is_heat = matches!(picture.get_untracked(), Picture::Heat(_));
    let lens = move || {
        let size = size.get();
        let scroll_px = scroll_px.get();
        let columns = size.in_device_pixels().0 as u16;
        Lens {
            width_px: size.width_px,
            height_px: size.height_px,
            columns,
            scroll_px,
            focus: focus.get(),
            search: search.get(),
        }
    };
    // A node's number means nothing in another tree.
    Effect::new(move || {
        let _ = (picture.track(), app.range.track());
        focus.set(None);
    });
    Effect::new(move || {
        app.try_ask(
            Request::Chart(picture.get(), app.range.get(), lens()),
            move |reply: Result<Chart, String>| {
                trouble.try_set(reply.as_ref().err().cloned());
                chart.try_set(Arc::new(reply.unwrap_or_default()));
                app.finish_without_timeline();
            },
        );
    });
    dom::effect(move || {
        let mut pixels = Pixels::default();
        let size = size.get();
        let chart = chart.get();
        let theme = app.theme.get();
        let scroll_px = scroll_px.get();
        let context = dom::context_of(&canvas.get()?, size)?;
        pixels.reset(size.in_device_pixels(), size.scale, theme, &[]);
        pixels.map(chart.viewport, chart.columns, chart.viewport);
        for (_, strip) in chart.strips.iter() {
            pixels.draw(strip, -scroll_px);
        }
        dom::put_pixels(&context, &pixels, size);
        context.set_fill_style_str(&theme.css(Ink::TEXT));
        for (_, strip) in &chart.strips {
            app.labels
                .write_strip(&context, strip, -scroll_px, chart.viewport, size.width_px);
        }
        Some(())
    });

    let place = move |event: &MouseEvent| {
        stage
            .get_untracked()
            .map(|stage| dom::place_on(&stage, event))
            .unwrap_or_default()
    };
    let hover = move |event: MouseEvent| {
        let (share, y_px) = place(&event);
        pointer.set(Some((event.client_x(), event.client_y())));
        app.ask(
            Request::Spot(untrack(lens), share, y_px),
            move |spot: Option<Spot>| _ = hovered.try_set(spot),
        );
    };
    let click = move |event: MouseEvent| {
        let (share, y_px) = place(&event);
        app.ask(
            Request::Choose(untrack(lens), share, y_px),
            move |spot: Option<Spot>| match spot {
                Some(Spot {
                    target: Some(target),
                    ..
                }) => app.go_to(target),
                Some(Spot { node, .. }) => _ = focus.try_set(node),
                None => {}
            },
        );
    };
    let titles = move || {
        let title = |(text, strip): &(String, tracewell_view::timeline::Strip)| {
            view! { <span style:top=px(f64::from(strip.top_px) - scroll_px.get())>{text.clone()}</span> }
        };
        chart.get().strips.iter().map(title).collect_view()
    };
    let ticks = move || ticks(chart.get().viewport, size.get().width_px, app.clock.get());
    let base = move || {
        Ruler::new(chart.get().viewport, 0.0, app.clock.get())
            .base
            .map(|base| base + " +")
    };
    view! {
        <div class="controls">
            {filter_box(search_label, search.into(), move |text| search.set(text))}
            {controls}
            <output class="tally muted">{move || chart.get().caption.clone()}</output>
        </div>
        {move || notes(trouble.get(), chart.get().notes.clone())}
        {is_heat.then(|| view! { <div class="chart-head"><span class="muted">{base}</span><div class="ruler">{ticks}</div></div> })}
        <div
            class="scroller"
            tabindex="0"
            role="group"
            aria-label=title
            node_ref=scroller
            on:scroll=move |event| scroll_px.set(event_target::<web_sys::Element>(&event).scroll_top().into())
        >
            <div class="track-list" style:height=move || px(chart.get().height_px)>
                <div class="screen" style:height=move || px(scroller_size.get().height_px)>
                    {is_heat.then(|| view! { <div class="titles chart-titles">{titles}</div> })}
                    <div
                        class="stage chart"
                        class:pointing=move || hovered.with(Option::is_some)
                        node_ref=stage
                        on:mousemove=hover
                        on:mouseleave=move |_| pointer.set(None)
                        on:click=click
                    >
                        <canvas role="img" aria-label=title node_ref=canvas />
                    </div>
                </div>
            </div>
        </div>
        {move || hovered.get().zip(pointer.get()).map(|(spot, at)| tooltip(at, view! { <b>{spot.title}</b> }.into_any(), spot.lines))}
    }
    .into_any()
}
