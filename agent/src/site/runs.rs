//! The runs of a site, found from the names and contents of their files.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use tracewell::export::report::Run;

pub const TRACES: &str = "traces";

/// A run whose page and figures are both there.
pub struct StoredRun {
    pub number: u64,
    pub run: Run,
    /// Its page, its figures and the traces that its page links to, by path from the site's folder.
    pub files: Vec<String>,
}

pub fn run_name(number: u64) -> String {
    format!("run-{number:04}")
}

/// The number of the run that would have a file at this path from the site's folder.
pub fn run_number(path: &str) -> Option<u64> {
    let run = match path.strip_prefix("traces/") {
        None => path.strip_suffix(".html")?,
        Some(name) => {
            let (run, ending) = name.split_once('.')?;
            let part = ending
                .strip_prefix("before.")
                .unwrap_or(ending)
                .strip_prefix("twl");
            let is_trace =
                part.is_some_and(|part| part.chars().all(|c| c == '.' || c.is_ascii_digit()));
            (is_trace || ending == "json").then_some(run)?
        }
    };
    let number = run.strip_prefix("run-")?.parse::<u32>().ok()?.into();
    (run_name(number) == run).then_some(number)
}

/// The numbers that files in the folder have taken, whoever wrote them.
pub fn numbers_in_use(folder: &Path) -> Result<BTreeSet<u64>> {
    let mut numbers = BTreeSet::new();
    for (place, prefix) in [(folder.to_owned(), ""), (folder.join(TRACES), "traces/")] {
        if !place.is_dir() {
            continue;
        }
        for entry in
            fs::read_dir(&place).with_context(|| format!("{}: could not read", place.display()))?
        {
            numbers.extend(run_number(&format!(
                "{prefix}{}",
                entry?.file_name().to_string_lossy()
            )));
        }
    }
    Ok(numbers)
}

/// The newest comes first.
pub fn stored_runs(folder: &Path) -> Result<Vec<StoredRun>> {
    let mut runs = Vec::new();
    for number in numbers_in_use(folder)?.into_iter().rev() {
        let page = format!("{}.html", run_name(number));
        let figures = format!("{TRACES}/{}.json", run_name(number));
        if !folder.join(&page).is_file() || !folder.join(&figures).is_file() {
            continue;
        }
        let mut files = linked_traces(&String::from_utf8_lossy(&read(folder, &page)?));
        files.retain(|trace| run_number(trace) == Some(number));
        if files.is_empty() {
            continue;
        }
        let run: Run = serde_json::from_slice(&read(folder, &figures)?)
            .with_context(|| format!("{}: damaged; remove it", folder.join(&figures).display()))?;
        files.extend([page.clone(), figures]);
        runs.push(StoredRun {
            number,
            run: Run { page, ..run },
            files,
        });
    }
    Ok(runs)
}

/// The addresses that a page has the viewer load.
pub fn linked_traces(html: &str) -> Vec<String> {
    let mut addresses = Vec::new();
    for tag in [
        r#"<meta name="tracewell-trace" content=""#,
        r#"<meta name="tracewell-before" content=""#,
    ] {
        let values = html
            .split(tag)
            .skip(1)
            .filter_map(|rest| rest.split_once('"'));
        addresses.extend(values.map(|(address, _)| address.to_owned()));
    }
    addresses
}

pub fn read(folder: &Path, name: &str) -> Result<Vec<u8>> {
    let path = folder.join(name);
    fs::read(&path).with_context(|| format!("{}: could not read", path.display()))
}
