//! The bar of top findings above the timeline.

use leptos::prelude::*;

use super::Explaining;
use crate::protocol::requests::ListFindings;
use crate::protocol::why::{Finding, Findings};
use crate::ui::dom::{self, icons};
use crate::ui::state::{Navigator, OpenTrace, Tabs};
use crate::ui::widgets::icon_button;

pub fn findings(why: Explaining, trace: OpenTrace, navigator: Navigator, tabs: Tabs) -> AnyView {
    let summary = trace.facts();
    if !summary.analyses.iter().any(|name| name == super::TAB) {
        return ().into_any();
    }
    let focus = why.focus();
    let reply = RwSignal::new(None::<Result<Option<Findings>, String>>);
    dom::effect(move || {
        let request = ListFindings(focus.get()?);
        reply.set(None);
        trace.try_ask(request, move |answer| {
            reply.try_set(Some(answer));
        });
        Some(())
    });

    let content = move || match reply.get() {
        None => remark("Looking for where the time went…".to_owned()),
        Some(Err(message)) => remark(message),
        Some(Ok(None)) => {
            let offer = "Read all of this large trace to find where the time went";
            view! { <p><button class="link" on:click=move |_| why.insists.set(true)>{offer}</button></p> }.into_any()
        }
        Some(Ok(Some(findings))) => cards(findings, navigator, tabs),
    };
    let chip = move || {
        why.target.get()?;
        let clear = icon_button("Explain the whole again", icons::CLOSE, move || {
            why.target.set(None);
        });
        Some(view! { <span class="chip">"Of one selection" {clear}</span> })
    };
    view! {
        <section class="findings" aria-label="Top findings">
            {content}
            {chip}
            <button
                hidden=summary.span.is_none()
                title="Findings and critical path of the selected task or event (E)"
                disabled=move || why.selection.event_or_target().is_none()
                on:click=move |_| why.explain_selection()
            >
                "Explain the selection"
            </button>
        </section>
    }
    .into_any()
}

fn remark(text: String) -> AnyView {
    view! { <p class="muted">{text}</p> }.into_any()
}

fn cards(findings: Findings, navigator: Navigator, tabs: Tabs) -> AnyView {
    let Findings { top, notes } = findings;
    if top.is_empty() {
        return remark(notes.join(" "));
    }
    let limits = (!notes.is_empty()).then(|| {
        let show_tab = move |_| tabs.choose(super::TAB);
        view! { <button class="caution" title=notes.join("\n") on:click=show_tab>"Limits"</button> }
    });
    let cards = top.into_iter().map(|finding| card(finding, navigator));
    view! { {cards.collect_view()} {limits} }.into_any()
}

fn card(finding: Finding, navigator: Navigator) -> impl IntoView {
    let Finding {
        share,
        summary,
        evidence,
    } = finding;
    let show = move |_| {
        if let Some(evidence) = evidence {
            navigator.show_evidence(evidence);
        }
    };
    let hint = summary.clone();
    view! { <button class="finding" title=hint on:click=show><b>{share}</b><span>{summary}</span></button> }
}
