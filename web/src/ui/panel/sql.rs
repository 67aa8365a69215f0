//! The SQL tab, and the loading of the results that are shown as tracks.

use std::collections::BTreeSet;

use js_sys::Array;
use leptos::prelude::*;
use tracewell::analysis::{self, Analysis};
use tracewell::export::relational::{Relation, TABLES, answers};
use web_sys::KeyboardEvent;

use super::choices::Choices;
use super::table;
use crate::protocol::requests::{AddQueryTrack, MakeQueryTrack};
use crate::protocol::wire::TrackFile;
use crate::protocol::{STOPPED, Subject};
use crate::ui::dom;
use crate::ui::state::{Drawing, Messages, OpenTrace, Queries, Run, Tabs};

const EDITOR_ID: &str = "sql-editor";
const EXAMPLE: &str =
    "select name, ts_ns, dur_ns, thread_id\nfrom slices order by dur_ns desc limit 20";

pub fn tab(run: Run, title: &'static str, choices: Choices) -> AnyView {
    run.drawing.mark_tab_ready();
    let queries = run.queries;
    let worker = queries.worker();
    let stop = move || {
        worker.stop();
        queries.close_result();
    };
    let execute = move || {
        if untrack(|| worker.is_busy()) {
            stop();
        }
        if untrack(|| queries.is_draft_blank()) {
            queries.set_draft(EXAMPLE.to_owned());
        }
        choices.view.set(Default::default());
        queries.run_draft();
    };
    let on_key = move |event: KeyboardEvent| {
        if event.key() == "Enter" && (event.ctrl_key() || event.meta_key()) {
            event.prevent_default();
            execute();
        }
    };
    let has_query = Memo::new(move |_| !queries.shown().is_empty());
    let answer = move || {
        if !has_query.get() {
            return schema(move |sql| {
                queries.set_draft(sql);
                execute();
                dom::focus(EDITOR_ID);
            });
        }
        let subject = Signal::derive(move || Subject::Sql {
            text: queries.shown(),
            run: queries.runs(),
        });
        untrack(|| table::table(run, title, subject, choices.view, choices.row_filter()))
    };
    let has_timeline = run.trace.span().is_some();
    view! {
        <div class="sql">
            <div class="editor">
                <textarea
                    id=EDITOR_ID
                    aria-label="SQL"
                    placeholder=EXAMPLE
                    spellcheck="false"
                    autocapitalize="off"
                    prop:value=move || queries.draft()
                    on:input=move |event| queries.set_draft(event_target_value(&event))
                    on:keydown=on_key
                />
                <div class="row">
                    <button class="primary" title="Ctrl+Enter" on:click=move |_| execute()>"Run"</button>
                    <button
                        title="Draw the rows by their ts_ns, and dur_ns or value"
                        hidden=!has_timeline
                        disabled=move || queries.is_draft_blank()
                        on:click=move |_| show_as_track(queries, run.shared.messages)
                    >
                        "Show as track"
                    </button>
                    <button
                        class="quiet"
                        hidden=move || !has_query.get() || worker.is_busy()
                        on:click=move |_| queries.close_result()
                    >
                        "Tables"
                    </button>
                    <button hidden=move || !worker.is_busy() on:click=move |_| stop()>"Stop"</button>
                </div>
            </div>
            <div class="tab-content">{answer}</div>
        </div>
    }
    .into_any()
}

/// Lists the tables and their columns. A click on a table calls `run` with a query for its first rows.
fn schema(run: impl Fn(String) + Copy + 'static) -> AnyView {
    let table = move |table: &'static Relation| {
        let columns: Vec<_> = table.columns.iter().map(|&(name, _)| name).collect();
        let show = move |_| run(format!("select * from {} limit 100", table.name));
        view! {
            <dt><button class="link" on:click=show>{table.name}</button></dt>
            <dd class="muted">{columns.join(", ")}</dd>
        }
    };
    let table_of_analysis = move |analysis: &'static Analysis| {
        let name = answers::table_name(analysis);
        let sql = format!("select * from {name} limit 100");
        let show = move |_| run(sql.clone());
        view! {
            <dt class="analysis"><button class="link" on:click=show>{name}</button></dt>
            <dd class="muted">{analysis.about}</dd>
        }
    };
    view! {
        <dl class="schema" aria-label="Tables and their columns">
            {TABLES.iter().map(table).collect_view()}
            {analysis::ALL.iter().map(table_of_analysis).collect_view()}
        </dl>
    }
    .into_any()
}

/// Opens the SQL tab, and puts the cursor in its editor.
pub fn edit(tabs: Tabs) {
    tabs.choose(super::SQL_TAB);
    request_animation_frame(|| dom::focus(EDITOR_ID));
}

pub fn show_as_track(queries: Queries, messages: Messages) {
    if queries.add_draft_as_track() {
        messages.clear_error();
    }
}

/// Loads the queries that are shown as tracks, one at a time. The querying worker makes a small trace of a query's
/// result, and the drawing worker opens that.
pub fn load_tracks(queries: Queries, trace: OpenTrace, drawing: Drawing, messages: Messages) {
    let loaded = RwSignal::new(BTreeSet::new());
    let is_loading = RwSignal::new(false);
    let wanted = Memo::new(move |_| queries.tracks());
    let finish = move |sql: String, outcome: Result<(), String>| {
        // Another trace may have been opened in the meantime.
        if is_loading.is_disposed() {
            return;
        }
        is_loading.set(false);
        match outcome {
            Ok(()) => {
                loaded.write().insert(sql);
                drawing.invalidate();
            }
            Err(message) => {
                queries.remove_track(&sql);
                if message != STOPPED {
                    messages.fail(format!("The query's track: {message}"));
                }
            }
        }
    };
    dom::effect(move || {
        let sql = wanted
            .get()
            .into_iter()
            .find(|sql| !loaded.read().contains(sql))?;
        if is_loading.get() {
            return None;
        }
        is_loading.set(true);
        let request = MakeQueryTrack { sql: sql.clone() };
        queries
            .worker()
            .ask_with_sqlite(request, move |made| match (made, trace.client()) {
                (Ok(TrackFile(twl)), Some(client)) => {
                    let request = AddQueryTrack { sql: sql.clone() };
                    client.ask(request, &Array::of1(&twl), move |added| finish(sql, added));
                }
                (Ok(_), None) => finish(sql, Ok(())),
                (Err(message), _) => finish(sql, Err(message)),
            });
        Some(())
    });
}
