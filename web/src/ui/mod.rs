//! The page: components and canvas painting. It holds what is on screen, and never the trace.

mod actions;
mod aside;
mod client;
mod compare;
mod dialogs;
mod dom;
mod fragment;
mod intake;
mod kept;
mod labels;
mod opening;
mod panel;
mod recovery;
mod saving;
mod search;
mod state;
mod timeline;
mod toolbar;
mod welcome;
mod why;
mod widgets;
mod working;

use leptos::prelude::*;
use tracewell_view::timeline::Theme;

use crate::Host;
use opening::Purpose;
use state::{App, State};

pub fn start(host: Host) {
    leptos::mount::mount_to_body(move || page(State::new(host)));
}

fn page(app: App) -> impl IntoView {
    dom::effect(move || {
        document()
            .body()?
            .set_attribute("data-state", app.phase())
            .ok()
    });
    dom::effect(move || {
        let theme = if app.theme.get() == Theme::Dark {
            "dark"
        } else {
            "light"
        };
        document()
            .document_element()?
            .set_attribute("data-theme", theme)
            .ok()
    });
    actions::bind_keys(app);
    timeline::steer_by_keys(app);
    fragment::keep_in_step(app);
    kept::start(app);
    match intake::named_by_page(app) {
        [_, named] if named.is_empty() => kept::reopen_after_reload(app),
        [before, named] if before.is_empty() => app.open(named, Purpose::Replace),
        [before, after] => app.compare(before, after),
    }

    // Each trace gets components of its own, so that nothing of the one before lingers.
    let content = move || match app.summary.get() {
        None => welcome::welcome(app).into_any(),
        Some(_) if app.is_comparing.get() => {
            app.sides()[0].summary.track();
            untrack(|| compare::comparison(app))
        }
        Some(summary) => untrack(|| {
            let timeline = summary.span.map(|_| timeline::timeline(app));
            view! { {why::findings(app, &summary)} {timeline} {panel::panel(app, summary)} }
                .into_any()
        }),
    };
    view! {
        {toolbar::toolbar(app)}
        {opening::banners(app)}
        {intake::offers(app)}
        <main>{content}</main>
        {intake::inputs(app)}
        {intake::drop_zones(app)}
        {dialogs::palette(app)}
        {dialogs::help()}
        {kept::dialog(app)}
    }
}
