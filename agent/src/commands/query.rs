//! `agent query`.

use std::process::ExitCode;

use anyhow::Result;
use tracewell::export::relational::TABLES;

use crate::inputs::InputArgs;
use crate::output::OutputArgs;
use crate::sql;

#[derive(clap::Args)]
#[command(after_help = schema())]
pub struct Args {
    /// One or more statements in SQLite's dialect; the rows of the last are written
    #[arg(allow_hyphen_values = true)]
    sql: String,

    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    output: OutputArgs,
}

fn schema() -> String {
    let example =
        "Examples:\n  agent query 'select name, count(*) from slices group by name' app.json";
    TABLES
        .iter()
        .fold(format!("{example}\n\nTables:"), |text, table| {
            let columns: Vec<_> = table.columns.iter().map(|&(name, _)| name).collect();
            format!("{text}\n  {:9} {}", table.name, columns.join(" "))
        })
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let sources = args.input.sources();
    let output = args.output.made_from(&sources)?;
    // The SQL may write files of its own, with `ATTACH` or `VACUUM INTO`.
    let table = sources
        .audience()
        .limiting_new_files(|| sql::query(&args.sql, || args.input.load_clipped()))?;
    output.write_table(&table)?;
    Ok(ExitCode::SUCCESS)
}
