//! The banners below the toolbar, which show progress, errors and notices.

use leptos::prelude::*;
use tracewell::table::{format_bytes, format_count};

use super::dom::icons;
use super::opening::{Opener, Progress};
use super::saving::Saving;
use super::state::{App, OpenTrace};
use super::widgets::icon_button;
use crate::protocol::requests::Stop;

pub fn banners(app: App) -> impl IntoView {
    let messages = app.shared.messages;
    view! {
        <div class="banners">
            {reading(app.progress, app.opener())}
            {working(app.main.trace)}
            {move || writing(app.saving)}
            {move || messages.error().map(|text| message(text, "alert", move || messages.clear_error()))}
            {move || messages.notice().map(|text| message(text, "status", move || messages.clear_notice()))}
        </div>
    }
}

fn reading(progress: Progress, opener: Opener) -> impl IntoView {
    let title = Memo::new(move |_| progress.title());
    // The bar always has a value. Without one it would be animated, which takes time from the load.
    let share = move || {
        let (read, total) = progress.bytes();
        read as f64 / total.max(1) as f64
    };
    let amount = move || match progress.bytes() {
        (0, _) => String::new(),
        (read, total) if read < total => format!(
            "{} of {}",
            format_bytes(read as i64),
            format_bytes(total as i64)
        ),
        _ => "Indexing".to_owned(),
    };
    move || {
        let title = title.get()?;
        Some(view! {
            <div class="banner" role="status">
                <span>"Reading " <b>{title}</b></span>
                <progress aria-label="Share of the file that is read" value=share />
                <span class="muted amount">{amount}</span>
                <button on:click=move |_| opener.cancel()>"Cancel"</button>
            </div>
        })
    }
}

/// Tells of a table, a chart or a search that takes long, and offers to stop it.
fn working(trace: OpenTrace) -> impl IntoView {
    let is_working = Memo::new(move |_| trace.rows_scanned().is_some());
    let amount = move || {
        let rows = trace.rows_scanned()?;
        Some(format!("{} events read", format_count(rows as i64)))
    };
    move || {
        is_working.get().then(|| {
            view! {
                <div class="banner" role="status">
                    <span>"Working"</span>
                    <span class="muted amount">{amount}</span>
                    <button on:click=move |_| trace.ask(Stop, |()| {})>"Stop"</button>
                </div>
            }
        })
    }
}

fn writing(saving: Saving) -> Option<impl IntoView> {
    let name = saving.file_being_written()?;
    Some(view! {
        <div class="banner" role="status">
            <span>"Writing " <b>{name}</b></span>
            <button on:click=move |_| saving.cancel()>"Cancel"</button>
        </div>
    })
}

fn message(text: String, role: &'static str, dismiss: impl Fn() + 'static) -> AnyView {
    view! {
        <div class="banner" class:failure=role == "alert">
            <span role=role>{text}</span>
            {icon_button("Dismiss", icons::CLOSE, dismiss)}
        </div>
    }
    .into_any()
}
