//! The tabs of a comparison: what changed, and the differential flame graph. A range limits the run that it is on.

use std::sync::atomic::{AtomicU32, Ordering};

use leptos::prelude::*;
use serde::de::DeserializeOwned;
use tracewell::analysis::stacks::Measure;
use tracewell::table::Unit;

use super::{chart, table};
use crate::inquiry::Inquiry;
use crate::protocol::{Picture, Request, Subject};
use crate::ui::state::App;
use crate::ui::widgets::picker;

pub const CHANGES_TAB: &str = "changes";
pub const FLAME_CHANGES_TAB: &str = "flame-changes";

pub fn tabs(app: App) -> Vec<(&'static str, &'static str)> {
    let all = [
        (CHANGES_TAB, "Changes"),
        (FLAME_CHANGES_TAB, "Flame changes"),
    ];
    all[..app.peer().map_or(0, |_| {
        if shared_measures(app).is_empty() {
            1
        } else {
            2
        }
    })]
        .to_vec()
}

fn shared_measures(app: App) -> Vec<Measure> {
    let [before, after] = app
        .sides()
        .map(|side| side.summary.get_untracked().unwrap_or_default());
    after
        .measures
        .iter()
        .filter(|measure| before.measures.contains(measure))
        .cloned()
        .collect()
}

/// Asks the run before, and passes its answer to the run after. Gives a new number whenever that has taken one.
fn relay<Answer: DeserializeOwned>(
    app: App,
    question: impl Fn(App) -> Inquiry + 'static,
    pass: impl Fn(Answer) -> Inquiry + Copy + 'static,
) -> RwSignal<u32> {
    static RELAYED: AtomicU32 = AtomicU32::new(1);
    let [before, after] = app.sides();
    let revision = RwSignal::new(0);
    Effect::new(move || {
        before.ask(Request::Inquire(question(before)), move |answer| {
            if !revision.is_disposed() {
                let taken = move |()| _ = revision.try_set(RELAYED.fetch_add(1, Ordering::Relaxed));
                after.ask(Request::Inquire(pass(answer)), taken);
            }
        });
    });
    revision
}

fn once_relayed(
    revision: RwSignal<u32>,
    content: impl Fn() -> AnyView + Send + 'static,
) -> AnyView {
    let has_begun = Memo::new(move |_| revision.get() > 0);
    (move || has_begun.get().then(|| untrack(&content))).into_any()
}

pub fn changes(app: App, choices: super::choices::Choices) -> AnyView {
    let [before, after] = app.sides();
    let unit = RwSignal::new(Unit::Duration);
    let revision = relay(
        app,
        |before| Inquiry::Measure(before.range.get()),
        Inquiry::RunBefore,
    );
    let limits = move || match [before, after].map(|side| side.range.with(Option::is_some)) {
        [false, false] => None,
        [true, true] => Some("Range against range"),
        [true, false] => Some("A range before against all of after"),
        [false, true] => Some("All of before against a range after"),
    };
    once_relayed(revision, move || {
        let units = vec![
            (Unit::Duration, "Times"),
            (Unit::Count, "Counts"),
            (Unit::Bytes, "Sizes"),
            (Unit::Number, "Counters"),
        ];
        let controls = view! {
            {choices.row_filter()}
            {picker("What to compare", units, unit.into(), move |chosen| unit.set(chosen))}
            <b>{limits}</b>
        };
        let subject = Signal::derive(move || Subject::Changes(unit.get(), revision.get()));
        table::table(after, "Changes", subject, choices.view, controls.into_any())
    })
}

pub fn flame_changes(app: App) -> AnyView {
    let Some((request, controls)) = chart::flame_controls(&shared_measures(app)) else {
        return ().into_any();
    };
    let question = move |before: App| Inquiry::Stacks(request.get(), before.range.get());
    let revision = relay(app, question, move |tree| {
        Inquiry::StacksBefore(request.get_untracked(), tree)
    });
    let controls = StoredValue::new_local(Some(controls));
    once_relayed(revision, move || {
        let controls = controls.try_update_value(Option::take).flatten().into_any();
        let picture = Signal::derive(move || Picture::FlameChanges(revision.get()));
        chart::chart(
            app.sides()[1],
            "Differential flame graph",
            "Find functions",
            picture,
            controls,
        )
    })
}
