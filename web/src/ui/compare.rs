//! Two runs side by side. The page's own state holds the run after, and a second one, with its own worker, the run before.

use leptos::{prelude::*, task::spawn_local};
use tracewell::sorting::Sorting;
use tracewell::time::{Span, format_duration};
use wasm_bindgen::JsCast;

use super::dom::icons;
use super::opening::{Picked, Purpose, title_of};
use super::state::{App, State};
use super::widgets::icon_button;
use super::{panel, timeline, why};

impl State {
    /// The other run, while two are compared.
    pub fn peer(&self) -> Option<App> {
        self.twin
            .get()
            .copied()
            .filter(|_| self.is_comparing.get_untracked())
    }

    /// The run before and the run after, whichever this is.
    pub fn sides(&'static self) -> [App; 2] {
        let twin = self.twin.get().copied().unwrap_or(self);
        if self.is_before {
            [self, twin]
        } else {
            [twin, self]
        }
    }

    /// Both timelines have the same elements, and ids must differ.
    pub fn id(&self, name: &str) -> String {
        format!("{name}{}", if self.is_before { "-before" } else { "" })
    }

    pub fn own_span(&self) -> Option<Span> {
        self.summary
            .with_untracked(|summary| summary.as_ref()?.span)
    }

    /// One after the other, since the view of the second depends on the length of the first.
    pub fn compare(&'static self, files_before: Vec<Picked>, files_after: Vec<Picked>) {
        let [before, after] = self.sides();
        before.load(files_before, Purpose::Replace, move || {
            after.is_comparing.set(false);
            spawn_local(async move {
                after.load(files_after, Purpose::Replace, move || {
                    after.is_comparing.set(true);
                    after.tab.set(panel::CHANGES_TAB.to_owned());
                });
            });
        });
    }

    /// Two runs are compared with each other, the older first, and one run with what is open.
    pub fn compare_picked(&'static self, files: Vec<Picked>) {
        let open = self.peer().unwrap_or(self).files();
        match &runs_in(files)[..] {
            [] => {}
            [only] if open.is_empty() => self.load(only.clone(), Purpose::Replace, move || {
                let advice =
                    "Now drop the other run at the foot of the page, or choose Open, Compare with.";
                spawn_local(async move { self.notice.set(Some(advice.to_owned())) });
            }),
            [after] => self.compare(open, after.clone()),
            [before, after] => self.compare(before.clone(), after.clone()),
            runs => self.fail(format!(
                "{} files or folders were given, and a comparison takes two",
                runs.len()
            )),
        }
    }

    pub fn stop_comparing(&'static self) {
        if self.is_comparing.get_untracked() {
            self.is_comparing.set(false);
            self.sides()[0].close();
            self.steer(|viewport| viewport);
        }
    }
}

/// Each file or folder is one run. The older comes first.
fn runs_in(files: Vec<Picked>) -> Vec<Vec<Picked>> {
    let folder_of = |file: &Picked| {
        Some(title_of([file.name.as_str()].into_iter())).filter(|top| *top != file.name)
    };
    let mut runs: Vec<_> = files
        .chunk_by(|one, next| folder_of(one).is_some() && folder_of(one) == folder_of(next))
        .map(<[_]>::to_vec)
        .collect();
    let written_ms = |file: &Picked| {
        Some(
            file.blob
                .as_deref()?
                .dyn_ref::<web_sys::File>()?
                .last_modified() as i64,
        )
    };
    runs.order_by_key(|run| written_ms(&run[0]));
    runs
}

/// For two files that were opened as one trace, but may be two runs.
pub fn offer(app: App) -> Option<impl IntoView> {
    let are_two = app.summary.get()?.parts.len() == 2
        && runs_in(app.files()).len() == 2
        && !app.is_comparing.get();
    let hint = "The two are merged into one trace. Show them as two runs, before and after";
    are_two.then(
        || view! { <button title=hint on:click=move |_| app.compare_picked(app.files())>"Compare the two"</button> },
    )
}

pub fn comparison(app: App) -> AnyView {
    let [before, after] = app.sides();
    link_zoom(after, before);
    link_zoom(before, after);
    let tables_are_before = RwSignal::new(false);
    let chosen = Memo::new(move |_| tables_are_before.get());
    let tables = move || {
        let shown = if chosen.get() { before } else { after };
        untrack(|| Some(panel::panel(shown, shown.summary.get()?)))
    };
    let length_ns = |side: App| side.own_span().map(|span| span.duration_ns() as f64);
    let growth = length_ns(before)
        .filter(|&ns| ns > 0.0)
        .zip(length_ns(after));
    let growth = growth
        .map(|(before_ns, after_ns)| format!("{:+.1}%", (after_ns / before_ns - 1.0) * 100.0));
    let tools = view! {
        <b>{growth}</b>
        <button class="quiet" on:click=move |_| app.compare(after.files(), before.files())>"Swap"</button>
        {icon_button("Stop comparing", icons::CLOSE, move || app.stop_comparing())}
    };
    view! {
        {side(before, "Before", tables_are_before, ().into_any())}
        {side(after, "After", tables_are_before, tools.into_any())}
        {tables}
    }
    .into_any()
}

/// The two show the same time since their starts.
fn link_zoom(leader: App, follower: App) {
    Effect::new(move || {
        let followed = leader.viewport.get().shifted(
            follower
                .bounds()
                .start_ns
                .saturating_sub(leader.bounds().start_ns),
        );
        if leader.own_span().and(follower.own_span()).is_some()
            && follower.viewport.get_untracked() != followed
        {
            follower.viewport.set(followed);
        }
    });
}

fn side(
    app: App,
    name: &'static str,
    tables_are_before: RwSignal<bool>,
    tools: AnyView,
) -> AnyView {
    let summary = app.summary.get_untracked().unwrap_or_default();
    let choose = move || tables_are_before.set(app.is_before);
    // The details of a selected event are in the panel of its own run.
    Effect::new(move || _ = app.selected.with(Option::is_some).then(choose));
    view! {
        <section class="side" class:timed=summary.span.is_some() aria-label=name>
            <header>
                <div class="run">
                    <button
                        title="Show the tables of this run"
                        aria-pressed=move || (tables_are_before.get() == app.is_before).to_string()
                        on:click=move |_| choose()
                    >
                        {name}
                    </button>
                    <span class="file-name" title=app.title>{app.title}</span>
                    <span class="muted">{summary.span.map(|span| format_duration(span.duration_ns()))}</span>
                    {tools}
                </div>
                {why::findings(app, &summary)}
            </header>
            {summary.span.map(|_| timeline::timeline(app))}
        </section>
    }
    .into_any()
}
