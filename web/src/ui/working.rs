//! Tells of a table, a chart or a search that takes long, and offers to stop it.

use leptos::prelude::*;
use tracewell::table::format_count;

use super::state::App;
use crate::protocol::Request;

pub fn banner(app: App) -> impl IntoView {
    let is_working = Memo::new(move |_| app.rows_scanned.with(Option::is_some));
    let amount = move || {
        app.rows_scanned
            .get()
            .map(|rows| format!("{} events read", format_count(rows as i64)))
    };
    move || {
        is_working.get().then(|| {
            view! {
                <div class="banner" role="status">
                    <span>"Working"</span>
                    <span class="muted amount">{amount}</span>
                    <button on:click=move |_| app.ask(Request::Stop, |()| ())>"Stop"</button>
                </div>
            }
        })
    }
}
