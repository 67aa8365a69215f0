//! `agent convert`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use tracewell::{Error, export};

use super::report::RedactArgs;
use crate::inputs::InputArgs;
use crate::{files, output, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The file to write; `-` is standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// The format to write [default: by the extension of OUT]
    #[arg(long, value_name = "FORMAT", value_parser = export::ALL.iter().map(|exporter| exporter.name).collect::<Vec<_>>())]
    to: Option<String>,

    #[command(flatten)]
    redaction: RedactArgs,

    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let name = args.output.to_string_lossy();
    let exporter = args.to.as_deref().map_or_else(|| export::for_file_name(&name), export::find);
    let exporter =
        exporter.ok_or_else(|| Error::Usage(format!("{name}: its name does not tell the format; add --to FORMAT")))?;
    let trace = args.redaction.load(&args.input, false)?;
    let omissions =
        output::write_whole(&args.output, |out| Ok((exporter.write)(&trace, out, &files::scratch_space())?))?;
    omissions.iter().for_each(|omission| terminal::note(omission));
    Ok(ExitCode::SUCCESS)
}
