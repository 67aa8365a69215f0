//! `agent query`.

use std::process::ExitCode;

use anyhow::Result;
use tracewell::analysis;
use tracewell::export::relational::{TABLES, answers};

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

/// What `--help` ends with.
fn schema() -> String {
    let mut text = String::from("Examples:\n");
    text += "  agent query 'select name, count(*) from slices group by name' app.json\n";
    text += "  agent query 'select name, p99_ns from slices_summary where count > 100' app.json\n";
    text += "\nTables:";
    for table in TABLES {
        let columns: Vec<_> = table.columns.iter().map(|&(name, _)| name).collect();
        text += &format!("\n  {:9} {}", table.name, columns.join(" "));
    }
    text += "\n\nTables that hold what a command prints, with the same columns:";
    for analysis in analysis::ALL {
        text += &format!(
            "\n  {:17} agent {}",
            answers::table_name(analysis),
            analysis.name
        );
    }
    text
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
