//! `agent tasks -d LOGDIR`, which takes the place of sched-scoreboard's `sched_pertask_parser.py -d`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Arg;
use tracewell::import::scoreboard::workload_files;

use crate::inputs::InputArgs;
use crate::output::Sources;
use crate::{files, output, terminal};

pub const ID: &str = "logdir";
const WORKLOAD: &str = "taskstat-workload";

pub fn flag() -> Arg {
    let help = "Read a sched-scoreboard folder, and write LOGDIR/taskstat-workload/TID for each thread that exited";
    Arg::new(ID)
        .short('d')
        .long(ID)
        .value_name("LOGDIR")
        .value_parser(clap::value_parser!(PathBuf))
        .help(help)
}

/// What the command reads. The folder that it writes is left out, since no importer reads it and each run renews it.
pub fn sources(logdir: &Path, input: &InputArgs) -> Sources {
    let mut sources = if input.files.is_empty() {
        input.reading.sources()
    } else {
        input.sources()
    };
    sources.add_except(logdir, Some(&logdir.join(WORKLOAD)));
    sources
}

pub fn write_workload(logdir: &Path, sources: &Sources) -> Result<()> {
    let exits = files::input_at(&logdir.join("pertask.bpftrace.output"))?;
    let fields = Some(logdir.join("taskstat_fields.py")).filter(|path| path.exists());
    let threads = workload_files(exits, fields.as_deref().map(files::input_at).transpose()?)?;
    let folder = logdir.join(WORKLOAD);
    for (tid, _) in &threads {
        sources.refuse_as_output(&folder.join(tid.to_string()))?;
    }
    let audience = sources.audience();
    audience
        .create_folder(&folder)
        .with_context(|| format!("{}: could not create", folder.display()))?;
    for (tid, text) in &threads {
        output::write_whole(&folder.join(tid.to_string()), audience, |out| {
            Ok(out.write_all(text.as_bytes())?)
        })?;
    }
    terminal::note(&format!(
        "wrote a file for each of {} exited threads to {}",
        threads.len(),
        folder.display()
    ));
    Ok(())
}
