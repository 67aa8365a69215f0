//! One file for each subcommand: arguments in, a call, output.

mod analysis;
mod convert;
mod diff;
#[cfg(target_os = "linux")]
mod doctor;
mod events;
mod examples;
mod info;
#[cfg(target_os = "linux")]
mod list;
mod manual;
mod open;
mod query;
#[cfg(target_os = "linux")]
mod record;
mod report;
#[cfg(target_os = "linux")]
mod stat;
mod systime;
mod tasks;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Command, FromArgMatches, Subcommand};

const EXAMPLES: &str = "Examples:
  agent record --open -- make -j2      record a command and open the result
  agent tasks trace.twl                where each thread's time went
  agent syscalls strace.log            any format, found from its content
  agent report trace.twl -o run.html   one file to share";

/// The commands that have code of their own. Every other analysis of the library gets its command from its declaration.
#[derive(Subcommand)]
enum Fixed {
    /// Record a command, running processes or the whole system
    #[cfg(target_os = "linux")]
    Record(Box<record::Args>),
    /// Count events for a command, a process, or regions of its code
    #[cfg(target_os = "linux")]
    Stat(Box<stat::Args>),
    /// List the events that can be counted
    #[cfg(target_os = "linux")]
    List(list::Args),
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    #[command(name = crate::count::regions::TRACER_COMMAND, hide = true)]
    TraceRegions,
    #[cfg(target_os = "linux")]
    #[command(name = crate::record::partial::KEEPER_COMMAND, hide = true)]
    KeepJournal {
        path: std::path::PathBuf,
    },
    /// Say what this machine and user can record, and how to unlock the rest
    #[cfg(target_os = "linux")]
    Doctor(doctor::Args),
    /// Show traces in the browser
    Open(open::Args),
    /// Write the viewer and traces as one HTML file, or as a folder for a static host
    Report(report::Args),
    /// Write traces in another format
    Convert(convert::Args),
    /// Say what changed between two runs, or two sets of runs
    Diff(diff::Args),
    /// Ask traces a question in SQL
    Query(query::Args),
    /// Say what traces hold
    Info(info::Args),
    /// List events in time order
    Events(events::Args),
    /// The share of each time bin that each thread spent in system calls, as CSV
    Systime(systime::Args),
    /// Print a script that completes commands and flags in a shell
    Completions(manual::CompletionsArgs),
    /// Write a man page for each command
    Man(manual::ManArgs),
    Tasks(tasks::Args),
}

fn command() -> Command {
    let agent = Command::new("agent")
        .version(env!("CARGO_PKG_VERSION"))
        .after_help(EXAMPLES);
    let analyses = tracewell::analysis::ALL
        .iter()
        .filter(|known| !Fixed::has_subcommand(known.name))
        .map(|known| analysis::describe(Command::new(known.name), known, None));
    Fixed::augment_subcommands(agent)
        .subcommands(analyses)
        .mut_subcommands(examples::add)
        .about("Tracewell: where did the time go?")
        .long_about(None)
        .subcommand_required(true)
        .arg_required_else_help(true)
}

pub fn run() -> Result<ExitCode> {
    let matches = command().get_matches();
    if let Some((name, matches)) = matches.subcommand()
        && !Fixed::has_subcommand(name)
        && let Some(known) = tracewell::analysis::find(name)
    {
        return analysis::run(known, matches);
    }
    match Fixed::from_arg_matches(&matches)? {
        #[cfg(target_os = "linux")]
        Fixed::Record(args) => record::run(*args),
        #[cfg(target_os = "linux")]
        Fixed::Doctor(args) => doctor::run(&args),
        #[cfg(target_os = "linux")]
        Fixed::Stat(args) => stat::run(&args),
        #[cfg(target_os = "linux")]
        Fixed::List(args) => list::run(&args),
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        Fixed::TraceRegions => crate::count::regions::serve().map(|()| ExitCode::SUCCESS),
        #[cfg(target_os = "linux")]
        Fixed::KeepJournal { path } => {
            crate::record::partial::keep(&path).map(|()| ExitCode::SUCCESS)
        }
        Fixed::Open(args) => open::run(&args),
        Fixed::Report(args) => report::run(&args),
        Fixed::Convert(args) => convert::run(&args),
        Fixed::Diff(args) => diff::run(&args),
        Fixed::Query(args) => query::run(&args),
        Fixed::Info(args) => info::run(&args),
        Fixed::Events(args) => events::run(&args),
        Fixed::Systime(args) => systime::run(&args),
        Fixed::Tasks(args) => tasks::run(&args),
        Fixed::Completions(args) => manual::print_completions(&args, command()),
        Fixed::Man(args) => manual::write_pages(&args, command()),
    }
}
