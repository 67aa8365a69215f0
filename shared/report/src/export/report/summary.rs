//! The summary at the top of a report. It is shown until the viewer starts, and stays if scripts are off.

use serde::{Deserialize, Serialize};

use super::html::{self, STYLE, escape};
use crate::Result;
use crate::analysis::tasks::{self, Tasks};
use crate::analysis::{Analysis, Info, Job, Query, slices, stacks, syscalls, why};
use crate::model::{Catalog, Trace};
use crate::table::{Cell, Table, Unit, printable};

const TOP_ROWS: usize = 10;
const TOP_FINDINGS: usize = 5;

/// The columns of `tasks` that are shown.
const TASK_COLUMNS: &[&str] = &[
    "tid",
    "name",
    "running_ns",
    "runnable_ns",
    "sleeping_ns",
    "blocked_ns",
    "unsplit_ns",
    "syscall_ns",
    "cmdline",
];

/// The other analyses that are shown, and their columns.
const TABLES: [(&Analysis, &[&str]); 3] = [
    (
        &syscalls::ANALYSIS,
        &["name", "calls", "errors", "total_ns", "max_ns"],
    ),
    (
        &slices::ANALYSIS,
        &[
            "name",
            "count",
            "covered_ns",
            "total_ns",
            "self_ns",
            "max_ns",
        ],
    ),
    (
        &stacks::ANALYSIS,
        &["name", "module", "self_samples", "total_samples"],
    ),
];

/// What is compared from run to run. `None` is unknown.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Figures {
    pub wall_ns: Option<i64>,
    pub cpu_ns: Option<i64>,
    pub threads: Option<i64>,
    pub syscalls: Option<i64>,
    pub lost: Option<u64>,
}

pub struct Summary {
    pub figures: Figures,
    /// The HTML that comes before the facts: the findings, and what changed if two runs are compared.
    opening: String,
    facts: Vec<(String, String)>,
    tables: Vec<(&'static str, Table)>,
}

impl Summary {
    pub fn of(trace: &Trace) -> Result<Self> {
        let catalog = trace.catalog();
        let tasks = Job::new(Query::new(trace), Tasks::of).finish()?;
        let ranked = tasks.ranked_ids();
        let running_ns = ranked.iter().filter_map(|&id| tasks.totals(id).running_ns);
        let cpu_ns = running_ns.reduce(i64::saturating_add);

        let busiest = tasks.table(ranked.iter().copied().take(TOP_ROWS));
        let mut tables = vec![(
            tasks::ANALYSIS.title,
            excerpt(busiest, ranked.len(), TASK_COLUMNS),
        )];
        for (analysis, shown) in TABLES {
            if (analysis.applies)(catalog) {
                let table = analysis.run(Query::new(trace))?;
                let all_rows = table.rows.len();
                tables.push((analysis.title, excerpt(table, all_rows, shown)));
            }
        }
        let info = Info::of(catalog);
        let any = |count: u64| i64::try_from(count).ok().filter(|&count| count > 0);
        let wall_ns = catalog.span.map(|span| span.duration_ns());
        let figures = Figures {
            wall_ns,
            cpu_ns,
            threads: any(info.threads),
            syscalls: info.syscalls.and_then(any),
            lost: info.lost,
        };
        Ok(Self {
            facts: facts(catalog, &figures, info),
            figures,
            tables,
            opening: findings(trace)?,
        })
    }

    /// The summary of `after`, which begins with what changed since `before`.
    pub fn of_change(before: &Trace, after: &Trace) -> Result<Self> {
        let summary = Self::of(after)?;
        Ok(Self {
            opening: super::comparison::html(before, after)? + &summary.opening,
            ..summary
        })
    }

    /// The viewer removes this element when it starts.
    pub fn html(&self, title: &str) -> String {
        let title = escape(title);
        let opening = &self.opening;
        let mut html = format!(
            "<main id=\"static-summary\" class=\"report\">{STYLE}\n<h1>{title}</h1>\n{opening}"
        );
        html += if opening.is_empty() {
            "<dl>"
        } else {
            "<h2>The run</h2>\n<dl>"
        };
        for (key, value) in &self.facts {
            html += &format!(
                "<dt>{}</dt><dd>{}</dd>\n",
                escape(key),
                escape(&printable(value))
            );
        }
        html += "</dl>\n";
        for (title, table) in self
            .tables
            .iter()
            .filter(|(_, table)| !table.rows.is_empty())
        {
            html += &format!("<h2>{title}</h2>\n{}", html::table(table, |_| None));
            html.extend(
                table
                    .notes
                    .iter()
                    .map(|note| format!("<p>{}</p>\n", escape(note))),
            );
        }
        html + "</main>\n"
    }
}

/// Keeps the first rows and the `shown` columns of a table. `all_rows` is the number of rows of the whole table.
fn excerpt(mut table: Table, all_rows: usize, shown: &[&str]) -> Table {
    if all_rows > TOP_ROWS {
        table
            .notes
            .push(format!("The first {TOP_ROWS} of {all_rows}."));
        table.rows.truncate(TOP_ROWS);
    }
    for column in &mut table.columns {
        column.is_detail = !shown.contains(&column.name.as_str());
    }
    table
}

fn findings(trace: &Trace) -> Result<String> {
    if !(why::ANALYSIS.applies)(trace.catalog()) {
        return Ok(String::new());
    }
    let verdict = Job::new(Query::new(trace), why::verdict).finish()?;
    let mut items = String::new();
    for conclusion in verdict.conclusions.iter().take(TOP_FINDINGS) {
        let share = escape(&conclusion.share_for_people());
        let summary = escape(&conclusion.summary_for_people());
        items += &format!("<li><b>{share}</b> {summary}</li>\n");
    }
    let notes: String = verdict
        .notes
        .iter()
        .map(|note| format!("<p>{}</p>\n", escape(note)))
        .collect();
    Ok(format!(
        "<h2>Where the time went</h2>\n<ol>{items}</ol>\n{notes}"
    ))
}

fn facts(catalog: &Catalog, figures: &Figures, info: Info) -> Vec<(String, String)> {
    let mut facts = Vec::new();
    let mut add = |key: &str, value: String| {
        let fact = (key.to_owned(), value);
        if !fact.1.is_empty() && !facts.contains(&fact) {
            facts.push(fact);
        }
    };
    for source in &catalog.sources {
        add(
            "command",
            source.fact("command").unwrap_or_default().to_owned(),
        );
        let cpus = source.fact("cpus").map(|cpus| format!("{cpus} CPUs"));
        let kernel = source
            .fact("kernel")
            .map(|release| format!("kernel {release}"));
        let machine = [
            source.host.as_deref(),
            source.fact("machine"),
            kernel.as_deref(),
            cpus.as_deref(),
        ];
        add(
            "machine",
            machine.into_iter().flatten().collect::<Vec<_>>().join(", "),
        );
    }
    add("read as", info.formats.join(", "));
    add(
        "wall time",
        Cell::from(figures.wall_ns).for_people(Unit::Duration),
    );
    add(
        "CPU time",
        Cell::from(figures.cpu_ns).for_people(Unit::Duration),
    );
    add("events", Cell::from(info.events).for_people(Unit::Count));
    add(
        "lost events",
        info.lost.map_or("some".to_owned(), |lost| {
            Cell::from(lost).for_people(Unit::Count)
        }),
    );
    for warning in info.warnings {
        add("warning", warning);
    }
    for note in info.notes {
        add("note", note);
    }
    facts
}
