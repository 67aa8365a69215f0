//! A tab that holds a table: its controls and notes, and the requests that fill it.

use std::sync::Arc;

use js_sys::Array;
use leptos::prelude::*;
use serde::de::DeserializeOwned;
use tracewell::analysis::Analysis;
use tracewell::sorting::Sorting;
use tracewell::table::format_count;
use tracewell::time::format_duration;
use tracewell_view::grid::{Heading, Page, Shape, View};
use tracewell_view::timeline::{EventExtent, EventFilter};

use super::choices::Choices;
use super::grid::{self, Window};
use super::settings;
use crate::protocol::{Question, Request, Subject};
use crate::ui::dom::{self, icons};
use crate::ui::state::App;
use crate::ui::widgets::{histogram, icon_button, menu, picker};

/// Options whose work the filter, the column picker and the line of totals do for every table.
const DONE_BY_THE_GRID: [&str; 3] = ["name", "columns", "total"];

impl Choices {
    pub fn row_filter(self) -> AnyView {
        let text = Signal::derive(move || self.view.with(|view| view.filter.clone()));
        filter_box("Filter rows", text, move |text| {
            self.view.update(|view| view.filter = text)
        })
    }
}

pub fn of_analysis(
    app: App,
    analysis: &'static Analysis,
    choices @ Choices { settings, view }: Choices,
    more_controls: AnyView,
) -> AnyView {
    let subject = move || Subject::Analysis {
        name: analysis.name.to_owned(),
        settings: settings.get(),
    };
    let filter = choices.row_filter();
    let options = analysis
        .options
        .iter()
        .filter(|setting| !DONE_BY_THE_GRID.contains(&setting.name));
    let controls = view! { {filter} {more_controls} {options.map(|setting| settings::control(setting, settings, None)).collect_view()} };
    table(
        app,
        analysis.title,
        Signal::derive(subject),
        view,
        controls.into_any(),
    )
}

fn ask<R: DeserializeOwned>(
    app: App,
    question: &Question,
    request: Request,
    then: impl FnOnce(Result<R, String>) + 'static,
) {
    match &question.subject {
        // Its table is about to go.
        Subject::Sql { text, .. } if text.is_empty() => {}
        Subject::Sql { .. } => {
            app.querier
                .exchange(app, request, app.host.sql_module(), |reply, _| then(reply))
        }
        _ => app.try_ask(request, then),
    }
}

/// Its filter applies while the trace is read, as the list holds only so many rows.
pub fn of_events(app: App, title: &'static str, Choices { view, .. }: Choices) -> AnyView {
    let filter = app.event_filter;
    let text = Signal::derive(move || filter.with(|filter| filter.search.text.clone()));
    let chip = move || {
        let EventFilter {
            like, durations, ..
        } = filter.get();
        let lasting = durations.map(|span| {
            format!(
                ", {} to {}",
                format_duration(span.start_ns),
                format_duration(span.end_ns)
            )
        });
        let clear = icon_button("List all events", icons::CLOSE, move || {
            filter.set(EventFilter::default())
        });
        like.map(|_| view! { <span class="chip">"One name" {lasting} {clear}</span> })
    };
    let controls = view! { {filter_box("Filter rows", text, move |text| filter.update(|filter| filter.search.text = text))} {chip} };
    let subject = move || {
        Subject::Events(EventFilter {
            extent: view.with(extent_for),
            ..filter.get()
        })
    };
    table(
        app,
        title,
        Signal::derive(subject),
        view,
        controls.into_any(),
    )
}

/// Sorting or grouping only the first events would give a wrong answer.
fn extent_for(view: &View) -> EventExtent {
    let sort = view
        .sort
        .as_ref()
        .map(|(column, descends)| (column.as_str(), *descends));
    match (&view.shape, sort) {
        (Shape::Flat, None) => EventExtent::First,
        (Shape::Flat, Some(("dur_ns", true))) => EventExtent::Longest,
        _ => EventExtent::AllToArrange,
    }
}

pub fn notes(trouble: Option<String>, notes: Vec<String>) -> impl IntoView {
    trouble
        .into_iter()
        .chain(notes)
        .map(|note| view! { <p class="note">{note}</p> })
        .collect_view()
}

pub fn filter_box(
    label: &'static str,
    text: Signal<String>,
    change: impl Fn(String) + 'static,
) -> AnyView {
    let input = move |event| change(event_target_value(&event));
    view! { <input type="search" placeholder=label aria-label=label prop:value=text on:input=input /> }.into_any()
}

pub fn table(
    app: App,
    title: &'static str,
    subject: Signal<Subject>,
    view: RwSignal<View>,
    controls: AnyView,
) -> AnyView {
    let question = Memo::new(move |_| Question {
        subject: subject.get(),
        range: app.range.get(),
    });
    let page = RwSignal::new(Arc::<Page>::default());
    let trouble = RwSignal::new(None);
    let is_busy = RwSignal::new(true);
    let window = RwSignal::new(Window::default());
    let has_timeline = app.summary.with_untracked(|summary| {
        summary
            .as_ref()
            .is_some_and(|summary| summary.span.is_some())
    });
    // The tracks come first.
    let may_ask = Memo::new(move |_| app.is_drawn.get() || !has_timeline);
    Effect::new(move || {
        let Window { first, count } = window.get();
        let request = Request::Page {
            question: question.get(),
            view: view.get(),
            clock: app.clock.get(),
            first,
            count,
        };
        if count > 0 && may_ask.get() {
            is_busy.set(true);
            ask(
                app,
                &question.get(),
                request,
                move |reply: Result<Page, String>| {
                    trouble.try_set(reply.as_ref().err().cloned());
                    page.try_set(Arc::new(reply.unwrap_or_default()));
                    is_busy.try_set(false);
                    app.finish_without_timeline();
                },
            );
        }
    });

    let headings = Memo::new(move |_| page.with(|page| page.headings.clone()));
    let spread = Memo::new(move |_| {
        page.with(|page| page.histogram.clone())
            .filter(|spread| spread.bars().nth(1).is_some())
    });
    let spread = move || {
        let lit = view.with(|view| view.durations);
        Some(histogram(&spread.get()?, lit, move |bar| {
            view.update(|view| view.durations = Some(bar).filter(|_| lit != Some(bar)))
        }))
    };
    let with_csv = move |then: fn(App, &str, String)| {
        let mut question = question.get_untracked();
        if let Subject::Events(filter) = &mut question.subject {
            filter.extent = EventExtent::AllToSave;
        }
        let request = Request::Csv(question.clone(), view.get_untracked());
        ask(app, &question, request, move |csv| match csv {
            Ok(csv) => then(app, title, csv),
            Err(message) => app.fail(message),
        });
    };
    let remarks = Memo::new(move |_| page.with(|page| page.notes.clone()));
    let tally = move || match page.with(|page| page.row_count) {
        1 => "1 row".to_owned(),
        count => format!("{} rows", format_count(count.into())),
    };
    view! {
        <div class="controls">
            {controls}
            {shape_picker(page, headings, view)}
            <span class="tally muted" class:busy=is_busy>{tally}</span>
            {menu("column-menu", "Columns", column_picker(headings, view))}
            <button class="quiet" title="Copy the table as CSV" on:click=move |_| with_csv(copy)>"Copy"</button>
            <button class="quiet" on:click=move |_| with_csv(save)>"Save CSV"</button>
        </div>
        {move || notes(trouble.get(), remarks.get())}
        <div class="table-area">
            {grid::grid(app, title, page.into(), headings, view, window, is_busy.into())}
            {spread}
        </div>
    }
    .into_any()
}

fn shape_picker(
    page: RwSignal<Arc<Page>>,
    headings: Memo<Vec<Heading>>,
    view: RwSignal<View>,
) -> impl IntoView {
    let shapes = Memo::new(move |_| {
        let mut shapes = vec![(Shape::Flat, "Flat".to_owned())];
        shapes.extend(
            page.with(|page| page.can_be_tree)
                .then(|| (Shape::ProcessTree, "Process tree".to_owned())),
        );
        let columns = headings
            .get()
            .into_iter()
            .filter(|heading| heading.can_group);
        let mut groups: Vec<_> = columns
            .map(|heading| {
                (
                    Shape::GroupedBy(heading.name),
                    format!("Group by {}", heading.title),
                )
            })
            .collect();
        // The grouped column moves to the front of the table, but should not move here.
        groups.order_by(|one, other| one.1.cmp(&other.1));
        shapes.extend(groups);
        shapes
    });
    let choose =
        move |shape| view.update(|view| (view.shape, view.toggled) = (shape, Default::default()));
    let chosen = Signal::derive(move || view.with(|view| view.shape.clone()));
    move || picker("Arrange rows", shapes.get(), chosen, choose)
}

fn column_picker(headings: Memo<Vec<Heading>>, view: RwSignal<View>) -> AnyView {
    let checkbox = move |Heading { name, title, .. }| {
        let name = StoredValue::new(name);
        let is_shown = move || {
            headings.with(|all| {
                all.iter().any(|heading| {
                    heading.is_shown && name.with_value(|name| heading.name == *name)
                })
            })
        };
        let toggle = move |event| {
            view.update(|view| {
                _ = view
                    .shown
                    .insert(name.get_value(), event_target_checked(&event))
            })
        };
        view! { <label><input type="checkbox" prop:checked=is_shown on:change=toggle />{title}</label> }
    };
    view! { <For each=move || headings.get() key=|heading| heading.name.clone() children=checkbox /> }.into_any()
}

fn copy(app: App, _: &str, csv: String) {
    if window().is_secure_context() {
        let copied =
            wasm_bindgen_futures::JsFuture::from(window().navigator().clipboard().write_text(&csv));
        leptos::task::spawn_local(async move {
            let refusal = copied
                .await
                .err()
                .map(|error| crate::protocol::describe(&error));
            app.notice.set(refusal.map(|why| {
                format!("The browser refused to copy ({why}). Save the table instead.")
            }));
        });
    } else {
        app.notice.set(Some(
            "The browser lets only pages from https or localhost copy. Save the table instead."
                .to_owned(),
        ));
    }
}

fn save(app: App, title: &str, csv: String) {
    let name = crate::ui::saving::file_name(
        app,
        &format!("-{}.csv", title.to_lowercase().replace(' ', "-")),
    );
    web_sys::Blob::new_with_str_sequence(&Array::of1(&csv.into()))
        .ok()
        .and_then(|blob| dom::save(&name, &blob));
}
