//! The scheduler's view: CPUs, domains, who woke whom, and migrations; from events, or from the kernel's counts.

mod counts;
mod events;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;

use super::{Analysis, Query, Setting, SettingKind};
use crate::model::TrackKind;
use crate::model::given::{
    CPU_TABLE, DOMAIN_TABLE, MIGRATION_COLUMNS, MIGRATION_TABLE, WAKER_COLUMNS, WAKER_TABLE,
};
use crate::table::{Cell, Table, Unit};
use crate::{Error, Result};

pub const ANALYSIS: Analysis = Analysis {
    name: "sched",
    title: "Scheduler",
    about: "CPUs, scheduling domains, who woke whom, and migrations",
    options: &[
        Setting {
            name: "by",
            help: "What a row stands for",
            kind: SettingKind::Choice(&["cpu", "domain", "waker", "migration"]),
        },
        Setting {
            name: "cpus",
            help: "Only these CPUs, such as 0-3,8",
            kind: SettingKind::Text {
                placeholder: "LIST",
            },
        },
        Setting {
            name: "mean",
            help: "The mean of the CPUs, in place of a row for each",
            kind: SettingKind::Switch,
        },
    ],
    applies: |catalog| {
        let is_ours = |name| [CPU_TABLE, WAKER_TABLE, MIGRATION_TABLE].contains(&name);
        catalog.has(TrackKind::Cpu)
            || catalog.has(TrackKind::Wakeups)
            || catalog.table_names().any(is_ours)
    },
    answer: |query| Box::pin(answer(query)),
};

struct Cpus(Vec<RangeInclusive<i64>>);

impl Cpus {
    fn parse(list: &str) -> Option<Self> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
                .filter(|range| !range.is_empty())
        };
        list.split(',').map(range).collect::<Option<_>>().map(Self)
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

async fn answer(query: Query) -> Result<Table> {
    let wrong = |list| {
        Error::Usage(format!(
            "{list:?} is not a list of CPUs; write it like 0-3,8"
        ))
    };
    let cpus = query.setting("cpus").filter(|list| !list.is_empty());
    let cpus = cpus
        .map(|list| Cpus::parse(list).ok_or_else(|| wrong(list)))
        .transpose()?;
    let by = query.setting("by").unwrap_or("cpu");
    let (mut table, lacking) = match by {
        "domain" => (
            Table::new(&[("cpu", Unit::Id)]),
            "scheduling domains; `agent record -a` keeps /proc/schedstat",
        ),
        "waker" => (
            events::wakers(&query, cpus.as_ref()).await?,
            "wakeups; `agent record` sees them as root",
        ),
        "migration" => (events::migrations(&query).await?, "migrations"),
        _ => (
            events::cpus(&query).await?,
            "CPUs; it needs context switches or /proc/schedstat",
        ),
    };
    match by {
        "domain" => append_given(&query, DOMAIN_TABLE, &mut table)?,
        "waker" => append_given(&query, WAKER_TABLE, &mut table)?,
        "migration" => {
            append_given(&query, MIGRATION_TABLE, &mut table)?;
            counts::name_domains(&query, &mut table)?;
        }
        _ => counts::join_cpus(&query, &mut table)?,
    }
    if table.rows.is_empty() && table.notes.is_empty() {
        table.notes.push(format!("This trace shows no {lacking}."));
    }
    let cpu_columns: Vec<_> = ["cpu", "from_cpu", "to_cpu"]
        .iter()
        .filter_map(|name| table.column_index(name))
        .collect();
    if let Some(cpus) = cpus.filter(|_| !cpu_columns.is_empty()) {
        table.rows.retain(|row| {
            cpu_columns
                .iter()
                .any(|&column| cpus.holds(&row.cells[column]))
        });
    }
    match by {
        "waker" => table.rank_by(&["wakeups"]),
        "migration" => table.rank_by(&["migrations"]),
        _ => {
            if query.setting("mean").is_some() {
                counts::average(&mut table);
            }
            counts::derive(&mut table);
        }
    }
    Ok(table)
}
