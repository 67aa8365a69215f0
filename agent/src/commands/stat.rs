//! `agent stat`.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use tracewell::Error;
use tracewell::table::{Cell, Table, Unit};

use super::record::{find_program, positive_duration};
use crate::count::regions::{self, Region};
use crate::count::{self, Plan, Target};
use crate::events::EventArgs;
use crate::output::{Format, OutputArgs};
use crate::record::Destination;
use crate::record::signals::{Exit, Signals};
use crate::terminal;

const EXAMPLES: &str = "Examples:
  agent stat -- make -j2
  agent stat -e page-faults,cycles:u --repeat 10 -- ./app
  agent stat -r parse -r main.c:40-main.c:55 -- ./app
  agent stat -p 1234 --duration 5s";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = clap::ArgGroup::new("what").required(true).multiple(true))]
pub struct Args {
    #[command(flatten)]
    events: EventArgs,

    /// Count only inside FUNCTION, FILE:LINE-FILE:LINE or 0xSTART-0xEND; may be repeated
    #[arg(short, long = "region", value_name = "REGION")]
    regions: Vec<Region>,

    /// One row for each call of a region
    #[arg(long, requires = "regions")]
    each: bool,

    /// Order the rows by this column, largest first
    #[arg(long, value_name = "COLUMN")]
    sort: Option<String>,

    /// Smallest first
    #[arg(long, requires = "sort")]
    reverse: bool,

    /// Run this many times, and give means with their spread
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU32,

    /// Count a running process; a command then only says for how long
    #[arg(short, long, group = "what")]
    pid: Option<u32>,

    /// Stop after this long, such as 10s; the command then gets SIGTERM
    #[arg(long, value_name = "TIME", value_parser = positive_duration)]
    duration: Option<i64>,

    /// The command to run
    #[arg(value_name = "CMD", trailing_var_arg = true, group = "what")]
    command: Vec<OsString>,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let plan = Plan::new(&args.events, &args.regions)?;
    let tabulate = |runs: &[_], calls: &[_]| {
        if args.each {
            count::calls_table(&plan, calls)
        } else {
            count::summary_table(&plan, runs)
        }
    };
    // Check the flags now, so that a mistake does not show only after the command has run.
    let sort_column = match &args.sort {
        Some(name) => Some(column_named(&tabulate(&[], &[]), name)?),
        None => None,
    };
    args.output.check()?;
    let destination = args
        .output
        .output
        .as_deref()
        .filter(|path| *path != Path::new("-"))
        .map(Destination::new);
    let target = match find_program(&args.command) {
        Ok(program) => Target {
            program,
            pid: args.pid,
            duration_ns: args.duration,
        },
        Err(status) => return Ok(status),
    };

    let mut signals = Signals::catch()?;
    let mut runs = Vec::<count::Run>::new();
    let mut calls = Vec::new();
    for _ in 0..args.repeat.get() {
        let run = count::run(&plan, &target, &mut signals, |call| {
            if args.each {
                calls.push(call);
            }
        })?;
        let has_succeeded = run.exit == Exit::Status(0) && !run.was_interrupted;
        runs.push(run);
        if !has_succeeded {
            break;
        }
    }
    let exit = signals.restore(runs.last().map_or(Exit::Status(0), |run| run.exit));
    if runs.len() < args.repeat.get() as usize {
        terminal::warn(&format!(
            "run {} failed or was interrupted, so it is the last",
            runs.len()
        ));
    }
    let warnings: std::collections::BTreeSet<_> =
        runs.iter().flat_map(|run| &run.warnings).collect();
    for warning in warnings {
        terminal::warn(warning);
    }

    let mut table = tabulate(&runs, &calls);
    if !plan.regions.is_empty() {
        let note = "a region's times include the stops at its ends, which take some microseconds for each call";
        table.notes.push(note.to_owned());
    }
    if let Some(column) = &sort_column {
        table.sort_by(column, !args.reverse);
    }
    if args.output.format() == Format::Table && !args.each {
        show_clocks_as_times(&mut table, &plan);
    }
    let mut output = args.output.clone();
    if let Some(destination) = destination {
        let path = destination
            .prepare()
            .with_context(|| format!("{}: could not write", destination.path().display()))?;
        output.output = Some(path.to_owned());
    }
    output.write_table(&table)?;
    let is_found = |region: usize| runs.iter().any(|run| run.totals[region].is_some());
    if let Some(error) = regions::not_found(&plan.regions, is_found) {
        terminal::error(&error);
        return Ok(exit.as_failure().finish());
    }
    Ok(exit.finish())
}

/// Finds a column by its name in CSV, or by its heading for people, which lacks the `_ns`.
fn column_named(table: &Table, name: &str) -> Result<String> {
    let names: Vec<_> = table
        .columns
        .iter()
        .map(|column| column.name.as_str())
        .collect();
    match names
        .iter()
        .find(|known| **known == name || known.strip_suffix("_ns") == Some(name))
    {
        Some(&known) => Ok(known.to_owned()),
        None => bail!(Error::Usage(format!(
            "--sort: there is no column {name:?}; there are {}",
            names.join(", ")
        ))),
    }
}

fn show_clocks_as_times(table: &mut Table, plan: &Plan) {
    let is_clock = |name: &Cell| {
        plan.events()
            .any(|event| event.is_clock() && name.as_str() == Some(&event.name))
    };
    for column in ["value", "stddev"] {
        let Some(index) = table.column_index(column) else {
            continue;
        };
        for row in &mut table.rows {
            if is_clock(&row.cells[0]) && !row.cells[index].is_empty() {
                row.cells[index] = row.cells[index].for_people(Unit::Duration).into();
            }
        }
    }
}
