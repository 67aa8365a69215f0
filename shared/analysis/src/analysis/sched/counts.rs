//! What follows from the counts of `/proc/schedstat`: means over CPUs, shares and periods.

use super::{CPU_TABLE, Cpus, DOMAIN_TABLE, append_given};
use crate::Result;
use crate::analysis::Query;
use crate::table::{Cell, Column, Table, TableRow, Unit};

const BALANCE_KINDS: [&str; 3] = ["idle", "busy", "newly_idle"];
const MAIN_COLUMNS: &str = "cpu domain cpus busy_ns busy_share idle_ns switches top_tasks schedule_calls to_idle_share \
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
                let gaps = row
                    .cells
                    .iter_mut()
                    .zip(given.cells)
                    .filter(|(cell, _)| cell.is_empty());
                for (cell, value) in gaps {
                    *cell = value;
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

/// Leaves one row, or one for each name of a domain.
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
                unit => number(unit, Some(mean)),
            }
        };
        let cells = table.columns.iter().enumerate().map(mean).collect();
        table.push(cells);
    }
}

/// Times stay whole nanoseconds.
fn number(unit: Unit, value: Option<f64>) -> Cell {
    let value = value.filter(|value| value.is_finite());
    if unit == Unit::Duration {
        value.map(|ns| ns.round() as i64).into()
    } else {
        value.into()
    }
}

fn add_ratio(table: &mut Table, name: &str, unit: Unit, [above, below]: [&str; 2]) {
    if table.column_index(above).is_some() {
        table.add_column(Column::new(name, unit), |table, row| {
            number(
                unit,
                table
                    .cell(row, above)
                    .as_f64()
                    .zip(table.cell(row, below).as_f64())
                    .map(|(above, below)| above / below),
            )
        });
    }
}

pub(super) fn derive(table: &mut Table) {
    add_ratio(
        table,
        "to_idle_share",
        Unit::Share,
        ["to_idle", "schedule_calls"],
    );
    add_ratio(
        table,
        "local_wakeup_share",
        Unit::Share,
        ["local_wakeups", "wakeups"],
    );
    add_ratio(table, "wait_to_run", Unit::Share, ["wait_ns", "run_ns"]);
    let has_domains = table.column_index("idle_count").is_some();
    for kind in BALANCE_KINDS.iter().filter(|_| has_domains) {
        let named = |field: &str| format!("{kind}_{field}");
        let count = named("count");
        let succeeded = named("succeeded");
        table.add_column(Column::new(&succeeded, Unit::Count), |table, row| {
            let parts = [&count, &named("balanced"), &named("failed")]
                .map(|name| table.cell(row, name).as_f64());
            let left = parts
                .into_iter()
                .reduce(|left, part| Some(left? - part?))
                .flatten();
            if table.cell(row, &count).as_i64().is_some() {
                left.map(|left| left as i64).into()
            } else {
                left.into()
            }
        });
        add_ratio(
            table,
            &named("gained_per_success"),
            Unit::Number,
            [&named("gained"), &succeeded],
        );
        add_ratio(
            table,
            &named("period_jiffies"),
            Unit::Number,
            ["jiffies", &count],
        );
        add_ratio(
            table,
            &named("period_ns"),
            Unit::Duration,
            ["elapsed_ns", &count],
        );
        let attempts = |table: &Table, row: usize| -> f64 {
            BALANCE_KINDS
                .iter()
                .filter_map(|kind| table.cell(row, &format!("{kind}_count")).as_f64())
                .sum()
        };
        table.add_column(Column::new(&named("share"), Unit::Share), |table, row| {
            let of_cpu = (0..table.rows.len())
                .filter(|&other| table.rows[other].cells[0] == table.rows[row].cells[0]);
            let all: f64 = of_cpu.map(|other| attempts(table, other)).sum();
            table
                .cell(row, &count)
                .as_f64()
                .map(|count| count / all)
                .into()
        });
    }
    for column in &mut table.columns {
        column.is_detail = !MAIN_COLUMNS.split(' ').any(|name| name == column.name);
    }
}
