//! `agent doctor`.

use std::process::ExitCode;

use anyhow::Result;

use crate::output::OutputArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    args.output.write_table(&crate::record::examine())?;
    Ok(ExitCode::SUCCESS)
}
