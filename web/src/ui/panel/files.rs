//! How far the trace can be trusted: each file's format and clock, and whatever was lost, skipped or estimated.

use leptos::prelude::*;
use tracewell::time::{format_seconds, parse_duration};
use tracewell::{Severity, WarningKind};

use crate::protocol::{Part, Summary};
use crate::ui::intake::FilePicker;
use crate::ui::opening::{Opener, Purpose};
use crate::ui::state::{Run, Side};

/// A warning with its remedy. A minor one is shown without the colour of caution.
fn trouble(kind: WarningKind, text: String) -> AnyView {
    let class = match kind.severity() {
        Severity::Minor => "note minor",
        _ => "note",
    };
    view! { <p class=class>{text}<span class="remedy">{kind.remedy()}</span></p> }.into_any()
}

pub fn files(run: Run, opener: Opener, picker: FilePicker, summary: &Summary) -> AnyView {
    run.drawing.mark_tab_ready();
    let messages = run.shared.messages;
    let shift_all = move |offsets_ns| opener.shift(run, offsets_ns);
    let offsets_ns = StoredValue::new(
        summary
            .parts
            .iter()
            .map(|part| part.offset_ns)
            .collect::<Vec<_>>(),
    );
    let aligned_ns: Vec<i64> = summary
        .parts
        .iter()
        .map(|part| part.aligning_offset_ns.unwrap_or(0))
        .collect();
    let can_shift = summary
        .parts
        .iter()
        .filter(|part| part.aligning_offset_ns.is_some())
        .count()
        > 1;

    let part = |(index, part): (usize, &Part)| {
        let shift = move |event| match parse_duration(event_target_value(&event).trim()) {
            Ok(offset_ns) => {
                let mut offsets_ns = offsets_ns.get_value();
                offsets_ns[index] = offset_ns;
                messages.clear_error();
                shift_all(offsets_ns);
            }
            Err(error) => messages.fail(error.to_string()),
        };
        let offset = (can_shift && part.aligning_offset_ns.is_some()).then(|| {
            let label = format!("Offset of {}", part.name);
            let text = format!("{}s", format_seconds(part.offset_ns));
            view! { <dt>"offset"</dt><dd><input aria-label=label value=text on:change=shift /></dd> }
        });
        let facts = part
            .facts
            .iter()
            .cloned()
            .map(|(key, value)| view! { <dt>{key}</dt><dd>{value}</dd> });
        view! {
            <article>
                <h2>{part.name.clone()}</h2>
                <dl>{facts.collect_view()}{offset}</dl>
                {part.notes.iter().cloned().map(|note| view! { <p class="muted">{note}</p> }).collect_view()}
            </article>
        }
    };
    let hatched = if summary.lost.is_empty() {
        ""
    } else {
        " Those stretches are hatched on the timeline."
    };
    let losses = summary
        .losses
        .as_ref()
        .map(|losses| format!("The tracer reports {losses}, so totals may be too low.{hatched}"));
    let mut troubles = Vec::new();
    if let Some(text) = losses {
        troubles.push(trouble(WarningKind::Lost, text));
    }
    for warning in &summary.warnings {
        troubles.push(trouble(warning.kind, warning.to_string()));
    }
    let clear_offsets = move |_| shift_all(vec![0; offsets_ns.with_value(Vec::len)]);
    view! {
        <div class="controls">
            <button hidden=run.side == Side::Before on:click=move |_| picker.pick_files(Purpose::Add)>"Add files"</button>
            <button hidden=!can_shift on:click=move |_| shift_all(aligned_ns.clone())>"Align starts"</button>
            <button hidden=!can_shift on:click=clear_offsets>"Clear offsets"</button>
            {troubles.is_empty().then(|| view! { <span class="muted">"No warnings, and no loss was reported."</span> })}
        </div>
        <div class="files" tabindex="0" role="group" aria-label="Files and warnings">
            {troubles}
            <div class="cards">{summary.parts.iter().enumerate().map(part).collect_view()}</div>
        </div>
    }
    .into_any()
}
