//! `agent diff`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use tracewell::analysis::diff::{Diff, Gate, Run};
use tracewell::analysis::stacks::{CallTree, Measure, TreeChanges, TreeRequest, call_tree};
use tracewell::analysis::{Job, Query};
use tracewell::export::report::flame_svg;
use tracewell::table::printable;

use crate::inputs::{InputArgs, ReadingArgs};
use crate::output::{Format, OutputArgs, refuse_same_output, write_whole};
use crate::terminal;

const OVER_THE_LIMIT: u8 = 3;
const ROWS_FOR_PEOPLE: usize = 20;

#[derive(clap::Args)]
#[command(
    override_usage = "agent diff [OPTIONS] BEFORE AFTER\n       agent diff [OPTIONS] --before FILE... --after FILE..."
)]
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

    /// Also write the differential flame graph: a picture, or stacks with both counts if FILE ends in .folded
    #[arg(long, value_name = "FILE.svg")]
    flame: Option<PathBuf>,

    /// What the flame graph weighs: an event of the samples, off-cpu or slices [default: the first that BEFORE has]
    #[arg(long, value_name = "WHAT", requires = "flame")]
    of: Option<String>,

    #[command(flatten)]
    reading: ReadingArgs,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut sources = args.reading.sources();
    for path in args.pair.iter().chain(&args.before).chain(&args.after) {
        sources.add(path);
    }
    let output = args.output.made_from(&sources)?;
    if let Some(flame) = &args.flame {
        sources.refuse_as_output(flame)?;
        refuse_same_output(flame, output.path())?;
    }

    let mut weighed = args.of.clone();
    let mut measure = |path: &PathBuf| {
        let (trace, span) = InputArgs {
            files: vec![path.clone()],
            reading: args.reading.clone(),
        }
        .load()?;
        let query = Query::new(&trace).within(span);
        let tree = args
            .flame
            .as_ref()
            .map(|_| stacks_of(path, query.clone(), &mut weighed))
            .transpose()?;
        Ok((Job::new(query, Run::measure).finish()?, tree))
    };
    let sides = args
        .pair
        .split_at_checked(1)
        .unwrap_or((&args.before, &args.after));
    let mut measure_all = |paths: &[PathBuf]| {
        paths
            .iter()
            .map(&mut measure)
            .collect::<Result<(Vec<_>, Vec<_>)>>()
    };
    let (before, trees_before) = measure_all(sides.0)?;
    let (after, trees_after) = measure_all(sides.1)?;
    let diff = Diff::new(&before, &after);
    if let Some(path) = &args.flame {
        let [before, after] =
            [trees_before, trees_after].map(|trees| Vec::from_iter(trees.into_iter().flatten()));
        let changes = TreeChanges::new(&before, &after);
        let is_folded = path
            .extension()
            .is_some_and(|extension| extension == "folded");
        let text = if is_folded {
            changes.folded()
        } else {
            flame_svg(&changes)
        };
        write_whole(path, sources.audience(), |out| {
            Ok(out.write_all(text.as_bytes())?)
        })?;
    }
    let breaches = args
        .fail_over
        .iter()
        .map(|gate| diff.breaches(gate))
        .collect::<Result<Vec<_>, _>>()?
        .concat();

    let written = write(&diff, &breaches, args.top, &output);
    for breach in breaches.iter() {
        terminal::error(breach);
    }
    // The verdict stands even if the reader, such as `head`, has gone.
    if breaches.is_empty() {
        written.map(|()| ExitCode::SUCCESS)
    } else {
        Ok(OVER_THE_LIMIT.into())
    }
}

/// The first run decides what is `weighed`, unless the user has.
fn stacks_of(path: &Path, query: Query, weighed: &mut Option<String>) -> Result<CallTree> {
    let mut measures = Measure::all_in(query.catalog()).into_iter();
    let measure = measures
        .find(|measure| weighed.as_ref().is_none_or(|name| measure.name() == name))
        .with_context(|| {
            format!(
                "{}: has no {} to draw a flame graph of",
                path.display(),
                weighed.as_deref().unwrap_or("samples or slices")
            )
        })?;
    *weighed = Some(measure.name().to_owned());
    Ok(call_tree(query, TreeRequest::new(measure)).finish()?)
}

fn write(diff: &Diff, breaches: &[String], top: Option<usize>, output: &OutputArgs) -> Result<()> {
    let format = output.format();
    let is_for_people = matches!(format, Format::Table | Format::Markdown);
    let mut table = if is_for_people {
        diff.table_for_people()
    } else {
        diff.table()
    };
    let has_changes = !table.rows.is_empty();
    let top = top.unwrap_or(if is_for_people && !output.wide {
        ROWS_FOR_PEOPLE
    } else {
        usize::MAX
    });
    if table.rows.len() > top {
        table.notes.push(format!(
            "{} more rows are left out; --top shows more.",
            table.rows.len() - top
        ));
        table.rows.truncate(top);
    }
    if !is_for_people {
        return output.write_table(&table);
    }
    output.write(|out| {
        let breaches = if format == Format::Markdown {
            breaches
        } else {
            &[]
        };
        let headline = diff
            .headline()
            .filter(|headline| !breaches.iter().any(|breach| breach.starts_with(headline)));
        for line in headline.iter().chain(breaches) {
            writeln!(
                out,
                "{}\n",
                if format == Format::Markdown {
                    terminal::markdown(line).into()
                } else {
                    printable(line)
                }
            )?;
        }
        if has_changes {
            output.render(&table, out)
        } else {
            Ok(writeln!(
                out,
                "Nothing that both runs measure has changed."
            )?)
        }
    })?;
    for note in table.notes.iter() {
        terminal::note(note);
    }
    Ok(())
}
