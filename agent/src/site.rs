//! A folder for a static host: the viewer, a page for each run, and the runs' traces and figures in `traces/`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tracewell::export::report::{Figures, Page, Run, before_linked, index_html};
use tracewell::model::Trace;

use crate::output::write_whole;
use crate::{bundle, files};

const TRACES: &str = "traces";

pub struct Site {
    folder: PathBuf,
    /// Jobs that add to one folder at once take turns.
    _lock: File,
}

impl Site {
    pub fn open(folder: &Path) -> Result<Self> {
        let traces = folder.join(TRACES);
        let is_foreign = folder.join(bundle::PAGE).exists()
            && !traces.join(".lock").exists()
            && !folder.join("viewer.wasm").exists();
        ensure!(!is_foreign, "{}: its index.html is not Tracewell's; name a folder inside it", folder.display());
        let lock = || {
            fs::create_dir_all(&traces)?;
            let lock = File::create(traces.join(".lock"))?;
            lock.lock().map(|()| lock)
        };
        let lock = lock().with_context(|| format!("{}: could not write", folder.display()))?;
        Ok(Self { folder: folder.to_owned(), _lock: lock })
    }

    /// A trace above `part_bytes`, unless that is 0, is cut into parts. `before` is the run that it is compared with.
    pub fn add(
        &self,
        trace: &Trace,
        before: Option<&Trace>,
        page: &Page,
        figures: Figures,
        part_bytes: u64,
    ) -> Result<()> {
        let name = run_name(self.files_by_run()?.keys().last().map_or(1, |last| last + 1));
        let urls = self.add_trace(trace, &name, part_bytes)?;
        let before = before.map(|before| self.add_trace(before, &format!("{name}.before"), part_bytes)).transpose()?;
        let summary_html = format!("{}{}", page.summary_html, before_linked(&before.unwrap_or_default()));
        let page = Page { summary_html: &summary_html, ..*page };
        self.write(&format!("{name}.html"), page.linking(&urls)?.as_bytes())?;
        // This comes last: a run is listed only once it is whole.
        let added = jiff::Timestamp::now().to_string()[..16].replace('T', " ") + " UTC";
        let run = Run { title: page.title.to_owned(), added, figures, page: String::new() };
        self.write(&format!("{TRACES}/{name}.json"), &serde_json::to_vec_pretty(&run)?)
    }

    /// Gives the addresses of its parts.
    fn add_trace(&self, trace: &Trace, name: &str, part_bytes: u64) -> Result<Vec<String>> {
        let mut twl = files::temporary_twl(trace)?;
        let size = twl.metadata()?.len();
        let part_bytes = if part_bytes == 0 { size } else { part_bytes };
        let urls: Vec<_> = match size.div_ceil(part_bytes) {
            1 => vec![format!("{TRACES}/{name}.twl")],
            parts => (1..=parts).map(|part| format!("{TRACES}/{name}.twl.{part:03}")).collect(),
        };
        for url in &urls {
            write_whole(&self.folder.join(url), |out| Ok(io::copy(&mut (&mut twl).take(part_bytes), out)?))?;
        }
        Ok(urls)
    }

    /// Writes the viewer and the front page, and removes the runs beyond the newest `keep`.
    pub fn publish(&self, keep: Option<NonZeroUsize>) -> Result<()> {
        bundle::assets().try_for_each(|(name, _)| self.write(name, &bundle::bytes(name)?))?;
        self.write("viewer.html", &bundle::bytes(bundle::PAGE)?)?;
        let (mut runs, mut stale) = (Vec::new(), Vec::new());
        for (number, paths) in self.files_by_run()?.into_iter().rev() {
            let page = format!("{}.html", run_name(number));
            if keep.is_some_and(|keep| runs.len() >= keep.get()) {
                stale.extend(paths.into_iter().chain([self.folder.join(page)]));
            } else if let Some(path) = paths.iter().find(|path| path.extension().is_some_and(|end| end == "json")) {
                let run = serde_json::from_slice(&fs::read(path)?)
                    .with_context(|| format!("{}: damaged; remove it", path.display()))?;
                runs.push(Run { page, ..run });
            }
        }
        let front_page = match runs.as_slice() {
            [] => bundle::bytes(bundle::PAGE)?,
            [only] => {
                fs::read(self.folder.join(&only.page)).with_context(|| format!("could not read {}", only.page))?
            }
            runs => index_html(runs).into_bytes(),
        };
        self.write(bundle::PAGE, &front_page)?;
        let remove =
            |path: &PathBuf| fs::remove_file(path).with_context(|| format!("{}: could not remove", path.display()));
        stale.iter().filter(|path| path.exists()).try_for_each(remove)
    }

    /// Only the files that `add` writes.
    fn files_by_run(&self) -> Result<BTreeMap<u64, Vec<PathBuf>>> {
        let number = |name: &str| {
            let (run, end) = name.split_once('.')?;
            let end = end.strip_prefix("before.").unwrap_or(end);
            let is_ours = end == "json"
                || end.strip_prefix("twl").is_some_and(|part| part.chars().all(|c| c == '.' || c.is_ascii_digit()));
            run.strip_prefix("run-")?
                .parse::<u32>()
                .ok()
                .map(u64::from)
                .filter(|&number| is_ours && run_name(number) == run)
        };
        let mut runs = BTreeMap::<_, Vec<_>>::new();
        for entry in fs::read_dir(self.folder.join(TRACES))? {
            let entry = entry?;
            if let Some(number) = entry.file_name().to_str().and_then(number) {
                runs.entry(number).or_default().push(entry.path());
            }
        }
        Ok(runs)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        write_whole(&self.folder.join(name), |out| Ok(out.write_all(bytes)?))
    }
}

fn run_name(number: u64) -> String {
    format!("run-{number:04}")
}
