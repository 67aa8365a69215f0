//! The pane that describes the selected event.

use leptos::prelude::*;
use tracewell::model::RowId;
use tracewell::table::format_count;
use tracewell::time::{Span, format_duration};
use tracewell_view::timeline::{Comparison, Details, Entry, EventFilter};

use crate::protocol::Request;
use crate::ui::actions;
use crate::ui::dom::{self, icons, px};
use crate::ui::state::App;
use crate::ui::widgets::{histogram, icon_button};

pub fn details(app: App) -> impl IntoView {
    let selected = Memo::new(move |_| app.selected.get());
    let details = RwSignal::new(None::<(RowId, Details)>);
    let comparison = RwSignal::new(None::<(RowId, Comparison)>);
    Effect::new(move || match selected.get() {
        Some(id) => app.ask(Request::Details(id, app.colouring.get()), move |reply| {
            _ = details.try_set(Some((id, reply)))
        }),
        None => details.set(None),
    });
    dom::effect(move || {
        let id = selected.get()?;
        let show =
            move |reply: Option<Comparison>| _ = comparison.try_set(reply.map(|reply| (id, reply)));
        app.ask(Request::Compare(id, app.range.get()), show);
        Some(())
    });
    move || {
        let (
            id,
            Details {
                kind,
                title,
                ink,
                span,
                sections,
            },
        ) = selected.get().and(details.get())?;
        let sections = sections.into_iter().enumerate().map(|(index, (heading, entries))| {
            let start = (index == 0)
                .then(|| view! { <dt>"Start"</dt><dd>{move || app.clock.get().format_in_full(span.start_ns)}</dd> });
            view! {
                {(!heading.is_empty()).then(|| view! { <h3>{heading}</h3> })}
                <dl>{start}{entries.into_iter().map(|item| entry(app, item)).collect_view()}</dl>
            }
        });
        let others = move || {
            comparison
                .get()
                .filter(|(of, _)| *of == id)
                .map(|(_, comparison)| others(app, id, span, &comparison))
        };
        Some(view! {
            <aside class="details" aria-label="Details" tabindex="0">
                <header>
                    <h2>{app.swatch(ink)}{title}</h2>
                    {icon_button("Close the details", icons::CLOSE, move || app.selected.set(None))}
                </header>
                <p class="row">
                    <span class="muted kind">{kind}</span>
                    <button class="link" title="F" on:click=move |_| app.zoom_to_selection()>"Zoom to it"</button>
                    <button class="link" title="R" hidden=span.duration_ns() == 0 on:click=move |_| actions::select_range(app)>"Make it the range"</button>
                </p>
                {sections.collect_view()}
                {others}
            </aside>
        })
    }
}

fn entry(
    app: App,
    Entry {
        label,
        value,
        depth,
        target,
        ink,
    }: Entry,
) -> impl IntoView {
    let value = match target {
        Some(target) => {
            view! { <button class="link" on:click=move |_| app.go_to(target)>{value}</button> }
                .into_any()
        }
        None => value.into_any(),
    };
    view! {
        <dt style:padding-left=px(12 * u32::from(depth))>{ink.map(|ink| app.swatch(ink))}{label}</dt>
        <dd>{value}</dd>
    }
}

fn others(app: App, id: RowId, span: Span, comparison: &Comparison) -> impl IntoView + use<> {
    let list = move |durations| {
        app.event_filter.set(EventFilter {
            like: Some(id),
            durations,
            ..EventFilter::default()
        });
        app.tab.set(super::EVENTS_TAB.to_owned());
    };
    let count = format_count(comparison.count as i64);
    let mean = format_duration(comparison.mean_ns);
    let verdict = match comparison.longer {
        Some(0) if comparison.count == 1 => "The only one.".to_owned(),
        Some(0) => format!("The longest of {count}; their mean is {mean}."),
        Some(longer) => format!(
            "Shorter than {} of {count}; their mean is {mean}.",
            format_count(longer as i64)
        ),
        None => format!("{count} have a duration; their mean is {mean}."),
    };
    let own = Span::new(span.duration_ns(), span.duration_ns());
    view! {
        <h3>{if app.range.with(Option::is_some) { "Others of its name, in the range" } else { "Others of its name" }}</h3>
        <p>{verdict} " " <button class="link" on:click=move |_| list(None)>"List them"</button></p>
        {(comparison.count > 1).then(|| histogram(&comparison.histogram, Some(own), move |bar| list(Some(bar))))}
    }
}
