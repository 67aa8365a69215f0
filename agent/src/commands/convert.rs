//! `agent convert`.

use std::io::{BufWriter, IntoInnerError};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use flate2::write::GzEncoder;
use tracewell::Error;
use tracewell::export::{self, Exporter, Omissions};
use tracewell::model::Trace;
use tracewell::time;

use super::report::RedactArgs;
use crate::inputs::{InputArgs, default_options};
use crate::{files, output, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The file to write; `-` is standard output, and a name that ends in `.gz` is compressed
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// The format to write [default: by the extension of OUT]
    #[arg(long, value_name = "FORMAT", value_parser = export::ALL.iter().map(|exporter| exporter.name).collect::<Vec<_>>())]
    to: Option<String>,

    /// Leave out slices and system calls that are shorter than this, such as 50us
    #[arg(long, value_name = "DURATION", value_parser = time::parse_duration)]
    min_duration: Option<i64>,

    #[command(flatten)]
    redaction: RedactArgs,

    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let name = args.output.to_string_lossy();
    let exporter = args.to.as_deref().map_or_else(|| export::for_file_name(name.trim_end_matches(".gz")), export::find);
    let exporter =
        exporter.ok_or_else(|| Error::Usage(format!("{name}: its name does not tell the format; add --to FORMAT")))?;
    write_stream(exporter, &args.load()?, &args.output)?.iter().for_each(|omission| terminal::note(omission));
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn load(&self) -> Result<Trace> {
        let trace = self.redaction.load(&self.input, false)?;
        let Some(min_ns) = self.min_duration else { return Ok(trace) };
        let (trace, dropped) = export::without_short_slices(&trace, min_ns, &default_options())?;
        terminal::note(&format!("slices and system calls left out by --min-duration: {dropped}"));
        Ok(trace)
    }
}

fn write_stream(exporter: &Exporter, trace: &Trace, path: &Path) -> Result<Omissions> {
    output::write_whole(path, |out| {
        if path.extension().is_none_or(|extension| extension != "gz") {
            return Ok((exporter.write)(trace, out, &files::scratch_space())?);
        }
        let mut compressed = BufWriter::new(GzEncoder::new(out, flate2::Compression::fast()));
        let omissions = (exporter.write)(trace, &mut compressed, &files::scratch_space())?;
        compressed.into_inner().map_err(IntoInnerError::into_error)?.finish()?;
        Ok(omissions)
    })
}
