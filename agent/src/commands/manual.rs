//! `agent completions` and `agent man`, both made from the definitions of the commands.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Command;

use crate::output::{Audience, write_whole};

#[derive(clap::Args)]
pub struct CompletionsArgs {
    /// The shell that will read it
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub struct ManArgs {
    /// Where agent.1 and the others go
    folder: PathBuf,
}

pub fn print_completions(args: &CompletionsArgs, mut agent: Command) -> Result<ExitCode> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut agent, "agent", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

pub fn write_pages(ManArgs { folder }: &ManArgs, agent: Command) -> Result<ExitCode> {
    let mut agent = agent.disable_help_subcommand(true);
    agent.build();
    std::fs::create_dir_all(folder)
        .with_context(|| format!("could not write to {}", folder.display()))?;
    for command in agent
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
        .chain([&agent])
    {
        let page = clap_mangen::Man::new(command.clone())
            .source(concat!("Tracewell ", env!("CARGO_PKG_VERSION")));
        write_whole(
            &folder.join(page.get_filename()),
            Audience::Everyone,
            |out| Ok(page.render(out)?),
        )?;
    }
    Ok(ExitCode::SUCCESS)
}
