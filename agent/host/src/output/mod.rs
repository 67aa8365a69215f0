//! Where results go. An output file appears whole or not at all, replaces no input, and has no more readers than the
//! inputs have.

mod audience;
mod draft;
mod signals;
mod sources;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tracewell::table::{self, Table};

pub use self::audience::Audience;
pub use self::draft::{Draft, HIDDEN_PREFIX, folder_of};
pub use self::signals::HeldSignals;
pub use self::sources::{Sources, refuse_same_output};
use crate::terminal;

const BUFFER_BYTES: usize = 1 << 16;

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// For people, with units
    Table,
    /// Times in integer nanoseconds; unknown is empty
    Csv,
    /// An array of row objects; unknown is null
    Json,
    /// A table for a pull request
    Markdown,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// How to write the result [default: table, or by the extension of -o]
    #[arg(long)]
    pub format: Option<Format>,

    /// Leave out the column names
    #[arg(long)]
    pub no_header: bool,

    /// Show every column of a table, and cut no text
    #[arg(long)]
    pub wide: bool,

    /// Write to this file, not to standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    #[arg(skip)]
    audience: Audience,
}

impl OutputArgs {
    /// The output for a result that is made from `sources`. A command that reads files calls this before any work.
    pub fn made_from(&self, sources: &Sources) -> Result<Self> {
        sources.refuse_as_output(self.path())?;
        Ok(Self {
            audience: sources.audience(),
            ..self.clone()
        })
    }

    pub fn format(&self) -> Format {
        self.format.unwrap_or(
            match self
                .path()
                .extension()
                .and_then(|extension| extension.to_str())
            {
                Some("csv") => Format::Csv,
                Some("json") => Format::Json,
                Some("md") => Format::Markdown,
                _ => Format::Table,
            },
        )
    }

    pub fn path(&self) -> &Path {
        self.output.as_deref().unwrap_or("-".as_ref())
    }

    /// Fails now if the file could not be written later.
    #[cfg(target_os = "linux")]
    pub fn check(&self) -> Result<()> {
        let is_new_file = self.path() != Path::new("-") && !self.path().exists();
        let draft = is_new_file
            .then(|| Draft::new(self.path(), self.audience))
            .transpose();
        draft
            .map(drop)
            .with_context(|| format!("{}: could not write", self.path().display()))
    }

    pub fn write(&self, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        match self.format() {
            Format::Csv | Format::Json => write_exact(self.path(), self.audience, fill),
            Format::Table | Format::Markdown => write_whole(self.path(), self.audience, fill),
        }
    }

    /// Its notes go to standard error.
    pub fn write_table(&self, table: &Table) -> Result<()> {
        self.write(|out| self.render(table, out))?;
        for note in table.notes.iter() {
            terminal::note(note);
        }
        Ok(())
    }

    pub fn render(&self, table: &Table, out: &mut dyn Write) -> Result<()> {
        let width = terminal::width().filter(|_| self.path() == Path::new("-"));
        let style = terminal::Style {
            has_header: !self.no_header,
            is_wide: self.wide,
            width,
        };
        Ok(match self.format() {
            Format::Table => terminal::write_table(table, style, out),
            Format::Markdown => terminal::write_markdown(table, style, out),
            Format::Csv => table::write_csv(table, !self.no_header, out),
            Format::Json => table::write_json(table, out),
        }?)
    }
}

/// As [`write_whole`], for a format that keeps a trace's text as it is. A terminal still gets no control characters.
pub fn write_exact<T>(
    path: &Path,
    audience: Audience,
    fill: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    if path == Path::new("-") && io::IsTerminal::is_terminal(&io::stdout()) {
        return write_buffered(terminal::Escaping::default(), fill);
    }
    write_whole(path, audience, fill)
}

/// `-` is standard output. A failure leaves any old file as it was.
pub fn write_whole<T>(
    path: &Path,
    audience: Audience,
    fill: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    if path == Path::new("-") {
        return write_buffered(io::stdout().lock(), fill);
    }
    let context = || format!("{}: could not write", path.display());
    if is_stream(path) {
        // A device is written from its start. A file behind a descriptor keeps what the shell left in it.
        return write_buffered(
            File::options()
                .write(true)
                .append(path.is_file())
                .open(path)
                .with_context(context)?,
            fill,
        );
    }
    let draft = Draft::new(path, audience).with_context(context)?;
    let value = write_buffered(draft.file(), fill).map_err(|error| match error.downcast() {
        Ok(tracewell::Error::Write(cause)) => anyhow::Error::new(cause).context(context()),
        Ok(other) => other.into(),
        Err(error) if error.is::<io::Error>() => error.context(context()),
        Err(error) => error,
    })?;
    draft.publish().with_context(context)?;
    Ok(value)
}

/// True for what is written to and never replaced: standard output, a device, a pipe, or a descriptor that the shell
/// has opened, perhaps to append to a file.
pub fn is_stream(path: &Path) -> bool {
    let descriptors = ["-", "/dev/stdout", "/dev/stderr"];
    descriptors.iter().any(|name| path == Path::new(name))
        || ["/dev/fd", "/proc/self/fd"]
            .iter()
            .any(|folder| path.starts_with(folder))
        || path.metadata().is_ok_and(|metadata| !metadata.is_file())
}

fn write_buffered<T>(out: impl Write, fill: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
    let value = fill(&mut out)?;
    out.flush()?;
    Ok(value)
}
