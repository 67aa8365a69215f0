//! What follows from the counts of `/proc/schedstat`: means over CPUs, shares and periods.

use super::{CPU_TABLE, Cpus, DOMAIN_TABLE, append_given};
use crate::Result;
use crate::analysis::Query;
use crate::table::{Cell, Column, Table, TableRow, Total, Unit};

const BALANCE_KINDS: [&str; 3] = ["idle", "busy", "newly_idle"];
const MAIN_COLUMNS: &str = "cpu source domain cpus busy_ns busy_share idle_ns switches top_tasks schedule_calls to_idle_share \
    wakeups local_wakeup_share run_ns wait_ns wait_to_run idle_count idle_gained busy_count busy_gained newly_idle_count \
    newly_idle_gained active_pushed remote_wakeups affine_moves";

/// Sets the kernel's counts beside what the events gave for the same CPUs.
pub(super) fn join_cpus(query: &Query, table: &mut Table) -> Result<()> {
    let from_events = table.rows.len();
    append_given(query, CPU_TABLE, table)?;
    for given in table.rows.split_off(from_events) {
        match table.rows[..from_events]
            .iter_mut()
            .find(|row| row.cells[0] == given.cells[0])
        {
            Some(row) => {
                for (cell, value) in row.cells.iter_mut().zip(given.cells) {
                    if cell.is_empty() {
                        *cell = value;
                    }
                }
            }
            None => table.rows.push(given),
        }
    }
    table.sort_by("cpu", false);
    Ok(())
}

/// A migration's domain is the smallest that holds both its CPUs.
pub(super) fn name_domains(query: &Query, migrations: &mut Table) -> Result<()> {
    let domains = query.trace.tables(DOMAIN_TABLE)?.pop().unwrap_or_default();
    let spans: Vec<_> = (0..domains.rows.len())
        .filter_map(|row| Some((row, Cpus::parse(domains.cell(row, "cpus").as_str()?)?)))
        .collect();
    migrations.add_column(Column::new("domain", Unit::Text), |table, row| {
        let from = table.cell(row, "from_cpu");
        let to = table.cell(row, "to_cpu");
        let smallest = spans
            .iter()
            .find(|(domain, cpus)| domains.rows[*domain].cells[0] == *from && cpus.holds(to));
        smallest
            .map(|&(domain, _)| domains.cell(domain, "domain").clone())
            .unwrap_or_default()
    });
    Ok(())
}

/// Replaces the rows by their mean. A table of domains gets one mean for each name of a domain.
pub(super) fn average(table: &mut Table) {
    let domain = table.column_index("domain");
    let mut groups = Vec::<Vec<TableRow>>::new();
    for row in std::mem::take(&mut table.rows) {
        let is_same = |group: &&mut Vec<TableRow>| {
            domain.is_none_or(|index| group[0].cells[index] == row.cells[index])
        };
        match groups.iter_mut().find(is_same) {
            Some(group) => group.push(row),
            None => groups.push(vec![row]),
        }
    }
    for group in groups {
        let mean = |(index, column): (usize, &Column)| {
            let values: Vec<f64> = group
                .iter()
                .filter_map(|row| row.cells[index].as_f64())
                .collect();
            let mean = values.iter().sum::<f64>() / values.len() as f64;
            match column.unit {
                _ if Some(index) == domain => group[0].cells[index].clone(),
                Unit::Id | Unit::Text => Cell::Empty,
                unit => number(unit, mean),
            }
        };
        let cells = table.columns.iter().enumerate().map(mean).collect();
        table.push(cells);
    }
}

/// Makes a cell of a mean or a ratio. A duration is rounded to whole nanoseconds.
fn number(unit: Unit, value: f64) -> Cell {
    if unit == Unit::Duration && value.is_finite() {
        Cell::Int(value.round() as i64)
    } else {
        value.into()
    }
}

/// Adds a column that divides one column by another, if the table has the numerator.
fn add_ratio(table: &mut Table, name: &str, unit: Unit, numerator: &str, denominator: &str) {
    if table.column_index(numerator).is_none() {
        return;
    }
    let column = Column::new(name, unit).totalled(Total::None);
    table.add_column(column, |table, row| {
        let above = table.cell(row, numerator).as_f64();
        let below = table.cell(row, denominator).as_f64();
        match (above, below) {
            (Some(above), Some(below)) => number(unit, above / below),
            _ => Cell::Empty,
        }
    });
}

/// Adds the columns that follow from the kernel's counts, and makes all but the main columns details.
pub(super) fn derive(table: &mut Table) {
    add_ratio(
        table,
        "to_idle_share",
        Unit::Share,
        "to_idle",
        "schedule_calls",
    );
    add_ratio(
        table,
        "local_wakeup_share",
        Unit::Share,
        "local_wakeups",
        "wakeups",
    );
    add_ratio(table, "wait_to_run", Unit::Share, "wait_ns", "run_ns");
    let has_domains = table.column_index("idle_count").is_some();
    if has_domains {
        for kind in BALANCE_KINDS {
            derive_balancing(table, kind);
        }
    }
    for column in &mut table.columns {
        column.is_detail = !MAIN_COLUMNS.split(' ').any(|name| name == column.name);
    }
}

/// Adds the columns for one kind of load balancing: that of a CPU which was idle, busy or newly idle.
fn derive_balancing(table: &mut Table, kind: &str) {
    let named = |field: &str| format!("{kind}_{field}");
    let count = named("count");
    let succeeded = named("succeeded");

    // An attempt finds the load balanced already, or fails to move a task, or succeeds.
    let successes = |table: &Table, row: usize| {
        let attempts = table.cell(row, &count);
        let balanced = table.cell(row, &named("balanced")).as_f64()?;
        let failed = table.cell(row, &named("failed")).as_f64()?;
        let successes = attempts.as_f64()? - balanced - failed;
        Some(match attempts {
            Cell::Int(_) => Cell::Int(successes as i64),
            _ => Cell::from(successes),
        })
    };
    table.add_column(Column::new(&succeeded, Unit::Count), |table, row| {
        successes(table, row).unwrap_or_default()
    });
    add_ratio(
        table,
        &named("gained_per_success"),
        Unit::Number,
        &named("gained"),
        &succeeded,
    );
    add_ratio(
        table,
        &named("period_jiffies"),
        Unit::Number,
        "jiffies",
        &count,
    );
    add_ratio(
        table,
        &named("period_ns"),
        Unit::Duration,
        "elapsed_ns",
        &count,
    );
    table.add_column(Column::new(&named("share"), Unit::Share), |table, row| {
        let all = attempts_of_cpu(table, &table.rows[row].cells[0]);
        let attempts = table.cell(row, &count).as_f64();
        attempts.map(|attempts| attempts / all).into()
    });
}

/// A CPU's attempts to balance load, of every kind and in all of its domains.
fn attempts_of_cpu(table: &Table, cpu: &Cell) -> f64 {
    let mut all = 0.0;
    for row in (0..table.rows.len()).filter(|&row| table.rows[row].cells[0] == *cpu) {
        let of_kinds = BALANCE_KINDS
            .iter()
            .filter_map(|kind| table.cell(row, &format!("{kind}_count")).as_f64());
        all += of_kinds.sum::<f64>();
    }
    all
}
