//! The command that any analysis of the library is: traces in, a table out.

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Arg, ArgAction, ArgMatches, Args as _, Command, FromArgMatches};
use tracewell::analysis::{self, Analysis, Query, Setting, SettingKind};

use super::logdir;
use crate::inputs::InputArgs;
use crate::output::OutputArgs;
use crate::terminal;

pub fn command(analysis: &Analysis) -> Command {
    let command = Command::new(analysis.name).args(analysis.options.iter().map(flag));
    let command = command.args((analysis.name == "tasks").then(logdir::flag));
    OutputArgs::augment_args(InputArgs::augment_args(command)).about(analysis.about)
}

fn flag(setting: &Setting) -> Arg {
    let flag = Arg::new(format!("setting {}", setting.name))
        .long(setting.name)
        .help(setting.help);
    match setting.kind {
        SettingKind::Choice(values) => flag
            .value_name(setting.name.to_uppercase())
            .value_parser(values.to_vec()),
        SettingKind::Text { placeholder } => flag.value_name(placeholder),
        SettingKind::List { placeholder } => flag.value_name(placeholder).action(ArgAction::Append),
        _ => flag
            .action(ArgAction::Set)
            .num_args(0)
            .default_missing_value("on"),
    }
}

pub fn run(name: &str, matches: &ArgMatches) -> Result<ExitCode> {
    let analysis = analysis::find(name).context("no such analysis")?;
    let mut input = InputArgs::from_arg_matches(matches)?;
    let logdir = matches
        .try_get_one::<std::path::PathBuf>(logdir::ID)
        .ok()
        .flatten();
    let sources = logdir.map_or_else(|| input.sources(), |folder| logdir::sources(folder, &input));
    let output = OutputArgs::from_arg_matches(matches)?.made_from(&sources)?;
    if let Some(folder) = logdir {
        logdir::write_workload(folder, &sources)?;
        input.files.push(folder.clone());
    }
    let values = |setting: &Setting| {
        matches
            .get_many::<String>(&format!("setting {}", setting.name))
            .into_iter()
            .flatten()
    };
    let settings = analysis
        .options
        .iter()
        .flat_map(|setting| values(setting).map(|value| (setting.name.to_owned(), value.clone())));
    let settings: Vec<_> = settings.collect();
    if name == "latency" {
        return output
            .write_table(&super::latency::run(&input, &settings)?)
            .map(|()| ExitCode::SUCCESS);
    }
    let (trace, span) = input.load_tracks(analysis.tracks_read())?;
    let mut query = Query::new(&trace).within(span);
    query.settings = settings;
    let table = analysis.run(query)?;
    output.write_table(&table)?;
    if table.rows.is_empty() && table.notes.is_empty() && !(analysis.applies)(trace.catalog()) {
        terminal::note(&format!(
            "this trace holds nothing for `{name}`; `agent info` says what it holds"
        ));
    }
    Ok(ExitCode::SUCCESS)
}
