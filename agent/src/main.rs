//! The Tracewell command line.

mod bundle;
mod commands;
#[cfg(target_os = "linux")]
mod count;
mod dataset;
mod disk;
#[cfg(target_os = "linux")]
mod events;
mod files;
mod inputs;
mod open_files;
mod output;
#[cfg(target_os = "linux")]
mod perf_symbols;
#[cfg(target_os = "linux")]
mod record;
mod serve;
mod site;
mod sql;
mod terminal;

use std::io;
use std::process::ExitCode;

fn main() -> ExitCode {
    match commands::run() {
        Ok(status) => status,
        // The reader, such as `head`, has all that it wants.
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::error(&format!("{error:#}"));
            let is_usage = matches!(error.downcast_ref(), Some(tracewell::Error::Usage(_)));
            ExitCode::from(if is_usage { 2 } else { 1 })
        }
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let written = match cause.downcast_ref() {
            Some(tracewell::Error::Write(cause)) => Some(cause),
            _ => cause.downcast_ref::<io::Error>(),
        };
        written.is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
    })
}
