//! The bar of top findings that opens a trace.

use leptos::prelude::*;

use crate::inquiry::{Finding, Findings, Inquiry};
use crate::protocol::{Request, Summary};
use crate::ui::dom::{self, icons};
use crate::ui::state::App;
use crate::ui::widgets::icon_button;

type Reply = Result<Option<Findings>, String>;

pub fn findings(app: App, summary: &Summary) -> AnyView {
    if !summary.analyses.iter().any(|name| name == super::TAB) {
        return ().into_any();
    }
    let focus = super::focus(app);
    let reply = RwSignal::new(None::<Reply>);
    // Where findings are the rule the bar is there from the start, and it never leaves, so that the tracks stay in place.
    let is_shown = RwSignal::new(summary.has_activity);
    dom::effect(move || {
        let request = Request::Inquire(Inquiry::Findings(focus.get()?));
        reply.set(None);
        app.try_ask(request, move |answer: Reply| {
            if matches!(&answer, Ok(Some(found)) if !found.top.is_empty()) {
                is_shown.try_set(true);
            }
            reply.try_set(Some(answer));
        });
        Some(())
    });

    let card = move |Finding {
                         share,
                         summary,
                         evidence,
                     }| {
        let show = move |_| _ = evidence.inspect(|&evidence| app.show_evidence(evidence));
        view! { <button class="finding" title=summary.clone() on:click=show><b>{share}</b><span>{summary.clone()}</span></button> }
    };
    let remark = |text: String| view! { <p class="muted">{text}</p> }.into_any();
    let content = move || {
        match reply.get() {
        None => remark("Looking for where the time went…".to_owned()),
        Some(Err(message)) => remark(message),
        Some(Ok(None)) => {
            view! { <p><button class="link" on:click=move |_| app.why.insists.set(true)>"Read all of this large trace to find where the time went"</button></p> }
                .into_any()
        }
        Some(Ok(Some(Findings { top, notes }))) if top.is_empty() => remark(notes.join(" ")),
        Some(Ok(Some(Findings { top, notes }))) => {
            let limits = (!notes.is_empty()).then(|| {
                view! { <button class="caution" title=notes.join("\n") on:click=move |_| app.tab.set(super::TAB.to_owned())>"Limits"</button> }
            });
            view! { {top.into_iter().map(card).collect_view()} {limits} }.into_any()
        }
    }
    };
    let chip = move || {
        let clear = icon_button("Explain the whole again", icons::CLOSE, move || {
            app.why.target.set(None)
        });
        app.why
            .target
            .get()
            .map(|_| view! { <span class="chip">"Of one selection" {clear}</span> })
    };
    view! {
        <section class="findings" aria-label="Top findings" hidden=move || !is_shown.get()>
            {content}
            {chip}
            <button
                hidden=!summary.has_activity
                title="Findings and critical path of the selected task or event (E)"
                disabled=move || super::selection(app).is_none()
                on:click=move |_| super::explain_selection(app)
            >
                "Explain the selection"
            </button>
        </section>
    }
    .into_any()
}
