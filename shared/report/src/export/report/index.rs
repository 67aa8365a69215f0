//! The front page of a site with several runs: their figures, and how those move. It has no scripts.

use serde::{Deserialize, Serialize};

use super::Figures;
use super::html::{self, STYLE, escape};
use crate::cells;
use crate::table::{Table, Unit};

const CHART_WIDTH: f64 = 320.0;
const CHART_HEIGHT: f64 = 90.0;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    pub title: String,
    /// When the run was added to the site, as text to show.
    pub added: String,
    pub figures: Figures,
    /// The file name of its page, which is in the same folder as the index.
    #[serde(skip)]
    pub page: String,
}

/// `runs` must be ordered with the newest first.
pub fn index_html(runs: &[Run]) -> String {
    let mut table = Table::new(&[
        ("run", Unit::Text),
        ("added", Unit::Text),
        ("wall time", Unit::Duration),
        ("CPU time", Unit::Duration),
        ("threads", Unit::Count),
        ("system calls", Unit::Count),
        ("lost events", Unit::Count),
    ]);
    for Run {
        title,
        added,
        figures,
        ..
    } in runs
    {
        let Figures {
            wall_ns,
            cpu_ns,
            threads,
            syscalls,
            lost,
        } = *figures;
        table.push(cells![
            title.as_str(),
            added.as_str(),
            wall_ns,
            cpu_ns,
            threads,
            syscalls,
            lost
        ]);
    }
    let charted = [
        ("wall time", Unit::Duration),
        ("CPU time", Unit::Duration),
        ("system calls", Unit::Count),
    ];
    let trends: String = charted
        .into_iter()
        .filter_map(|(column, unit)| trend(&table, column, unit, runs))
        .collect();
    let list = html::table(&table, |row| Some(runs[row].page.clone()));
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>Tracewell runs</title>
<link rel="icon" href="data:,">
<main class="report">{STYLE}
<h1>Runs</h1>
<div class="trends">{trends}</div>
{list}</main>
</html>
"#
    )
}

/// A bar for each run, from zero, with the oldest on the left.
fn trend(table: &Table, column: &str, unit: Unit, runs: &[Run]) -> Option<String> {
    let cells = (0..runs.len()).map(|row| table.cell(row, column));
    let highest = cells.clone().max_by(|one, other| one.compare(other))?;
    let top = highest.as_f64().filter(|&top| top > 0.0)?;
    let step = (CHART_WIDTH / runs.len() as f64).min(32.0);
    let mut bars = String::new();
    for (place, (cell, run)) in cells.zip(runs).rev().enumerate() {
        let Some(value) = cell.as_f64() else { continue };
        let x = place as f64 * step;
        let width = step * 0.8;
        let height = value / top * CHART_HEIGHT;
        let page = escape(&run.page);
        let label = format!("{}: {}", escape(&run.title), html::cell(cell, unit));
        let y = CHART_HEIGHT - height;
        bars += &format!(
            r#"<a href="{page}"><rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}"><title>{label}</title></rect></a>"#
        );
    }
    let top = html::cell(highest, unit);
    Some(format!(
        r##"<figure><figcaption>{column}, oldest to newest</figcaption>
<svg viewBox="0 -18 {CHART_WIDTH} 110" aria-label="{column} by run"><path d="M0 0H{CHART_WIDTH}M0 {CHART_HEIGHT}H{CHART_WIDTH}" stroke="#8886"/><text x="{CHART_WIDTH}" y="-4" text-anchor="end">{top}</text>{bars}</svg></figure>
"##
    ))
}
