//! `agent systime`: the heat map's numbers, in the CSV layout of pystrace's analyser.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use tracewell::analysis::{Query, systime};
use tracewell::table::{Table, printable};
use tracewell::time::{self, format_seconds};

use crate::inputs::InputArgs;
use crate::output::{Format, OutputArgs};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The width of a bin: seconds, or a duration such as 10ms
    #[arg(long, default_value = "0.1", value_name = "DURATION", value_parser = time::parse_duration)]
    bin: i64,

    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let output = args.output.made_from(&args.input.sources())?;
    let (trace, span) = args.input.load()?;
    let query = systime::with_bin(Query::new(&trace).within(span), args.bin);
    let table = systime::ANALYSIS.run(query)?;
    if output.format == Some(Format::Table)
        || matches!(output.format(), Format::Json | Format::Markdown)
    {
        output.write_table(&table)?;
    } else {
        output.write(|out| Ok(write_csv(&table, args, out)?))?;
        for note in table.notes.iter() {
            terminal::note(note);
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn write_csv(table: &Table, args: &Args, out: &mut dyn Write) -> io::Result<()> {
    if !args.output.no_header {
        let quoted = table
            .columns
            .iter()
            .map(|column| format!("\"{}\"", printable(&column.name).replace('"', "\"\"")));
        writeln!(out, "{}", quoted.collect::<Vec<_>>().join(","))?;
    }
    for (time, shares) in table.rows.iter().filter_map(|row| row.cells.split_first()) {
        let seconds = format_seconds(time.as_i64().unwrap_or_default());
        // pystrace writes microseconds. The three digits of the nanoseconds stay only if the bins need them.
        let unneeded_digits = if args.bin % 1000 == 0 { 3 } else { 0 };
        write!(out, "{}", &seconds[..seconds.len() - unneeded_digits])?;
        for share in shares {
            match share.as_f64() {
                Some(share) => write!(out, ",{share:.6}")?,
                None => write!(out, ",")?,
            }
        }
        writeln!(out)?;
    }
    Ok(())
}
