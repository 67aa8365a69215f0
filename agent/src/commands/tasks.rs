//! `agent tasks`. It is the command of the analysis with one more flag, `-d LOGDIR`, which takes the place of
//! sched-scoreboard's `sched_pertask_parser.py -d`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Arg, ArgMatches, Command, FromArgMatches};
use tracewell::analysis::tasks::ANALYSIS;
use tracewell::import::scoreboard::workload_files;

use super::analysis;
use crate::inputs::InputArgs;
use crate::output::{OutputArgs, Sources};
use crate::{files, output, terminal};

const LOGDIR: &str = "logdir";
const WORKLOAD: &str = "taskstat-workload";

/// The flags come from the declaration of the analysis, so they cannot be the fields of a struct.
pub struct Args(ArgMatches);

impl clap::Args for Args {
    fn augment_args(command: Command) -> Command {
        analysis::describe(command, &ANALYSIS, Some(logdir_flag()))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Args {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = matches.clone();
        Ok(())
    }
}

pub fn run(Args(matches): &Args) -> Result<ExitCode> {
    let Some(logdir) = matches.get_one::<PathBuf>(LOGDIR) else {
        return analysis::run(&ANALYSIS, matches);
    };
    let mut input = InputArgs::from_arg_matches(matches)?;
    let sources = sources(logdir, &input);
    let output = OutputArgs::from_arg_matches(matches)?.made_from(&sources)?;
    write_workload(logdir, &sources)?;
    input.files.push(logdir.clone());
    analysis::answer(&ANALYSIS, matches, &input, &output)
}

fn logdir_flag() -> Arg {
    let help = "Read a sched-scoreboard folder, and write LOGDIR/taskstat-workload/TID for each thread that exited";
    Arg::new(LOGDIR)
        .short('d')
        .long(LOGDIR)
        .value_name("LOGDIR")
        .value_parser(clap::value_parser!(PathBuf))
        .help(help)
}

/// What the command reads. The folder that it writes is left out, since no importer reads it and each run renews it.
fn sources(logdir: &Path, input: &InputArgs) -> Sources {
    let mut sources = if input.files.is_empty() {
        input.reading.sources()
    } else {
        input.sources()
    };
    sources.add_except(logdir, Some(&logdir.join(WORKLOAD)));
    sources
}

fn write_workload(logdir: &Path, sources: &Sources) -> Result<()> {
    let exits = files::input_at(&logdir.join("pertask.bpftrace.output"))?;
    let fields = Some(logdir.join("taskstat_fields.py")).filter(|path| path.exists());
    let threads = workload_files(exits, fields.as_deref().map(files::input_at).transpose()?)?;
    let folder = logdir.join(WORKLOAD);
    for (tid, _) in &threads {
        sources.refuse_as_output(&folder.join(tid.to_string()))?;
    }
    let audience = sources.audience();
    audience
        .create_folder(&folder)
        .with_context(|| format!("{}: could not create", folder.display()))?;
    for (tid, text) in &threads {
        output::write_whole(&folder.join(tid.to_string()), audience, |out| {
            Ok(out.write_all(text.as_bytes())?)
        })?;
    }
    terminal::note(&format!(
        "wrote a file for each of {} exited threads to {}",
        threads.len(),
        folder.display()
    ));
    Ok(())
}
