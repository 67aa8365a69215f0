//! `agent open`.

use std::fs::File;
use std::process::ExitCode;

use anyhow::{Context, Result};
use tracewell::export;

use crate::inputs::InputArgs;
use crate::serve::cache::Entry;
use crate::serve::{self, ServeArgs};
use crate::{files, terminal};

/// How many of the files are named in the title of the page.
const FILES_IN_TITLE: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    serving: ServeArgs,
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let twl = if args.input.files.is_empty() {
        None
    } else {
        Some(as_twl(&args.input)?)
    };
    let names = args.input.files.iter().map(|path| {
        path.file_name()
            .unwrap_or(path.as_os_str())
            .to_string_lossy()
    });
    let title = names.take(FILES_IN_TITLE).collect::<Vec<_>>().join(" + ");
    serve::show(twl.map(|twl| (title.as_str(), twl)), &args.serving)?;
    Ok(ExitCode::SUCCESS)
}

/// The browser always gets one `.twl`: it is quickest there, and a bad input is reported here.
fn as_twl(input: &InputArgs) -> Result<File> {
    if let [path] = input.files.as_slice()
        && input.reading.is_plain()
        && path.is_file()
        && export::is_twl(
            File::open(path).with_context(|| format!("{}: could not open", path.display()))?,
        )
    {
        // Loading reads only the catalog. It is done so that damage and warnings are reported.
        input.load()?;
        return Ok(File::open(path)?);
    }
    let entry = if input.reading.is_plain() {
        Entry::for_inputs(&input.files)
    } else {
        None
    };
    if let Some(entry) = &entry
        && let Some(kept) = entry.open()
    {
        terminal::note(&format!(
            "using the converted copy {}",
            entry.path().display()
        ));
        return Ok(kept);
    }
    let trace = input.load_clipped()?;
    if let Some(entry) = &entry
        && let Ok(draft) = entry.draft()
    {
        files::write_twl(&trace, draft.file())?;
        terminal::note(&format!(
            "converted, and kept as {}",
            entry.path().display()
        ));
        draft.publish()?;
        return Ok(draft.file().try_clone()?);
    }
    files::temporary_twl(&trace)
}
