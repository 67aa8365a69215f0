//! `agent convert`.

use std::io::{BufWriter, IntoInnerError};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use flate2::write::GzEncoder;
use tracewell::Error;
use tracewell::export::{self, Exporter, Omissions, relational};
use tracewell::model::Trace;
use tracewell::time;

use super::report::RedactArgs;
use crate::inputs::InputArgs;
use crate::output::Audience;
use crate::reading::default_options;
use crate::{dataset, files, output, sql, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// The file to write; `-` is standard output, and a name that ends in `.gz` is compressed
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// The format to write [default: by the extension of OUT]
    #[arg(long, value_name = "FORMAT", value_parser = Target::all().map(Target::name).collect::<Vec<_>>())]
    to: Option<String>,

    /// Leave out slices and system calls that are shorter than this, such as 50us
    #[arg(long, value_name = "DURATION", value_parser = time::parse_duration)]
    min_duration: Option<i64>,

    /// Leave out the tracer's original events, which only `latency` reads; a .twl is then about a third smaller
    #[arg(long)]
    tracks_only: bool,

    /// What Parquet's column `trace_id` holds [default: the first file's name and a checksum]
    #[arg(long, value_name = "ID")]
    trace_id: Option<String>,

    #[command(flatten)]
    redaction: RedactArgs,

    #[command(flatten)]
    input: InputArgs,
}

/// SQLite and Parquet are not exporters of the library, since they need real files and crates that the viewer does without.
#[derive(Clone, Copy)]
enum Target {
    Stream(&'static Exporter),
    Sqlite,
    Parquet,
}

impl Target {
    fn all() -> impl Iterator<Item = Self> {
        export::ALL
            .iter()
            .map(Self::Stream)
            .chain([Self::Sqlite, Self::Parquet])
    }

    fn name(self) -> &'static str {
        match self {
            Self::Stream(exporter) => exporter.name,
            Self::Sqlite => "sqlite",
            Self::Parquet => "parquet",
        }
    }

    fn for_file_name(name: &str) -> Option<Self> {
        match name.trim_end_matches('/').rsplit('.').next()? {
            "db" | "sqlite" | "sqlite3" => Some(Self::Sqlite),
            "parquet" => Some(Self::Parquet),
            _ => export::for_file_name(name.trim_end_matches(".gz")).map(Self::Stream),
        }
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let path = &args.output;
    let name = args.output.to_string_lossy();
    let target = match &args.to {
        Some(wanted) => Target::all().find(|target| target.name() == wanted),
        None => Target::for_file_name(&name),
    };
    let target = target.ok_or_else(|| {
        Error::Usage(format!(
            "{name}: its name does not tell the format; add --to FORMAT"
        ))
    })?;
    if matches!(target, Target::Parquet) && (name == "-" || path.is_file()) {
        bail!(Error::Usage(format!(
            "{name}: Parquet is a file for each table, so -o must name a folder"
        )));
    }
    let sources = args.input.sources();
    match target {
        Target::Parquet => {
            for file in dataset::files_in(path) {
                sources.refuse_as_output(&file)?;
            }
        }
        Target::Stream(_) | Target::Sqlite => sources.refuse_as_output(path)?,
    }
    let audience = sources.audience();

    let trace = args.load()?;
    let omissions = match target {
        Target::Stream(exporter) => write_stream(exporter, &trace, path, audience)?,
        Target::Sqlite => {
            write_sqlite(&trace, path, audience)?;
            relational::omissions(trace.catalog())
        }
        Target::Parquet => {
            let trace_id = args
                .trace_id
                .clone()
                .unwrap_or_else(|| relational::trace_id(trace.catalog()));
            dataset::write_folder(&trace, &trace_id, path, audience)
                .with_context(|| format!("{name}: could not write"))?;
            relational::omissions(trace.catalog())
        }
    };
    for omission in omissions.iter() {
        terminal::note(omission);
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn load(&self) -> Result<Trace> {
        let mut trace = self.redaction.load(&self.input)?;
        if self.tracks_only {
            trace.originals = Default::default();
        }
        let Some(min_ns) = self.min_duration else {
            return Ok(trace);
        };
        let (trace, dropped) = export::without_short_slices(&trace, min_ns, &default_options())?;
        terminal::note(&format!(
            "slices and system calls left out by --min-duration: {dropped}"
        ));
        Ok(trace)
    }
}

fn write_stream(
    exporter: &Exporter,
    trace: &Trace,
    path: &Path,
    audience: Audience,
) -> Result<Omissions> {
    output::write_exact(path, audience, |out| {
        if path.extension().is_none_or(|extension| extension != "gz") {
            return Ok((exporter.write)(trace, out, &files::scratch_space())?);
        }
        let mut compressed = BufWriter::new(GzEncoder::new(out, flate2::Compression::fast()));
        let omissions = (exporter.write)(trace, &mut compressed, &files::scratch_space())?;
        compressed
            .into_inner()
            .map_err(IntoInnerError::into_error)?
            .finish()?;
        Ok(omissions)
    })
}

fn write_sqlite(trace: &Trace, path: &Path, audience: Audience) -> Result<()> {
    // The output's own file system has room for a database; `TMPDIR` is often a small one in memory.
    let scratch_folder = if output::is_stream(path) {
        std::env::temp_dir()
    } else {
        output::folder_of(path).into()
    };
    output::write_exact(path, audience, |out| {
        sql::write_database(trace, &scratch_folder, out)
    })
}
