//! Writes the files that the user saves.

use std::io::{self, BufWriter, Write};

use js_sys::{Array, Uint8Array};
use tracewell::compose;
use tracewell::compose::redact::{Kind, Redactor};
use tracewell::export::report::{self, Assets, Page, Summary};
use tracewell::export::{self, relational};
use tracewell::model::Trace;
use tracewell::time::Span;
use tracewell::{Error, Result};
use web_sys::Blob;

use super::options;
use super::session::unknown;
use super::sql::Sql;
use crate::protocol::requests::WriteReport;
use crate::protocol::wire::SavedFile;
use crate::protocol::{MODULES, SQLITE_FORMAT, describe};

/// Browsers hold no text longer than about 512 MiB.
const MAX_REPORT_BYTES: f64 = (490 << 20) as f64;

/// Collects a file outside the module's memory, as the parts of a blob.
struct BlobWriter(Array);

impl Write for BlobWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.push(&Uint8Array::from(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn blob_of(parts: &Array) -> Result<Blob> {
    Blob::new_with_u8_array_sequence(parts)
        .map_err(|error| Error::Write(io::Error::other(describe(&error))))
}

/// Returns what `write` returns, and a blob of what it wrote.
fn written<T>(write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<(T, Blob)> {
    let parts = Array::new();
    let mut out = BufWriter::with_capacity(1 << 20, BlobWriter(parts.clone()));
    let outcome = write(&mut out)?;
    out.flush().map_err(Error::Write)?;
    Ok((outcome, blob_of(&parts)?))
}

pub fn export(trace: &Trace, format: &str, span: Span) -> Result<SavedFile> {
    if format == SQLITE_FORMAT.name {
        let database = Sql::write(trace, span)?;
        return Ok(SavedFile {
            content: blob_of(&Array::of1(&database))?,
            remarks: relational::omissions(trace.catalog()),
        });
    }
    let exporter = export::find(format).ok_or_else(|| unknown(format))?;
    let options = options();
    let clipped = compose::clip(trace, span, &options)?;
    let (remarks, content) = written(|out| (exporter.write)(&clipped, out, &options.scratch))?;
    Ok(SavedFile { content, remarks })
}

/// The notes and searches of a view are typed by the user, who may have pasted a command line into one.
fn masked_setting(redactor: &Redactor, key: &str, value: &str) -> String {
    match (key, value.split_once('_')) {
        ("mark", Some((time, note))) => format!("{time}_{}", redactor.title(note)),
        ("sql" | "query", _) => redactor.query(value),
        _ if value.contains(' ') => redactor.title(value),
        _ => redactor.query(value),
    }
}

/// `parts` are the viewer's script and style sheet as texts, and then its [`MODULES`] in gzip.
pub fn report(trace: &Trace, request: WriteReport, parts: &Array) -> Result<SavedFile> {
    let mut view = request.view;
    let options = options();
    let mut remarks = Vec::new();
    let mut trace = trace.clone();
    if request.masks_credentials {
        let redactor = Redactor::new(&[&trace], &[Kind::Credentials])?;
        trace = redactor.trace(&trace, Span::ALL, &options)?;
        remarks.extend(redactor.remark());
        for (key, value) in &mut view {
            *value = masked_setting(&redactor, key, value);
        }
    }
    let script = parts.shift().as_string().unwrap_or_default();
    let style = parts.shift().as_string().unwrap_or_default();
    let gzipped = |name| (name, Uint8Array::new(&parts.shift()).to_vec());
    let modules = MODULES.map(gzipped);
    let assets = Assets {
        script: &script,
        style: &style,
        gzipped_modules: &modules,
    };

    let title = report::default_title(&trace);
    let view = crate::protocol::encode_view(&view);
    let summary_html = Summary::of(&trace)?.html(&title) + &report::opening_view(&view);
    let page = Page {
        template: include_str!("../../../index.html"),
        title: &title,
        summary_html: &summary_html,
    };
    let twl = |out: &mut dyn Write| export::write_twl(&trace, out, &options.scratch);
    let ((), blob) = written(|out| page.write_whole(&assets, twl, out))?;
    if blob.size() > MAX_REPORT_BYTES {
        let advice =
            "`agent report FILE -o DIR/` writes a folder that loads only what is looked at";
        return Err(Error::Unanswerable(format!(
            "no browser opens a trace this large from one file; {advice}"
        )));
    }
    Ok(SavedFile {
        content: blob,
        remarks,
    })
}
