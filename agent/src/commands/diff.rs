//! `agent diff`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use tracewell::analysis::diff::{Diff, Gate, Run};
use tracewell::analysis::{Job, Query};
use tracewell::table::printable;

use crate::inputs::{InputArgs, ReadingArgs};
use crate::output::{Format, OutputArgs};
use crate::terminal;

const OVER_THE_LIMIT: u8 = 3;
const ROWS_FOR_PEOPLE: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The two traces
    #[arg(num_args = 2, value_names = ["BEFORE", "AFTER"], required_unless_present = "before", conflicts_with_all = ["before", "after"])]
    pair: Vec<PathBuf>,

    /// Several runs of the one side, each a file or a folder
    #[arg(long, num_args = 1.., value_name = "FILE", requires = "after")]
    before: Vec<PathBuf>,

    /// Several runs of the other
    #[arg(long, num_args = 1.., value_name = "FILE", requires = "before")]
    after: Vec<PathBuf>,

    /// Exit with 3 if wall time, or a metric such as running_ns or fsync:calls, grew by more than this
    #[arg(long, value_name = "[METRIC=]10%")]
    fail_over: Vec<Gate>,

    /// Show this many rows [default: 20 for people, all in CSV and JSON]
    #[arg(long, value_name = "N")]
    top: Option<usize>,

    #[command(flatten)]
    reading: ReadingArgs,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let measure = |path: &PathBuf| {
        let (trace, span) = InputArgs { files: vec![path.clone()], reading: args.reading.clone() }.load()?;
        Ok(Job::new(Query::new(&trace).within(span), Run::measure).finish()?)
    };
    let sides = args.pair.split_at_checked(1).unwrap_or((&args.before, &args.after));
    let [before, after] = [sides.0, sides.1].map(|paths| paths.iter().map(measure).collect::<Result<Vec<_>>>());
    let diff = Diff::new(&before?, &after?);
    let breaches = args.fail_over.iter().map(|gate| diff.breaches(gate)).collect::<Result<Vec<_>, _>>()?.concat();

    let written = write(&diff, &breaches, args);
    breaches.iter().for_each(|breach| terminal::error(breach));
    // The verdict stands even if the reader, such as `head`, has gone.
    if breaches.is_empty() { written.map(|()| ExitCode::SUCCESS) } else { Ok(OVER_THE_LIMIT.into()) }
}

fn write(diff: &Diff, breaches: &[String], args: &Args) -> Result<()> {
    let format = args.output.format();
    let is_for_people = matches!(format, Format::Table | Format::Markdown);
    let mut table = if is_for_people { diff.table_for_people() } else { diff.table() };
    let top = args.top.unwrap_or(if is_for_people && !args.output.wide { ROWS_FOR_PEOPLE } else { usize::MAX });
    if table.rows.len() > top {
        table.notes.push(format!("{} more rows are left out; --top shows more.", table.rows.len() - top));
        table.rows.truncate(top);
    }
    if !is_for_people {
        return args.output.write_table(&table);
    }
    args.output.write(|out| {
        for line in diff.headline().iter().chain(breaches.iter().filter(|_| format == Format::Markdown)) {
            writeln!(
                out,
                "{}\n",
                if format == Format::Markdown { terminal::markdown(line).into() } else { printable(line) }
            )?;
        }
        args.output.render(&table, out)
    })?;
    table.notes.iter().for_each(|note| terminal::note(note));
    Ok(())
}
