//! One run, as numbers under names that another run would give them too.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::analysis::{Query, find};
use crate::model::system_calls::{CallClass, Syscall};
use crate::model::{Catalog, Task, TrackKind};
use crate::table::{Link, Table, Unit};

/// A longer line of ancestors is cut.
const MAX_DEPTH: usize = 64;
const WAITS: [&str; 5] = [
    "sleeping_ns",
    "unsplit_ns",
    "syscall_ns",
    "sum_sleep_runtime_ns",
    "sum_idle_runtime_ns",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) enum Kind {
    Slice,
    Syscall,
    Task,
    Function,
    Counter,
    Cpu,
    Domain,
    Run,
}

impl Kind {
    pub fn name(self) -> &'static str {
        [
            "slice", "syscall", "task", "function", "counter", "cpu", "domain", "run",
        ][self as usize]
    }

    /// What a name alone stands for in a gate.
    pub fn main_metric(self) -> &'static str {
        [
            "total_ns",
            "total_ns",
            "running_ns",
            "self_samples",
            "last",
            "run_ns",
            "idle_count",
            "wall_ns",
        ][self as usize]
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Measure {
    pub kind: Kind,
    /// For a task, the names of its ancestors and its own, outermost first.
    pub path: Vec<String>,
    /// A task's own, and its parent's.
    pub cmdlines: [Option<String>; 2],
    pub metric: String,
    pub unit: Unit,
    pub value: f64,
    /// A wait for children, which only repeats their change.
    pub is_echo: bool,
    pub link: Link,
}

/// All that a comparison needs of a trace, so that only one trace is open at a time.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Run {
    pub(super) measures: Vec<Measure>,
}

impl Run {
    pub async fn measure(query: Query) -> Result<Self> {
        let mut run = Self::default();
        let catalog = query.catalog();
        if let Some(span) = catalog.span.and_then(|span| span.intersection(query.span)) {
            run.push(
                Kind::Run,
                vec![],
                ("wall_ns", Unit::Duration),
                span.duration_ns() as f64,
            );
        }
        run.add_tasks(catalog, &answer("tasks", query.clone()).await?);
        for (kind, analysis, metrics) in [
            (
                Kind::Syscall,
                "syscalls",
                &["calls", "errors", "total_ns"][..],
            ),
            (Kind::Slice, "slices", &["count", "total_ns", "self_ns"]),
            (Kind::Counter, "counters", &["mean", "max", "last"]),
        ] {
            run.add(
                kind,
                &answer(analysis, query.clone()).await?,
                "name",
                metrics,
            );
        }
        if catalog.has(TrackKind::Samples) {
            run.add(
                Kind::Function,
                &answer("stacks", query.clone()).await?,
                "name",
                &["self_samples"],
            );
        }
        for (kind, by) in [(Kind::Cpu, "cpu"), (Kind::Domain, "domain")] {
            let means = answer("sched", query.clone().with("by", by).with("mean", "on")).await?;
            let counts = means
                .columns
                .iter()
                .filter(|column| matches!(column.unit, Unit::Count | Unit::Duration));
            let metrics: Vec<_> = counts
                .map(|column| column.name.as_str())
                .filter(|name| !name.contains("period"))
                .collect();
            run.add(kind, &means, "domain", &metrics);
        }
        Ok(run)
    }

    fn push(
        &mut self,
        kind: Kind,
        path: Vec<String>,
        (metric, unit): (&str, Unit),
        value: f64,
    ) -> &mut Measure {
        self.measures.push_mut(Measure {
            kind,
            path,
            cmdlines: [None, None],
            metric: metric.to_owned(),
            unit,
            value,
            is_echo: false,
            link: Link::default(),
        })
    }

    fn add(&mut self, kind: Kind, table: &Table, name_column: &str, metrics: &[&str]) {
        for (index, column) in table
            .columns
            .iter()
            .enumerate()
            .filter(|(_, column)| metrics.contains(&&*column.name))
        {
            for (position, row) in table.rows.iter().enumerate() {
                let name = table.cell(position, name_column).as_str().unwrap_or("mean");
                if let Some(value) = row.cells[index].as_f64() {
                    let measure = self.push(
                        kind,
                        vec![name.to_owned()],
                        (&column.name, column.unit),
                        value,
                    );
                    measure.link = row.link;
                    measure.is_echo =
                        kind == Kind::Syscall && Syscall::named(name).class == CallClass::Wait;
                }
            }
        }
    }

    fn add_tasks(&mut self, catalog: &Catalog, tasks: &Table) {
        let is_in_another_process = |task: &&Task| {
            task.parent
                .and_then(|parent| catalog.task(parent))
                .is_some_and(|parent| parent.process != task.process)
        };
        let parents: HashSet<_> = catalog
            .tasks
            .iter()
            .filter(is_in_another_process)
            .map(|task| task.parent)
            .collect();
        let mut totals = BTreeMap::new();
        // Tasks that a comparison cannot tell apart are summed at once, into one measure for each column.
        let mut measures_of_alike = HashMap::<_, Vec<Option<usize>>>::new();
        for row in &tasks.rows {
            let Some(task) = row.link.task.and_then(|task| catalog.task(task)) else {
                continue;
            };
            let line = std::iter::successors(Some(task), |task| catalog.task(task.parent?))
                .take(MAX_DEPTH);
            let mut path: Vec<String> = line
                .map(|task| task.name.clone().unwrap_or_else(|| "?".to_owned()))
                .collect();
            path.reverse();
            let parent = task.parent.and_then(|parent| catalog.task(parent));
            let cmdlines = [Some(task), parent].map(|task| task?.cmdline.as_deref());
            let measures = measures_of_alike
                .entry((path.clone(), cmdlines))
                .or_insert_with(|| vec![None; tasks.columns.len()]);
            for ((column, cell), measure_index) in
                tasks.columns.iter().zip(&row.cells).zip(measures)
            {
                let is_amount = matches!(column.unit, Unit::Count | Unit::Duration | Unit::Bytes);
                let Some(value) = cell
                    .as_f64()
                    .filter(|_| is_amount && !column.name.starts_with("avg_"))
                else {
                    continue;
                };
                if let Some(index) = *measure_index {
                    let sum = &mut self.measures[index].value;
                    *sum = combine(&column.name, *sum, value);
                } else {
                    *measure_index = Some(self.measures.len());
                    let measure =
                        self.push(Kind::Task, path.clone(), (&column.name, column.unit), value);
                    measure.link = row.link;
                    measure.cmdlines = cmdlines.map(|line| line.map(str::to_owned));
                    measure.is_echo =
                        parents.contains(&row.link.task) && WAITS.contains(&&*column.name);
                }
                let (_, total) = totals.entry(&column.name).or_insert((column.unit, 0.0));
                *total = combine(&column.name, *total, value);
            }
        }
        for (metric, (unit, total)) in totals {
            self.push(Kind::Run, vec![], (metric, unit), total);
        }
    }
}

/// Of two values that go under one name.
pub(super) fn combine(metric: &str, left: f64, right: f64) -> f64 {
    let is_extreme = metric == "max" || metric.ends_with("_max_ns") || metric.starts_with("peak_");
    if is_extreme {
        left.max(right)
    } else {
        left + right
    }
}

async fn answer(analysis: &str, query: Query) -> Result<Table> {
    match find(analysis).filter(|analysis| (analysis.applies)(query.catalog())) {
        Some(analysis) => analysis.recall_or_answer(query).await,
        None => Ok(Table::default()),
    }
}
