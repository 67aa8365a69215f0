//! Other views of the `tasks` table: some threads, grouped, with a total, in some columns.

use std::collections::HashMap;

use crate::analysis::settings::{Choice, List, Switch, Text, choices};
use crate::analysis::{Query, Setting};
use crate::model::ProcessId;
use crate::table::{Cell, Column, Link, Table, TableRow, Total, Unit};
use crate::{Error, Result};

choices! {
    enum By {
        Thread = "thread",
        Process = "process",
        Name = "name",
    }
}

const BY: Choice<By> = Choice::new("by", "What a row stands for");
const TOTAL: Switch = Switch::new("total", "End with a row that sums the others");
const NAMES: List = List::new("name", "NAME", "Only threads of this name");
const COLUMNS: Text = Text::new(
    "columns",
    "LIST",
    "Only the columns whose names hold one of these, such as wait,nr_wakeups",
);

pub(super) const OPTIONS: &[Setting] = &[BY.setting, TOTAL.setting, NAMES.setting, COLUMNS.setting];

/// The table starts with the columns `pid`, `tid` and `name`.
const NAME_COLUMN: usize = 2;
const RANKED_BY: [&str; 4] = ["running_ns", "syscall_ns", "slice_ns", "syscalls"];

/// What the threads of one group have in common.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Process(ProcessId),
    Name(Option<String>),
    /// The position of a thread whose process is unknown.
    Alone(usize),
}

struct Group<'a> {
    process_name: Option<&'a str>,
    rows: Vec<&'a TableRow>,
}

pub(super) fn apply(query: &Query, table: &mut Table) -> Result<()> {
    let by = BY.value(&query.settings)?;
    let has_total = TOTAL.is_on(&query.settings);
    let names = NAMES.values(&query.settings);
    if !names.is_empty() {
        table.rows.retain(|row| {
            let name = row.cells[NAME_COLUMN].as_str();
            name.is_some_and(|name| names.contains(&name))
        });
    }
    if by != By::Thread || has_total {
        let threads = Column {
            is_detail: by == By::Thread,
            ..Column::new("threads", Unit::Count)
        };
        table.add_column(threads, |_, _| Cell::Int(1));
        table.notes.extend(note_on_partial_sums(table));
    }
    let mut total = None;
    if has_total {
        let all: Vec<&TableRow> = table.rows.iter().collect();
        total = Some(combine(table, &all, Some("total")));
    }
    if by != By::Thread {
        group(query, by, table);
    }
    table.rank_by(&RANKED_BY);
    table.rows.extend(total);
    match COLUMNS.value(&query.settings) {
        Some(list) => pick_columns(list, table),
        None => Ok(()),
    }
}

/// Names the columns of the scheduler that some threads have and others lack.
fn note_on_partial_sums(table: &Table) -> Option<String> {
    let mut partial = Vec::new();
    for column in ["running_ns", "switches", "voluntary_switches"] {
        let known = (0..table.rows.len())
            .filter(|&row| !table.cell(row, column).is_empty())
            .count();
        if known > 0 && known < table.rows.len() {
            partial.push(column);
        }
    }
    if partial.is_empty() {
        return None;
    }
    let columns = partial.join(", ");
    Some(format!(
        "Sums leave out the threads that have no value for {columns}."
    ))
}

/// Replaces the rows by one for each process or name.
fn group(query: &Query, by: By, table: &mut Table) {
    let catalog = query.catalog();
    let mut indexes = HashMap::new();
    let mut groups = Vec::new();
    let mut lacks_processes = false;
    for (position, row) in table.rows.iter().enumerate() {
        let mut process_name = None;
        let key = if by == By::Name {
            Key::Name(row.cells[NAME_COLUMN].as_str().map(str::to_owned))
        } else if let Some(process) = row.link.task.and_then(|task| catalog.task(task)?.process) {
            process_name = catalog
                .process(process)
                .and_then(|process| process.name.as_deref());
            Key::Process(process)
        } else {
            lacks_processes = true;
            Key::Alone(position)
        };
        let index = *indexes.entry(key).or_insert(groups.len());
        if index == groups.len() {
            groups.push(Group {
                process_name,
                rows: Vec::new(),
            });
        }
        groups[index].rows.push(row);
    }
    table.rows = groups
        .iter()
        .map(|group| combine(table, &group.rows, group.process_name))
        .collect();
    if lacks_processes {
        let note = "A thread whose process is unknown has a row of its own.";
        table.notes.push(note.to_owned());
    }
}

/// Makes one row of several. A column that has no total keeps its value if all the rows agree on it.
fn combine(table: &Table, rows: &[&TableRow], name: Option<&str>) -> TableRow {
    let mut cells = Vec::with_capacity(table.columns.len());
    for (index, column) in table.columns.iter().enumerate() {
        cells.push(match column.total {
            Total::None => common_value(rows, index),
            _ => table.total(index, rows.iter().copied()),
        });
    }
    if let Some(name) = name {
        cells[NAME_COLUMN] = name.into();
    }
    let link = match rows {
        [only] => only.link,
        _ => Link::default(),
    };
    TableRow {
        cells,
        link,
        is_summary: false,
    }
}

fn common_value(rows: &[&TableRow], column: usize) -> Cell {
    let mut cells = rows.iter().map(|row| &row.cells[column]);
    match cells.next() {
        Some(first) if cells.all(|cell| cell == first) => first.clone(),
        _ => Cell::Empty,
    }
}

/// Keeps the ids, the name, and the columns whose names hold one of the parts of a comma-separated list.
fn pick_columns(list: &str, table: &mut Table) -> Result<()> {
    let mut picked: Vec<usize> = (0..=NAME_COLUMN).collect();
    for part in list.split(',').map(str::trim) {
        let matching: Vec<_> = (0..table.columns.len())
            .filter(|&index| table.columns[index].name.contains(part))
            .collect();
        if matching.is_empty() {
            return Err(Error::Unanswerable(format!(
                "no column's name holds {part:?}; --wide shows them all"
            )));
        }
        for index in matching {
            if !picked.contains(&index) {
                picked.push(index);
            }
        }
    }
    table.columns = picked
        .iter()
        .map(|&index| Column {
            is_detail: false,
            ..table.columns[index].clone()
        })
        .collect();
    for row in &mut table.rows {
        row.cells = picked
            .iter()
            .map(|&index| std::mem::take(&mut row.cells[index]))
            .collect();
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
            for (pid, tid, name, running_ns, switches) in [
                (1, 1, "app", 10, 1),
                (1, 2, "pool", 20, 4),
                (3, 3, "pool", 70, 5),
            ] {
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

        let processes = answer(
            Query::new(&threads())
                .with("by", "process")
                .with("total", "on"),
            "tasks",
        );
        assert_eq!(
            ints(&processes, ("name", "app"), columns),
            [1, 2, 30, 20, 6].map(Some)
        );
        assert_eq!(
            ints(&processes, ("name", "total"), columns),
            [None, Some(3), Some(100), Some(70), Some(10)]
        );
        let names = answer(Query::new(&threads()).with("by", "name"), "tasks");
        assert_eq!(
            ints(&names, ("name", "pool"), columns),
            [None, Some(2), Some(90), Some(70), Some(10)]
        );
    }

    #[test]
    fn a_sum_that_lacks_some_threads_says_so() {
        let trace = build(|trace| {
            let measured = trace.task(1);
            trace.stat(measured, "running_ns", Unit::Duration, 10);
            trace.task(2);
        });

        let notes = |trace| answer(Query::new(trace).with("total", "on"), "tasks").notes;
        assert_eq!(
            notes(&trace),
            ["Sums leave out the threads that have no value for running_ns."]
        );
        assert!(notes(&threads()).is_empty());
    }

    #[test]
    fn rows_are_picked_by_name_and_columns_by_a_part_of_theirs() {
        let table = answer(
            Query::new(&threads())
                .with("name", "app")
                .with("columns", "wait,running"),
            "tasks",
        );

        let columns: Vec<_> = table
            .columns
            .iter()
            .map(|column| column.name.as_str())
            .collect();
        assert_eq!(columns, ["pid", "tid", "name", "wait_max_ns", "running_ns"]);
        assert_eq!(table.rows.len(), 1);
    }
}
