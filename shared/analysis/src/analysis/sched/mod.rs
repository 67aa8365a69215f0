//! The scheduler's view: CPUs, domains, who woke whom, and migrations; from events, or from the kernel's counts.

mod counts;
mod events;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use super::settings::{Choice, Switch, Text, choices};
use super::{Analysis, Query};
use crate::model::TrackKind;
use crate::model::given::{
    CPU_TABLE, DOMAIN_TABLE, MIGRATION_COLUMNS, MIGRATION_TABLE, WAKER_COLUMNS, WAKER_TABLE,
};
use crate::table::{Cell, Column, Table, Total, Unit};
use crate::{Error, Result};

choices! {
    pub(crate) enum By {
        Cpu = "cpu",
        Domain = "domain",
        Waker = "waker",
        Migration = "migration",
    }
}

const BY: Choice<By> = Choice::new("by", "What a row stands for");
const CPUS: Text = Text::new("cpus", "LIST", "Only these CPUs, such as 0-3,8");
const MEAN: Switch = Switch::new("mean", "The mean of the CPUs, in place of a row for each");

pub const ANALYSIS: Analysis = Analysis {
    name: "sched",
    title: "Scheduler",
    about: "CPUs, scheduling domains, who woke whom, and migrations",
    examples: &["trace.dat --by cpu"],
    options: &[BY.setting, CPUS.setting, MEAN.setting],
    applies: |catalog| {
        let is_ours = |name| [CPU_TABLE, WAKER_TABLE, MIGRATION_TABLE].contains(&name);
        catalog.has(TrackKind::Cpu)
            || catalog.has(TrackKind::Wakeups)
            || catalog.table_names().any(is_ours)
    },
    answer: |query| Box::pin(answer(query)),
    ..Analysis::DEFAULTS
};

struct Cpus(Vec<RangeInclusive<i64>>);

impl Cpus {
    /// Reads a list such as `0-3,8`.
    fn parse(list: &str) -> Option<Self> {
        let mut ranges = Vec::new();
        for part in list.split(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let first: i64 = first.trim().parse().ok()?;
            let last: i64 = last.trim().parse().ok()?;
            if first > last {
                return None;
            }
            ranges.push(first..=last);
        }
        Some(Self(ranges))
    }

    fn holds(&self, cpu: &Cell) -> bool {
        cpu.as_i64()
            .is_some_and(|cpu| self.0.iter().any(|range| range.contains(&cpu)))
    }
}

/// Adds a source's own tables, which hold only for its whole time.
fn append_given(query: &Query, name: &str, table: &mut Table) -> Result<()> {
    for given in query.trace.tables(name)? {
        if query.covers_all_time() {
            table.append(given);
        } else {
            table
                .notes
                .push("Counts that the source gives only for its whole time are left out of a time range.".into());
        }
    }
    Ok(())
}

/// The mean of one count or duration over the CPUs.
pub(crate) struct Mean {
    /// The name of the scheduling domain that was counted, if the count is one of a domain.
    pub domain: Option<String>,
    pub column: Column,
    pub value: f64,
}

/// The means of whatever the trace counts for each CPU, or for each domain. Which counts there are depends on the
/// kernel that was traced, so each comes with its column.
pub(crate) async fn means(query: &Query, by: By) -> Result<Vec<Mean>> {
    let mut table = rows(query, by, None).await?;
    counts::average(&mut table);
    counts::derive(&mut table);
    let mut means = Vec::new();
    for (index, column) in table.columns.iter().enumerate() {
        if column.total != Total::Sum {
            continue;
        }
        for (position, row) in table.rows.iter().enumerate() {
            if let Some(value) = row.cells[index].as_f64() {
                means.push(Mean {
                    domain: table.cell(position, "domain").as_str().map(str::to_owned),
                    column: column.clone(),
                    value,
                });
            }
        }
    }
    Ok(means)
}

async fn answer(query: Query) -> Result<Table> {
    let by = BY.value(&query.settings)?;
    let cpus = CPUS.value(&query.settings).map(|list| {
        Cpus::parse(list).ok_or_else(|| {
            Error::Usage(format!(
                "{list:?} is not a list of CPUs; write it like 0-3,8"
            ))
        })
    });
    let cpus = cpus.transpose()?;

    let mut table = rows(&query, by, cpus.as_ref()).await?;
    if table.rows.is_empty() && table.notes.is_empty() {
        let lacking = match by {
            By::Cpu => "CPUs; it needs context switches or /proc/schedstat",
            By::Domain => "scheduling domains; `agent record -a` keeps /proc/schedstat",
            By::Waker => "wakeups; `agent record` sees them as root",
            By::Migration => "migrations",
        };
        table.notes.push(format!("This trace shows no {lacking}."));
    }
    match (by, &cpus) {
        (By::Cpu | By::Domain, Some(cpus)) => keep_rows_of(cpus, &["cpu"], &mut table),
        (By::Migration, Some(cpus)) => keep_rows_of(cpus, &["from_cpu", "to_cpu"], &mut table),
        // Wakeups were selected by their CPU as they were counted.
        (By::Waker, _) | (_, None) => {}
    }
    match by {
        By::Waker => table.rank_by(&["wakeups"]),
        By::Migration => table.rank_by(&["migrations"]),
        By::Cpu | By::Domain => {
            if MEAN.is_on(&query.settings) {
                counts::average(&mut table);
            }
            counts::derive(&mut table);
        }
    }
    Ok(table)
}

/// What the events give, together with the counts that the sources give ready-made.
async fn rows(query: &Query, by: By, cpus: Option<&Cpus>) -> Result<Table> {
    let mut table;
    match by {
        By::Cpu => {
            table = events::cpus(query).await?;
            counts::join_cpus(query, &mut table)?;
        }
        By::Domain => {
            table = Table::new(&[("cpu", Unit::Id)]);
            append_given(query, DOMAIN_TABLE, &mut table)?;
        }
        By::Waker => {
            table = events::wakers(query, cpus).await?;
            append_given(query, WAKER_TABLE, &mut table)?;
        }
        By::Migration => {
            table = events::migrations(query).await?;
            append_given(query, MIGRATION_TABLE, &mut table)?;
            counts::name_domains(query, &mut table)?;
        }
    }
    Ok(table)
}

/// Keeps the rows that have one of these CPUs in one of these columns.
fn keep_rows_of(cpus: &Cpus, columns: &[&str], table: &mut Table) {
    let columns: Vec<usize> = columns
        .iter()
        .filter_map(|name| table.column_index(name))
        .collect();
    table
        .rows
        .retain(|row| columns.iter().any(|&column| cpus.holds(&row.cells[column])));
}
