//! Recordings of Intel's Single Event API. A run's folder holds a folder for each process, in which each thread has a
//! file of records for each domain. The records have no magic number, and ids and strings are in the names of files.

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

/// Inputs by the folder of their process; the others under `None`.
fn by_process(inputs: &[Input]) -> BTreeMap<Option<&str>, Vec<usize>> {
    let mut processes = BTreeMap::new();
    for input in inputs.iter().filter(|input| input.name().ends_with(".sea")) {
        processes.insert(Some(parent(input.folder())), Vec::new());
    }
    for (index, input) in inputs.iter().enumerate() {
        let folder = Some(if input.name().ends_with(".sea") {
            parent(input.folder())
        } else {
            input.folder()
        });
        let kinds = [
            ".sea", ".str", ".tid", ".pid", ".mdl", ".dct", ".mem", ".jit",
        ];
        let belongs = processes.contains_key(&folder)
            && kinds.iter().any(|kind| input.name().ends_with(kind));
        processes
            .entry(folder.filter(|_| belongs))
            .or_default()
            .push(index);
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
    let only_run = runs.keys().next().copied().filter(|_| runs.len() == 1);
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
        let mut inputs: Vec<_> = indexes
            .into_iter()
            .map(|index| &files.inputs[index])
            .collect();
        cuts.extend(
            inputs
                .iter()
                .filter_map(|input| process::thread_and_cut(input)?.1),
        );
        inputs.retain(|input| {
            process::thread_and_cut(input)
                .and_then(|(_, cut)| cut)
                .zip(wanted)
                .is_none_or(|(cut, wanted)| cut == wanted)
        });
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
