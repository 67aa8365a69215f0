//! The Tracewell command line.

mod bundle;
mod commands;
mod inputs;
mod serve;
mod site;

use std::io;
use std::process::ExitCode;

use tracewell_host::{dataset, files, output, reading, sql, terminal};
#[cfg(target_os = "linux")]
use tracewell_record::{count, events, record};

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
