//! Other views of the `tasks` table: some threads, grouped, with a total, in some columns.

use std::collections::HashMap;

use super::{Query, Setting, SettingKind};
use crate::model::ProcessId;
use crate::table::{Cell, Column, Link, Table, TableRow, Unit};
use crate::{Error, Result};

pub(super) const OPTIONS: &[Setting] = &[
    Setting { name: "by", help: "What a row stands for", kind: SettingKind::Choice(&["thread", "process", "name"]) },
    Setting { name: "total", help: "End with a row that sums the others", kind: SettingKind::Switch },
    Setting { name: "name", help: "Only threads of this name", kind: SettingKind::List { placeholder: "NAME" } },
    Setting {
        name: "columns",
        help: "Only the columns whose names hold one of these, such as wait,nr_wakeups",
        kind: SettingKind::Text { placeholder: "LIST" },
    },
];

/// An average of a group is its sum over its count.
const AVERAGES: [[&str; 3]; 4] = [
    ["avg_atom_ns", "running_ns", "switches"],
    ["avg_per_cpu_ns", "running_ns", "migrations"],
    ["avg_wait_time_ns", "wait_sum_ns", "wait_count"],
    ["avg_idle_runtime_ns", "sum_idle_runtime_ns", "nr_voluntary_switches"],
];
const NAME: usize = 2;
pub(super) const RANKED_BY: [&str; 4] = ["running_ns", "syscall_ns", "slice_ns", "syscalls"];

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Process(ProcessId),
    Name(Option<String>),
    Alone(usize),
}

pub(super) fn apply(query: &Query, table: &mut Table) -> Result<()> {
    let names: Vec<&str> = query.setting_values("name").filter(|name| !name.is_empty()).collect();
    table.rows.retain(|row| names.is_empty() || row.cells[NAME].as_str().is_some_and(|name| names.contains(&name)));
    let (by, has_total) = (query.setting("by").filter(|&by| by != "thread"), query.setting("total").is_some());
    if by.is_some() || has_total {
        table.columns.push(Column { is_detail: by.is_none(), ..Column::new("threads", Unit::Count) });
        table.rows.iter_mut().for_each(|row| row.cells.push(1.into()));
    }
    if by.is_some() || has_total {
        table.notes.extend(note_on_partial_sums(table));
    }
    let total = has_total.then(|| sum(table, &table.rows.iter().collect::<Vec<_>>(), Some("total")));
    if let Some(by) = by {
        group(query, by == "process", table);
    }
    table.rank_by(&RANKED_BY);
    table.rows.extend(total);
    match query.setting("columns").filter(|list| !list.is_empty()) {
        Some(list) => pick_columns(list, table),
        None => Ok(()),
    }
}

/// Names the columns of the scheduler that some threads have and others lack.
fn note_on_partial_sums(table: &Table) -> Option<String> {
    let is_partial = |column: &&str| {
        let known = (0..table.rows.len()).filter(|&row| !table.cell(row, column).is_empty()).count();
        known > 0 && known < table.rows.len()
    };
    let partial: Vec<&str> = ["running_ns", "switches", "voluntary_switches"].into_iter().filter(is_partial).collect();
    (!partial.is_empty()).then(|| format!("Sums leave out the threads that have no value for {}.", partial.join(", ")))
}

fn group(query: &Query, is_by_process: bool, table: &mut Table) {
    let (catalog, mut indexes, mut groups) = (query.catalog(), HashMap::new(), Vec::<(_, Vec<&TableRow>)>::new());
    let mut lacks_processes = false;
    for (position, row) in table.rows.iter().enumerate() {
        let process = row.link.task.and_then(|task| catalog.task(task)?.process).filter(|_| is_by_process);
        lacks_processes |= is_by_process && process.is_none();
        let key = match process {
            Some(process) => Key::Process(process),
            None if is_by_process => Key::Alone(position),
            None => Key::Name(row.cells[NAME].as_str().map(str::to_owned)),
        };
        let index = *indexes.entry(key).or_insert_with(|| {
            groups.push((process.and_then(|process| catalog.process(process)?.name.as_deref()), Vec::new()));
            groups.len() - 1
        });
        groups[index].1.push(row);
    }
    table.rows = groups.iter().map(|(name, rows)| sum(table, rows, *name)).collect();
    table.notes.extend(lacks_processes.then(|| "A thread whose process is unknown has a row of its own.".to_owned()));
}

/// Threads that lack a value add nothing to it. What cannot be summed is kept where all agree.
fn sum(table: &Table, rows: &[&TableRow], name: Option<&str>) -> TableRow {
    let combine = |(index, column): (usize, &Column)| {
        let cells = || rows.iter().map(|row| &row.cells[index]);
        let known = || cells().filter(|cell| !cell.is_empty());
        let is_whole = known().count() == rows.len();
        let picked = match (column.name.as_str(), column.unit) {
            ("start_ns", _) => known().min_by(|left, right| left.compare(right)).filter(|_| is_whole),
            ("end_ns", _) => known().max_by(|left, right| left.compare(right)).filter(|_| is_whole),
            (name, _) if name.ends_with("_max_ns") || name.starts_with("peak_") => {
                known().max_by(|left, right| left.compare(right))
            }
            (_, Unit::Count | Unit::Duration | Unit::Bytes) => {
                let add = |sum: Cell, cell: Cell| match sum.as_i64().zip(cell.as_i64()) {
                    Some((sum, value)) => sum.saturating_add(value).into(),
                    None => sum.as_f64().zip(cell.as_f64()).map(|(sum, value)| sum + value).into(),
                };
                return known().cloned().reduce(add).unwrap_or_default();
            }
            _ => cells().next().filter(|&first| cells().all(|cell| cell == first)),
        };
        picked.cloned().unwrap_or_default()
    };
    let mut cells: Vec<Cell> = table.columns.iter().enumerate().map(combine).collect();
    for names in AVERAGES {
        if let [Some(average), Some(total), Some(count)] = names.map(|name| table.column_index(name)) {
            let parts = cells[total].as_i64().zip(cells[count].as_i64());
            cells[average] = parts.and_then(|(total, count)| total.checked_div(count)).into();
        }
    }
    if name.is_some() {
        cells[NAME] = name.into();
    }
    TableRow { cells, link: if let [only] = rows { only.link } else { Link::default() } }
}

/// The ids and the name always stay.
fn pick_columns(list: &str, table: &mut Table) -> Result<()> {
    let mut picked: Vec<usize> = (0..=NAME).collect();
    for part in list.split(',').map(str::trim) {
        let matching: Vec<_> =
            (0..table.columns.len()).filter(|&index| table.columns[index].name.contains(part)).collect();
        if matching.is_empty() {
            return Err(Error::Unanswerable(format!("no column's name holds {part:?}; --wide shows them all")));
        }
        for index in matching {
            picked.extend((!picked.contains(&index)).then_some(index));
        }
    }
    table.columns = picked.iter().map(|&index| Column { is_detail: false, ..table.columns[index].clone() }).collect();
    for row in &mut table.rows {
        row.cells = picked.iter().map(|&index| std::mem::take(&mut row.cells[index])).collect();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Trace;
    use crate::testing::{answer, build, ints};

    fn threads() -> Trace {
        build(|trace| {
            for (pid, tid, name, running_ns, switches) in
                [(1, 1, "app", 10, 1), (1, 2, "pool", 20, 4), (3, 3, "pool", 70, 5)]
            {
                let task = trace.task(tid);
                trace.set_pid(task, pid);
                trace.name_task(task, name);
                trace.stat(task, "running_ns", Unit::Duration, running_ns);
                trace.stat(task, "wait_max_ns", Unit::Duration, running_ns);
                trace.stat(task, "switches", Unit::Count, switches);
            }
        })
    }

    #[test]
    fn groups_sum_their_times_keep_the_longest_wait_and_work_out_averages_anew() {
        let columns = ["pid", "threads", "running_ns", "wait_max_ns", "avg_atom_ns"];

        let processes = answer(Query::new(&threads()).with("by", "process").with("total", "on"), "tasks");
        assert_eq!(ints(&processes, ("name", "app"), columns), [1, 2, 30, 20, 6].map(Some));
        assert_eq!(ints(&processes, ("name", "total"), columns), [None, Some(3), Some(100), Some(70), Some(10)]);
        let names = answer(Query::new(&threads()).with("by", "name"), "tasks");
        assert_eq!(ints(&names, ("name", "pool"), columns), [None, Some(2), Some(90), Some(70), Some(10)]);
    }

    #[test]
    fn a_sum_that_lacks_some_threads_says_so() {
        let trace = build(|trace| {
            let measured = trace.task(1);
            trace.stat(measured, "running_ns", Unit::Duration, 10);
            trace.task(2);
        });

        let notes = |trace| answer(Query::new(trace).with("total", "on"), "tasks").notes;
        assert_eq!(notes(&trace), ["Sums leave out the threads that have no value for running_ns."]);
        assert!(notes(&threads()).is_empty());
    }

    #[test]
    fn rows_are_picked_by_name_and_columns_by_a_part_of_theirs() {
        let table = answer(Query::new(&threads()).with("name", "app").with("columns", "wait,running"), "tasks");

        let columns: Vec<_> = table.columns.iter().map(|column| column.name.as_str()).collect();
        assert_eq!(columns, ["pid", "tid", "name", "wait_max_ns", "running_ns"]);
        assert_eq!(table.rows.len(), 1);
    }
}
