//! What a reader sees first, and all that one without scripts sees.

use serde::{Deserialize, Serialize};

use super::html::{self, STYLE, escape};
use crate::Result;
use crate::analysis::{self, Info, Query};
use crate::model::{Catalog, Trace};
use crate::table::{Cell, Table, Unit, printable};

const TOP_ROWS: usize = 10;

/// An analysis, and the columns of it that are shown.
const TABLES: [(&str, &[&str]); 4] = [
    (
        "tasks",
        &[
            "tid",
            "name",
            "running_ns",
            "runnable_ns",
            "sleeping_ns",
            "blocked_ns",
            "unsplit_ns",
            "syscall_ns",
            "cmdline",
        ],
    ),
    ("syscalls", &["name", "calls", "errors", "total_ns", "max_ns"]),
    ("slices", &["name", "count", "total_ns", "self_ns", "max_ns"]),
    ("stacks", &["name", "module", "self_samples", "total_samples"]),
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
    facts: Vec<(String, String)>,
    tables: Vec<(&'static str, Table)>,
}

impl Summary {
    pub fn of(trace: &Trace) -> Result<Self> {
        let (catalog, mut tables, mut cpu_ns) = (trace.catalog(), Vec::new(), None);
        for (name, shown) in TABLES {
            let Some(analysis) = analysis::find(name).filter(|analysis| (analysis.applies)(catalog)) else { continue };
            let mut table = analysis.run(Query::new(trace))?;
            if name == "tasks" {
                let running = (0..table.rows.len()).filter_map(|row| table.cell(row, "running_ns").as_i64());
                cpu_ns = running.reduce(i64::saturating_add);
            }
            if table.rows.len() > TOP_ROWS {
                table.notes.push(format!("The first {TOP_ROWS} of {}.", table.rows.len()));
                table.rows.truncate(TOP_ROWS);
            }
            table.columns.iter_mut().for_each(|column| column.is_detail = !shown.contains(&column.name.as_str()));
            tables.push((analysis.title, table));
        }
        let info = Info::of(catalog);
        let any = |count: u64| i64::try_from(count).ok().filter(|&count| count > 0);
        let wall_ns = catalog.span.map(|span| span.duration_ns());
        let figures =
            Figures { wall_ns, cpu_ns, threads: any(info.threads), syscalls: any(info.syscalls), lost: info.lost };
        Ok(Self { facts: facts(catalog, &figures, info), figures, tables })
    }

    /// The viewer removes this element when it starts.
    pub fn html(&self, title: &str) -> String {
        let mut html =
            format!("<main id=\"static-summary\" class=\"report\">{STYLE}\n<h1>{}</h1>\n<dl>", escape(title));
        for (key, value) in &self.facts {
            html += &format!("<dt>{}</dt><dd>{}</dd>\n", escape(key), escape(&printable(value)));
        }
        html += "</dl>\n";
        for (title, table) in self.tables.iter().filter(|(_, table)| !table.rows.is_empty()) {
            html += &format!("<h2>{title}</h2>\n{}", html::table(table, |_| None));
            html.extend(table.notes.iter().map(|note| format!("<p>{}</p>\n", escape(note))));
        }
        html + "</main>\n"
    }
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
        add("command", source.fact("command").unwrap_or_default().to_owned());
        let cpus = source.fact("cpus").map(|cpus| format!("{cpus} CPUs"));
        let kernel = source.fact("kernel").map(|release| format!("kernel {release}"));
        let machine = [source.host.as_deref(), source.fact("machine"), kernel.as_deref(), cpus.as_deref()];
        add("machine", machine.into_iter().flatten().collect::<Vec<_>>().join(", "));
    }
    add("read as", info.formats.join(", "));
    add("wall time", Cell::from(figures.wall_ns).for_people(Unit::Duration));
    add("CPU time", Cell::from(figures.cpu_ns).for_people(Unit::Duration));
    add("events", Cell::from(info.events).for_people(Unit::Count));
    add("lost events", info.lost.map_or("some".to_owned(), |lost| Cell::from(lost).for_people(Unit::Count)));
    info.warnings.into_iter().for_each(|warning| add("warning", warning));
    info.notes.into_iter().for_each(|note| add("note", note));
    facts
}
