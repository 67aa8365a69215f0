//! `agent report`.

use std::io::{Read, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use tracewell::Error;
use tracewell::compose::redact::{Kind, Redactor};
use tracewell::export::report::{Assets, Page, Summary, before_embedded, default_title};
use tracewell::model::Trace;
use tracewell::table::format_bytes;

use crate::inputs::InputArgs;
use crate::output::{Audience, Sources};
use crate::reading::default_options;
use crate::site::{self, NewRun};
use crate::{bundle, files, output, terminal};

/// Above this a file is slow to open and too large for most mail.
const LARGE_FILE_BYTES: u64 = 50 << 20;
/// Browsers hold no text longer than about 512 MiB, and base64 adds a third.
const MAX_TRACE_BYTES: u64 = 360 << 20;
const FOLDER_ADVICE: &str = "`-o DIR/` writes a folder that loads only what is looked at";

#[derive(clap::Args)]
pub struct Args {
    /// An HTML file, or a folder (end it with /) to add this run to; with no FILE, a folder gets the bare viewer
    #[arg(short, long, value_name = "report.html|DIR/")]
    output: PathBuf,

    /// Compare two runs: the FILEs are BEFORE and AFTER
    #[arg(long)]
    diff: bool,

    /// The heading [default: the recorded command, or the file's name]
    #[arg(long)]
    title: Option<String>,

    /// Keep only the newest N runs of the folder
    #[arg(long, value_name = "N")]
    keep: Option<NonZeroUsize>,

    /// In a folder, cut a larger trace into parts of this size; 0 never does
    #[arg(long, value_name = "MIB", default_value_t = 95)]
    split: u32,

    /// Show command lines whole, and leave what looks like passwords and tokens as it is
    #[arg(long)]
    no_mask: bool,

    #[command(flatten)]
    redaction: RedactArgs,

    #[command(flatten)]
    input: InputArgs,
}

#[derive(clap::Args)]
pub struct RedactArgs {
    /// Remove any of: args, paths, commands, hosts, credentials
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    redact: Vec<Kind>,
}

impl RedactArgs {
    pub fn load(&self, input: &InputArgs) -> Result<Trace> {
        let mut traces = self.load_together(std::slice::from_ref(input), false, &mut None)?;
        Ok(traces.remove(0))
    }

    /// Gives a trace for each of `inputs`. They and the `title` are redacted alike, so that they can be compared.
    fn load_together(
        &self,
        inputs: &[InputArgs],
        masks_anyway: bool,
        title: &mut Option<String>,
    ) -> Result<Vec<Trace>> {
        let mut kinds = self.redact.clone();
        if masks_anyway {
            kinds.push(Kind::Credentials);
        }
        if kinds.is_empty() {
            return inputs.iter().map(InputArgs::load_clipped).collect();
        }
        let loaded: Vec<_> = inputs.iter().map(InputArgs::load).collect::<Result<_>>()?;
        let redactor = Redactor::new(
            &loaded.iter().map(|(trace, _)| trace).collect::<Vec<_>>(),
            &kinds,
        )?;
        let redacted = loaded
            .into_iter()
            .map(|(trace, span)| redactor.trace(&trace, span, &default_options()));
        let traces = redacted.collect::<Result<_, _>>()?;
        *title = title.as_deref().map(|title| redactor.title(title));
        if let Some(remark) = redactor.remark() {
            terminal::note(&remark);
        }
        Ok(traces)
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let is_folder = args.output.is_dir()
        || args
            .output
            .to_string_lossy()
            .ends_with(std::path::is_separator);
    if !is_folder && args.keep.is_some() {
        bail!(Error::Usage(
            "--keep is for a folder: end -o with /".to_owned()
        ));
    }
    if args.diff && args.input.files.len() != 2 {
        bail!(Error::Usage(
            "--diff compares two runs: name BEFORE and AFTER".to_owned()
        ));
    }
    let template = bundle::text(bundle::PAGE)?;
    if is_folder && args.input.files.is_empty() {
        site::check(&args.output, &Sources::default(), false, args.keep)?;
        site::update(&args.output, None, args.keep, Audience::Everyone)?;
        return Ok(ExitCode::SUCCESS);
    }
    let sources = args.input.sources();
    if is_folder {
        site::check(&args.output, &sources, true, args.keep)?;
    } else {
        sources.refuse_as_output(&args.output)?;
    }
    let only = |file: &PathBuf| InputArgs {
        files: vec![file.clone()],
        ..args.input.clone()
    };
    let runs = if args.diff {
        args.input.files.iter().map(only).collect()
    } else {
        vec![args.input.clone()]
    };
    let mut title = args.title.clone();
    let mut traces = args
        .redaction
        .load_together(&runs, !args.no_mask, &mut title)?;
    let before = args.diff.then(|| traces.remove(0));
    let trace = traces.remove(0);
    let summary = match &before {
        Some(before) => Summary::of_change(before, &trace)?,
        None => Summary::of(&trace)?,
    };
    let title = title.unwrap_or_else(|| default_title(&trace));
    let page = Page {
        template: &template,
        title: &title,
        summary_html: &summary.html(&title),
    };
    if is_folder {
        let run = NewRun::new(
            &trace,
            before.as_ref(),
            &page,
            summary.figures,
            u64::from(args.split) << 20,
        )?;
        site::update(&args.output, Some(run), args.keep, sources.audience())?;
    } else {
        write_file(
            &trace,
            before.as_ref(),
            &page,
            &args.output,
            sources.audience(),
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

fn write_file(
    trace: &Trace,
    before: Option<&Trace>,
    page: &Page,
    path: &Path,
    audience: Audience,
) -> Result<()> {
    let mut twl = files::temporary_twl(trace)?;
    let twl_before = before.map(files::temporary_twl).transpose()?;
    let mut twl_bytes = twl.metadata()?.len();
    if let Some(twl_before) = &twl_before {
        twl_bytes += twl_before.metadata()?.len();
    }
    if twl_bytes > MAX_TRACE_BYTES {
        bail!(
            "this trace takes {}, which no browser opens from one file; {FOLDER_ADVICE}",
            format_bytes(twl_bytes as i64)
        );
    }
    let mut summary_html = page.summary_html.to_owned();
    if let Some((before, mut twl)) = before.zip(twl_before) {
        let mut bytes = Vec::new();
        twl.read_to_end(&mut bytes)?;
        summary_html += &before_embedded(&default_title(before), &bytes);
    }
    let page = Page {
        summary_html: &summary_html,
        ..*page
    };
    let script = bundle::text("viewer.js")?;
    let style = bundle::text("viewer.css")?;
    let assets = Assets {
        script: &script,
        style: &style,
        gzipped_modules: &bundle::gzipped_modules()?,
    };
    let copy = |out: &mut dyn Write| std::io::copy(&mut twl, out).map(drop).map_err(Error::Write);
    output::write_whole(path, audience, |out| {
        Ok(page.write_whole(&assets, copy, out)?)
    })?;
    let base64_bytes = twl_bytes / 3 * 4;
    if base64_bytes > LARGE_FILE_BYTES {
        terminal::warn(&format!(
            "at {}, this file is slow to open and to send; {FOLDER_ADVICE}",
            format_bytes(base64_bytes as i64)
        ));
    }
    Ok(())
}
