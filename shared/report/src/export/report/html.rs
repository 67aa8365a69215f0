//! Writes text and tables as HTML.

use crate::table::{Cell, Table, Unit};

/// A longer cell may wrap onto several lines.
const MAX_UNWRAPPED_BYTES: usize = 30;
const MAX_CELL_CHARACTERS: usize = 200;

/// The styles of the pages that are shown without the viewer, or before it has started.
pub(super) const STYLE: &str = "<style>
.report { box-sizing: border-box; max-width: 72rem; margin: 0 auto; padding: 2rem 1.5rem; font: 14px/1.5 system-ui, sans-serif }
body:has(> .report) { display: block; height: auto; overflow: auto; user-select: text }
.report h1 { font-size: 1.4rem; margin: 0 0 1rem; overflow-wrap: anywhere }
.report h2 { font-size: 1rem; margin: 1.75rem 0 .5rem }
.report dl { display: grid; grid-template-columns: max-content 1fr; gap: .15rem 1.5rem }
.report ol { margin: 0; padding-left: 1.5rem }
.report dd { margin: 0; overflow-wrap: anywhere }
.report dt, .report th, .report figcaption { color: inherit; opacity: .7; font-weight: normal }
.report table { border-collapse: collapse; font-variant-numeric: tabular-nums }
.report th, .report td { padding: .2rem 1.5rem .2rem 0; text-align: right; white-space: nowrap; border-bottom: 1px solid #8884 }
.report .text { text-align: left }
.report .long { text-align: left; white-space: normal; overflow-wrap: anywhere; min-width: 12rem }
.report a { color: #1f8a68 }
.report .trends { display: flex; flex-wrap: wrap; gap: 1rem 2.5rem; margin: 1.5rem 0 }
.report figure { margin: 0; width: 20rem }
.report svg { overflow: visible; fill: #1f9d74; font-size: 11px }
.report svg text { fill: currentColor; opacity: .7 }
</style>";

/// Makes text safe to put between tags or in a quoted attribute.
pub(super) fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\'', "&#39;")
}

/// Columns with no value are left out. `link` may give a row the URL that its first cell leads to.
pub(super) fn table(table: &Table, link: impl Fn(usize) -> Option<String>) -> String {
    let has_value = |name: &str| (0..table.rows.len()).any(|row| !table.cell(row, name).is_empty());
    let columns: Vec<_> = table
        .columns
        .iter()
        .filter(|column| !column.is_detail && has_value(&column.name))
        .collect();
    let class = |unit| {
        if unit == Unit::Text {
            " class=\"text\""
        } else {
            ""
        }
    };
    let mut html = "<table><tr>".to_owned();
    for column in &columns {
        let name = column
            .name
            .trim_end_matches("_ns")
            .trim_end_matches("_bytes")
            .replace('_', " ");
        html += &format!("<th{}>{}</th>", class(column.unit), escape(&name));
    }
    for row in 0..table.rows.len() {
        html += "</tr>\n<tr>";
        for (index, column) in columns.iter().enumerate() {
            let mut text = cell(table.cell(row, &column.name), column.unit);
            let class = if text.len() > MAX_UNWRAPPED_BYTES {
                " class=\"long\""
            } else {
                class(column.unit)
            };
            if index == 0
                && let Some(url) = link(row)
            {
                text = format!("<a href=\"{}\">{text}</a>", escape(&url));
            }
            html += &format!("<td{class}>{text}</td>");
        }
    }
    html + "</tr></table>\n"
}

pub(super) fn cell(cell: &Cell, unit: Unit) -> String {
    escape(&shortened(&cell.for_people(unit), MAX_CELL_CHARACTERS))
}

/// Cuts a text that is too long, and marks the cut with an ellipsis.
pub(super) fn shortened(text: &str, max_characters: usize) -> String {
    match text.char_indices().nth(max_characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
