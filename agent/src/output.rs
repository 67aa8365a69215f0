//! Where results go. An output file appears whole or not at all.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tracewell::table::{self, Table};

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
}

impl OutputArgs {
    pub fn format(&self) -> Format {
        self.format.unwrap_or(match self.path().extension().and_then(|extension| extension.to_str()) {
            Some("csv") => Format::Csv,
            Some("json") => Format::Json,
            Some("md") => Format::Markdown,
            _ => Format::Table,
        })
    }

    pub fn path(&self) -> &Path {
        self.output.as_deref().unwrap_or("-".as_ref())
    }

    /// Fails now if the file could not be written later.
    #[cfg(target_os = "linux")]
    pub fn check(&self) -> Result<()> {
        let is_new_file = self.path() != Path::new("-") && !self.path().exists();
        let draft = is_new_file.then(|| draft_beside(self.path())).transpose();
        draft.map(drop).with_context(|| format!("{}: could not write", self.path().display()))
    }

    pub fn write(&self, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        match self.format() {
            Format::Csv | Format::Json => write_exact(self.path(), fill),
            Format::Table | Format::Markdown => write_whole(self.path(), fill),
        }
    }

    /// Its notes go to standard error.
    pub fn write_table(&self, table: &Table) -> Result<()> {
        self.write(|out| self.render(table, out))?;
        table.notes.iter().for_each(|note| terminal::note(note));
        Ok(())
    }

    pub fn render(&self, table: &Table, out: &mut dyn Write) -> Result<()> {
        let width = terminal::width().filter(|_| self.path() == Path::new("-"));
        let style = terminal::Style { has_header: !self.no_header, is_wide: self.wide, width };
        Ok(match self.format() {
            Format::Table => terminal::write_table(table, style, out),
            Format::Markdown => terminal::write_markdown(table, style, out),
            Format::Csv => table::write_csv(table, !self.no_header, out),
            Format::Json => table::write_json(table, out),
        }?)
    }
}

/// As [`write_whole`], for a format that keeps a trace's text as it is. A terminal still gets no control characters.
pub fn write_exact<T>(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    if path == Path::new("-") && io::IsTerminal::is_terminal(&io::stdout()) {
        return write_buffered(terminal::Escaping::default(), fill);
    }
    write_whole(path, fill)
}

/// `-` is standard output. A failure leaves any old file as it was.
pub fn write_whole<T>(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    if path == Path::new("-") {
        return write_buffered(io::stdout().lock(), fill);
    }
    let context = || format!("{}: could not write", path.display());
    // A rename would replace a device or a pipe, and a link in place of what it points to.
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return write_buffered(File::create(path).with_context(context)?, fill);
    }
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let draft = draft_beside(&target).with_context(context)?;
    let value = write_buffered(draft.as_file(), fill).map_err(|error| match error.downcast() {
        Ok(tracewell::Error::Write(cause)) => anyhow::Error::new(cause).context(context()),
        Ok(other) => other.into(),
        Err(error) if error.is::<io::Error>() => error.context(context()),
        Err(error) => error,
    })?;
    draft.persist(&target).map_err(|failure| failure.error).with_context(context)?;
    Ok(value)
}

/// A temporary file that can take the place of `target`, with the permissions that it has or would get.
pub fn draft_beside(target: &Path) -> io::Result<tempfile::NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    if let Some(permissions) = target.metadata().map(|metadata| metadata.permissions()).ok().or_else(usual_permissions)
    {
        builder.permissions(permissions);
    }
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
    builder.prefix(".tracewell").tempfile_in(folder)
}

/// A recording holds command lines, so a copy of a file that only its owner may read is made so too.
#[cfg(unix)]
pub fn keep_as_private_as(inputs: &[PathBuf]) {
    use std::os::unix::fs::MetadataExt;

    use nix::sys::stat::{Mode, umask};
    if inputs.iter().any(|path| path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o077 == 0)) {
        umask(Mode::S_IRWXG | Mode::S_IRWXO);
    }
}

fn usual_permissions() -> Option<Permissions> {
    #[cfg(unix)]
    return Some(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    #[cfg(not(unix))]
    None
}

fn write_buffered<T>(out: impl Write, fill: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
    let value = fill(&mut out)?;
    out.flush()?;
    Ok(value)
}
