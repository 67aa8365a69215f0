//! The command that is made from the declaration of an analysis: traces in, a table out.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Args as _, Command, FromArgMatches};
use tracewell::analysis::{Analysis, EventReader, Query, Setting, SettingKind};
use tracewell::source::Input;
use tracewell::table::Table;
use tracewell::{Warnings, import};

use crate::inputs::{InputArgs, ReadingArgs, lost_events_error};
use crate::output::OutputArgs;
use crate::terminal;

/// Gives a command the description and the flags of an analysis, and the flags for reading and writing.
pub fn describe(command: Command, analysis: &Analysis, extra_flag: Option<Arg>) -> Command {
    let command = command
        .args(analysis.options.iter().map(flag))
        .args(extra_flag);
    OutputArgs::augment_args(InputArgs::augment_args(command)).about(analysis.about)
}

/// The prefix keeps the id apart from those of the flags for reading and writing.
fn flag_id(setting: &Setting) -> String {
    format!("setting {}", setting.name)
}

fn flag(setting: &Setting) -> Arg {
    let flag = Arg::new(flag_id(setting))
        .long(setting.name)
        .help(setting.help);
    match setting.kind {
        SettingKind::Choice(values) => flag
            .value_name(setting.name.to_uppercase())
            .value_parser(values.to_vec()),
        SettingKind::Text { placeholder } => flag.value_name(placeholder),
        SettingKind::List { placeholder } => flag.value_name(placeholder).action(ArgAction::Append),
        // A switch takes no value on the command line, but a query holds every setting as text.
        _ => flag
            .action(ArgAction::Set)
            .num_args(0)
            .default_missing_value("on"),
    }
}

pub fn run(analysis: &Analysis, matches: &ArgMatches) -> Result<ExitCode> {
    let input = InputArgs::from_arg_matches(matches)?;
    let output = OutputArgs::from_arg_matches(matches)?.made_from(&input.sources())?;
    answer(analysis, matches, &input, &output)
}

/// Runs the analysis with the settings in `matches`, and writes its table.
pub fn answer(
    analysis: &Analysis,
    matches: &ArgMatches,
    input: &InputArgs,
    output: &OutputArgs,
) -> Result<ExitCode> {
    let mut settings = Vec::new();
    for setting in analysis.options {
        for value in matches
            .get_many::<String>(&flag_id(setting))
            .unwrap_or_default()
        {
            settings.push((setting.name.to_owned(), value.clone()));
        }
    }
    let inputs = input.inputs()?;
    if let Some(new_reader) = analysis.event_reader
        && let Some(table) = read_events(new_reader(&settings)?, &inputs, &input.reading)?
    {
        output.write_table(&table)?;
        return Ok(ExitCode::SUCCESS);
    }

    let (trace, span) = input.load_from(inputs, analysis.reads)?;
    let mut query = Query::new(&trace).within(span);
    query.settings = settings;
    let table = analysis.run(query)?;
    output.write_table(&table)?;
    if table.rows.is_empty() && table.notes.is_empty() && !(analysis.applies)(trace.catalog()) {
        terminal::note(&format!(
            "this trace holds nothing for `{}`; `agent info` says what it holds",
            analysis.name
        ));
    }
    Ok(ExitCode::SUCCESS)
}

/// Answers from the original events of one source, without loading it. Gives `None` if the answer needs a trace.
fn read_events(
    mut reader: Box<dyn EventReader>,
    inputs: &[Input],
    reading: &ReadingArgs,
) -> Result<Option<Table>> {
    // A range is measured from the start of the trace, which may be before its first event.
    if reading.is_trimmed() {
        return Ok(None);
    }
    // Every pass gives the same warnings, so only those of the last are reported.
    let mut warnings = Warnings::default();
    let mut has_losses = false;
    while reader.next_pass()? {
        let Some(mut events) = import::original_events(inputs.to_vec(), &reading.options()?)?
        else {
            return Ok(None);
        };
        while let Some(event) = events.next_event()? {
            reader.add(&event);
        }
        warnings = events.take_warnings();
        has_losses = events.has_losses();
    }
    if reader.needs_tracks() {
        return Ok(None);
    }
    reading.report(&warnings)?;
    if reading.strict && has_losses {
        return Err(lost_events_error());
    }
    Ok(Some(reader.into_table()?))
}
