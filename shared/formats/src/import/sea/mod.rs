//! Recordings of Intel's Single Event API. A run's folder holds a folder for each process, in which
//! each thread has a file of records for each domain. The records have no magic number, and ids and
//! strings are in the names of files.

mod clock;
mod heap;
mod process;
mod record;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use self::clock::Clock;
use super::{Files, Format, Options, ftrace};
use crate::build::Builder;
use crate::model::clocks;
use crate::sorting::Sorting;
use crate::source::Input;
use crate::{Error, Position, Result};

pub(super) const FORMAT: Format =
    Format::new("sea", "an Intel SEAPI recording folder", |_| false, import).with_sets(claim);

/// Groups the inputs by the folder of their process. Those that belong to none are under `None`.
///
/// Records are in `PROCESS/DOMAIN/TID.sea`, and a process's other files are directly in `PROCESS`.
fn by_process(inputs: &[Input]) -> BTreeMap<Option<&str>, Vec<usize>> {
    const ENDINGS: [&str; 8] = [
        ".sea", ".str", ".tid", ".pid", ".mdl", ".dct", ".mem", ".jit",
    ];
    let has_records = |input: &Input| input.name().ends_with(".sea");
    let mut processes = BTreeMap::new();
    for input in inputs {
        if has_records(input) {
            processes.insert(Some(parent(input.folder())), Vec::new());
        }
    }
    for (index, input) in inputs.iter().enumerate() {
        let folder = if has_records(input) {
            parent(input.folder())
        } else {
            input.folder()
        };
        let belongs = processes.contains_key(&Some(folder))
            && ENDINGS.iter().any(|ending| input.name().ends_with(ending));
        let process = belongs.then_some(folder);
        processes.entry(process).or_default().push(index);
    }
    processes
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// A run is one source, together with the ftrace text that ties its clock to the kernel's.
fn claim(inputs: &[Input], _: &Options) -> Result<Vec<Vec<usize>>> {
    let mut processes = by_process(inputs);
    let mut runs = BTreeMap::<&str, Vec<usize>>::new();
    let others = processes.remove(&None).unwrap_or_default();
    for (folder, files) in processes {
        runs.entry(parent(folder.unwrap_or_default()))
            .or_default()
            .extend(files);
    }
    // If there is only one run, its ftrace text may be anywhere. Otherwise it must be in the run's
    // folder.
    let only_run = if runs.len() == 1 {
        runs.keys().next().copied()
    } else {
        None
    };
    for index in others {
        let Some(run) = runs.get_mut(only_run.unwrap_or(inputs[index].folder())) else {
            continue;
        };
        if inputs[index]
            .head()?
            .lines()
            .any(|line| clock::marker(line).is_some())
        {
            run.push(index);
        }
    }
    Ok(runs.into_values().collect())
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let mut processes = by_process(&files.inputs);
    let kernel_traces = processes.remove(&None).unwrap_or_default();
    if processes.is_empty() {
        return Err(files.first().invalid(
            Position::Whole,
            "name the recording's folder, not one of its files",
        ));
    }
    let mut clock = None;
    for input in kernel_traces.into_iter().map(|index| &files.inputs[index]) {
        clock = clock.or(Clock::of(input)?);
        ftrace::import(
            &Files {
                inputs: vec![input.clone()],
                options: files.options,
            },
            trace,
        )?;
    }
    if clock.is_none() {
        trace.link_clock(clocks::MONOTONIC_RAW, 0);
    }
    let wanted = files.options.cut.as_deref();
    let mut cuts = Vec::new();
    for (folder, indexes) in processes {
        let mut inputs = Vec::new();
        for index in indexes {
            let input = &files.inputs[index];
            if let Some((_, Some(cut))) = process::thread_and_cut(input) {
                cuts.push(cut);
                if wanted.is_some_and(|wanted| wanted != cut) {
                    continue;
                }
            }
            inputs.push(input);
        }
        process::import(
            folder.unwrap_or_default(),
            &inputs,
            clock.unwrap_or_default(),
            trace,
        )?;
    }
    cuts.order();
    cuts.dedup();
    match wanted.filter(|wanted| !cuts.contains(wanted)) {
        Some(wanted) => Err(Error::Usage(format!(
            "--cut names {wanted:?}, but the recording's cuts are {cuts:?}"
        ))),
        None => Ok(()),
    }
}
